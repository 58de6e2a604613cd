"""Bounds on the drift-aware score that hold although the same rows chose the segments."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, Tally, share
from fairstream_eval.scores.metrics.intervals import Estimate, rate_variance
from fairstream_eval.scores.metrics.noise import noise_floor, overestimate
from fairstream_eval.scores.segmentation.adaptive.costs import chance_of_gap
from fairstream_eval.scores.segmentation.adaptive.fit import AdaptiveFit
from fairstream_eval.scores.segmentation.search import grid, union

# Eight interleaved folds, as masks over 64 rows. Rows that repeat in a short cycle spread evenly.
_FOLDS = [sum(1 << i for i in range(64) if (i + i // 8) % 8 == fold) for fold in range(8)]
_FEWEST_WINDOWS, _MOST_WINDOWS = 3, 12
_NOISE_ALLOWED = 0.035  # that windows may add to the upper end, which no number of seeds removes


def underestimates(fits: Sequence[AdaptiveFit], tally: Tally) -> Iterator[Estimate]:
    """Choose who is favoured where on all folds but one, and measure that gap on the last.

    A wrong choice can only lower the result, so its mean is at most the true score.
    """
    rows = union(*(fit.grid for fit in fits))
    whole, folds = tally.before(rows), [tally.only(mask).before(rows) for mask in _FOLDS]
    for fit in fits:
        own = rows.searchsorted(fit.grid)
        total, variance = np.sum(
            [_held_out(fit, whole[..., own], fold[..., own]) for fold in folds], axis=0
        )
        scale = len(folds) * max(int(fit.counts[..., ~np.isnan(fit.plain)].sum()), 1)
        yield Estimate(float(fit.chance_unfair * total / scale), math.sqrt(variance) / scale)


def overestimate_and_resolution(fit: AdaptiveFit, tally: Tally) -> tuple[Estimate, int]:
    """The plain score on finer segments, which bias can escape only by reversing inside one."""
    affordable = _window_count(fit.notion, fit.counts.sum(axis=-1, keepdims=True))
    changes = len(fit.likeliest) - len(fit.required)
    edges = _subdivide(fit.likeliest, max(affordable, 2 * changes))
    plain = [overestimate(fit.notion, c) for c in (fit.counts, np.diff(tally.before(edges)))]
    # fmax, because windows too short to hold two groups say nothing.
    over = Estimate(
        float(np.fmax.reduce([fit.value, *(estimate.value for estimate in plain)])),
        float(np.fmax.reduce([estimate.error for estimate in plain])),
    )
    return over, int(np.diff(edges).max())


def _held_out(fit: AdaptiveFit, whole: Ints, fold: Ints) -> tuple[float, float]:
    """The sum over rows of the gap in the direction that the other folds chose; its variance."""
    notion, training = fit.notion, whole - fold
    signs, confidence = _choose_signs(fit, training)
    changes = np.diff(signs).any(axis=(0, 1))
    cuts = union(np.flatnonzero(changes) + 1, fit.grid.searchsorted(fit.required))
    signs = signs[..., cuts[:-1]]
    held = notion.events(np.diff(fold[..., cuts]))
    weights = np.diff(whole[..., cuts]).sum(axis=(0, 1, 2)).astype(float)
    weights *= ((signs == 0) | (held[1] > 0)).all(axis=(0, 1))
    if notion.ratio:  # divide by a reference rate that errs high, and so is never zero
        accepted, rows = notion.events(np.diff(training[..., cuts]))[:, 0]
        high = np.minimum((accepted + 1 + 2 * np.sqrt(accepted + 1)) / (rows + 1), 1)
        weights /= high[1] if notion.protected else np.where(signs[0] > 0, high, 1).min(axis=0)
    # The folds choose for one another, so they err together where the choice is unclear. That
    # at most doubles the variance.
    doubt = 1 - np.average(confidence, weights=np.diff(fit.grid))
    total = (weights * signs * np.nan_to_num(share(*held))).sum()
    return total, (1 + doubt) * ((weights * signs) ** 2 * rate_variance(*held)).sum()


def _choose_signs(fit: AdaptiveFit, totals: Ints) -> tuple[Floats, Floats]:
    """For each block of the grid, the likeliest signs and the confidence in them, from 0 to 1."""
    likely = fit.likely(totals)
    events = fit.notion.events(likely.counts(totals))
    ballots = fit.notion.signs(share(*events)) * likely.chances * chance_of_gap(events)
    steps = np.zeros((*ballots.shape[:2], len(fit.grid)))
    for step, ballot in zip(
        steps.reshape(-1, len(fit.grid)), ballots.reshape(-1, len(likely.chances)), strict=True
    ):
        step += np.bincount(likely.starts, ballot, len(step)) - np.bincount(
            likely.stops, ballot, len(step)
        )
    votes = steps.cumsum(axis=-1)[..., :-1]
    return fit.notion.as_gap().signs(votes), np.abs(votes).sum(axis=(0, 1)) / 2


def _window_count(notion: Metric, whole: Ints) -> int:
    floor = noise_floor(notion.as_gap(), whole)  # grows as the root of the number of windows
    affordable = (_NOISE_ALLOWED / floor) ** 2 if floor > 0 else _MOST_WINDOWS
    return round(min(max(affordable, _FEWEST_WINDOWS), _MOST_WINDOWS))


def _subdivide(edges: Ints, windows: int) -> Ints:
    """Split segments evenly, so that none is much longer than one of that many windows."""
    pieces = np.rint(np.diff(edges) * windows / edges[-1]).astype(int)
    long = np.flatnonzero(pieces > 1)
    return union(edges, *(grid(edges[k], edges[k + 1], pieces[k]) for k in long))
