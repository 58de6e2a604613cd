"""The Gaussian kernel, and the median heuristic for its bandwidth."""

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints


def kernel(left: Floats, right: Floats, gamma: float) -> Floats:
    """Clipped as ruptures clips it, so that its search and ours minimise one cost."""
    return np.exp(-np.clip(gamma * _squared_distances(left, right), 0.01, 100))


def bandwidth(points: Floats, counts: Ints) -> float:
    """One over the median squared distance between two rows, or 1 if that is zero."""
    distances = _squared_distances(points, points)
    np.fill_diagonal(distances, 0)
    order = distances.argsort(axis=None)
    pairs = (np.outer(counts, counts) - np.diag(counts)).ravel()[order].cumsum()
    median = distances.ravel()[order[np.searchsorted(pairs, pairs[-1] / 2)]]
    return 1 / median if median > 0 else 1.0


def _squared_distances(left: Floats, right: Floats) -> Floats:
    squares = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1)
    return np.maximum(squares - 2 * left @ right.T, 0)
