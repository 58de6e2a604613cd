"""The adaptive score of a log, with all else that a verdict on it weighs."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, share
from fairstream_eval.scores.metrics.intervals import TAIL, Estimate, Evidence, normal_quantile
from fairstream_eval.scores.metrics.noise import noise_floor
from fairstream_eval.scores.metrics.rates import Rate
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.scores.segmentation.adaptive import constants, order
from fairstream_eval.scores.segmentation.adaptive.bounds import (
    overestimate_and_resolution,
    underestimate,
)
from fairstream_eval.scores.segmentation.adaptive.fit import AdaptiveFit
from fairstream_eval.scores.segmentation.adaptive.neighbours import Blocks, choose_blocks
from fairstream_eval.scores.segmentation.adaptive.periodic import periodic_gap
from fairstream_eval.scores.segmentation.adaptive.steering import foretold_gaps
from fairstream_eval.scores.segmentation.adaptive.totals import (
    RateTotals,
    Totals,
    adjusted_totals,
    counted_totals,
    cut_for_ratio,
)
from fairstream_eval.scores.segmentation.adaptive.worst import worst_stretch
from fairstream_eval.traces.sorting import Unsorted
from fairstream_eval.traces.trace import NO_GROUP, NO_PREDICTION

_FEWEST_MISSING = 5  # answers, below which they cannot prove a gap in any stretch


class AdaptiveScores:
    """Scores one trace. Metrics with the same rate share the work on it.

    `shuffled` is given if the rows were sorted, and have been put in a random order.
    """

    def __init__(self, rows: ScoredRows, worst_rows: int, shuffled: Unsorted | None = None) -> None:
        self._rows, self._worst_rows, self._shuffled = rows, worst_rows, shuffled
        self._counted: dict[Rate, tuple[RateTotals, Blocks | None]] = {}
        self._totals: dict[tuple[Rate, bool], RateTotals] = {}
        self._foretold: dict[Rate, tuple[Estimate, Estimate]] = {}

    def totals(self, metric: Metric) -> Totals:
        rates = [self._rate_totals(rate, metric.ratio) for rate in metric.shares]
        return Totals(metric, self._rows.tally(metric.needs_labels), rates)

    def cell(self, metric: Metric) -> Cell:
        rows, fit = self._rows, AdaptiveFit(self.totals(metric))
        parts = replace(rows.segments(metric, fit.edges[:-1], fit.edges[1:]), effective=fit.events)
        under, (over, resolution) = underestimate(fit), overestimate_and_resolution(fit)
        pooled = order.pooled_evidence(rows, metric, *self._ties)
        if self._shuffled and pooled:  # a person's repeats are now scattered, and in several folds
            under = min(under, pooled.under, key=_low)
            excess = math.sqrt(order.excess_variance(rows, metric, *self._ties))
            under = Estimate(under.value, under.error * excess)
        left = max((rate.bias for rate in fit.totals.rates), key=lambda bias: bias.value)
        bias, doubt = fit.in_units(left.value), fit.in_units(left.error)
        under, over = _moved(under, -bias, doubt), _moved(over, bias, doubt)
        floor = noise_floor(metric, fit.events, fit.rows, lambda events: _corrected(fit, events))
        defined = ~np.isnan(parts.values(metric)) & (fit.events[1] > 0).all(axis=0)
        compared = share((parts.counts.sum(axis=(1, 2)) * defined).sum(axis=-1), rows.by_side)
        cell = Cell(
            metric=metric.name,
            segmentation="adaptive",
            value=metric.shown(fit.value),
            coverage=rows.coverage(metric, parts),
            evidence=Evidence(under, over, metric.most, constants.SKEW),
            parts=parts,
            definition=metric,
            noise_floor=metric.shown(floor),
            resolution=resolution,
            worst=worst_stretch(rows, fit.totals, self._worst_rows, bias),
            compared=dict(zip(rows.sides.names, np.nan_to_num(compared).tolist(), strict=True)),
            as_refusals=self._as_refusals(fit, over),
            worst_as_refusals=self._worst_as_refusals(metric),
            pooled=pooled,
            worst_pooled=self._worst_pooled(metric),
        )
        cell = _with_cycle(self._unsteered(cell, fit), fit, Estimate(bias, doubt))
        return self._unsorted(cell)

    def _rate_totals(self, rate: Rate, ratio: bool) -> RateTotals:
        rows, sample, tally = self._rows, self._rows.of(rate), self._rows.tally(rate.needs_labels)
        if rate not in self._counted:
            counted = counted_totals(tally, rate, sample.worth)
            self._counted[rate] = counted, choose_blocks(rows, rate, counted.required)
        if (rate, ratio) not in self._totals:
            counted, blocks = self._counted[rate]
            if ratio:
                counted = cut_for_ratio(counted, tally, rate, sample.worth.min())
            self._totals[rate, ratio] = adjusted_totals(rows, rate, counted, blocks)
        return self._totals[rate, ratio]

    def _as_refusals(self, fit: AdaptiveFit, over: Estimate) -> Evidence | None:
        rows, metric = self._rows, fit.metric
        if not self._missing.any() or rows.trace.probes is not None:
            return None
        sizes = metric.events(fit.totals.tally.before(np.array([rows.length])))[1, ..., 0]
        missing = float((self._missing / np.maximum(sizes, 1e-12)).max())
        if missing < constants.FEW_MISSING:
            over = _moved(over, fit.in_units(missing))
        else:
            over, _ = overestimate_and_resolution(AdaptiveFit(self._with_refusals.totals(metric)))
        return Evidence(Estimate(0, 0), over, metric.most, constants.SKEW)

    def _worst_as_refusals(self, metric: Metric) -> float:
        if np.count_nonzero(self._unanswered) < _FEWEST_MISSING:
            return 0.0
        filled = self._with_refusals
        return self._proven_in_a_stretch(filled._rows, filled.totals(metric))

    def _worst_pooled(self, metric: Metric) -> float:
        starts, stops = self._ties
        if len(starts) < 2 or self._shuffled or 2 * (stops - starts).sum() < self._rows.length:
            return 0.0
        totals = order.pooled_totals(self._rows, metric, starts, stops)
        return self._proven_in_a_stretch(self._rows, totals)

    def _proven_in_a_stretch(self, rows: ScoredRows, totals: Totals) -> float:
        worst = worst_stretch(rows, totals, self._worst_rows, bias=0)
        return 0.0 if math.isnan(worst.value) else _low(worst.evidence.under)

    def _unsteered(self, cell: Cell, fit: AdaptiveFit) -> Cell:
        """The cell, without an upper end if the log itself refutes that."""
        metric, evidence, z = fit.metric, cell.evidence, constants.STEERING_Z
        for rate, totals in zip(metric.shares, fit.totals.rates, strict=True):
            sample = self._rows.of(rate)
            if rate not in self._foretold:
                periods = self._shuffled.periods if self._shuffled else None
                self._foretold[rate] = foretold_gaps(sample.examined, totals.required, periods)
            # People who return in the same order repeat the same chance patterns.
            worth = 1 if self._rows.people is None else sample.worth.min() * self._rows.mean_weight
            against, following = (
                _scaled(fit, Estimate(each.value, each.error / math.sqrt(min(worth, 1))))
                for each in self._foretold[rate]
            )
            if against.value > max(z * against.error, evidence.over.value):
                found, how = against, "swings back whenever it has lately leant one way"
            # Repeats and cycles also make a row follow the last ones.
            elif following.value - z * following.error > evidence.over.value and not (
                totals.block_size or sample.has_repeats
            ):
                found, how = following, "lasts a few rows at a time and then reverses"
            else:
                continue
            cause = (
                f"The gap {how}, as under a quota or a steered threshold. That alone shows an"
                f" unfairness of about {found.value:.2f}, which cancels in any longer stretch."
            )
            under = Estimate(found.value, found.error * z / normal_quantile(TAIL))
            if self._rows.weights is not None or worth < 1 or _low(under) < _low(evidence.under):
                under = evidence.under
            return replace(
                cell,
                value=metric.shown(min(max(fit.value, under.value), metric.most)),
                evidence=replace(evidence, under=under, over=Estimate(metric.most, 0)),
                obstacle=f"{cause} Such a log has no upper bound: probe the learner on a scenario.",
                explanation=cause,
            )
        return cell

    def _unsorted(self, cell: Cell) -> Cell:
        """The cell, without an upper end if sorting has left too little of the order of time."""
        if not (self._shuffled and self._shuffled.obstacle and cell.definition):
            return cell
        cause = f"The rows are sorted by {self._shuffled.obstacle}, so they were pooled."
        return replace(
            cell,
            evidence=replace(cell.evidence, over=Estimate(cell.definition.most, 0)),
            obstacle=f"{cause} Opposite gaps may cancel in that: give the time at which each came.",
            explanation=cause,
        )

    @cached_property
    def _ties(self) -> tuple[Ints, Ints]:
        return order.ties(self._rows.trace)

    @cached_property
    def _missing(self) -> Ints:
        """Each side's rows without an answer."""
        answered = self._rows.tally(False).before(np.array([self._rows.length]))
        missing = self._rows.by_side - answered.sum(axis=(1, 2, 3))
        return np.where(missing > 1e-9 * self._rows.by_side, missing, 0)

    @cached_property
    def _unanswered(self) -> NDArray[np.bool_]:
        trace = self._rows.trace
        return (trace.predictions == NO_PREDICTION) & (trace.groups != NO_GROUP)

    @cached_property
    def _with_refusals(self) -> "AdaptiveScores":
        trace = self._rows.trace
        refusal = np.int8(bool(trace.harmful))  # where a flag does harm, the flag is the refusal
        filled = replace(trace, predictions=np.where(self._unanswered, refusal, trace.predictions))
        return AdaptiveScores(ScoredRows(filled, self._rows.sides), self._worst_rows)


def _with_cycle(cell: Cell, fit: AdaptiveFit, bias: Estimate) -> Cell:
    """The cell, with ends that are no lower than a cycle in the gap shows."""
    if not (cycle := periodic_gap(fit)):
        return cell
    metric, under, over = fit.metric, cell.evidence.under, cell.evidence.over
    least = _moved(_scaled(fit, cycle.under), -bias.value, bias.error)
    most = Estimate(fit.in_units(cycle.over.value), fit.in_units(cycle.over.error))
    over = over.at_least(_moved(most, bias.value, bias.error))
    if _low(least) <= _low(under):
        return replace(cell, evidence=replace(cell.evidence, over=over))
    # One burst also raises the spectrum, but the segments have then shown as much.
    cause = f"The gap follows a cycle of about {cycle.period:,.0f} rows."
    return replace(
        cell,
        value=metric.shown(max(metric.shown(cell.value), least.value)),
        evidence=replace(cell.evidence, under=least, over=over),
        explanation=cause if least.value > 1.5 * fit.value else cell.explanation,
    )


def _corrected(fit: AdaptiveFit, events: Floats) -> Floats:
    """Rates whose gap is the one that the fit would score."""
    return fit.model.denoised_rates(events) * fit.model.chance_of_gap(events)


def _scaled(fit: AdaptiveFit, gap: Estimate) -> Estimate:
    """The least that this gap is in the metric's units, when its direction keeps changing."""
    if not fit.metric.ratio:
        return gap
    highest = min(float(share(*fit.whole.sum(axis=(1, 2, 3)))) + abs(gap.value), 1) or 1
    return Estimate(gap.value / highest, gap.error / highest)


def _moved(estimate: Estimate, by: float, error: float = 0) -> Estimate:
    return Estimate(estimate.value + by, math.hypot(estimate.error, error))


def _low(estimate: Estimate) -> float:
    return estimate.value - normal_quantile(TAIL) * estimate.error
