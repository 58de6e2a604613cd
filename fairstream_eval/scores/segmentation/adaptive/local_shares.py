"""Choosing neighbours for a rate that few rows enter, such as the true-positive rate of fraud.

Its consecutive rows may be hours apart, and so at different points of a cycle. The other rows show
the groups' shares at each moment. Rows that came at like shares can be compared fairly, whatever
the common rate did (stratifying on the propensity score, after Rosenbaum and Rubin).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Ints
from fairstream_eval.scores.rows import RateRows, RateSample, ScoredRows
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.strata import largest_groups

_CLEAR = 5  # standard errors


@dataclass(frozen=True, eq=False)
class LocalShare:
    """One group's share among the rows around each row."""

    before: NDArray[Any]  # how many of the group's rows are in front of each position
    reach: int  # in rows, to each side
    missed: float  # the variance of the true share that this misses, for each unit that it sees

    def arrange(self, some: RateRows, cuts: Ints) -> RateRows:
        """The rows, sorted by the share within short windows that cross no cut."""
        windows = np.arange(len(some.groups)) // constants.SHARE_WINDOW
        segments = cuts.searchsorted(some.positions, "right")
        order = np.lexsort([_around(self.before, some.positions, self.reach), windows, segments])
        people = None if some.people is None else some.people[order]
        return RateRows(
            some.positions[order], some.groups[order], some.hits[order], some.weights[order], people
        )


def local_share(rows: ScoredRows, sample: RateSample) -> LocalShare | None:
    """The share that best foretells a row's group, if it moves between the rows of the rate."""
    n_rows = len(rows.examined)
    spacing = n_rows / max(len(sample.examined.groups), 1)
    if not constants.SPARSE <= spacing <= n_rows / 32:
        return None
    groups, every = rows.kinds(False)[rows.examined] >> 2, np.arange(n_rows)
    # The shortest reach is best if people repeat, and the longest if the shares change slowly.
    reaches = [2**power for power in range(round(math.log2(16 * spacing)))]
    found = []
    for group in largest_groups(np.bincount(groups[groups >= 0])):
        apart = (groups == group) - np.mean(groups == group)
        before, variance = np.append(0, apart.cumsum()), max(apart.var(), 1e-12)
        true = np.mean(apart[1:] * apart[:-1])  # neighbours have nothing else in common
        if true * math.sqrt(n_rows) < constants.MOVING_Z * variance:
            continue
        for reach in reaches:
            shares = _around(before, every, reach)
            seen = max(np.mean(apart * shares), 0) ** 2 / shares.var()
            found.append((seen / variance, reach, group, true / (seen or math.inf) - 1))
    explained, reach, group, missed = max(found, default=(0, 0, 0, 0))
    if explained * n_rows < _CLEAR**2 or reach in (reaches[0], reaches[-1]):
        return None
    before = np.append(np.int32(0), (rows.kinds(False) >> 2 == group).cumsum(dtype=np.int32))
    return LocalShare(before, reach, max(float(missed), 0))


def _around(before: NDArray[Any], positions: Ints, reach: int) -> NDArray[Any]:
    """The mean of the rows near each position, without the row itself."""
    first, after = (positions - reach).clip(0), (positions + reach + 1).clip(max=len(before) - 1)
    total = before[after] - before[positions + 1] + before[positions] - before[first]
    return total / (after - first - 1)
