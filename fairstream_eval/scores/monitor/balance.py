"""Keeping the groups' shares steady among the rows of a rate that few rows enter.

The rows of a rare class may be hours apart, and so at different points of a daily cycle. The rows
that do not enter the rate show whether the shares move that fast. If so, a row is compared only
with the group of the row before it. At shares p and q, both groups of a pair then count in
proportion to pq, so that no time of day weighs more in one than in the other (overlap weighting).
"""

import numpy as np
from numpy.typing import NDArray

_HALF = 4  # of the rows in front of each one, which show the shares at its time
_LAG = 4  # the shares are held against those this many of the rate's rows earlier
_CLEAR = 2.5  # standard errors
_LEAST = 0.01  # by which near rows are more often of one group. Less hardly shifts a gap.


class Balance:
    """Chooses which rows are compared. It looks at groups alone, so the bets stay fair."""

    def __init__(self) -> None:
        self._others: NDArray[np.uint8] = np.zeros(2 * _HALF, np.uint8)  # 0 is no group
        self._earlier: NDArray[np.uint8] = np.zeros((_HALF, _LAG), np.uint8)
        self._totals = np.zeros((3, 1), np.int64)  # of rows, of signs, and of their squares

    def split(
        self, groups: NDArray[np.uint8], rows: NDArray[np.intp]
    ) -> dict[int, NDArray[np.intp]]:
        """The `rows` that enter the rate, by the pair that they count for, or 0 for any pair."""
        others = np.concatenate([self._others, np.delete(groups, rows)])
        self._others = others[-2 * _HALF :].copy()
        first = rows - np.arange(len(rows))
        before = np.stack([others[offset:].take(first) for offset in range(2 * _HALF)])
        earlier = np.hstack([self._earlier, before[:_HALF]])
        self._earlier = earlier[:, -_LAG:].copy()

        signs = np.zeros(len(rows), np.int8)
        for row in before[_HALF:]:
            signs += (row == before[:_HALF]).sum(0, np.int8)
            signs -= (row == earlier[:, :-_LAG]).sum(0, np.int8)
        added = np.stack([np.ones(len(rows), np.int64), signs, signs.astype(np.int64) ** 2])
        count, total, squares = totals = self._totals + added.cumsum(axis=1)
        self._totals = totals[:, -1:].copy() if len(rows) else self._totals
        moving = total > np.maximum(_CLEAR * np.sqrt(squares), _LEAST * _HALF**2 * count)
        if not moving.any():
            return {0: rows}
        own, other = groups[rows], before[-1]
        pairs = (np.minimum(own, other) * np.intp(256) + np.maximum(own, other)) * moving
        counting = np.unique(pairs[~moving | (own != other)]).tolist()
        return {0: rows[:0]} | {pair: rows[pairs == pair] for pair in counting}
