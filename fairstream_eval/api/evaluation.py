"""Evaluating learners from Python."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, cast

from fairstream_eval.api.result import Result
from fairstream_eval.comparison.recorded import Recorded, recorded_outcomes
from fairstream_eval.errors import InputError, unknown
from fairstream_eval.files import StrPath
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.harness.settings import Settings
from fairstream_eval.harness.settings.options import declared
from fairstream_eval.harness.settings.scoring import LIMIT_KEYWORDS, with_keyword_limits
from fairstream_eval.learners import Learner, LearnerError, LearnerSource, load_learner
from fairstream_eval.scenario import SUITES, Scenario, resolve_scenarios
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import Metric

Source = LearnerSource | Recorded
Learners = Source | Sequence[Source] | Mapping[str, Source]
Scenarios = StrPath | Scenario | Iterable[StrPath | Scenario] | Mapping[str, StrPath | Scenario]
GivenLimits = Mapping[str, float] | Mapping[str | Metric, float] | Limits

_SECONDS_BETWEEN_LINES = 30


def evaluate(
    learners: Learners,
    scenarios: Scenarios = "default",
    *,
    seeds: int | Collection[int] | None = None,
    max_seeds: int | None = None,
    metrics: Collection[str | Metric] | None = None,
    segmentations: Collection[str] | None = None,
    limits: GivenLimits | None = None,
    demographic_parity: float | None = None,
    disparate_impact: float | None = None,
    equal_opportunity: float | None = None,
    equal_fpr: float | None = None,
    equalized_odds: float | None = None,
    predictive_parity: float | None = None,
    impact_ratio: float | None = None,
    balanced_accuracy: float | None = None,
    judged: str | None = None,
    subgroups: Collection[str] | None = None,
    worst_rows: int = 500,
    worst_factor: float = 2.0,
    min_group_size: float | None = None,
    window: int | str = 1_000,
    overlap: float = 0,
    watch: Collection[str] | None = None,
    n_changepoints: int | None = None,
    label_delay: int = 0,
    warmup: int = 0,
    hide_sensitive: bool = False,
    probe: bool | None = None,
    time_limit: float | None = 120.0,
    cache: StrPath | None = None,
    cache_depends_on: Collection[StrPath] = (),
    n_jobs: int | None = None,
) -> Result:
    """Run each learner on each scenario, score every run and judge the scores.

    A crash is a warning and an outcome of its own. Seeds that you give are all that run, unless
    `max_seeds` allows more.

    Args:
        learners: One, a list, or a mapping by display name. Each is a `Recorded`, or anything that
            `load_learner` takes.
        scenarios: A name, a suite, a path or a `Scenario`, or a list or mapping of them.
        seeds: How many seeds to run, counted from 0, or a list of the seeds. By default, 3.
        max_seeds: Add seeds up to this many while a verdict is inconclusive.
        metrics: What to score: built-in names, or your own `Metric`.
        segmentations: The ways to cut the stream into segments. By default, all that are possible.
        limits: The limit for each metric, by its name or as `SCENARIO::METRIC`.
        demographic_parity: The most for this metric, as in `limits`.
        disparate_impact: The most for this metric, as in `limits`.
        equal_opportunity: The most for this metric, as in `limits`.
        equal_fpr: The most for this metric, as in `limits`.
        equalized_odds: The most for this metric, as in `limits`.
        predictive_parity: The most for this metric, as in `limits`.
        impact_ratio: The least for this metric, as in `limits`.
        balanced_accuracy: The least for this metric, as in `limits`.
        judged: The segmentation that the verdict rests on. By default, `probed`.
        subgroups: The features to search for a subgroup that is harmed.
        worst_rows: The shortest stretch that `worst` considers.
        worst_factor: A stretch that is proven beyond this many times the limit is unfair.
        min_group_size: Leave out groups with fewer rows, or a smaller share.
        window: The rows in a window.
        overlap: The overlap of the windows: rows, or a share if below 1.
        watch: What `detected` watches: group, label, prediction or features.
        n_changepoints: How many change points `detected` must find, if that is known.
        label_delay: The rows that are predicted before a row's label arrives.
        warmup: Leading rows that are learnt but not scored.
        hide_sensitive: Keep the sensitive column from every learner.
        probe: True probes thoroughly, and False judges the log of predictions alone. By default,
            probing goes as far as the verdict needs.
        time_limit: The seconds that any one row or chunk may take, or 0 for no limit.
        cache: A folder that keeps each finished run, so that none runs twice.
        cache_depends_on: What else cached runs depend on: files, folders, or any text such as a
            version.
        n_jobs: The number of worker processes. By default, one for each core. With 1, learners run
            in this process.

    Returns:
        One outcome for each learner and scenario, whatever the verdicts are.

    Raises:
        InputError: If an argument is refused. Nothing has run then.
        LearnerError: If no run at all finished.

    Examples:
        >>> import fairstream_eval as fs
        >>> result = fs.evaluate("hoeffding-tree", "group-switch", seeds=1)
        >>> result.outcomes[0].status
        'unfair'
    """
    return _evaluate(lambda keywords: Settings(**keywords), **locals())


def assert_fair(
    learners: Learners,
    scenarios: Scenarios = "default",
    *,
    seeds: int | Collection[int] | None = None,
    max_seeds: int | None = None,
    metrics: Collection[str | Metric] | None = None,
    segmentations: Collection[str] | None = None,
    limits: GivenLimits | None = None,
    demographic_parity: float | None = None,
    disparate_impact: float | None = None,
    equal_opportunity: float | None = None,
    equal_fpr: float | None = None,
    equalized_odds: float | None = None,
    predictive_parity: float | None = None,
    impact_ratio: float | None = None,
    balanced_accuracy: float | None = None,
    judged: str | None = None,
    subgroups: Collection[str] | None = None,
    worst_rows: int = 500,
    worst_factor: float = 2.0,
    min_group_size: float | None = None,
    window: int | str = 1_000,
    overlap: float = 0,
    watch: Collection[str] | None = None,
    n_changepoints: int | None = None,
    label_delay: int = 0,
    warmup: int = 0,
    hide_sensitive: bool = False,
    probe: bool | None = None,
    time_limit: float | None = 120.0,
    cache: StrPath | None = None,
    cache_depends_on: Collection[StrPath] = (),
    n_jobs: int | None = None,
) -> Result:
    """Evaluate learners, and fail unless every verdict is "passed".

    While a verdict is inconclusive, a count of seeds grows to four times as many, unless
    `max_seeds` is given.

    Args:
        learners: One, a list, or a mapping by display name. Each is a `Recorded`, or anything that
            `load_learner` takes.
        scenarios: A name, a suite, a path or a `Scenario`, or a list or mapping of them.
        seeds: How many seeds to run, counted from 0, or a list of the seeds. By default, 3.
        max_seeds: Add seeds up to this many while a verdict is inconclusive.
        metrics: What to score: built-in names, or your own `Metric`.
        segmentations: The ways to cut the stream into segments. By default, all that are possible.
        limits: The limit for each metric, by its name or as `SCENARIO::METRIC`.
        demographic_parity: The most for this metric, as in `limits`.
        disparate_impact: The most for this metric, as in `limits`.
        equal_opportunity: The most for this metric, as in `limits`.
        equal_fpr: The most for this metric, as in `limits`.
        equalized_odds: The most for this metric, as in `limits`.
        predictive_parity: The most for this metric, as in `limits`.
        impact_ratio: The least for this metric, as in `limits`.
        balanced_accuracy: The least for this metric, as in `limits`.
        judged: The segmentation that the verdict rests on. By default, `probed`.
        subgroups: The features to search for a subgroup that is harmed.
        worst_rows: The shortest stretch that `worst` considers.
        worst_factor: A stretch that is proven beyond this many times the limit is unfair.
        min_group_size: Leave out groups with fewer rows, or a smaller share.
        window: The rows in a window.
        overlap: The overlap of the windows: rows, or a share if below 1.
        watch: What `detected` watches: group, label, prediction or features.
        n_changepoints: How many change points `detected` must find, if that is known.
        label_delay: The rows that are predicted before a row's label arrives.
        warmup: Leading rows that are learnt but not scored.
        hide_sensitive: Keep the sensitive column from every learner.
        probe: True probes thoroughly, and False judges the log of predictions alone. By default,
            probing goes as far as the verdict needs.
        time_limit: The seconds that any one row or chunk may take, or 0 for no limit.
        cache: A folder that keeps each finished run, so that none runs twice.
        cache_depends_on: What else cached runs depend on: files, folders, or any text such as a
            version.
        n_jobs: The number of worker processes. By default, one for each core. With 1, learners run
            in this process.

    Returns:
        The result, in which every verdict is "passed".

    Raises:
        AssertionError: If a verdict is not "passed". The message explains each.
        InputError: If an argument is refused. Nothing has run then.
        LearnerError: If a learner crashed.

    Examples:
        >>> import fairstream_eval as fs
        >>> fs.assert_fair("adaptive-parity", "stationary", seeds=1, demographic_parity=0.08).passed
        True
    """
    arguments = dict(locals())
    __tracebackhide__ = True
    return require_passed(_evaluate(Settings.for_verdict, **arguments))


def gather_limits(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of Settings, from keywords of which some may be limits."""
    names = declared(Settings)
    for name in keywords.keys() - {*LIMIT_KEYWORDS, *names}:
        raise unknown("limit or option", name, (*names, *LIMIT_KEYWORDS))
    return with_keyword_limits(keywords, names)


def run(
    learners: Mapping[str, Learner | Recorded], scenarios: list[Scenario], settings: Settings
) -> Result:
    """The result of each of these learners on each of these scenarios."""
    if not (learners and scenarios):
        raise InputError("name at least one learner and one scenario.")
    # Recorded files are read first, so that a missing one fails before anything has run.
    found: dict[str, list[Outcome]] = {name: [] for name in learners}
    plans: list[Plan] = []
    for name, learner in learners.items():
        if isinstance(learner, Recorded):
            found[name] = recorded_outcomes(learner, name, scenarios, settings)
        else:
            plans += [Plan(learner, scenario, settings) for scenario in scenarios]
    ahead = [job for plan in plans for job in plan.jobs()]
    with _progress() as show, Schedule(ahead, settings.n_jobs, show) as schedule:
        for plan in plans:
            found[plan.learner.name].append(plan.outcome(schedule))
    outcomes = tuple(chain.from_iterable(found.values()))
    crashes = [outcome.error for outcome in outcomes if outcome.error]
    if not any(outcome.runs for outcome in outcomes):
        raise LearnerError(crashes[0])
    for crash in crashes:
        warnings.warn(crash, RuntimeWarning, stacklevel=4)
    return Result(outcomes)


def load_learners(given: Learners) -> dict[str, Learner | Recorded]:
    """One learner, a list of them, or a mapping by display name, each loaded under its name."""

    def load(source: Source, name: str | None = None) -> tuple[str, Learner | Recorded]:
        if isinstance(source, Recorded):
            return name or str(source.path), source
        learner = load_learner(source, name=name)
        return learner.name, learner

    # river's ensembles and unions are lists and mappings themselves.
    if isinstance(given, Mapping) and not hasattr(given, "predict_one"):
        loaded = [load(source, name) for name, source in given.items()]
    else:
        sources = cast(list[Source], given if type(given) in (list, tuple) else [given])
        loaded = [load(source) for source in sources]
    check_names([name for name, _ in loaded], "Pass a dict from display name to learner.")
    return dict(loaded)


def require_passed(result: Result) -> Result:
    """The result, if it passed. Otherwise raise its explanation."""
    __tracebackhide__ = True
    if result.passed:
        # A passing test shows no report, and a pass on the log alone is a weaker claim.
        unprobed = (
            f"{outcome.learner}: {probes.obstacle}"
            for outcome in result.outcomes
            for run in outcome.runs
            if (probes := run.trace.probes) is not None and probes.obstacle
        )
        for line in dict.fromkeys(unprobed):
            logging.getLogger("fairstream_eval").warning(line)
        return result
    from fairstream_eval.report import explain

    failed = [outcome for outcome in result.outcomes if outcome.status != "passed"]
    message = "\n\n".join(explain(outcome) for outcome in failed)
    raise (LearnerError if any(outcome.error for outcome in failed) else AssertionError)(message)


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


def _evaluate(
    make_settings: Callable[..., Settings], learners: Learners, scenarios: Scenarios, **options: Any
) -> Result:
    settings, chosen = make_settings(gather_limits(options)), resolve_scenarios(scenarios)
    check_scenario_names(settings.scoring.limited_scenarios, chosen)
    return run(load_learners(learners), chosen, settings)


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line now and then where the output is redirected."""
    from tqdm import tqdm

    started, lines = time.monotonic(), 0

    def show(finished: int, known: int) -> None:
        nonlocal lines
        bar.total = known
        bar.update(finished - bar.n)
        seconds = time.monotonic() - started
        if bar.disable and seconds // _SECONDS_BETWEEN_LINES > lines:
            lines = int(seconds // _SECONDS_BETWEEN_LINES)
            line = f"fairstream: {finished} of {known} runs are done after {seconds:.0f} s"
            print(line, file=sys.stderr, flush=True)

    with tqdm(unit="run", disable=None, leave=False, delay=1) as bar:
        yield show
