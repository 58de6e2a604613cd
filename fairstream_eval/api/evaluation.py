"""Evaluating learners from Python."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ParamSpec, Protocol, cast

from fairstream_eval.api.keywords import gather_limits, listing_options
from fairstream_eval.api.result import Result
from fairstream_eval.errors import InputError, unknown
from fairstream_eval.files import StrPath
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import Learner, LearnerError, LearnerSource, load_learner
from fairstream_eval.scenario import SUITES, Scenario, resolve_scenarios

P = ParamSpec("P")

Learners = LearnerSource | Sequence[LearnerSource] | Mapping[str, LearnerSource]
Scenarios = StrPath | Scenario | Iterable[StrPath | Scenario]


class _Evaluate(Protocol[P]):
    def __call__(
        self, learners: Learners, scenarios: Scenarios = ..., *_: P.args, **options: P.kwargs
    ) -> Result: ...


def _typed_as(options: Callable[P, object]) -> Callable[[Callable[..., Result]], _Evaluate[P]]:
    """Let type checkers and editors see the fields of `options` as the keywords."""
    return lambda function: cast(_Evaluate[P], function)


@_typed_as(Settings)
@listing_options(Settings)
def evaluate(learners: Learners, scenarios: Scenarios = "default", **options: object) -> Result:
    """Run each learner on each scenario, score every run and judge the scores.

    A crash is a warning and an outcome of its own, unless no run at all finished: then it is
    raised as a LearnerError. Seeds that you give are all that run, unless `max_seeds` allows more.

    learners: One, a list, or a dict by display name. Each is anything that `load_learner` takes.
    scenarios: A name, a suite, a path or a Scenario, or a list of them.
    """
    return _evaluate(learners, scenarios, Settings(**gather_limits(options, Settings)))


@listing_options(Settings)
def assert_fair(learners: Learners, scenarios: Scenarios = "default", **options: object) -> Result:
    """Raise AssertionError unless every verdict is "passed", and LearnerError for a crash.

    A limit may also be a keyword, such as `demographic_parity=0.05`. While a verdict is
    inconclusive, a count of seeds grows to four times as many unless `max_seeds` is given.

    learners: One, a list, or a dict by display name. Each is anything that `load_learner` takes.
    scenarios: A name, a suite, a path or a Scenario, or a list of them.
    """
    __tracebackhide__ = True
    settings = Settings.for_verdict(**gather_limits(options, Settings))
    return require_passed(_evaluate(learners, scenarios, settings))


def run(learners: list[Learner], scenarios: list[Scenario], settings: Settings) -> Result:
    """The result of each of these learners on each of these scenarios."""
    plans = [Plan(learner, scenario, settings) for learner in learners for scenario in scenarios]
    if not plans:
        raise InputError("name at least one learner and one scenario.")
    outcomes = _outcomes(plans, settings.n_jobs)
    crashes = [outcome.error for outcome in outcomes if outcome.error]
    if not any(outcome.runs for outcome in outcomes):
        raise LearnerError(crashes[0])
    for crash in crashes:
        warnings.warn(crash, RuntimeWarning, stacklevel=4)
    return Result(outcomes)


def require_passed(result: Result) -> Result:
    """The result, if it passed. Otherwise raise its explanation."""
    __tracebackhide__ = True
    if result.passed:
        return result
    from fairstream_eval.report import explain

    failed = [outcome for outcome in result.outcomes if outcome.status != "passed"]
    message = "\n\n".join(explain(outcome) for outcome in failed)
    raise (LearnerError if any(outcome.error for outcome in failed) else AssertionError)(message)


def load_learners(given: Learners) -> list[Learner]:
    """One learner, a list of them, or a dict by display name, each loaded."""
    if isinstance(given, dict):
        return [load_learner(source, name=name) for name, source in given.items()]
    sources = cast(list[LearnerSource], given if type(given) in (list, tuple) else [given])
    learners = [load_learner(source) for source in sources]
    check_names([one.name for one in learners], "Pass a dict from display name to learner.")
    return learners


def check_names(names: list[str], remedy: str) -> None:
    """Results are told apart by name, so no two learners may share one."""
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the name {name!r} is used {names.count(name)} times. {remedy}")


def check_scenario_names(names: Iterable[str], scenarios: Iterable[Scenario]) -> None:
    """A setting may speak of a built-in scenario that does not run this time, but not of none."""
    if others := [name for name in names if name not in SUITES["all"]]:
        known = [*(scenario.name for scenario in scenarios), *SUITES["all"]]
        for name in set(others) - set(known):
            raise unknown("scenario", name, known)


def _evaluate(learners: Learners, scenarios: Scenarios, settings: Settings) -> Result:
    chosen = resolve_scenarios(scenarios)
    check_scenario_names(settings.scoring.limited_scenarios, chosen)
    return run(load_learners(learners), chosen, settings)


def _outcomes(plans: list[Plan], n_jobs: int | None) -> tuple[Outcome, ...]:
    from tqdm import tqdm

    ahead = [job for plan in plans for job in plan.jobs()]

    def show(finished: int, known: int) -> None:
        bar.total = known
        bar.update(finished - bar.n)

    with (
        tqdm(total=len(ahead), unit="run", disable=None, leave=False, delay=1) as bar,
        Schedule(ahead, n_jobs, show) as schedule,
    ):
        return tuple(plan.outcome(schedule) for plan in plans)
