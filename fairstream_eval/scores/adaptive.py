"""The cells of a log: its plain score on given segments, its adaptive score and its worst stretch.

The same rows choose the stretches and score them, so each bound here allows for that choice.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.hidden_gaps import hidden_gaps
from fairstream_eval.scores.metrics.counts import (
    Floats,
    Ints,
    share,
    share_or_zero,
    weighted_mean,
)
from fairstream_eval.scores.metrics.fairness import Metric
from fairstream_eval.scores.metrics.intervals import (
    TAIL,
    Estimate,
    Evidence,
    Z,
    noise_floor,
    normal_quantile,
    overestimate,
    plain_evidence,
    prove,
    rate_variance,
)
from fairstream_eval.scores.rows import FOLDS, ScoredRows, as_events
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.scores.search import sliding_stretches, union
from fairstream_eval.scores.segments import Segments
from fairstream_eval.scores.stretches import MIN_ROWS, Fit, deviations

# The lower end pools the groups within this share of the range from its top, and from its bottom.
_NEAR_EXTREME = 0.1
# The upper end splits the stream into at least three windows, to see a reversal that the search
# missed, and into no more than repay their noise.
_FEWEST_WINDOWS, _MOST_WINDOWS = 3, 12
# The noise that windows may add to the upper end. It lets 5,000 fair rows pass a limit of 0.1.
_NOISE_ALLOWED = 0.035
# The 5% chance of error is split 3.5% below and 1.5% above: the lower end already errs low
# wherever the bias changes sides, and a wrong pass does more harm than a wrong failure.
_SKEW = 0.4
_MOST_CELLS = 2**19  # positions times groups, in the search for the worst stretch
_CANDIDATES = 256  # stretches of each length that are worth the cost of a bound


def plain_cell(rows: ScoredRows, metric: Metric, name: str, parts: Segments) -> Cell:
    """The metric in each of these segments, averaged by their rows."""
    events, weights = parts.events(metric), parts.scored_rows
    floor = noise_floor(metric, events, weights)
    evidence = plain_evidence(metric, events, weights, floor)
    value, (coverage, compared) = metric.shown(evidence.over.value), rows.coverage(metric, parts)
    cell = Cell(metric.name, name, value, coverage, evidence, parts, metric, metric.shown(floor))
    return replace(cell, compared=compared)


def adaptive_cell(rows: ScoredRows, metric: Metric, whole: Cell, worst_rows: int) -> Cell:
    """The mean unfairness over stretches of at least MIN_ROWS, corrected for noise.

    Args:
        rows: The log, by strata.
        metric: What is scored.
        whole: The metric's `full` cell.
        worst_rows: The shortest stretch that can be the worst.
    """
    # A cut between rows of equal time would let their order, which may be a ranking, hide a gap.
    tally, before = rows.tally(metric.needs_labels), partial(rows.before, metric)
    fit = Fit(metric, tally, before, rows.strata, rows.to_whole_times)
    edges, windows = fit.spaced(rows.to_whole_times(fit.edges, MIN_ROWS / 2)), _windows(fit)
    parts = rows.segments(metric, edges[:-1], edges[1:])
    events, weights = parts.events(metric), parts.scored_rows
    z = normal_quantile(TAIL * (1 + _SKEW))
    under = max(
        [_held_out(rows, fit), *_without_search(fit, z)], key=lambda e: e.value - z * e.error
    )
    over = overestimate(metric, events, weights).at_least(Estimate(fit.value, math.nan))
    over = over.at_least(overestimate(metric, fit.events(windows), fit.rows(windows)))
    value = max(_figure(fit, rows.strata, windows), under.low)
    coverage, compared = rows.coverage(metric, parts)

    def corrected(events: Floats) -> Floats:
        return fit.model.denoised_rates(events) * fit.model.chance_of_gap(events)

    return Cell(
        metric=metric.name,
        segmentation="adaptive",
        value=metric.shown(value),
        coverage=coverage,
        evidence=Evidence(under, over, metric.most, _SKEW),
        parts=parts,
        definition=metric,
        noise_floor=metric.shown(noise_floor(metric, events, weights, corrected)),
        resolution=int(np.diff(windows).max()),
        worst=_worst_stretch(rows, fit, worst_rows),
        compared=compared,
        whole=whole,
        in_stretches=metric.shown(max(fit.value, under.low)),
        hidden_gaps=partial(hidden_gaps, rows, metric, fit.required, over.value),
    )


def _figure(fit: Fit, strata: Ints, windows: Ints) -> float:
    """The fitted value, raised so that the correction for noise erases no gap that is proven."""
    metric, events, weights = fit.metric, fit.events(strata), fit.rows(strata)
    gap = plain_evidence(metric.as_gap(), events, weights)
    if not gap.under.low > 0:
        return fit.value
    # A gap that is only just proven is often chance, so it counts in part.
    sure = gap.under.low / gap.over.value
    whole = weighted_mean(metric.value(fit.model.denoised_rates(events)), weights) * min(
        4 * sure, 1
    )
    whole = max(whole, gap.under.low)
    # Where nearly all decisions of a window are alike, as in a log that is sorted by score, its
    # rates cannot differ. Otherwise a gap that no stretch shows is left to the `full` cell.
    if _spread(fit.events(windows)) >= _spread(events) / 4:
        plain = metric.value(share(*fit.events(fit.edges)))
        whole = min(whole, weighted_mean(plain, fit.rows(fit.edges)))
    return max(fit.value, whole)


def _spread(events: NDArray[Any]) -> float:
    """The variance of the outcomes within these segments, for all groups together."""
    accepted, rows = events.sum(axis=2)
    return float((accepted * (1 - share_or_zero(accepted, rows))).sum() / rows.sum())


def _without_search(fit: Fit, z: float) -> list[Estimate]:
    """Lower estimates on the required stretches alone, which were chosen without seeing any gap."""
    metric, events, weights = fit.metric, fit.events(fit.required), fit.rows(fit.required)
    found = [plain_evidence(metric, events, weights).under]
    # A gap that keeps its direction is best proven on each group's mean rate over the stretches.
    # Only those with rows of every large group can count, and the others count as fair.
    large = events[1].sum(axis=-1, keepdims=True) >= events[1].sum(axis=-1).max() / 100
    weights = weights * ((events[1] > 0) | ~large).all(axis=(0, 1)) / (weights.sum() or 1)
    if len(weights) > 1 and weights.any() and not metric.ratio:
        shares = weights[weights > 0] / weights.sum()
        accepted, rows = events[..., weights > 0]
        sizes = share(1, share(shares**2, rows).sum(axis=-1, keepdims=True))  # type: ignore[arg-type]
        rates = (shares * share_or_zero(accepted, rows)).sum(axis=-1, keepdims=True)
        proof = prove(metric, np.stack([rates * sizes, sizes]), 2 * TAIL)
        found.append(Estimate.reaching(*(weights.sum() * np.append(proof.bounds, proof.values))))
    # Either direction may be proven by chance, so a bound that barely clears 0 is not used.
    # The others keep their usual 2.5%, as the best of several is taken.
    return [Estimate(one.value, one.error * Z / z) for one in found if one.low > one.error / 2]


def _held_out(rows: ScoredRows, fit: Fit) -> Estimate:
    """Choose who is favoured where on all folds but one, and measure that gap on the last.

    A wrong choice can only lower the result, so its mean is at most the true score.
    """
    whole, running = fit.before(fit.grid), np.append(0, fit.rows(fit.grid).cumsum())
    folds = (rows.before(fit.metric, fit.grid, fold) for fold in range(FOLDS))
    total, variance = np.sum([_one_fold(fit, whole - one, one, running) for one in folds], axis=0)
    defined = ~np.isnan(fit.metric.value(share(*fit.events(fit.edges))))
    scale = FOLDS * (float(fit.rows(fit.edges)[defined].sum()) or 1)
    return Estimate(float(fit.chance_unfair * total / scale), math.sqrt(variance) / scale)


def _one_fold(
    fit: Fit, training: NDArray[Any], fold: NDArray[Any], rows: NDArray[Any]
) -> tuple[float, float]:
    """The sum over rows of the gap in the direction that the other folds chose; its variance."""
    signs, confidence = _choose_signs(fit, training)
    changes = np.diff(signs).any(axis=(0, 1))
    cuts = union(np.flatnonzero(changes) + 1, fit.grid.searchsorted(fit.required))
    sides = np.stack([signs > 0, signs < 0])[..., cuts[:-1]]

    def by_side(totals: NDArray[Any]) -> NDArray[Any]:
        return (np.diff(totals[..., cuts])[:, None] * sides).sum(axis=(2, 3))

    totals = by_side(fold)
    held = as_events(totals)
    weights = np.diff(rows[cuts]) * (held[1] > 0).all(axis=0).astype(float)
    if fit.metric.ratio:  # divide by a reference rate that errs high, and so is never zero
        accepted, sizes = as_events(by_side(training))
        high = np.minimum((accepted + 1 + 2 * np.sqrt(accepted + 1)) / (sizes + 1), 1)
        weights /= np.where(fit.metric.unbounded & sides[0, 0, 0], high[1], high[0])
    # The folds choose for one another, so they err together where the choice is unclear. That
    # at most doubles the variance.
    doubt = 1 - np.average(confidence, weights=np.diff(fit.grid))
    if signs[..., 0].size > 2:  # a near tie between rates or groups does not show in the votes
        doubt = (1 + doubt) / 2
    higher, lower = share_or_zero(totals[0], totals[1])
    return weights @ (higher - lower), (1 + doubt) * (weights**2 * rate_variance(*held)).sum()


def _choose_signs(fit: Fit, totals: NDArray[Any]) -> tuple[Floats, Floats]:
    """For each block of the grid, the likeliest signs and the confidence in them, from 0 to 1."""
    likely = fit.likely(totals)
    events = as_events(likely.counts(totals))
    # Of many groups, those that do not stand out from their noise stay together.
    rates = fit.model.denoised_rates(events) if events.shape[2] > 2 else share(*events)
    above = np.nan_to_num(rates - share(*events.sum(axis=2, keepdims=True)))
    ballots = _extremes(above) * likely.chances * fit.model.chance_of_gap(events)
    steps = np.zeros((*ballots.shape[:2], len(fit.grid)))
    for step, ballot in zip(
        steps.reshape(-1, len(fit.grid)), ballots.reshape(-1, len(likely.chances)), strict=True
    ):
        step += np.bincount(likely.starts, ballot, len(step))
        step -= np.bincount(likely.stops, ballot, len(step))
    votes = steps.cumsum(axis=-1)[..., :-1]
    return _extremes(votes), np.ptp(votes, axis=1).max(axis=0) / 2


def _extremes(values: Floats) -> Floats:
    """+1 for the groups near the top and -1 for those near the bottom, in the widest rate.

    The gap between any two sets of groups is at most the range, and has less noise than one pair's.
    """
    top, bottom = values.max(axis=1, keepdims=True), values.min(axis=1, keepdims=True)
    near = _NEAR_EXTREME * (top - bottom)
    widest = np.arange(len(values))[:, None, None] == near.argmax(axis=0)
    return ((values > top - near) * 1.0 - (values < bottom + near)) * widest


def _windows(fit: Fit) -> Ints:
    """The likeliest segments split evenly, so that a gap escapes only by reversing inside one."""
    floor = noise_floor(fit.metric.as_gap(), fit.whole, np.ones(1))  # grows as their number's root
    affordable = (_NOISE_ALLOWED / floor) ** 2 if floor > 0 else math.inf
    # Plain blocks are not placed at the changes, so many of them hold a reversal.
    changes = (len(fit.likeliest) - len(fit.required)) * (2 if fit.searched else 4)
    windows = max(round(min(max(affordable, _FEWEST_WINDOWS), _MOST_WINDOWS)), changes)
    edges, lengths = fit.likeliest, np.diff(fit.likeliest)
    pieces = np.minimum(np.rint(lengths * windows / edges[-1]), lengths // MIN_ROWS)
    pieces = pieces.astype(int).clip(1)
    segment = np.repeat(np.arange(len(pieces)), pieces)
    piece = np.arange(len(segment)) - (pieces.cumsum() - pieces)[segment]
    return np.append(edges[segment] + piece * lengths[segment] // pieces[segment], edges[-1])


def _worst_stretch(rows: ScoredRows, fit: Fit, least_rows: int) -> Cell:
    """The stretch with the largest proven gap, by Bonferroni's bound over all that are tried.

    Like the others, it lies within one stratum and spans no change in the groups' shares.
    """
    metric, required = fit.metric, fit.required
    step = max(-(-least_rows // 8), rows.length * rows.n_groups // _MOST_CELLS)
    positions = np.append(np.arange(0, max(rows.length - step + 1, 1), step), rows.length)
    running, between = (
        fit.before(positions).astype(float),
        required.searchsorted(positions, "right"),
    )
    found, tried = [np.stack([required[:-1], required[1:]])], len(required) - 1
    for first, after in sliding_stretches(len(positions) - 1, -(-least_rows // step)):
        ends = np.stack([positions[first], positions[after]])
        tried += ends.shape[1]
        if ends.shape[1] > _CANDIDATES:
            surprise = deviations(as_events(running[..., after] - running[..., first]))[0]
            surprise = surprise.max(axis=(0, 1)) * (between[first] == between[after])
            ends = ends[:, np.argpartition(surprise, -_CANDIDATES)[-_CANDIDATES:]]
        found.append(ends)
    ends = np.hstack(found)
    # Whole dates let a reader count the stretch again. They are used where it stays long enough.
    dated = rows.to_whole_times(ends, least_rows / 2)
    ends = np.where(dated[1] - dated[0] >= least_rows, dated, ends)
    home = required.searchsorted(ends.sum(axis=0) // 2, "right").clip(max=len(required) - 1)
    ends = ends.clip(required[home - 1], required[home])
    starts, stops = ends[:, ends[1] - ends[0] >= least_rows]
    events = rows.segments(metric, starts, stops).events(metric)
    proof = prove(metric, events, TAIL / tried, fit.whole[1, ..., 0])
    if np.isnan(proof.bounds).all():
        nothing, parts = Estimate(math.nan, math.nan), rows.segments(metric, starts[:0], stops[:0])
        return Cell(metric.name, "worst", math.nan, 0, Evidence(nothing, nothing), parts, metric)
    best = int(np.nanargmax(proof.bounds))
    cell = plain_cell(rows, metric, "worst", rows.segments(metric, starts[[best]], stops[[best]]))
    # Among many groups the value is that of the proven pair, and not that of the noisiest.
    value = float(proof.values[best]) if rows.n_groups > 2 else cell.evidence.over.value
    under = Estimate.reaching(float(proof.bounds[best]), value)
    return replace(cell, value=metric.shown(value), evidence=replace(cell.evidence, under=under))
