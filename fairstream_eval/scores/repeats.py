"""How alike the rows of one person are. Without ids, a run of one group's rows may be a person."""

import math

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints, share
from fairstream_eval.scores.segmentation.adaptive import constants


def run_edges(groups: Ints) -> Ints:
    """Where each run of rows from one group starts, and where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1], [True]]))


def may_repeat(kinds: Ints) -> bool:
    """A quick first look: whether neighbouring rows are alike more often than distant ones."""
    lag = min(257, len(kinds) // 2)
    if lag < 2:
        return False
    near, far = (np.count_nonzero(kinds[k : k - lag or None] == kinds[:-lag]) for k in (1, lag))
    return near - far > math.sqrt(near + far)


def correlation_in_runs(groups: Ints, hits: Ints, n_groups: int) -> Floats:
    """For each group, the correlation of two rows in one run, or 0 if they show no repeats.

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
        return np.zeros(n_groups)
    return _correlation(own, sizes, accepted, differing, n_groups)


def correlation_in_people(
    groups: Ints, hits: Ints, first: Ints, person: Ints, n_groups: int
) -> Floats:
    """For each group, the correlation of two rows of one person.

    `first` is each person's first row, and `person` says whose each row is.
    """
    order = np.lexsort([first, groups[first]])
    own, sizes = groups[first][order], np.bincount(person)[order]
    accepted = np.bincount(person, hits)[order]
    return _correlation(own, sizes, accepted, _chance_of_differing(own, sizes, accepted), n_groups)


def _chance_of_differing(groups: Ints, sizes: Ints, accepted: Ints) -> Floats:
    """That a row of each person differs from one of the person before or after, in the group."""
    rates, together = accepted / sizes, groups[1:] == groups[:-1]
    between = (rates[1:] + rates[:-1] - 2 * rates[1:] * rates[:-1]) * together
    chances, neighbours = np.zeros((2, len(sizes)))
    for side in (slice(1, None), slice(None, -1)):
        chances[side] += between
        neighbours[side] += together
    return chances / np.maximum(neighbours, 1)


def _correlation(
    groups: Ints, sizes: Ints, accepted: Ints, differing: Floats, n_groups: int
) -> Floats:
    within = np.bincount(groups, 2.0 * accepted * (sizes - accepted), n_groups)
    between = np.bincount(groups, sizes * (sizes - 1.0) * differing, n_groups)
    return np.clip(np.nan_to_num(1 - share(within, between), nan=1), 0, 1)
