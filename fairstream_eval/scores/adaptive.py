"""The cells of a log: its plain score on given segments, its adaptive score and its worst stretch.

The same rows choose the stretches and score them, so each bound here allows for that choice.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.hidden_gaps import clipped, compared_within, hidden_gaps
from fairstream_eval.scores.metrics.counts import Floats, Ints, share, share_or_zero, weighted_mean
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
    standardised,
)
from fairstream_eval.scores.rows import REACH, ScoredRows, as_events
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.scores.search import Search, cheapest_path, grid, sliding_stretches
from fairstream_eval.scores.segments import Segments
from fairstream_eval.scores.stretches import MIN_ROWS, Fit, deviations

# The lower end takes this many variances, plus the log of the stretches' number, out of each gap.
_SEARCH_NOISE = 2
# The upper end splits the stream into at least three windows, to see a reversal that the search
# missed, and into no more than repay their noise.
_FEWEST_WINDOWS, _MOST_WINDOWS = 3, 12
# The noise that windows may add to the upper end. It lets 5,000 fair rows pass a limit of 0.1.
_NOISE_ALLOWED = 0.035
# A wrong pass does more harm than a wrong failure, so the upper end is wrong 1.5% of the time.
_CAUTION = normal_quantile(0.015) / Z
# The search for the worst stretch tries at most this many positions, and positions times groups.
_MOST_POSITIONS, _MOST_CELLS = 2**15, 2**19
_CANDIDATES = 256  # stretches of each length that are worth the cost of a bound
_PERIOD_BLOCKS = 64  # a period that all strata share starts and ends on a grid of this many blocks


def plain_cell(rows: ScoredRows, metric: Metric, name: str, parts: Segments) -> Cell:
    """The metric in each of these segments, averaged by their rows."""
    events, weights = parts.events(metric), parts.scored_rows
    floor = noise_floor(metric, events, weights)
    evidence = plain_evidence(metric, events, weights, floor, disjoint=name != "window")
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
    tally, before = rows.tally(metric.needs_labels), partial(rows.before, metric)
    fit = Fit(metric, tally, before, rows.strata, rows.allowed_cuts, bursts=rows.runs is None)
    edges, windows = fit.spaced(rows.allowed_cuts(fit.edges, REACH)), _windows(fit)
    parts = rows.segments(metric, edges[:-1], edges[1:])
    events, weights = parts.events(metric), parts.scored_rows
    under = _lower_estimate(fit, events, weights)
    over = overestimate(metric, events, weights).at_least(Estimate(fit.value, math.nan))
    over = over.at_least(overestimate(metric, fit.events(windows), fit.rows(windows)))
    over = Estimate(over.value, over.error * _CAUTION)
    value = max(_figure(fit, whole.parts, windows), under.low, 0)
    worst = _worst_stretch(rows, fit, worst_rows)
    if len(rows.strata) > 2:
        mean, period = _across_strata(rows, fit, worst_rows)
        worst = max(worst, period or worst, key=lambda cell: cell.evidence.under.low)
        if mean.low > max(under.low, 0):
            under, over, value = mean, over.at_least(mean), max(value, mean.value)
    coverage, compared = rows.coverage(metric, parts)

    return Cell(
        metric=metric.name,
        segmentation="adaptive",
        value=metric.shown(value),
        coverage=coverage,
        evidence=Evidence(under, over, metric.most),
        parts=parts,
        definition=metric,
        noise_floor=metric.shown(noise_floor(metric, events, weights, fit.corrected)),
        resolution=int(np.diff(windows).max()),
        worst=worst,
        compared=compared,
        whole=whole,
        hidden_gaps=partial(hidden_gaps, rows, metric, edges, over.value),
    )


def _figure(fit: Fit, strata: Segments, windows: Ints) -> float:
    """The fitted value, raised so that the correction for noise erases no gap that is proven."""
    metric, events, weights = fit.metric, strata.events(fit.metric), strata.scored_rows
    gap = plain_evidence(metric.as_gap(), events, weights)
    if not gap.under.low > 0:
        return fit.value
    # A gap that is only just proven is often chance, so it counts in part.
    part = min(3 * gap.under.low / gap.over.value, 1) ** 2
    denoised = weighted_mean(metric.value(fit.model.denoised_rates(events)), weights)
    whole = max(part * denoised, gap.under.low)
    # Where nearly all decisions of a window are alike, as in a log that is sorted by score, its
    # rates cannot differ. Otherwise a gap that no stretch shows is left to the `full` cell.
    if _spread(fit.events(windows)) >= _spread(events) / 4:
        plain = metric.value(share(*fit.events(fit.edges)))
        whole = min(whole, weighted_mean(plain, fit.rows(fit.edges)))
    # A fitted value near the whole log's is the more precise of the two.
    return whole if fit.value < max(0.75 * whole, min(whole, gap.under.low)) else fit.value


def _spread(events: NDArray[Any]) -> float:
    """The variance of the outcomes within these segments, for all groups together."""
    accepted, rows = events.sum(axis=2)
    return float((accepted * (1 - share_or_zero(accepted, rows))).sum() / rows.sum())


def _lower_estimate(fit: Fit, events: NDArray[Any], weights: NDArray[Any]) -> Estimate:
    """The best of two estimates that err low: on the required stretches, and on those found."""
    found = [plain_evidence(fit.metric, fit.events(fit.required), fit.rows(fit.required)).under]
    if len(weights) > 1:
        # The search puts the cuts where noise adds most, so several times the noise is taken out.
        rates = fit.model.denoised_rates(events, _SEARCH_NOISE + math.log(len(weights)))
        value = weighted_mean(fit.metric.value(rates), weights)
        found.append(Estimate(value, overestimate(fit.metric, events, weights).error))
    best = max(found, key=lambda each: each.low)
    # Either direction may be proven by chance, so a bound that barely clears 0 is given up.
    clear = best.low > min(best.error / 2, 0.01)
    return best if clear else Estimate(min(best.value, Z * best.error), best.error)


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
    most = min(_MOST_POSITIONS, _MOST_CELLS // rows.n_groups)
    step = max(-(-least_rows // 8), rows.length // most)
    positions = np.append(np.arange(0, max(rows.length - step + 1, 1), step), rows.length)
    running, between = fit.before(positions) * 1.0, required.searchsorted(positions, "right")
    found, tried = [np.stack([required[:-1], required[1:]])], len(required) - 1
    for first, after in sliding_stretches(len(positions) - 1, -(-least_rows // step)):
        ends = np.stack([positions[first], positions[after]])
        tried += ends.shape[1]
        if ends.shape[1] > _CANDIDATES:
            surprise = deviations(as_events(running[..., after] - running[..., first]))[0]
            surprise = surprise.max(axis=(0, 1)) * (between[first] == between[after])
            ends = ends[:, np.argpartition(surprise, -_CANDIDATES)[-_CANDIDATES:]]
        found.append(ends)
    ends = rows.allowed_cuts(np.hstack(found), min(REACH, least_rows / 2))
    home = required.searchsorted(ends.sum(axis=0) // 2, "right").clip(max=len(required) - 1)
    ends = ends.clip(required[home - 1], required[home])
    starts, stops = ends[:, ends[1] - ends[0] >= least_rows]
    events = rows.segments(metric, starts, stops).events(metric)
    proof = prove(metric, events, TAIL / tried, fit.whole[1, ..., 0])
    proof.bounds[np.isnan(metric.value(share(*events)))] = np.nan
    if np.isnan(proof.bounds).all():
        nothing, parts = Estimate(math.nan, math.nan), rows.segments(metric, starts[:0], stops[:0])
        return Cell(metric.name, "worst", math.nan, 0, Evidence(nothing, nothing), parts, metric)
    best = int(np.nanargmax(proof.bounds))
    parts = rows.segments(metric, starts[[best]], stops[[best]])
    return _worst_cell(rows, metric, parts, proof.bounds[best], proof.values[best])


def _worst_cell(rows: ScoredRows, metric: Metric, parts: Segments, low: float, pair: float) -> Cell:
    cell = plain_cell(rows, metric, "worst", parts)
    # Among many groups the value is that of the proven pair, and not that of the noisiest.
    value = float(pair) if rows.n_groups > 2 else cell.evidence.over.value
    under = Estimate.reaching(float(low), value)
    return replace(cell, value=metric.shown(value), evidence=replace(cell.evidence, under=under))


def _across_strata(rows: ScoredRows, fit: Fit, least_rows: int) -> tuple[Estimate, Cell | None]:
    """The mean over periods that all strata share, and the worst such period if one has a gap.

    A period may leave too few rows in any one stratum to show there. It is found on the gaps within
    short blocks of each stratum, and proven on the groups' mean rates over the strata.
    """
    metric, gap, length = fit.metric, fit.metric.as_gap(), rows.length
    steps = min(_MOST_CELLS // (rows.n_groups * len(rows.strata)), 4 * length // MIN_ROWS) or 1
    edges, tally = grid(0, length, steps), rows.tally(metric.needs_labels)
    totals = fit.before(positions := rows.at_times(edges))
    blocks = as_events(np.diff(totals))
    compared = compared_within(blocks.reshape(*blocks.shape[:3], -1)).reshape(blocks.shape)
    running = np.insert(compared.sum(axis=-2).cumsum(axis=-1), 0, 0, axis=-1)

    def within(first: Ints, after: Ints, tail: float) -> Floats:
        events = clipped(running[..., after] - running[..., first])
        return np.nan_to_num(prove(gap, events, tail, running[1, ..., -1]).bounds)

    def pooled(first: Ints, after: Ints) -> tuple[NDArray[Any], Floats, Floats]:
        counts = tally.before(positions[:, after]) - tally.before(positions[:, first])
        events = as_events(totals[..., after] - totals[..., first])
        return counts.sum(axis=-2), *standardised(events, counts.sum(axis=(0, 1, 2)))

    # Each bound allows for every period that could have been chosen (Bonferroni).
    cuts = grid(0, steps, min(_PERIOD_BLOCKS, length // MIN_ROWS or 1))
    tail = TAIL / math.comb(len(cuts), 2)
    costs = Search(lambda at: running[..., at], fit.model.cost).matrix(cuts)
    cuts = cuts[cheapest_path(costs + math.log(length) / 2)]
    counts, events, part = pooled(cuts[:-1], cuts[1:])
    proof, weights = prove(gap, events, tail), counts.sum(axis=(0, 1, 2))
    part *= (within(cuts[:-1], cuts[1:], tail) > 0) & (proof.bounds > 0)
    low, value = (np.nansum(weights * part * one) for one in (proof.bounds, proof.values))
    mean = Estimate.reaching(*share_or_zero(np.array([low, value]), weights.sum()).tolist())

    spans, at = sliding_stretches(steps, -(-least_rows * steps // length)), np.arange(steps + 1)
    tried = np.hstack([np.empty((2, 0), int), *([at[a], at[b]] for a, b in spans)])
    tail = TAIL / max(tried.shape[1], 1)
    if not tried.size or (found := within(tried[0], tried[1], tail)).max() <= 0:
        return mean, None
    counts, events, part = pooled(*(ends := tried[:, [found.argmax()]]))
    proof, (start, stop) = prove(metric, events, tail), edges[ends] + rows.trace.warmup
    parts = Segments(start, stop, counts, rows.sides.names, rows.trace.harmful, events)
    return mean, _worst_cell(rows, metric, parts, part[0] * proof.bounds[0], proof.values[0])
