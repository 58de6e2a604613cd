"""Bets that one group's rate exceeds another's by more than the limit.

While no gap is beyond the limit, no bet gains on average, so the total wealth reaches 1 / alpha
with a chance of at most alpha (Ville's inequality). One unit of money is paid in over all time:
about half at the start, and the rest little by little, so that a bet can start at any row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats
from fairstream_eval.scores.monitor.neighbours import (
    BIAS_OF_JUMP,
    N_SAMPLES,
    SAMPLE_EVENTS,
    SAMPLE_ROWS,
    Comparisons,
)
from fairstream_eval.traces.trace import MAX_GROUPS

# Bets for a gap that is slightly, clearly and far beyond the limit, and the money for each.
_BET_SIZES = np.array([0.12, 0.45, 1.2])
_PAID_FIRST = np.array([0.0, 0.2, 0.33])
_PAID_LATER = np.array([0.04, 0.38, 0.05])
_PAYING_SCALE, _PAYING_POWER = 3_750, 0.8  # the scale is in comparisons
_JUMP_MEMORY = 2_500  # comparisons
_JUMP_NOISE = 24  # the standard deviation of a jump where there is no cycle
_LARGEST_LOSS = 0.9  # of a bet's wealth, in one comparison
_MAX_LOG_WEALTH = 600.0  # far past any alarm, and short of overflow
OTHERS = 0  # groups are numbered from 1, and this stands for whichever group was the neighbour
_PAIRS = np.column_stack(np.tril_indices(MAX_GROUPS + 1, -1))  # the larger and the smaller group
MOMENT = np.dtype([("row", np.int64), ("time", object)])


@dataclass(frozen=True)
class Win:
    """The look at which the wealth reached its goal, and the bet that earned the most."""

    look: int
    higher: int
    lower: int
    since: tuple[int, Any]  # the row and the time from which that bet gained


class Bets:
    """The wealth of all bets on one rate, by pair of groups, direction and size of bet."""

    def __init__(self, limit: float, alpha: float) -> None:
        self._goal = 1 / alpha
        self._log_gains = _log_gains(limit)
        self._n_comparisons = 0
        self._many_groups = False
        self._meetings = np.zeros((0, 2), np.int64)  # by pair: now, and the most before a forfeit
        self._recent: Floats = np.zeros((0, 2))  # each pair's fading sums of jumps and of entries
        self._wealth: Floats = np.zeros((0, 2, len(_BET_SIZES)))
        # The richest of the bets that started at different looks dates the change.
        self._richest: Floats = np.zeros_like(self._wealth)
        self._since: NDArray[Any] = np.zeros(self._wealth.shape, MOMENT)

    def forfeit(self) -> None:
        """Give up all wealth. The money that has not been paid in yet starts new bets."""
        self._wealth[:] = self._richest[:] = 0
        self._meetings[:, 1], self._meetings[:, 0] = self._meetings.max(axis=1), 0

    def settle(
        self, comparisons: Comparisons, per_look: NDArray[np.intp], starts: NDArray[Any]
    ) -> Win | None:
        """Bet on the comparisons, of which each look has `per_look`, and stop at the first win."""
        if not len(comparisons.ends):
            return None
        n_looks = len(per_look)
        looks = np.arange(n_looks, dtype=np.int16).repeat(per_look)
        active, entries, jumps, gains = self._totals(self._entries(comparisons, looks), n_looks)
        self._make_room(int(active[-1]) + 1)
        self._meetings[active, 0] += entries.sum(axis=1)

        # From here on, the axes are pair, direction, size of bet and look.
        gains -= self._false_gains(active, entries, jumps, per_look)
        shares = entries / np.maximum(entries.sum(axis=0), 1) / 2
        stakes = shares[:, None, None] * self._pay_in(per_look)
        growth = gains.cumsum(axis=-1)
        with np.errstate(divide="ignore"):
            # What each stake is worth in money of the first look, so that stakes can be added.
            worth = np.log(stakes) - (growth - gains)
            earlier, richest = np.log(self._wealth[active]), np.log(self._richest[active])
        summed = worth.copy()
        summed[..., 0] = np.logaddexp(earlier, worth[..., 0])
        wealth = _exp(np.logaddexp.accumulate(summed, axis=-1) + growth)
        idle = self._wealth.sum() - self._wealth[active].sum()
        won = idle + wealth.sum(axis=(0, 1, 2)) >= self._goal
        last = int(won.argmax()) if won.any() else n_looks - 1

        best = worth[..., : last + 1].max(axis=-1)
        best_start = starts[worth[..., : last + 1].argmax(axis=-1)]
        self._since[active] = np.where(best > richest, best_start, self._since[active])
        self._richest[active] = _exp(np.maximum(best, richest) + growth[..., last])
        self._wealth[active] = wealth[..., last]
        return self._win(last) if won.any() else None

    def n_comparisons(self, n_groups: int) -> NDArray[np.int64]:
        """How many comparisons each of the groups has been in, of those that counted together."""
        counts = np.zeros((n_groups + 1, n_groups + 1), np.int64)
        counts[tuple(_PAIRS[: len(self._meetings)].T)] = self._meetings.max(axis=1)
        return (counts + counts.T)[1:, 1:].sum(axis=1)

    def _totals(
        self, columns: list[NDArray[Any]], n_looks: int
    ) -> tuple[NDArray[Any], NDArray[np.intp], Floats, Floats]:
        """The pairs that occur, and for each at each look, its entries, jumps and log gains."""
        pairs, looks, results, jumps = columns
        if self._many_groups:
            order = np.lexsort((looks, pairs))
            pairs, looks, results, jumps = (column[order] for column in columns)
        firsts = np.flatnonzero(np.r_[True, (pairs[1:] != pairs[:-1]) | (looks[1:] != looks[:-1])])
        active, positions = np.unique(pairs[firsts], return_inverse=True)
        entries = np.zeros((len(active), n_looks), np.intp)
        entries[positions, looks[firsts]] = np.diff(firsts, append=len(pairs))
        gains = np.zeros((len(active), self._log_gains.shape[1], n_looks))
        sums = np.add.reduceat(self._log_gains.take(results, axis=0), firsts)
        gains[positions, :, looks[firsts]] = sums
        jumped = np.zeros(entries.shape)
        jumped[positions, looks[firsts]] = np.add.reduceat(jumps, firsts, dtype=np.int16)
        return active, entries, jumped, gains.reshape(len(active), 2, -1, n_looks)

    def _false_gains(
        self, active: NDArray[Any], entries: NDArray[Any], jumps: Floats, per_look: NDArray[np.intp]
    ) -> Floats:
        """What a cycle may have added to the log gains. Only taking away keeps the guarantee."""
        weights = np.exp(per_look.cumsum() / _JUMP_MEMORY)
        sums = (np.stack([jumps, entries], axis=1) * weights).cumsum(axis=-1)
        sums += self._recent[active, :, None]
        self._recent[active] = sums[..., -1]
        self._recent /= weights[-1]
        total, count = sums[:, :1] / weights, sums[:, 1:] / weights + 1
        clear = np.maximum(total * [[1], [-1]] - _JUMP_NOISE * np.sqrt(count), 0) / count
        return (BIAS_OF_JUMP * clear * entries[:, None])[:, :, None] * _BET_SIZES[:, None]

    def _entries(self, found: Comparisons, looks: NDArray[np.int16]) -> list[NDArray[Any]]:
        """Each comparison's pair and look, and its result and jump as seen from that pair."""
        (first, second), (earlier, later) = found.groups, found.samples
        forward = earlier.astype(np.int16) * N_SAMPLES + later
        backward = later.astype(np.int16) * N_SAMPLES + earlier
        larger, in_order, jumps = np.maximum(first, second), first > second, found.jumps
        oriented = np.where(in_order, forward, backward), np.where(in_order, jumps, -jumps)
        entries = [(_pair(larger, np.minimum(first, second)), looks, *oriented)]
        # Among many groups a given pair seldom meets, so each also plays against all the others.
        if self._many_groups or larger.max() > 2:
            late = slice(0 if self._many_groups else int(np.argmax(larger > 2)), None)
            entries.append((_pair(first[late], OTHERS), looks[late], forward[late], jumps[late]))
            entries.append((_pair(second[late], OTHERS), looks[late], backward[late], -jumps[late]))
            self._many_groups = True
        return [np.concatenate(column) for column in zip(*entries, strict=True)]

    def _pay_in(self, per_look: NDArray[np.intp]) -> Floats:
        """The new money for each size of bet at each look."""
        counts = self._n_comparisons + np.concatenate([[0], per_look.cumsum()])
        self._n_comparisons = int(counts[-1])
        unpaid = _PAID_LATER[:, None] * (1 + counts / _PAYING_SCALE) ** -_PAYING_POWER
        unpaid += _PAID_FIRST[:, None] * (counts == 0)
        return unpaid[:, :-1] - unpaid[:, 1:]

    def _make_room(self, n_pairs: int) -> None:
        if (more := n_pairs - len(self._wealth)) > 0:
            tables = self._meetings, self._recent, self._wealth, self._richest, self._since
            self._meetings, self._recent, self._wealth, self._richest, self._since = (
                np.concatenate([table, np.zeros((more, *table.shape[1:]), table.dtype)])
                for table in tables
            )

    def _win(self, look: int) -> Win:
        pair, direction, size = np.unravel_index(self._wealth.argmax(), self._wealth.shape)
        pairs = _PAIRS[: len(self._wealth)]
        sides = np.stack([pairs, pairs[:, ::-1]], axis=1)  # higher and lower, by pair and direction
        higher, lower = sides[pair, direction].tolist()
        if OTHERS in (higher, lower):  # then name the one against which it has earned the most
            fits = (sides == (higher, lower)).any(axis=-1) & (sides != OTHERS).all(axis=-1)
            higher, lower = sides[fits][self._wealth[fits].sum(axis=-1).argmax()].tolist()
        return Win(look, higher, lower, self._since[pair, direction, size].item())


def _pair(larger: NDArray[np.uint8], smaller: NDArray[np.uint8] | int) -> NDArray[Any]:
    """The position in `_PAIRS`, where a new group's come after all the others."""
    wide = larger.astype(np.uint16)
    return wide * (wide - 1) // 2 + smaller


def _exp(log_wealth: Floats) -> Floats:
    with np.errstate(under="ignore"):
        return np.exp(np.minimum(log_wealth, _MAX_LOG_WEALTH))


def _log_gains(limit: float) -> Floats:
    """The log of the wealth's growth, by two samples' codes, for each direction and size of bet."""
    rows = np.maximum(SAMPLE_ROWS, 1)
    rates = np.minimum(SAMPLE_EVENTS / rows, 1)  # the bounds matter only to codes that never occur
    gaps = (rates[:, None] - rates).ravel()
    precision = (1 / (1 / rows[:, None] + 1 / rows)).ravel()
    bets = np.minimum(_BET_SIZES[:, None] * precision, _LARGEST_LOSS / (1 + limit))
    return np.column_stack([np.log1p(bets * (sign * gaps - limit)).T for sign in (1, -1)]).copy()
