"""The paper's detector: Gaussian-kernel change points, counted by the slope heuristic."""

import math
from collections.abc import Callable
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.metrics.counts import Floats, Ints, Tally
from fairstream_eval.segmentation.search import CheapestByCount, Search, grid, union
from fairstream_eval.segmentation.signal import Signal, as_signal

MIN_ROWS = 2  # in a segment
MOST_SEGMENTS = 20  # that the slope heuristic considers
MAX_CHANGEPOINTS = 500
MAX_EXACT_ROWS = 200_000  # the exact search takes quadratic time
_BLOCKS = 160

# The least cost for 1, 2, ... segments, and the edges for a given number of segments.
Solutions = tuple[Floats, Callable[[int], Ints]]


def detect_changepoints(
    signal: Any, n_changepoints: int | None = None, alpha: float = 3, *, exact: bool = False
) -> list[int]:
    """The first row of each new segment in a signal of rows x columns.

    Without `n_changepoints` the slope heuristic chooses how many, and a larger `alpha` finds
    fewer. Continuous columns, and `exact=True`, use the exact but quadratic search of ruptures.
    """
    if not isinstance(alpha, Real) or not 0 < float(alpha) < math.inf:
        raise InputError(f"alpha must be a positive number, not {alpha!r}.")
    signal = signal if isinstance(signal, Signal) else as_signal(signal)
    n_rows = len(signal.codes)
    if n_changepoints is None:
        most = min(MOST_SEGMENTS, n_rows // (2 * MIN_ROWS))
        if most < 8:  # too few costs to fit the slopes to
            return []
    else:
        room = min(max(n_rows // MIN_ROWS - 1, 0), MAX_CHANGEPOINTS)
        most = whole_number(f"n_changepoints, for {n_rows:,} rows,", n_changepoints, 0, room) + 1
        if most == 1:
            return []
    solve = _solve_on_counts if signal.categorical and not exact else _solve_exactly
    costs, edges = solve(signal, most)
    n_segments = slope_heuristic(costs, n_rows, alpha) if n_changepoints is None else most
    return edges(n_segments)[1:-1].tolist() if n_segments > 1 else []


def slope_heuristic(costs: Floats, n_rows: int, alpha: float) -> int:
    """The number of segments, given the least cost with 1, 2, ... of them."""
    segments = np.arange(1, len(costs) + 1)
    log_choices = np.cumsum(np.r_[0, np.log((n_rows - segments[:-1]) / segments[:-1])])
    shape = np.column_stack([log_choices, segments, np.ones(len(costs))])
    fitted = segments >= 0.6 * len(costs)
    slopes = np.linalg.lstsq(shape[fitted], costs[fitted])[0]
    penalty = -alpha * shape[:, :2] @ slopes[:2]
    rounding = 1e-9 * n_rows
    if (np.diff(penalty) <= rounding).any():
        # The two regressors are nearly collinear, so their fit can bend back. One cannot.
        slope = np.linalg.lstsq(shape[fitted, ::2], costs[fitted])[0][0]
        penalty = alpha * max(-slope, rounding) * log_choices
    return int((costs + penalty).argmin()) + 1


def _squared_distances(left: Floats, right: Floats) -> Floats:
    squares = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1)
    return np.maximum(squares - 2 * left @ right.T, 0)


def _bandwidth(points: Floats, counts: Ints) -> float:
    """One over the median squared distance between two rows, or 1 if that is zero."""
    distances = _squared_distances(points, points)
    np.fill_diagonal(distances, 0)
    order = distances.argsort(axis=None)
    pairs = (np.outer(counts, counts) - np.diag(counts)).ravel()[order].cumsum()
    median = distances.ravel()[order[np.searchsorted(pairs, pairs[-1] / 2)]]
    return 1 / median if median > 0 else 1.0


def _solve_on_counts(signal: Signal, most: int) -> Solutions:
    """A segment with counts N costs a constant per row, less N'KN over its length."""
    n_rows = len(signal.codes)
    tally = Tally.of(signal.codes, (len(signal.points),))
    points = signal.points - signal.points[0]
    gamma = _bandwidth(points, tally.before(np.array([n_rows]))[:, 0])
    scales, axes = np.linalg.eigh(np.exp(-gamma * _squared_distances(points, points)))
    # Totals are the length and then features whose squared norm is N'KN.
    features = np.vstack([np.ones(len(points)), (axes * np.sqrt(np.maximum(scales, 0))).T])
    search = Search(
        before=lambda rows: np.einsum("fs,s...->f...", features, tally.before(rows).astype(float)),
        cost=lambda totals: -np.einsum("f...,f...->...", totals[1:], totals[1:]) / totals[0],
        min_rows=MIN_ROWS,
    )
    blocks = max(_BLOCKS, 4 * most)
    edges = search.candidates(grid(0, n_rows, blocks if n_rows > 3 * blocks else n_rows))
    reach = -(-n_rows // blocks)
    # A change inside a block would use up two cuts and bend the costs, so its row joins the grid.
    rough = edges[CheapestByCount(search.matrix(edges), most).path(most)]
    edges = union(edges, search.refine(rough, reach))
    cheapest = CheapestByCount(search.matrix(edges), most)
    return cheapest.costs, lambda count: search.refine(edges[cheapest.path(count)], 4 * reach)


def _solve_exactly(signal: Signal, most: int) -> Solutions:
    n_rows = len(signal.codes)
    if n_rows > MAX_EXACT_ROWS:
        raise InputError(
            f"continuous columns and exact=True take at most {MAX_EXACT_ROWS:,} rows, not"
            f" {n_rows:,}. Put continuous columns into bands to use the search on counts."
        )
    try:
        from ruptures import KernelCPD
    except ImportError as error:
        raise InputError(
            "continuous columns and exact=True need the ruptures package, which is not installed."
            " Install it, or put continuous columns into bands."
        ) from error
    rows = (signal.points - signal.points[0])[signal.codes.astype(np.intp)]
    sample = rows[:: -(-n_rows // 1000)]
    gamma = _bandwidth(sample, np.ones(len(sample), np.int64))
    # Without gamma, ruptures would build the whole n x n matrix.
    detector = KernelCPD("rbf", min_size=MIN_ROWS, params={"gamma": gamma}).fit(rows)
    detector.predict(n_bkps=most - 1)  # this one solve keeps every smaller count

    def edges(count: int) -> Ints:
        return np.array([0, *(detector.predict(n_bkps=count - 1) if count > 1 else [n_rows])])

    return _kernel_costs(rows, gamma, [edges(count) for count in range(1, most + 1)]), edges


def _kernel_costs(rows: Floats, gamma: float, partitions: list[Ints]) -> Floats:
    """Each partition's cost, which ruptures gives only from an n x n matrix."""
    edges = union(*partitions, np.arange(0, len(rows), 1000))
    pieces = [np.unique(piece, axis=0, return_counts=True) for piece in np.split(rows, edges[1:-1])]
    sums = np.zeros((len(pieces), len(pieces)))
    for i, (left, left_counts) in enumerate(pieces):
        for j, (right, right_counts) in enumerate(pieces[: i + 1]):
            # Clipped as ruptures clips it, so that these are the costs that it minimised.
            kernel = np.exp(-np.clip(gamma * _squared_distances(left, right), 0.01, 100))
            sums[i, j] = sums[j, i] = left_counts @ kernel @ right_counts
    return np.array(
        [
            -sum(
                sums[i:j, i:j].sum() / (edges[j] - edges[i])
                for i, j in pairwise(edges.searchsorted(cuts))
            )
            for cuts in partitions
        ]
    )
