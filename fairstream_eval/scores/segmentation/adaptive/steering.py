"""A gap that reverses faster than any window, seen in how well the recent gap foretells the next.

The score is at least the mean of sign times gap, for any signs that are chosen from the past alone.
"""

import math

import numpy as np

from fairstream_eval.scores.metrics.counts import Ints
from fairstream_eval.scores.metrics.intervals import Estimate
from fairstream_eval.scores.rows import RateRows
from fairstream_eval.scores.segmentation.adaptive import constants

_AHEAD = 8  # rows that tell a group's share just now
_MOST_GROUPS = 4  # the largest ones are each set against the rest
NOTHING = Estimate(0.0, math.inf)


def foretold_gaps(rows: RateRows, cuts: Ints) -> tuple[Estimate, Estimate]:
    """The clearest mean gap that runs against the recent one, and the clearest that follows it."""
    n_rows = len(rows.groups) - _AHEAD
    if n_rows < 100:
        return NOTHING, NOTHING
    sizes = np.bincount(rows.groups)
    largest = np.argsort(-sizes, kind="stable")[: _MOST_GROUPS if len(sizes) > 2 else 1]
    lengths = np.diff(rows.positions.searchsorted(cuts))
    starts, lengths = (lengths.cumsum() - lengths)[lengths > 0], lengths[lengths > 0]

    def in_segment(values: Ints) -> Ints:
        return np.repeat(np.add.reduceat(values, starts, dtype=float) / lengths, lengths)[:n_rows]

    outcomes = rows.hits[:n_rows] - in_segment(rows.hits)
    found = []
    for group in largest:
        member = rows.groups == group
        shares, seen = in_segment(member), member.cumsum()
        past = np.concatenate([[0], ((member[:n_rows] - shares) * outcomes)[:-1].cumsum()])
        # Later rows cannot depend on this decision, and their share follows any cycle.
        gaps = (member[:n_rows] - (seen[_AHEAD:] - seen[:-_AHEAD]) / _AHEAD) * outcomes
        gaps /= np.maximum(shares * (1 - shares), 0.02) * n_rows
        total, error = gaps.sum(), math.sqrt(gaps @ gaps)
        found.append(Estimate(2 * float(gaps @ (past > 0)) - total, error))
        for window in (w for w in constants.STEERING_WINDOWS if w < n_rows):
            ahead = gaps[window:] @ (past[window:] > past[:-window])
            found.append(Estimate(float(2 * ahead - gaps[window:].sum()), error))
    found.sort(key=lambda each: each.value / (each.error or math.inf))
    return Estimate(-found[0].value, found[0].error), found[-1]
