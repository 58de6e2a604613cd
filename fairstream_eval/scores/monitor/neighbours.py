"""Comparing groups only where their rows are neighbours in the stream.

A run is a stretch of consecutive rows of one group, and each comparison uses two runs that meet.
Whatever moves the common rate moves both alike, so cycles cancel. A person's consecutive rows
fall into one run, so they never count as separate evidence.

Only runs that meet at a jump of both the common rate and the groups' shares show a false gap.
The same jump shows far more clearly from one comparison to the next, which measures it.
"""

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


class Neighbours:
    """Turns rows into comparisons, and keeps the last few rows until their comparison is whole."""

    def __init__(self) -> None:
        self._groups: NDArray[np.uint8] = np.empty(0, np.uint8)
        self._events: NDArray[np.uint8] = np.empty(0, np.uint8)
        self._latest = np.zeros((4, 1), np.uint8)  # the last comparison's groups and samples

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
        recent = np.concatenate([self._latest, columns], axis=1)
        self._latest = recent[:, -1:].copy()
        first, second, earlier, later = recent
        lead = (earlier // _BASE - later // _BASE).view(np.int8)
        level = (look_up_bytes(_TWELFTHS, earlier) + look_up_bytes(_TWELFTHS, later)).view(np.int8)
        now, before = slice(1, None), slice(-1)
        same_groups = (first[now] == first[before]) & (second[now] == second[before])
        moved = (lead[now] - lead[before]) * same_groups
        return moved.astype(np.int16) * (level[now] - level[before])

    def _hold(self, groups: NDArray[Any], events: NDArray[Any], open_runs: NDArray[Any]) -> None:
        if len(open_runs):
            middle = open_runs[1] if len(open_runs) > 1 else len(groups)
            kept = slice(max(open_runs[0], middle - REACH), middle + REACH)
            self._groups, self._events = groups[kept].copy(), events[kept].copy()
