"""Logs that a law always tries, so that what it catches does not depend on the seed."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.conformance.definition import RATES, Convention
from fairstream_eval.conformance.logs import Log

Rates = Sequence[tuple[int, int]]  # for each group: rows accepted, of how many
Stream = Sequence[Rates]  # for each segment
_HUGE = 15_000  # rows; such a log takes a slow metric long, so it is tried for one rate only


def logs(convention: Convention, streams: Sequence[Stream], *counts: Any) -> Iterator[Log]:
    """A log for each table of counts, then one for each stream and each rate of the notion."""
    yield from map(Log.from_counts, counts)
    for stream in streams:
        huge = sum(total for rates in stream for _, total in rates) > _HUGE
        for labels in RATES[convention.notion][: 1 if huge else None]:
            yield Log.from_counts([[_group(*rate, labels) for rate in rates] for rates in stream])


def _group(accepted: int, total: int, labels: tuple[int, ...]) -> NDArray[Any]:
    answers = np.array([total - accepted, accepted])
    if len(labels) == 2:
        positives = answers * [1, 2] // 3
        return np.array([answers - positives, positives])
    # The other label is accepted half the time in every group, so it adds no gap.
    counts = np.full((2, 2), min(total // 10 + 1, 500) if total else 0)
    counts[labels] = answers
    return counts


def _steady(*logs: Rates) -> list[Stream]:
    return [[rates] for rates in logs]


TINY = _steady(
    [(1, 1), (0, 1)],
    [(0, 1), (1, 1)],
    [(1, 2), (1, 2)],
    [(1, 3), (1, 2)],
    [(6, 7), (2, 11)],
    [(2, 4), (1, 3), (4, 5)],
)
# The last has counts past 16 bits, and products of counts past 32.
LONG = _steady(
    [(37, 149), (160, 251)], [(1_301, 2_003), (410, 997)], [(66_000, 70_001), (13_000, 35_003)]
)
NEAR_EQUAL = _steady(
    [(10, 21), (11, 23)],
    [(501, 1_003), (500, 1_001)],
    [(5_000, 10_001), (5_001, 10_003)],
    [(100, 300), (333, 999)],
)
EXTREME = _steady(
    [(0, 3), (0, 2)],
    [(3, 3), (2, 2)],
    [(0, 40), (30, 30)],
    [(1, 2), (0, 3)],
    [(1, 2_000), (1_998, 1_999)],
    [(999, 1_000), (1, 1_001)],
    [(1, 3_000), (3, 2_999)],
    [(1, 1), (900, 3_001)],
    [(1_700, 3_001), (0, 1)],
)
MANY_GROUPS = _steady(
    [(1, 2), (1, 2), (0, 1)],
    [(2, 4), (1, 5), (6, 7)],
    [(1, 5), (6, 7), (2, 4)],
    [(0, 2), (1, 3), (1, 2), (1, 1)],
    [(300, 700), (310, 690), (1, 1)],
    [*[(20 + k % 3, 40) for k in range(38)], (1, 9), (6, 7)],
)
UNEVEN = _steady([(6, 7), (2, 11)], [(1, 5), (2, 4), (6, 7)])

CANCELLING: list[Stream] = [[[(2, 3), (1, 3)], [(1, 3), (2, 3)]]]
UNEVEN_SEGMENTS: list[Stream] = [
    [[(1, 2), (1, 2)], [(4, 5), (1, 4)]],
    [[(5, 6), (1, 3)], [(1, 2), (1, 2)], [(2, 7), (9, 10)]],
]
COMPOSITION: list[Stream] = [[[(3, 9), (1, 3)], [(2, 3), (6, 9)]]]
UNDEFINED_SEGMENTS: list[Stream] = [
    [[(2, 3), (1, 3)], [(1, 2), (0, 0)]],
    [[(0, 0), (1, 2)], [(2, 3), (1, 3)], [(1, 4), (1, 2)]],
    [[(2, 3), (1, 3)], [(0, 2), (0, 2)]],
]

# An estimate is held to the truth only where there are rows enough to see it.
STEADY_FOR_ESTIMATES = _steady(
    [(2_000, 4_000), (3_000, 6_000)],
    [(1_400, 4_000), (3_600, 6_000)],
    [(2_000, 4_000), (2_600, 4_000), (1_400, 4_000)],
)
CANCELLING_FOR_ESTIMATES: list[Stream] = [
    [[(1_950, 3_000), (1_050, 3_000)], [(1_050, 3_000), (1_950, 3_000)]]
]
UNEVEN_FOR_ESTIMATES: list[Stream] = [
    [[(2_500, 5_000), (2_500, 5_000)], [(300, 1_200), (900, 1_200)]]
]
SHIFT_FOR_ESTIMATES: list[Stream] = [
    [[(2_000, 5_000), (600, 1_500)], [(1_050, 1_500), (3_500, 5_000)]]
]

# Counts by group, label and prediction.
OPPOSITE_GAPS = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
LOPSIDED = [[[4, 1], [1, 2]], [[1, 3], [2, 6]]]
ONE_GROUP = [[[[0, 0], [0, 1]]], [[[1, 1], [1, 2]]], [[[0, 0], [0, 0]]]]
NO_PROTECTED_ROWS = [[[0, 0], [0, 0]], [[1, 1], [1, 2]]]
UNDEFINED_RATES = [
    [[[1, 0], [0, 1]], [[2, 0], [0, 0]]],
    [[[2, 0], [0, 0]], [[1, 0], [0, 1]]],
    [[[1, 0], [0, 1]], [[0, 0], [1, 1]]],
    [[[0, 0], [1, 1]], [[1, 0], [0, 1]]],
    [[[1, 1], [0, 0]], [[1, 2], [0, 0]]],
    [[[0, 0], [1, 1]], [[0, 0], [1, 2]]],
    [[[1, 0], [1, 0]], [[1, 0], [1, 0]]],
    [[[1, 1], [1, 2]], [[1, 1], [0, 0]], [[1, 2], [1, 1]]],
    [[[1, 1], [1, 2]], [[0, 0], [1, 1]], [[1, 2], [1, 1]]],
]
ONE_ROW_AT_THE_END = [
    [[[1, 1], [1, 2]], [[2, 1], [1, 1]]],
    [[[0, 0], [0, 1]], [[0, 0], [0, 0]]],
]
