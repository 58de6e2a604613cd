"""A gap that reverses all along the stream, too weakly for each change to be found."""

import math

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints, share_or_zero
from fairstream_eval.scores.metrics.intervals import Estimate
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.fit import AdaptiveFit
from fairstream_eval.scores.segmentation.search import grid, union

_MOST_GROUPS = 4  # the largest ones are each set against the rest


def hidden_reversals(fit: AdaptiveFit, windows: Ints) -> Estimate | None:
    """An upper estimate, if short blocks show gaps that cancel within these windows.

    The mean size of a gap is at most the root of its mean square, and the mean square needs no
    knowledge of where the gap reverses.
    """
    length, sizes = int(windows[-1]), fit.whole[1].sum(axis=(0, 2))
    groups = np.argsort(-sizes, kind="stable")[: _MOST_GROUPS if len(sizes) > 2 else 1]
    threshold = math.sqrt(constants.REVERSALS_Z**2 + 2 * math.log(len(groups) * len(fit.whole[1])))
    found, blocks = None, constants.BLOCKS
    while blocks <= fit.finest:
        edges, blocks = union(windows, grid(0, length, blocks)), 2 * blocks
        accepted, rows = fit.totals.events(edges)
        total = rows.sum(axis=1, keepdims=True)
        rate = share_or_zero(accepted.sum(axis=1, keepdims=True), total)
        surplus = accepted[:, groups] - rows[:, groups] * rate
        information = rows[:, groups] * (1 - share_or_zero(rows[:, groups], total))
        noise = information * rate * (1 - rate) * share_or_zero(total, total - 1)
        firsts = edges.searchsorted(windows)

        def in_window(values: Floats, firsts: Ints = firsts) -> Floats:
            return np.repeat(np.add.reduceat(values, firsts[:-1], -1), np.diff(firsts), -1)

        gaps = share_or_zero(in_window(surplus), in_window(information))
        noise *= 1 - share_or_zero(information, in_window(information))
        excess = (surplus - gaps * information) ** 2 - noise
        weight = (information**2).sum(axis=-1)
        hidden = share_or_zero(excess.sum(axis=-1), weight)
        errors = share_or_zero(np.sqrt((excess**2).sum(axis=-1)), weight)
        z = share_or_zero(hidden, errors)
        if z.max() > threshold:
            best, threshold = z.argmax(), z.max()
            shown = np.average(gaps**2, axis=-1, weights=np.diff(edges)).flat[best]
            # The clearest blocks are about half as long as a reversal, and many straddle one.
            root = math.sqrt(shown + 2 * hidden.flat[best])
            found = Estimate(fit.in_units(root), fit.in_units(errors.flat[best] / root))
    return found
