"""Comparing groups only where their rows are neighbours in the stream.

A run is a stretch of consecutive rows of one group, and each comparison uses two runs that meet.
Whatever moves the common rate moves both alike, so cycles cancel. A person's consecutive rows
fall into one run, so they never count as separate evidence.

Only runs that meet at a jump of both the common rate and the groups' shares show a false gap.
The same jump shows far more clearly from one comparison to the next, which measures it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.traces.columns import look_up_bytes

REACH = 4  # a run counts with at most this many rows, those nearest to the other run
_BASE = REACH + 1
N_SAMPLES = _BASE**2  # a sample's code is rows * _BASE + events
SAMPLE_ROWS, SAMPLE_EVENTS = np.divmod(np.arange(N_SAMPLES, dtype=np.uint8), _BASE)
_TWELFTHS = 12 * SAMPLE_EVENTS // np.maximum(SAMPLE_ROWS, 1)  # a sample's rate as a whole number
# The false gap, times a comparison's precision, for each unit of `Comparisons.jumps`. Simulated
# days with shares from 0.1 to 0.9 give 0.2 if they are long, and up to 0.47 if they have 20 rows.
BIAS_OF_JUMP = 0.45 / 24


@dataclass(frozen=True)
class Comparisons:
    """Pairs of runs, each as the two groups and the codes of their samples."""

    ends: NDArray[np.intp]  # the position, among the new rows, of the first row after each pair
    groups: tuple[NDArray[np.uint8], NDArray[np.uint8]]
    samples: tuple[NDArray[np.uint8], NDArray[np.uint8]]
    # The recent change in the first group's lead in rows, times that in the sum of both rates.
    # Without a cycle it averages 0, whatever the gap.
    jumps: NDArray[np.int16]


def merged(parts: Sequence[Comparisons]) -> Comparisons:
    """All of them, in the order in which they were completed."""
    order = np.argsort(np.concatenate([part.ends for part in parts]), kind="stable")
    columns = zip(*((p.ends, *p.groups, *p.samples, p.jumps) for p in parts), strict=True)
    ends, first, second, earlier, later, jumps = (np.concatenate(c)[order] for c in columns)
    return Comparisons(ends, (first, second), (earlier, later), jumps)


class Neighbours:
    """Turns rows into comparisons, and keeps the last few rows until their comparison is whole."""

    def __init__(self) -> None:
        self._groups: NDArray[np.uint8] = np.empty(0, np.uint8)
        self._events: NDArray[np.uint8] = np.empty(0, np.uint8)
        self._latest = np.zeros((4, 0), np.uint8)  # each pair's last comparison: groups and samples

    def compare(self, groups: NDArray[np.uint8], events: NDArray[np.uint8]) -> Comparisons:
        """The comparisons that these rows complete. An event is 1 if the rate counts the row."""
        held = len(self._groups)
        groups = np.concatenate([self._groups, groups])
        events = np.concatenate([self._events, events])
        changed = np.ones(len(groups), bool)
        np.not_equal(groups[1:], groups[:-1], out=changed[1:])
        edges = np.flatnonzero(changed)
        whole = max(len(edges) - 1, 0) // 2 * 2
        middles, ends = edges[1:whole:2].copy(), edges[2 : whole + 1 : 2]

        # The codes of the samples that end, and that start, at each row.
        singles, continues = events + _BASE, (~changed[1:]).view(np.uint8)
        ending, starting = singles.copy(), singles.copy()
        for _ in range(REACH - 1):
            ending[1:] = singles[1:] + continues * ending[:-1]
            starting[:-1] = singles[:-1] + continues * starting[1:]

        self._hold(groups, events, edges[whole:])
        lasts = middles - 1
        pairs = groups.take(lasts), groups.take(middles)
        samples = ending.take(lasts), starting.take(middles)
        return Comparisons(ends - held, pairs, samples, self._jumps(*pairs, *samples))

    def _jumps(self, *columns: NDArray[np.uint8]) -> NDArray[np.int16]:
        """Each comparison is held against the last one of the same two groups.

        Among several groups that lies further back, which errs toward a larger false gap.
        """
        if not len(columns[0]):
            return np.zeros(0, np.int16)
        known = np.concatenate([self._latest, columns], axis=1)
        low, high = np.minimum(*known[:2]), np.maximum(*known[:2])
        order: Any = slice(None)
        if (low != low[0]).any() or (high != high[0]).any():
            order = np.lexsort([low, high])
        (first, second, earlier, later), low, high = known[:, order], low[order], high[order]
        sign = (first < second).view(np.int8) * np.int8(2) - np.int8(1)
        lead = (earlier // _BASE - later // _BASE).view(np.int8) * sign
        level = (look_up_bytes(_TWELFTHS, earlier) + look_up_bytes(_TWELFTHS, later)).view(np.int8)
        same = (low[1:] == low[:-1]) & (high[1:] == high[:-1])
        jumps = np.empty(len(low), np.int16)
        moved = (np.diff(lead) * same * sign[1:]).astype(np.int16)
        jumps[order] = np.append(np.int16(0), moved * np.diff(level))
        n_earlier, lasts = self._latest.shape[1], np.flatnonzero(np.append(~same, True))
        self._latest = known[:, order][:, lasts]
        return jumps[n_earlier:]

    def _hold(self, groups: NDArray[Any], events: NDArray[Any], open_runs: NDArray[Any]) -> None:
        if len(open_runs):
            middle = open_runs[1] if len(open_runs) > 1 else len(groups)
            kept = slice(max(open_runs[0], middle - REACH), middle + REACH)
            self._groups, self._events = groups[kept].copy(), events[kept].copy()
