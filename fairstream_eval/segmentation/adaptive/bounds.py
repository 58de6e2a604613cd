"""Bounds on the drift-aware score that hold although the same rows chose the segments."""

import math

import numpy as np

from fairstream_eval.metrics import Notion
from fairstream_eval.metrics.counts import Ints, Tally, share
from fairstream_eval.metrics.intervals import Estimate, Evidence, rate_variance
from fairstream_eval.metrics.noise import largest_value, noise_floor, overestimate
from fairstream_eval.segmentation.adaptive.costs import gap_cost
from fairstream_eval.segmentation.adaptive.fit import AdaptiveFit
from fairstream_eval.segmentation.search import grid, union

# Four interleaved folds, as masks over 64 rows. Rows that repeat in a short cycle spread evenly.
_FOLDS = [sum(1 << i for i in range(64) if (i + i // 4 + i // 16) % 4 == f) for f in range(4)]
_ALL_ROWS = 2**64 - 1
_FEWEST_WINDOWS, _MOST_WINDOWS = 3, 12
_NOISE_ALLOWED = 0.035  # that windows may add to the upper end, which no number of seeds removes


def adaptive_evidence(fit: AdaptiveFit, tally: Tally, value: float) -> tuple[Evidence, int]:
    """The evidence, and the resolution in rows down to which its upper end holds."""
    notion = fit.notion
    counts = np.diff(tally.before(fit.edges))
    defined = ~np.isnan(notion.value(share(*notion.events(counts))))
    under = _held_out(fit, tally, counts[..., defined].sum())

    edges = _subdivide(fit.edges, _window_count(notion, counts.sum(axis=-1, keepdims=True)))
    plain = [overestimate(notion, c) for c in (counts, np.diff(tally.before(edges)))]
    # fmax, because windows too short to hold two groups say nothing.
    over = Estimate(
        float(np.fmax.reduce([value, *(estimate.value for estimate in plain)])),
        float(np.fmax.reduce([estimate.error for estimate in plain])),
    )
    return Evidence(under, over, largest_value(notion)), int(np.diff(edges).max())


def _held_out(fit: AdaptiveFit, tally: Tally, covered_rows: int) -> Estimate:
    """Choose segments and who is favoured on three folds, and measure that gap on the fourth.

    A wrong choice can only lower the result, so its mean is at most the true score.
    """
    notion, total, variance = fit.notion, 0.0, 0.0
    for mask in _FOLDS:
        training = tally.only(_ALL_ROWS ^ mask)
        edges = fit.cuts(training)
        counts, seen = np.diff(tally.before(edges)), np.diff(training.before(edges))
        accepted, rows = notion.events(seen)
        held = notion.events(counts - seen)
        signs = notion.signs(share(accepted, rows))
        weights = share(counts.sum(axis=(0, 1, 2)), np.maximum(covered_rows, 1)) / len(_FOLDS)
        weights *= ((signs == 0) | (held[1] > 0)).all(axis=(0, 1))
        if notion.ratio:  # divide by a reference rate that errs high, and so is never zero
            high = np.minimum((accepted + 1 + 2 * np.sqrt(accepted + 1)) / (rows + 1), 1)[0]
            weights /= high[1] if notion.protected else np.where(signs[0] > 0, high, 1).min(axis=0)
        # The folds choose for one another, which makes them err together where the choice is
        # unclear. Such segments count as fair, and still add their variance.
        clear = gap_cost(np.stack([accepted, rows])) < 0
        total += (clear * weights * signs * np.nan_to_num(share(*held))).sum()
        variance += ((weights * signs) ** 2 * rate_variance(*held)).sum()
    return Estimate(float(total), math.sqrt(variance))


def _window_count(notion: Notion, whole: Ints) -> int:
    floor = noise_floor(Notion(notion.name, notion.rates), whole)  # grows as sqrt(windows)
    affordable = (_NOISE_ALLOWED / floor) ** 2 if floor > 0 else _MOST_WINDOWS
    return round(min(max(affordable, _FEWEST_WINDOWS), _MOST_WINDOWS))


def _subdivide(edges: Ints, windows: int) -> Ints:
    """Split segments evenly, so that none is much longer than one of that many windows."""
    pieces = np.rint(np.diff(edges) * windows / edges[-1]).astype(int)
    long = np.flatnonzero(pieces > 1)
    return union(edges, *(grid(edges[k], edges[k + 1], pieces[k]) for k in long))
