"""A gap that reverses faster than any window, seen in how well the recent gap foretells the next.

The score is at least the mean of sign times gap, for any signs that are chosen from the past alone.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints
from fairstream_eval.scores.metrics.intervals import Estimate
from fairstream_eval.scores.repeats import run_edges
from fairstream_eval.scores.rows import RateRows
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.strata import largest_groups

_FEWEST_ROWS = 100  # for the sums to be nearly normal
_LEAST_SPREAD = 0.02  # of a group's share: a rare group's rows would otherwise swamp the sums
NOTHING = Estimate(0.0, math.inf)


def foretold_gaps(rows: RateRows, cuts: Ints, periods: Ints | None) -> tuple[Estimate, Estimate]:
    """The clearest mean gap that runs against the recent one, and the clearest that follows it.

    `periods` has a number for each position, if the rows were shuffled within those.
    """
    ahead = constants.ROWS_AHEAD
    if (n_rows := len(rows.groups) - ahead) < _FEWEST_ROWS:
        return NOTHING, NOTHING
    lengths = np.diff(rows.positions.searchsorted(cuts))
    starts, lengths = (lengths.cumsum() - lengths)[lengths > 0], lengths[lengths > 0]

    def in_segment(values: Ints) -> Floats:
        return np.repeat(np.add.reduceat(values, starts, dtype=float) / lengths, lengths)[:n_rows]

    outcomes = rows.hits[:n_rows] - in_segment(rows.hits)
    found: list[Estimate] = []
    rounds = _rounds(rows.groups) if periods is None else run_edges(periods[rows.positions])[:-1]
    for group in largest_groups(np.bincount(rows.groups)):
        member = rows.groups == group
        if rounds is not None:
            found += _between_rounds(member, rows.hits, rounds)
            continue
        shares, seen = in_segment(member), member.cumsum()
        apart = member[:n_rows] - shares
        past = (apart * outcomes).cumsum()
        if _alternates(apart):  # as partners do, whose one decision would foretell the other's
            past = np.concatenate([np.zeros(ahead), past[:-ahead]])
        # Later rows cannot depend on this decision, and their share follows any cycle.
        gaps = (member[:n_rows] - (seen[ahead:] - seen[:-ahead]) / ahead) * outcomes
        found += _extremes(past, gaps / (np.maximum(shares * (1 - shares), _LEAST_SPREAD) * n_rows))
    found.sort(key=lambda each: each.value / (each.error or math.inf))
    return Estimate(-found[0].value, found[0].error), found[-1]


def _rounds(groups: Ints) -> Ints | None:
    """Where each round starts, if the groups take turns by a schedule, as in a paired audit."""
    starts = np.flatnonzero(np.diff(groups == groups[0], prepend=False))[::2]
    usual = np.bincount(np.diff(starts), minlength=1).max()
    return starts if usual > max(constants.ON_SCHEDULE * len(starts), 1) else None


def _between_rounds(member: NDArray[np.bool_], hits: Ints, starts: Ints) -> list[Estimate]:
    """A schedule foretells the next row's group, so only the gap of a whole round can count."""
    if len(starts) < _FEWEST_ROWS:
        return [NOTHING]
    lengths = np.diff(starts, append=len(member))
    apart: Floats = member - np.repeat(np.add.reduceat(member * 1.0, starts) / lengths, lengths)
    surplus = np.add.reduceat(apart * hits, starts).round(9)
    # A pair with one decision may straddle two rounds, so the last round is not consulted.
    past = np.append(0, surplus.cumsum()[:-1])
    return _extremes(past, surplus / max(np.square(apart).sum(), 1))


def _alternates(apart: Floats) -> bool:
    """Whether a group's row is followed by another group's more often than by chance."""
    products = apart[1:] * apart[:-1]
    return bool(products.sum() < -constants.REPEATS_Z * math.sqrt(np.square(products).sum()))


def _extremes(past: Floats, gaps: Floats) -> list[Estimate]:
    """The least and the greatest sum of the gaps, when each is signed as the recent gap was."""
    n_rows, total, error = len(gaps), gaps.sum(), math.sqrt(np.square(gaps).sum())
    padded = np.concatenate([np.zeros(n_rows + 1), past[:-1]])  # the total in front of each row

    def signed(window: int) -> float:
        positive = padded[n_rows:] > padded[n_rows - window : -window]
        return float(2 * np.einsum("i,i", gaps, positive) - total)  # @ would wake BLAS's threads

    sums = {w: signed(w) for w in (*constants.STEERING_WINDOWS, n_rows) if w <= n_rows}
    best = min(sums, key=sums.__getitem__)
    if sums[best] < -constants.MAYBE_STEERING_Z * error:  # then look for its very window
        for step in (2**power for power in reversed(range((best // 8).bit_length()))):
            sums |= {w: signed(w) for w in (best - step, min(best + step, n_rows))}
            best = min(sums, key=sums.__getitem__)
    return [Estimate(sums[best], error), Estimate(max(sums.values()), error)]
