"""A gap that reverses all along the stream, too weakly for each change to be found."""

import math

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints, share_or_zero
from fairstream_eval.scores.metrics.intervals import Estimate
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.fit import AdaptiveFit
from fairstream_eval.scores.segmentation.adaptive.strata import within_strata
from fairstream_eval.scores.segmentation.search import grid, union


def hidden_reversals(fit: AdaptiveFit, windows: Ints) -> Estimate | None:
    """An upper estimate, if short blocks show gaps that cancel within these windows.

    The mean size of a gap is at most the root of its mean square, and the mean square needs no
    knowledge of where the gap reverses.
    """
    counts = constants.BLOCKS << np.arange((fit.finest // constants.BLOCKS).bit_length())
    if not len(counts):
        return None
    levels = [_mean_squares(fit, windows, count) for count in counts.tolist()]
    shown, hidden, errors, spreads = np.stack(levels, axis=-1).reshape(4, -1, len(counts))
    threshold = math.sqrt(constants.REVERSALS_Z**2 + 2 * math.log(len(hidden)))
    # A single burst makes its own square large, and is not what this is about.
    z = hidden / np.maximum(errors, 1e-15) * (hidden > constants.WIDESPREAD_Z * spreads)
    which, level = np.unravel_index(z.argmax(), z.shape)
    if z[which, level] <= threshold and fit.blocks == constants.BLOCKS:  # else the fit saw them
        return None
    # If the shortest blocks show it beyond doubt, still shorter ones may hide any amount more.
    if level == len(counts) - 1 and z[which, level] > constants.FINER_BLOCKS_Z:
        return Estimate(fit.metric.most, 0)
    # Many of the clearest blocks straddle a reversal, and uneven ones show only in the next finer.
    level += int(hidden[which, level : level + 2].argmax())
    root = math.sqrt(max(shown[which, level] + 2 * hidden[which, level], 1e-12))
    return Estimate(fit.in_units(root), fit.in_units(errors[which, level] / root))


def _mean_squares(fit: AdaptiveFit, windows: Ints, blocks: int) -> Floats:
    """Of each group's gap to the rest: between windows, and between the blocks within them.

    Then the latter's standard error if it is 0, and its standard error by the blocks' own spread.
    """
    edges = union(windows, grid(0, int(windows[-1]), blocks))
    firsts, events = edges.searchsorted(windows), fit.totals.events(edges)

    def in_window(values: Floats) -> Floats:
        return np.repeat(np.add.reduceat(values, firsts[:-1], -1), np.diff(firsts), -1)

    accepted, total = events.sum(axis=2, keepdims=True)
    rate = share_or_zero(accepted, total)
    surplus, information = within_strata(events)[:, :, fit.largest_groups]
    gaps = share_or_zero(in_window(surplus), in_window(information))
    noise = information * rate * (1 - rate) * share_or_zero(total, np.maximum(total - 1, total / 2))
    noise *= 1 - share_or_zero(information, in_window(information))
    excess = (surplus - gaps * information) ** 2 - noise
    # A squared normal has twice its squared mean as its variance.
    sums = excess.sum(axis=-1), *np.sqrt(np.sum([2 * noise**2, excess**2], axis=-1))
    shown = np.average(gaps**2, axis=-1, weights=np.diff(edges))
    return np.stack([shown, *share_or_zero(np.array(sums), (information**2).sum(axis=-1))])
