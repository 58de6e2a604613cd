"""A log's scores and verdict, as reports take them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import DEFAULT_METRICS, Metric
from fairstream_eval.scores.metrics.intervals import TAIL, interval
from fairstream_eval.scores.performance import PERFORMANCE, Measure, definition_of
from fairstream_eval.scores.scorecard import Cell, Scorecard, Summary, summarise
from fairstream_eval.scores.segmentations import SEGMENTATIONS
from fairstream_eval.scores.verdict import Finding, Verdict, judge

if TYPE_CHECKING:
    from fairstream_eval.harness.results import Outcome

Reported: TypeAlias = "Outcome | Audit"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Scorecard):
    """The scorecard of one log, with the log's name and, if limits were set, its verdict."""

    name: str = "the log"
    verdict: Verdict | None = None
    # Reports ask these of all that they show. A log cannot crash or be run again.
    error: ClassVar[None] = None
    expected_failure: ClassVar[None] = None
    rerun: ClassVar[None] = None

    @classmethod
    def of(cls, card: Scorecard, name: str = "the log", limits: Limits | None = None) -> Self:
        """Name a scorecard, and judge it.

        Args:
            card: The log's scores.
            name: What reports call the log, such as its file name.
            limits: What to judge it against. Without them it has no verdict.
        """
        scores = {field.name: getattr(card, field.name) for field in fields(Scorecard)}
        return cls(**scores, name=name, verdict=judge([card], limits) if limits else None)

    @property
    def status(self) -> str:
        """The verdict's status, or "scored" if there is no verdict."""
        return "scored" if self.verdict is None else self.verdict.status

    @property
    def cards(self) -> tuple[Scorecard, ...]:
        """A log has one scorecard, where a learner has one for each seed."""
        return (self,)

    def summary(self, metric: str, segmentation: str) -> Summary:
        """One score with its interval.

        Args:
            metric: The name of a metric that was scored.
            segmentation: The name of a segmentation that was scored.
        """
        return summarise([self[metric, segmentation]])

    def report(self, path: StrPath, limits: Limits | Mapping[str, float] | None = None) -> None:
        """Write the scores and the verdict to a file.

        Args:
            path: Its extension chooses the format: .html, .json, .csv, .md, .tex or .txt.
            limits: What to judge the log against, such as {"equal_opportunity": 0.05}. A log that
                has no verdict yet is judged against the default limits, if their metric was scored.
        """
        from fairstream_eval.report import write_report

        if limits is None and self.verdict is None:
            default = Limits()
            limits = default if all((m, self.judged) in self for m in default.metrics) else None
        if isinstance(limits, Mapping):
            limits = Limits.of(limits)
        scored = {cell.metric for cell in self}
        for name in limits.metrics.keys() - scored if limits else ():
            raise InputError(f"{name} has a limit but was not scored. Add it to `metrics`.")
        judged = self if limits is None else replace(self, verdict=judge([self], limits))
        write_report([judged], path)


WORST = "worst"
# Every scorecard has these, and reports show them beside the fairness metrics.
ACCURACY, BALANCED_ACCURACY = PERFORMANCE["accuracy"], PERFORMANCE["balanced_accuracy"]


def audits_in(items: Sequence[Reported]) -> list[Audit]:
    return [item for item in items if isinstance(item, Audit)]


def outcomes_in(items: Sequence[Reported]) -> list["Outcome"]:
    return [item for item in items if not isinstance(item, Audit)]


def by_learner(items: Sequence[Reported]) -> dict[str, list["Outcome"]]:
    grouped: dict[str, list[Outcome]] = {}
    for outcome in outcomes_in(items):
        grouped.setdefault(outcome.learner, []).append(outcome)
    return grouped


def findings(item: Reported) -> dict[str, Finding]:
    return {} if item.verdict is None else {found.metric: found for found in item.verdict.findings}


def scored_metrics(items: Sequence[Reported]) -> list[Metric]:
    """The fairness metrics, with the judged ones first."""
    scored = {cell.metric: cell.definition for cell in _cells(items) if cell.definition}
    judged = [name for item in items for name in findings(item) if name in scored]
    return [scored[name] for name in dict.fromkeys([*judged, *scored])]


def judged_metrics(items: Sequence[Reported]) -> list[Metric]:
    return [m for m in scored_metrics(items) if any(m.name in findings(item) for item in items)]


def leading_metrics(items: Sequence[Reported]) -> list[Metric]:
    """The judged fairness metrics, or else the first that was scored."""
    return judged_metrics(items) or scored_metrics(items)[:1]


def requested_metrics(items: Sequence[Reported]) -> list[Metric]:
    """The leading fairness metrics, and any that were not scored merely by default."""
    scored, leading = scored_metrics(items), leading_metrics(items)
    by_default = {cell.metric for cell in _cells(items)} >= set(DEFAULT_METRICS)
    return [m for m in scored if m in leading or not (by_default and m.name in DEFAULT_METRICS)]


def scored_measures(items: Sequence[Reported]) -> list[Measure]:
    """The figures beside fairness, but for the two accuracies."""
    scored = {cell.metric: definition_of(cell) for cell in _cells(items)}.values()
    return [m for m in scored if isinstance(m, Measure) and m not in (ACCURACY, BALANCED_ACCURACY)]


def scored_segmentations(items: Sequence[Reported], worst: bool = True) -> list[str]:
    scored = {cell.segmentation for cell in _cells(items) if cell.definition}
    return [name for name in SEGMENTATIONS if name in scored and (worst or name != WORST)]


def judged_segmentations(items: Sequence[Reported]) -> list[str]:
    return list(dict.fromkeys(item.judged for item in items if item.cards))


def has_score(item: Reported, metric: Metric | Measure, segmentation: str) -> bool:
    return bool(item.cards) and all((metric.name, segmentation) in card for card in item.cards)


def telling_cell(card: Scorecard, metric: Metric) -> Cell:
    """The cell whose segments best show where the unfairness lies: the judged one, if scored."""
    finest_first = [name for name in reversed(SEGMENTATIONS) if name != WORST]
    keys = ((metric.name, name) for name in (card.judged, *finest_first, WORST))
    return next(card[key] for key in keys if key in card)


def convicting_stretch(item: Reported, metric: Metric) -> Cell | None:
    """The `worst` cell that makes the verdict unfair, unless it only repeats the average."""
    finding = findings(item).get(metric.name)
    if finding is None or finding.stretch is None:
        return None
    score = item.summary(metric.name, finding.segmentation)
    proven = min(map(metric.shown, (score.low, score.high))) > metric.shown(finding.limit)
    usual = proven_gap(finding.stretch, len(item.cards)) <= metric.shown(score.value)
    return None if usual and proven else finding.stretch


def proven_gap(cell: Cell, runs: int) -> float:
    """The least unfairness that a `worst` cell allows, if it was chosen among so many runs."""
    return interval([cell.evidence], cell.evidence.over.value, TAIL / runs)[0]


def worst_run(item: Reported, metric: Metric) -> int:
    """The position of the run that convicts, or else of the least fair one."""
    finding = findings(item).get(metric.name)
    if finding and finding.stretch:
        return finding.run
    values = metric.shown(np.array([telling_cell(card, metric).value for card in item.cards]))
    return int(np.nan_to_num(values, nan=-1).argmax())


def _cells(items: Sequence[Reported]) -> list[Cell]:
    return [cell for item in items for card in item.cards[:1] for cell in card]
