"""What a report puts first: which metrics, segmentations and runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.report.audit import Audit, Reported
from fairstream_eval.scores.metrics import DEFAULT_METRICS, Metric
from fairstream_eval.scores.metrics.intervals import TAIL, interval
from fairstream_eval.scores.performance import PERFORMANCE, Measure, definition_of
from fairstream_eval.scores.scorecard import Cell, Scorecard
from fairstream_eval.scores.segmentations import SEGMENTATIONS
from fairstream_eval.scores.verdict import Finding

if TYPE_CHECKING:
    from fairstream_eval.harness.results import Outcome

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
