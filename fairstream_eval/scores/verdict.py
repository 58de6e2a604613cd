"""From scorecards and limits to a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.scores import advice
from fairstream_eval.scores.group_sizes import labels_follow_predictions
from fairstream_eval.scores.limits import Limits as Limits
from fairstream_eval.scores.limits import check_limit
from fairstream_eval.scores.metrics import FAIRNESS, Metric
from fairstream_eval.scores.metrics.intervals import TAIL, Evidence, interval
from fairstream_eval.scores.scorecard import Cell, Scorecard, Summary, summarise

MIN_COVERAGE = 0.8  # of all rows, and of each group's
_SELECTIVE = "the log has labels more often for one of the two predictions"

Status = Literal["passed", "unfair", "inaccurate", "inconclusive"]
_GRAVEST_FIRST: tuple[Status, ...] = ("unfair", "inaccurate", "inconclusive", "passed")


@dataclass(frozen=True)
class Finding:
    """One limit, held against one score over all seeds."""

    metric: str  # a fairness metric, or "balanced_accuracy"
    limit: float
    status: Status
    score: Summary | float  # a plain number for balanced accuracy
    advice: str = ""  # sentences on the cause, and on what would settle it
    segmentation: str = "full"  # that the score is of
    stretch: Cell | None = None  # the `worst` cell, if that alone makes it unfair
    run: int = 0  # the position of the scorecard that holds the stretch
    can_settle: bool = False  # whether more probes or seeds could end an "inconclusive"


@dataclass(frozen=True)
class Verdict:
    """It is true only if it passed."""

    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        statuses = (finding.status for finding in self.findings)
        return min(statuses, key=_GRAVEST_FIRST.index, default="inconclusive")

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed


def judge(
    cards: Sequence[Scorecard], limits: Limits, tail: float = TAIL, independent: bool = True
) -> Verdict:
    """The verdict on one log, or on one learner over several seeds.

    cards: the log's scorecard in a list, or one for each seed.
    limits: what they have to meet.
    tail: the chance that each end of an interval is wrong.
    independent: false if the seeds went through the same rows, and so count as one.
    """
    if isinstance(cards, Scorecard) or not len(cards):
        raise InputError("judge takes a list of one or more scorecards, such as [card].")
    findings = [
        _judge_fairness(cards, metric, limit, limits.worst_factor, tail, independent)
        for metric, limit in limits.metrics.items()
    ]
    if not limits.balanced_accuracy:
        return Verdict(tuple(findings))
    if not any(card.has_labels for card in cards):
        return Verdict(tuple(findings), ("the log has no labels, so accuracy was not judged",))
    if any(labels_follow_predictions(card.trace) for card in cards):
        return Verdict(tuple(findings), (f"{_SELECTIVE}, so accuracy was not judged",))
    sizes = [size for card in cards for size in card.group_sizes.values()]
    labelled = sum(size.labelled for size in sizes) / sum(size.rows for size in sizes)
    notes = (f"accuracy was judged on the {labelled:.0%} of rows that have a label",) * (
        labelled < 1
    )
    return Verdict((*findings, _judge_accuracy(cards, limits.balanced_accuracy)), notes)


def _judge_fairness(
    cards: Sequence[Scorecard],
    name: str,
    limit: float,
    worst_factor: float,
    tail: float,
    independent: bool,
) -> Finding:
    if name in FAIRNESS and FAIRNESS[name].needs_labels and not any(c.has_labels for c in cards):
        raise InputError(f"{name} needs labels, and there are none. Give y_true, or --label.")
    # A card that leaves out the judged score is judged on its log, and cannot pass on that.
    segmentation = cards[0].judged if all((name, c.judged) in c for c in cards) else "adaptive"
    cells = [card[name, segmentation] for card in cards]
    metric, score = cells[0].definition, summarise(cells, tail, independent)
    assert metric
    check_limit(name, limit, metric)
    allowed = metric.shown(limit)
    low, high = sorted(map(metric.shown, (score.low, score.high)))
    finding = Finding(name, limit, "inconclusive", score, segmentation=segmentation)

    if metric.needs_both_predictions and labels_follow_predictions(cards[0].trace):
        return replace(finding, advice=f"{_SELECTIVE.capitalize()}, so its errors are not known.")
    run, proven = _worst_run(cells)
    if proven > worst_factor * allowed:
        finding = replace(finding, stretch=cells[run].worst, run=run)
    # Where the metric is undefined on many rows, the others must prove it for the whole stream.
    if finding.stretch or low * min(_defined_share(cells, metric) / MIN_COVERAGE, 1) > allowed:
        cause = next((cell.explanation for cell in cells if cell.explanation), "")
        return replace(finding, status="unfair", advice=cause)

    def bounds(evidence: Sequence[Evidence]) -> tuple[float, float]:
        return interval(evidence, fmean(each.under.value for each in evidence), tail, independent)

    if cause := next((cell.obstacle for cell in cells if cell.obstacle), ""):
        return replace(finding, advice=cause)
    if segmentation != cards[0].judged:
        return replace(finding, advice="The learner was probed: add 'probed' to the segmentations.")
    pooled = [cell.pooled for cell in cells if cell.pooled]
    pooled_ends = bounds(pooled) if pooled else (0.0, 0.0)
    compared = {
        side: fmean(cell.compared.get(side, 1) for cell in cells) for side in cards[0].groups
    }
    hardly = {side: part for side, part in compared.items() if part < MIN_COVERAGE}
    causes = []
    if hardly or score.coverage < MIN_COVERAGE:
        causes.append(advice.on_coverage(cards, metric, score.coverage, hardly, MIN_COVERAGE))
    if pooled_ends[0] > allowed:
        causes.append(advice.on_order(cards[0], metric, pooled_ends, allowed))
    if causes:
        return replace(finding, advice=" ".join(causes))
    if (in_stretch := max(cell.worst_pooled for cell in cells)) > worst_factor * allowed:
        return replace(finding, advice=advice.on_order_in_a_stretch(metric, in_stretch))
    if not high <= allowed:
        cause = advice.on_width(cards, cells, metric, allowed, (low, high), independent)
        return replace(finding, advice=cause, can_settle=True)
    if any(cell.as_refusals for cell in cells):
        least, most = bounds([cell.as_refusals or cell.evidence for cell in cells])
        if not most <= allowed:
            cause = advice.on_missing_answers(cards, f"the score could be {metric.shown(most):.2f}")
            return replace(finding, advice=cause, can_settle=least <= allowed)
    if max(cell.worst_as_refusals for cell in cells) > worst_factor * allowed:
        cause = advice.on_missing_answers(cards, "one stretch is far beyond the limit")
        return replace(finding, advice=cause)
    if pooled_ends[1] > allowed:
        return replace(finding, advice=advice.on_order(cards[0], metric, pooled_ends, allowed))
    return replace(finding, status="passed")


def _worst_run(cells: Sequence[Cell]) -> tuple[int, float]:
    """The position of the cell with the largest proven gap in one stretch, and that gap."""
    proven = [
        interval([cell.worst.evidence], math.inf, TAIL / len(cells))[0]
        if cell.worst and not math.isnan(cell.worst.value)
        else 0.0
        for cell in cells
    ]
    return int(np.argmax(proven)), max(proven)


def _defined_share(cells: Sequence[Cell], metric: Metric) -> float:
    """The share of the stream that lies in segments where the metric is defined."""
    lengths = np.concatenate([cell.parts.lengths for cell in cells])
    defined = np.concatenate([~np.isnan(cell.parts.values(metric)) for cell in cells])
    return max(
        float(lengths[defined].sum() / max(int(lengths.sum()), 1)), fmean(c.coverage for c in cells)
    )


def _judge_accuracy(cards: Sequence[Scorecard], floor: float) -> Finding:
    value = fmean(card.balanced_accuracy for card in cards)
    if math.isnan(value):
        cause = "It needs labelled rows of both classes that have a prediction."
        return Finding("balanced_accuracy", floor, "inconclusive", value, cause)
    return Finding("balanced_accuracy", floor, "passed" if value >= floor else "inaccurate", value)
