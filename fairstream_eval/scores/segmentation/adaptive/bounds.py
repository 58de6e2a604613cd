"""Bounds on the drift-aware score that hold although the same rows chose the segments."""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints, share, share_or_zero
from fairstream_eval.scores.metrics.intervals import Estimate, rate_variance
from fairstream_eval.scores.metrics.noise import noise_floor, overestimate
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.fit import AdaptiveFit
from fairstream_eval.scores.segmentation.adaptive.reversals import hidden_reversals
from fairstream_eval.scores.segmentation.adaptive.totals import as_events
from fairstream_eval.scores.segmentation.search import union


def underestimate(fit: AdaptiveFit) -> Estimate:
    """Choose who is favoured where on all folds but one, and measure that gap on the last.

    A wrong choice can only lower the result, so its mean is at most the true score.
    """
    whole, folds = fit.totals.before(fit.grid), fit.totals.in_folds(fit.grid)
    rows = fit.totals.rows_before(fit.grid)
    total, variance = np.sum([_held_out(fit, whole - fold, fold, rows) for fold in folds], axis=0)
    defined = ~np.isnan(fit.metric.value(share(*fit.events)))
    scale = len(folds) * (float(fit.rows[defined].sum()) or 1)
    return Estimate(float(fit.chance_unfair * total / scale), math.sqrt(variance) / scale)


def overestimate_and_resolution(fit: AdaptiveFit) -> tuple[Estimate, int]:
    """The plain score on finer segments, which bias can escape only by reversing inside one."""
    changes = len(fit.likeliest) - len(fit.required)
    # Plain blocks are not placed at the changes, so many of them hold a reversal.
    windows = max(_affordable_windows(fit), changes * (2 if fit.searched else 4))
    edges = _subdivide(fit.likeliest, windows)
    plain = [
        overestimate(fit.metric, fit.events, fit.rows),
        overestimate(fit.metric, fit.totals.events(edges), np.diff(fit.totals.rows_before(edges))),
    ]
    plain += filter(None, [hidden_reversals(fit, edges)])
    over = reduce(Estimate.at_least, plain, Estimate(fit.value, math.nan))
    return over, int(np.diff(edges).max())


def _held_out(
    fit: AdaptiveFit, training: NDArray[Any], fold: NDArray[Any], rows: NDArray[Any]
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


def _choose_signs(fit: AdaptiveFit, totals: NDArray[Any]) -> tuple[Floats, Floats]:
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
    near = constants.NEAR_EXTREME * (top - bottom)
    widest = np.arange(len(values))[:, None, None] == near.argmax(axis=0)
    return ((values > top - near) * 1.0 - (values < bottom + near)) * widest


def _affordable_windows(fit: AdaptiveFit) -> int:
    floor = noise_floor(fit.metric.as_gap(), fit.whole, np.ones(1))  # grows as their number's root
    affordable = (constants.NOISE_ALLOWED / floor) ** 2 if floor > 0 else math.inf
    return round(min(max(affordable, constants.FEWEST_WINDOWS), constants.MOST_WINDOWS))


def _subdivide(edges: Ints, windows: int) -> Ints:
    """Split segments evenly, so that none is much longer than one of that many windows."""
    lengths = np.diff(edges)
    pieces = np.clip(np.rint(lengths * windows / edges[-1]).astype(int), 1, lengths)
    segment = np.repeat(np.arange(len(pieces)), pieces)
    piece = np.arange(len(segment)) - (pieces.cumsum() - pieces)[segment]
    return np.append(edges[segment] + piece * lengths[segment] // pieces[segment], edges[-1])
