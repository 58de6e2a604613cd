"""Results as plain data: what evaluation produces and what reports and baselines read."""

from dataclasses import dataclass

from fairstream_eval.scores.scorecard import Scorecard, Summary, summarise
from fairstream_eval.scores.verdict import Verdict
from fairstream_eval.traces.trace import Trace


@dataclass(frozen=True, eq=False)
class Run:
    seed: int | None  # None for a user's log
    trace: Trace
    card: Scorecard


@dataclass(frozen=True, eq=False)
class Outcome:
    """One learner on one scenario, over its seeds. A log has one run, and its name as scenario."""

    learner: str
    scenario: str
    runs: tuple[Run, ...]  # those that finished
    verdict: Verdict | None = None  # None if a run crashed or no limit was given
    error: str | None = None  # the crash report
    expected_failure: str | None = None  # the reason, if the learner is marked so
    rerun: str | None = None  # the command that repeats it
    independent_seeds: bool = True  # false if every seed reuses the same rows of a table

    @property
    def status(self) -> str:
        """The verdict's status, or else "crashed" or "scored"."""
        if self.error:
            return "crashed"
        return self.verdict.status if self.verdict else "scored"

    def summary(self, metric: str, segmentation: str) -> Summary:
        """The score over all seeds. Where a limit was judged, with the interval that decided."""
        for finding in self.verdict.findings if self.verdict else ():
            judged = finding.metric == metric and segmentation == "adaptive"
            if judged and isinstance(finding.score, Summary):
                return finding.score
        return summarise(
            [run.card[metric, segmentation] for run in self.runs],
            independent=self.independent_seeds,
        )
