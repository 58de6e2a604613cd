"""What `evaluate` returns, and all that can be made of it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from fairstream_eval.comparison.over_time import POINTS, over_time
from fairstream_eval.comparison.paired import Comparison, compare
from fairstream_eval.comparison.ranks import Ranks, rank_learners
from fairstream_eval.comparison.recovery import recovery
from fairstream_eval.comparison.tradeoff import tradeoff
from fairstream_eval.files import StrPath
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report import summary_table, write_report
from fairstream_eval.scores.scorecard import COLUMNS

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from fairstream_eval.report.table import TextTable
    from fairstream_eval.scores.metrics import Metric


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One outcome for each learner and scenario.

    Where a method takes a metric or a segmentation, the default is the one that was judged.
    """

    outcomes: tuple[Outcome, ...]

    @property
    def passed(self) -> bool:
        """Whether every verdict is "passed"."""
        return all(outcome.status == "passed" for outcome in self.outcomes)

    def __bool__(self) -> bool:  # so that a bare `assert evaluate(...)` can fail
        return self.passed

    def to_frame(self) -> DataFrame:
        """One row for each learner, scenario, seed, metric and segmentation."""
        from pandas import DataFrame

        rows = [
            (outcome.learner, outcome.scenario, run.seed, *record.values())
            for outcome in self.outcomes
            for run in outcome.runs
            for record in run.card.records()
        ]
        return DataFrame(rows, columns=["learner", "scenario", "seed", *COLUMNS])

    def compare(self, against: str | None = None, segmentation: str | None = None) -> Comparison:
        """The differences between learners, paired by seed, with intervals.

        against: The learner that all others are compared with. By default, every pair.
        segmentation: The one whose scores are compared.
        """
        return compare(self.outcomes, against=against, segmentation=segmentation)

    def ranks(self, metric: str | Metric | None = None, segmentation: str | None = None) -> Ranks:
        """The learners' mean ranks over the scenarios, with Friedman's and Nemenyi's tests.

        metric, segmentation: The score to rank by.
        """
        return rank_learners(self.outcomes, metric, segmentation)

    def recovery(self, metric: str | Metric | None = None, limit: float | None = None) -> DataFrame:
        """For each true change, the peak gap and the rows until it is back within the limit.

        metric: The fairness metric.
        limit: By default, the one that the verdict used.
        """
        return recovery(self.outcomes, metric, limit)

    def table(
        self, metric: str | Metric | None = None, segmentation: str | None = None
    ) -> TextTable:
        """Scenarios by learners, with the best in bold, for LaTeX or Markdown.

        metric, segmentation: The score to show.
        """
        from fairstream_eval.report.paper import score_table

        return score_table(self.outcomes, metric, segmentation)

    def tradeoff(
        self,
        metric: str | Metric | None = None,
        performance: str = "balanced_accuracy",
        scenario: str | None = None,
    ) -> DataFrame:
        """Each learner's fairness and performance, and whether it is on the Pareto front.

        metric: The fairness metric.
        performance: What to set against it, such as "kappa" or "run_time".
        scenario: The name of one. By default, the mean over all.
        """
        return tradeoff(self.outcomes, metric, performance, scenario)

    def plot_tradeoff(
        self,
        metric: str | Metric | None = None,
        performance: str = "balanced_accuracy",
        scenario: str | None = None,
    ) -> Figure:
        """A matplotlib figure of `tradeoff`, which fits a paper's column.

        metric, performance, scenario: As for `tradeoff`.
        """
        from fairstream_eval.report.paper import plot_tradeoff

        return plot_tradeoff(self.outcomes, metric, performance, scenario)

    def over_time(
        self, metric: str | Metric | None = None, scenario: str | None = None, points: int = POINTS
    ) -> DataFrame:
        """Each learner's score in equal stretches of the stream, as a mean over the seeds.

        metric: Any that was scored.
        scenario: The name of one. By default, all.
        points: How many stretches to cut the stream into.
        """
        return over_time(self.outcomes, metric, scenario, points)

    def plot_over_time(
        self, metric: str | Metric | None = None, scenario: str | None = None, points: int = POINTS
    ) -> Figure:
        """A matplotlib figure of `over_time`, which fits a paper's column.

        metric, scenario, points: As for `over_time`.
        """
        from fairstream_eval.report.paper import plot_over_time

        return plot_over_time(self.outcomes, metric, scenario, points)

    def plot(self, metric: str | Metric | None = None, seed: int | None = None) -> Figure:
        """A matplotlib figure of each outcome over time.

        metric: The fairness metric to draw.
        seed: The run to draw. By default, the worst.
        """
        from fairstream_eval.report.figures import plot_runs

        return plot_runs(self.outcomes, metric, seed)

    def report(self, path: StrPath) -> None:
        """Write the scores and verdicts to a file.

        path: Its extension chooses the format: .html, .json, .csv, .md or .tex.
        """
        write_report(self.outcomes, path)

    def save_traces(self, folder: StrPath) -> list[Path]:
        """Write each run to a file, to be scored again without the learner, and give the paths.

        folder: Where the files go, as LEARNER.SCENARIO.SEED.trace.
        """
        from fairstream_eval.tables.trace_files import save_trace

        paths = []
        for outcome in self.outcomes:
            stem = ".".join(_file_name(name) for name in (outcome.learner, outcome.scenario))
            for run in outcome.runs:
                paths.append(Path(folder, f"{stem}.{run.seed}.trace"))
                save_trace(run.trace, paths[-1])
        return paths

    def __repr__(self) -> str:
        return summary_table(self.outcomes)

    def _repr_html_(self) -> str:
        from fairstream_eval.report.page import notebook_html

        return notebook_html(self.outcomes)


def _file_name(name: str) -> str:
    """Safe in any file system, and different for different names."""
    return quote(name, safe="").replace(".", "%2E")
