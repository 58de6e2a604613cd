"""How alike the rows of one person are. Without ids, a run of one group's rows may be a person."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints, Kinds, share
from fairstream_eval.scores.segmentation.adaptive import constants

_SIZE_CLASSES = 32
INDEPENDENT = np.zeros(0)


def class_of(groups: NDArray[Any], sizes: NDArray[Any]) -> Ints:
    """Correlations are by group and by size, since a long run is more likely several people."""
    return groups.astype(np.int64) * _SIZE_CLASSES + np.frexp(sizes)[1]


def run_edges(groups: Ints) -> Ints:
    """Where each run of rows from one group starts, and where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1], [True]]))


def may_repeat(kinds: Kinds) -> bool:
    """A quick first look: whether neighbouring rows are alike more often than distant ones."""
    lag = min(257, len(kinds) // 2)
    if lag < 2:
        return False
    near, far = (np.count_nonzero(kinds[k : k - lag or None] == kinds[:-lag]) for k in (1, lag))
    return bool(near - far > math.sqrt(near + far))


def correlation_in_runs(groups: Ints, hits: Ints, n_groups: int) -> tuple[Floats, float]:
    """Each class's correlation within a run, and the share of a run's rows that are copies.

    A run is set against its group's next and last one, so a gap or a drift is no correlation.
    """
    edges = run_edges(groups)
    order = np.argsort(groups[edges[:-1]], kind="stable")
    starts, stops = edges[:-1][order], edges[1:][order]
    totals = np.concatenate([[0], hits.cumsum()])
    own, sizes, accepted = groups[starts], stops - starts, totals[stops] - totals[starts]
    differing = _chance_of_differing(own, sizes, accepted)
    changes = np.concatenate([[0], (hits[1:] != hits[:-1]).cumsum()])
    expected = (sizes - 1) * differing
    lacking = expected - (changes[stops - 1] - changes[starts])
    # A few long runs would pass for noise among their own squares, so the count bounds those.
    variance = min(lacking @ lacking, 4 * expected.sum())
    if lacking.sum() <= constants.REPEATS_Z * math.sqrt(variance):
        return INDEPENDENT, 0.0
    return _correlation(own, sizes, accepted, differing, n_groups), lacking.sum() / expected.sum()


def correlation_in_people(groups: NDArray[np.uint8], sizes: Floats, hits: Floats) -> Floats:
    """For each person, the correlation of two of their rows, from everyone's group and counts."""
    present = np.flatnonzero(sizes)
    order = present[np.argsort(groups[present], kind="stable")]
    ordered = groups[order], sizes[order], hits[order]
    by_class = _correlation(*ordered, _chance_of_differing(*ordered), int(groups.max()) + 1)
    return by_class[class_of(groups, sizes)]


def _chance_of_differing(
    groups: NDArray[Any], sizes: NDArray[Any], accepted: NDArray[Any]
) -> Floats:
    """That a row of each person differs from one of the person before or after, in the group."""
    rates, together = accepted / sizes, groups[1:] == groups[:-1]
    between = (rates[1:] + rates[:-1] - 2 * rates[1:] * rates[:-1]) * together
    chances, neighbours = np.zeros((2, len(sizes)))
    for side in (slice(1, None), slice(None, -1)):
        chances[side] += between
        neighbours[side] += together
    return chances / np.maximum(neighbours, 1)


def _correlation(
    groups: NDArray[Any],
    sizes: NDArray[Any],
    accepted: NDArray[Any],
    differing: Floats,
    n_groups: int,
) -> Floats:
    classes, count = class_of(groups, sizes), n_groups * _SIZE_CLASSES
    within = np.bincount(classes, 2.0 * accepted * (sizes - accepted), count)
    between = np.bincount(classes, sizes * (sizes - 1.0) * differing, count)
    return np.clip(np.nan_to_num(1 - share(within, between), nan=1), 0, 1)
