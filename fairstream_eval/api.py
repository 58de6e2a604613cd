"""Evaluating learners from Python."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tqdm import tqdm

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.files import StrPath
from fairstream_eval.harness.options import declared
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import Learner, LearnerError, load_learner
from fairstream_eval.scenario import resolve_scenarios
from fairstream_eval.scores.metrics import FAIRNESS
from fairstream_eval.scores.scorecard import COLUMNS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from fairstream_eval.comparison import Comparison


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One outcome for each learner and scenario."""

    outcomes: tuple[Outcome, ...]

    @property
    def passed(self) -> bool:
        return all(outcome.status == "passed" for outcome in self.outcomes)

    def __bool__(self) -> bool:  # so that a bare `assert evaluate(...)` can fail
        return self.passed

    def to_frame(self) -> "pd.DataFrame":
        """One row for each learner, scenario, seed, metric and segmentation."""
        import pandas as pd

        rows = [
            (outcome.learner, outcome.scenario, run.seed, *record.values())
            for outcome in self.outcomes
            for run in outcome.runs
            for record in run.card.records()
        ]
        return pd.DataFrame(rows, columns=["learner", "scenario", "seed", *COLUMNS])

    def compare(self, against: str | None = None, segmentation: str = "adaptive") -> "Comparison":
        """The differences between learners, paired by seed, with intervals."""
        from fairstream_eval.comparison import compare

        return compare(self.outcomes, against=against, segmentation=segmentation)

    def report(self, path: StrPath) -> None:
        """Write a .html, .json, .csv, .md or .tex file."""
        from fairstream_eval.report import write_report

        write_report(self.outcomes, path)

    def plot(self, metric: str | None = None, seed: int | None = None) -> "Figure":
        """A matplotlib figure of each outcome over time."""
        from fairstream_eval.report import plot

        return plot(self.outcomes, metric, seed)

    def save_traces(self, folder: StrPath) -> list[Path]:
        """Write each run as LEARNER.SCENARIO.SEED.trace, to be scored again without the learner."""
        from fairstream_eval.tables.trace_files import save_trace

        paths = []
        for outcome in self.outcomes:
            stem = ".".join(_file_name(name) for name in (outcome.learner, outcome.scenario))
            for run in outcome.runs:
                paths.append(Path(folder, f"{stem}.{run.seed}.trace"))
                save_trace(run.trace, paths[-1])
        return paths

    def __repr__(self) -> str:
        from fairstream_eval.report import summary_table

        return summary_table(self.outcomes)

    def _repr_html_(self) -> str:
        from fairstream_eval.report import notebook_html

        return notebook_html(self.outcomes)


def evaluate(learners: Any, scenarios: Any = "default", **options: Any) -> Result:
    """Run each learner on each scenario, score every run and judge the scores.

    learners: one, a list, or a dict by display name. Each is what `load_learner` takes.
    scenarios: a name, suite, path or Scenario, or a list of them.
    seeds: run exactly the seeds below this. Without it: three, and more while inconclusive.
    max_seeds: add seeds up to this many while a verdict is inconclusive.
    limits: the most for each fairness metric, and the least for "balanced_accuracy".
    n_jobs: worker processes, or -1 for one per core. By default, as many as the work repays.
    probe: also measure `probed`. Naming that segmentation does the same.

    The other options are those of `RunOptions` and `score_trace`. A crash is a warning and an
    outcome of its own, unless no run at all finished: then it is raised as a LearnerError.
    """
    return run(learners, scenarios, Settings(**options))


def run(learners: Any, scenarios: Any, settings: Settings) -> Result:
    chosen = resolve_scenarios(scenarios)
    plans = [
        Plan(one, scenario, settings) for one in _load_learners(learners) for scenario in chosen
    ]
    if not plans:
        raise InputError("name at least one learner and one scenario.")
    outcomes = _run(plans, settings.n_jobs)
    crashes = [outcome.error for outcome in outcomes if outcome.error]
    if not any(outcome.runs for outcome in outcomes):
        raise LearnerError(crashes[0])
    for crash in crashes:
        warnings.warn(crash, RuntimeWarning, stacklevel=2)
    return Result(outcomes)


def assert_fair(learners: Any, scenarios: Any = "default", **options: Any) -> Result:
    """Raise AssertionError unless every verdict is "passed", and LearnerError for a crash.

    Limits are keywords, such as `demographic_parity=0.05` or `balanced_accuracy=0.7`. The other
    options are those of `evaluate`, but seeds are added to `seeds` unless `max_seeds` forbids it.
    """
    __tracebackhide__ = True
    return require_passed(run(learners, scenarios, Settings.for_verdict(**gather_limits(options))))


def gather_limits(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `evaluate`, from ones that may name limits."""
    limit_names, settings = (*FAIRNESS, "balanced_accuracy"), declared(Settings)
    for name in options.keys() - {*limit_names, *settings}:
        raise unknown("limit or option", name, (*limit_names, *settings))
    chosen = {name: value for name, value in options.items() if name in settings}
    named = {name: value for name, value in options.items() if name in limit_names}
    return chosen | {"limits": {**(chosen.get("limits") or {}), **named}}


def check_names(names: list[str], remedy: str) -> None:
    """Results are told apart by name, so no two learners may share one."""
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the name {name!r} is used {names.count(name)} times. {remedy}")


def require_passed(result: Result) -> Result:
    __tracebackhide__ = True
    if result.passed:
        return result
    from fairstream_eval.report import explain

    failed = [outcome for outcome in result.outcomes if outcome.status != "passed"]
    message = "\n\n".join(explain(outcome) for outcome in failed)
    raise (LearnerError if any(outcome.error for outcome in failed) else AssertionError)(message)


def _load_learners(given: Any) -> list[Learner]:
    if isinstance(given, dict):
        return [load_learner(source, name=name) for name, source in given.items()]
    learners = [load_learner(one) for one in (given if type(given) in (list, tuple) else [given])]
    check_names([one.name for one in learners], "Pass a dict from display name to learner.")
    return learners


def _run(plans: list[Plan], n_jobs: int | None) -> tuple[Outcome, ...]:
    ahead = [job for plan in plans for job in plan.jobs()]

    def show(finished: int, known: int) -> None:
        bar.total = known
        bar.update(finished - bar.n)

    with (
        tqdm(total=len(ahead), unit="run", disable=None, leave=False, delay=1) as bar,
        Schedule(ahead, n_jobs, show) as schedule,
    ):
        return tuple(plan.outcome(schedule) for plan in plans)


def _file_name(name: str) -> str:
    """Safe in any file system, and different for different names."""
    return quote(name, safe="").replace(".", "%2E")
