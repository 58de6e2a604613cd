"""What `evaluate` returns, and all that can be made of it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from fairstream_eval.comparison.criterion import Choice
from fairstream_eval.comparison.significance import Comparison, Ranks, compare, rank_learners
from fairstream_eval.files import StrPath
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report import summary_table, write_report
from fairstream_eval.report.paper import Metrics, score_table
from fairstream_eval.text_table import TextTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `evaluate` found. It is true only if every verdict is "passed".

    Where a method takes a metric or a segmentation, the default is the first that was judged. The
    figures need matplotlib, and all but `plot` fit a paper's column.

    Attributes:
        outcomes: One for each learner and scenario.
    """

    outcomes: tuple[Outcome, ...]

    @property
    def passed(self) -> bool:
        """Whether every verdict is "passed"."""
        return all(outcome.status == "passed" for outcome in self.outcomes)

    def __bool__(self) -> bool:  # This lets a bare `assert evaluate(...)` fail.
        return self.passed

    def to_frame(self) -> DataFrame:
        """List every score.

        Returns:
            A row for each learner, scenario, seed, metric and segmentation.
        """
        from fairstream_eval.comparison.frames import scores

        return scores(self.outcomes, [{}] * len(self.outcomes))

    def compare(self, against: str | None = None, segmentation: str | None = None) -> Comparison:
        """Subtract the learners' scores on the same rows, with an interval for each difference.

        Args:
            against: The learner that all others are compared with. By default, every pair.
            segmentation: That of the fairness metrics.

        Returns:
            A difference for each scenario, pair of learners and metric.
        """
        return compare(self.outcomes, against=against, segmentation=segmentation)

    def ranks(self, metric: Choice = None, segmentation: str | None = None) -> Ranks:
        """Rank the learners on each scenario. Those below the accuracy floor rank last.

        Args:
            metric: The score to rank by.
            segmentation: Its segmentation.

        Returns:
            The mean ranks, with Friedman's and Nemenyi's tests.
        """
        return rank_learners(self.outcomes, metric, segmentation)

    def plot_ranks(self, metric: Choice = None, segmentation: str | None = None) -> Figure:
        """Draw `ranks` as a critical-difference diagram.

        Args:
            metric: The score to rank by.
            segmentation: Its segmentation.

        Returns:
            A figure in which a bar joins the learners that the tests cannot tell apart.
        """
        from fairstream_eval.report.figures import plot_ranks

        return plot_ranks(self.ranks(metric, segmentation))

    def recovery(self, metric: Choice = None, limit: float | None = None) -> DataFrame:
        """Measure by the probes how each learner recovers from each true change.

        Args:
            metric: The fairness metric.
            limit: By default, the one that the verdict used.

        Returns:
            For each `change`, the `peak` score until the next, whether the learner `recovered`,
            and after how many `rows`. `resolution` is the most rows that one probe stands for,
            and `noise` the standard error of its score.
        """
        from fairstream_eval.comparison.frames import recovery

        return recovery(self.outcomes, metric, limit)

    def table(self, metric: Metrics = None, segmentation: str | None = None) -> TextTable:
        """Tabulate the mean scores, with the best in bold, for LaTeX or Markdown.

        Args:
            metric: The score to show, or a list such as a fairness metric and an accuracy.
            segmentation: Its segmentation. For a list, that of the fairness metrics.

        Returns:
            A row for each scenario and metric, and a column for each learner.
        """
        return score_table(self.outcomes, metric, segmentation)

    def tradeoff(
        self,
        metric: Choice = None,
        performance: str = "balanced_accuracy",
        scenario: str | None = None,
    ) -> DataFrame:
        """Set each learner's fairness against its performance.

        Args:
            metric: The fairness metric.
            performance: What to set against it, such as "kappa" or "run_time".
            scenario: The name of one. By default, the mean over all.

        Returns:
            The columns `learner`, the two metrics, and `pareto`, which is true if no other learner
            beats it in both. A learner that lacks a score on any scenario has NaN.
        """
        from fairstream_eval.comparison.frames import tradeoff

        return tradeoff(self.outcomes, metric, performance, scenario)

    def plot_tradeoff(
        self,
        metric: Choice = None,
        performance: str = "balanced_accuracy",
        scenario: str | None = None,
    ) -> Figure:
        """Draw `tradeoff`.

        Args:
            metric: The fairness metric.
            performance: What to set against it.
            scenario: The name of one. By default, the mean over all.

        Returns:
            A figure with the Pareto front, the limit and the best accuracy within it.
        """
        from fairstream_eval.report.figures import plot_tradeoff

        return plot_tradeoff(self.outcomes, metric, performance, scenario)

    def over_time(
        self, metric: Choice = None, scenario: str | None = None, points: int = 50
    ) -> DataFrame:
        """Score each learner in equal stretches of the stream.

        Args:
            metric: Any that was scored.
            scenario: The name of one. By default, all.
            points: How many stretches to cut the stream into.

        Returns:
            The columns `learner`, `scenario`, `start` and `stop`, and the mean `value` over the
            seeds with its `sd`. A learner that crashed has no rows.
        """
        from fairstream_eval.comparison.frames import over_time

        return over_time(self.outcomes, metric, scenario, points)

    def plot_over_time(
        self, metric: Choice = None, scenario: str | None = None, points: int = 50
    ) -> Figure:
        """Draw `over_time`.

        Args:
            metric: Any that was scored.
            scenario: The name of one. By default, all.
            points: How many stretches to cut the stream into.

        Returns:
            A figure with a panel for each scenario and a line for each learner.
        """
        from fairstream_eval.report.figures import plot_over_time

        return plot_over_time(self.outcomes, metric, scenario, points)

    def plot(self, metric: Choice = None, seed: int | None = None) -> Figure:
        """Draw the charts that the HTML report has for each outcome.

        Args:
            metric: The fairness metric to draw.
            seed: The run to draw. By default, the worst.

        Returns:
            A figure with a row of charts for each outcome.
        """
        from fairstream_eval.report.figures import plot_runs

        return plot_runs(self.outcomes, metric, seed)

    def report(self, path: StrPath) -> None:
        """Write the scores and verdicts to a file.

        Args:
            path: Its extension chooses the format: .html, .json, .csv, .md, .tex or .txt.
        """
        write_report(self.outcomes, path)

    def save_traces(self, folder: StrPath) -> list[Path]:
        """Write each run to a file, to be scored again without the learner.

        Args:
            folder: Where the files go, as LEARNER.SCENARIO.SEED.trace.

        Returns:
            The files' paths.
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
        from fairstream_eval.report.documents import notebook_html

        return notebook_html(self.outcomes)


def _file_name(name: str) -> str:
    """A name that is safe in any file system, and different for different names."""
    return quote(name, safe="").replace(".", "%2E")
