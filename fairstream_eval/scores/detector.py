"""The paper's detector: Gaussian-kernel change points, counted by the slope heuristic.

A signal with few distinct rows is searched on its counts. Any other goes to ruptures.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.scores.metrics.counts import Floats, Ints, Tally
from fairstream_eval.scores.search import CheapestByCount, Search, grid, union
from fairstream_eval.traces.columns import MISSING, as_column

MAX_CATEGORIES = 500  # of one text column, and of distinct rows that are searched by counts
MAX_CHANGEPOINTS = 500
MAX_ROWS = 200_000  # in the exact search
MIN_ROWS = 2  # in a segment
MOST_SEGMENTS = 20  # that the slope heuristic considers
_SHORT_STREAM = 20_000  # in fewer rows, a misplaced cut moves a score visibly
_BLOCKS = 160  # from which the search on counts starts
_ROWS_AT_ONCE = 1_000  # in one block of the kernel matrix
# The search for bursts keeps at most this many positions times distinct rows. Each length that it
# tries is 1.25 times the last, at six starts within one length, and each of 48 parts of the stream
# offers its best. The best 600 have their ends moved, and 200 of those are kept.
_FINEST_CELLS, _GROWTH, _OFFSETS, _PARTS = 2**18, 1.25, 6, 48
_POLISHED, _KEPT = 600, 200


@dataclass(frozen=True)
class Signal:
    """The columns that the detector watches, as points to measure distances between."""

    points: Floats  # distinct rows x coordinates
    codes: NDArray[Any]  # which point each row is

    @property
    def categorical(self) -> bool:
        """Whether it has few enough distinct rows to be searched on their counts."""
        whole = (self.points == self.points.round()).all(axis=0)
        few = all(len(set(column)) <= 16 for column in self.points[:MAX_CATEGORIES, ~whole].T)
        return few and len(self.points) <= MAX_CATEGORIES


def equidistant(count: int) -> Floats:
    """Points for unordered categories, each at distance 1 from every other."""
    return np.arange(count, dtype=float)[:, None] if count <= 2 else np.eye(count) / np.sqrt(2)


def combine(first: Signal, second: Signal) -> Signal:
    """Both signals side by side."""
    width, size = len(second.points), len(first.points) * len(second.points)
    if size <= 16:  # combinations that never occur cost less than finding them
        codes = first.codes.astype(np.uint8) * np.uint8(width) + second.codes.astype(np.uint8)
        pairs = np.arange(size)
    else:
        seen = as_column("signal", first.codes.astype(np.int64) * width + second.codes)
        codes, pairs = seen.codes, np.array(seen.values)
    return Signal(np.hstack([first.points[pairs // width], second.points[pairs % width]]), codes)


def categories(columns: Iterable[NDArray[Any]]) -> Signal:
    """Columns of small codes for unordered categories, side by side."""
    return reduce(combine, (Signal(equidistant(max(int(c.max()) + 1, 2)), c) for c in columns))


def as_signal(table: Any) -> Signal:
    """From one column or rows x columns. Numbers keep their distances; text is unordered."""
    if hasattr(table, "columns") and hasattr(table, "items"):
        columns = [(f"column {name!r:.80}", column.to_numpy()) for name, column in table.items()]
    else:
        plain = isinstance(table, np.ndarray) and not np.ma.is_masked(table)
        array = np.asarray(table) if plain else np.array(_listed(table), dtype=object)
        if array.ndim not in (1, 2):
            raise InputError(f"the signal must be rows x columns, not of shape {array.shape}.")
        if array.ndim == 2 and array.shape[1] > max(array.shape[0], 16):
            raise InputError(f"the signal must be rows x columns. Is {array.shape} transposed?")
        by_column = array.T if array.ndim == 2 else [array]
        columns = [(f"column {index}", column) for index, column in enumerate(by_column)]
    if not columns or not len(columns[0][1]):
        raise InputError("the signal is empty.")
    signals = (_one_column(f"{name} of the signal", data) for name, data in columns)
    return reduce(combine, signals)


def _listed(table: Any) -> Any:
    return table.tolist() if hasattr(table, "tolist") else table  # masked values become None


def _one_column(name: str, data: NDArray[Any]) -> Signal:
    if data.dtype.kind in "biuf":
        data = np.ascontiguousarray(data)
        ones = data == 1
        if (ones | (data == 0)).all():  # the usual case, at a tenth of the cost
            return Signal(equidistant(2), ones)
    column = as_column(name, data)
    if column.codes.min() == MISSING:
        raise InputError(f"{name} has a missing value in row {column.first_row(MISSING)}.")
    if all(isinstance(value, int | float) for value in column.values):
        points = np.array(column.values, dtype=float)[:, None]
        if np.isinf(points).any():
            row = column.first_row(int(np.isinf(points).argmax()))
            raise InputError(f"{name} has an infinite value in row {row}.")
        return Signal(points, column.codes)
    if len(column.values) > MAX_CATEGORIES:
        raise InputError(
            f"{name} has {len(column.values):,} categories, and the limit is {MAX_CATEGORIES}."
        )
    return Signal(equidistant(len(column.values)), column.codes)


def detect_changepoints(
    signal: ArrayLike | Signal,
    n_changepoints: int | None = None,
    alpha: float = 3,
    *,
    exact: bool = False,
) -> list[int]:
    """Find the rows at which a signal's distribution changes, as the paper does.

    Args:
        signal: One column, or rows x columns. Numbers keep their distances, and text is unordered.
        n_changepoints: How many to find. Without it the slope heuristic chooses.
        alpha: The heuristic's penalty factor. A larger one finds fewer.
        exact: Use the exact but quadratic search of ruptures, as continuous columns always do.

    Returns:
        The first row of each new segment, counted from 0.

    Raises:
        InputError: If the signal has missing values, or is too long for the exact search.

    Examples:
        >>> import fairstream_eval as fs
        >>> fs.detect_changepoints([0] * 60 + [1] * 40)
        [60]
    """
    if not isinstance(alpha, Real) or not 0 < float(alpha) < math.inf:
        raise InputError(f"alpha must be a positive number, not {alpha!r:.80}.")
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
    search: ExactSearch | SearchOnCounts
    if exact or not signal.categorical:
        search = ExactSearch(signal, most, MIN_ROWS)
    else:
        search = SearchOnCounts(signal, most, MIN_ROWS)
        if n_rows < _SHORT_STREAM if n_changepoints else _count_in_doubt(search.costs, alpha):
            search.look_closer()
    n_segments = most if n_changepoints else slope_heuristic(search.costs, n_rows, alpha)
    return search.edges(n_segments)[1:-1].tolist()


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


def _count_in_doubt(costs: Floats, alpha: float) -> bool:
    """Whether the count could turn on the last cuts' gains, which a grid finds too small."""
    half = len(costs) // 2
    slope = alpha * (costs[half] - costs[-1]) / (len(costs) - 1 - half) * np.arange(len(costs))
    return (costs + 0.7 * slope).argmin() != (costs + 5 * slope).argmin()


def kernel(left: Floats, right: Floats, gamma: float) -> Floats:
    """The Gaussian kernel, clipped as in ruptures so that both searches minimise one cost."""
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


class SearchOnCounts:
    """A segment with counts N costs a constant per row, less N'KN over its length."""

    def __init__(self, signal: Signal, most: int, min_rows: int) -> None:
        n_rows, points = len(signal.codes), signal.points - signal.points[0]
        tally = Tally.of(signal.codes, (len(points),))
        gram = kernel(points, points, bandwidth(points, tally.before(np.array([n_rows]))[:, 0]))
        scales, axes = np.linalg.eigh(gram)
        # Totals are the length and then features whose squared norm is N'KN.
        features = np.vstack([np.ones(len(points)), (axes * np.sqrt(np.maximum(scales, 0))).T])
        self._search = Search(
            before=lambda rows: np.tensordot(features, tally.before(rows) * 1.0, 1),
            cost=lambda totals: -np.einsum("f...,f...->...", totals[1:], totals[1:]) / totals[0],
            min_rows=min_rows,
        )
        blocks = max(_BLOCKS, 4 * most)
        self._most, self._reach = most, -(-n_rows // blocks)
        self._finest_blocks = _FINEST_CELLS // len(points)
        coarse = grid(0, n_rows, blocks if n_rows > 3 * blocks else n_rows)
        self._solve(self._search.candidates(coarse))
        # A change inside a block would use up two cuts, so its own row joins the grid.
        self._solve(union(self._edges, self._search.refine(self._path(most), self._reach)))

    @property
    def costs(self) -> Floats:
        """The least cost with 1, 2, ... segments."""
        return self._cheapest.costs

    def edges(self, n_segments: int) -> Ints:
        """The cheapest edges for this many segments."""
        return self._search.refine(self._path(n_segments), 4 * self._reach)

    def look_closer(self) -> None:
        """Approach the exact optimum for many cuts, which spends them on chance bursts."""
        n_rows, most, coarse = int(self._edges[-1]), self._most, self._edges
        if len(coarse) > n_rows:  # every row is a candidate already
            return
        fine = grid(0, n_rows, self._finest_blocks)
        totals = self._search.before(fine)[1:]
        counts = range(max(most - 10, 1), most + 1)
        for segments in (most // 5 + 1, most, most // 2 + 1, None):
            paths = [self._path(count) for count in range(1, most + 1)]
            found = [self._search.refine(self._path(count), self._reach) for count in counts]
            if segments:
                cuts = union(fine.searchsorted(self.edges(segments)))
                found.append(fine[burst_edges(totals, cuts)])
            self._solve(union(coarse, *paths, *found))

    def _solve(self, edges: Ints) -> None:
        self._edges = edges
        self._cheapest = CheapestByCount(self._search.matrix(edges), self._most)

    def _path(self, n_segments: int) -> Ints:
        return self._edges[self._cheapest.path(n_segments)]


def burst_edges(totals: Floats, edges: Ints) -> Ints:
    """The ends of the stretches whose mean lies furthest from their segment's, for their length.

    `totals` holds running sums as features x positions, and `edges` cuts those into segments.
    """
    positions = np.arange(totals.shape[1])
    residuals = np.array([row - np.interp(positions, edges, row[edges]) for row in totals], "f4")
    found, length = [], 1
    while length == 1 or length < edges[-1] / 8:
        stride = max(length // _OFFSETS, 1)
        gains = _squares(residuals[:, length::stride] - residuals[:, :-length:stride])
        width = max(len(gains) // _PARTS, 1)
        parts = gains[: len(gains) // width * width].reshape(-1, width)
        best = parts.argmax(axis=1) + np.arange(len(parts)) * width
        found.append([gains[best] / length, best * stride, best * stride + length])
        length = max(length + 1, round(length * _GROWTH))
    rough = np.hstack(found)
    starts, stops = rough[1:, np.argsort(-rough[0])[:_POLISHED]].astype(np.int64)
    for reach in (0.4, 0.03):
        starts, _ = _polish(residuals, starts, stops, reach)
        stops, gains = _polish(residuals, stops, starts, reach)
    _, distinct = np.unique(starts * len(positions) + stops, return_index=True)
    best = distinct[np.argsort(-gains[distinct])[:_KEPT]]
    return np.concatenate([starts[best], stops[best]])


def _polish(
    residuals: NDArray[Any], moving: Ints, still: Ints, reach: float
) -> tuple[Ints, Floats]:
    """Move one end of each burst, by up to about `reach` times its length."""
    step = np.maximum(np.abs(moving - still) * reach / 16, 1).astype(np.int64)
    tried = np.clip(moving[:, None] + step[:, None] * np.arange(-16, 17), 0, residuals.shape[1] - 1)
    sums = residuals.take(tried, axis=1) - residuals[:, still, None]
    gains = _squares(sums) / np.maximum(np.abs(tried - still[:, None]), 1)
    return tried[np.arange(len(tried)), gains.argmax(axis=1)], gains.max(axis=1)


def _squares(vectors: NDArray[Any]) -> Floats:
    return np.einsum("f...,f...->...", vectors, vectors)


class ExactSearch:
    """The exact kernel search of ruptures, in quadratic time but without an n x n matrix."""

    def __init__(self, signal: Signal, most: int, min_rows: int) -> None:
        if len(signal.codes) > MAX_ROWS:
            raise InputError(
                f"continuous columns and exact=True take at most {MAX_ROWS:,} rows, not"
                f" {len(signal.codes):,}. Put continuous columns into bands to search on counts."
            )
        try:
            from ruptures import KernelCPD
        except ImportError as error:
            raise InputError(
                "continuous columns and exact=True need the ruptures package, which is not"
                " installed. Install it, or put continuous columns into bands."
            ) from error
        self._most = most
        self._rows = (signal.points - signal.points[0])[signal.codes.astype(np.intp)]
        sample = self._rows[:: -(-len(self._rows) // _ROWS_AT_ONCE)]
        self._gamma = bandwidth(sample, np.ones(len(sample), np.int64))
        # Without gamma, ruptures would build the whole matrix.
        self._detector = KernelCPD("rbf", min_size=min_rows, params={"gamma": self._gamma})
        self._detector.fit_predict(self._rows, n_bkps=most - 1)  # keeps every smaller count too

    def edges(self, n_segments: int) -> Ints:
        """The cheapest edges for this many segments."""
        if n_segments == 1:
            return np.array([0, len(self._rows)])
        return np.array([0, *self._detector.predict(n_bkps=n_segments - 1)])

    @cached_property
    def costs(self) -> Floats:
        """The least cost with 1, 2, ... segments, which ruptures gives only from a whole matrix."""
        partitions = [self.edges(count) for count in range(1, self._most + 1)]
        edges = union(*partitions, np.arange(0, len(self._rows), _ROWS_AT_ONCE))
        blocks = np.split(self._rows, edges[1:-1])
        pieces = [np.unique(block, axis=0, return_counts=True) for block in blocks]
        sums = np.zeros((len(pieces), len(pieces)))
        for i, (left, left_counts) in enumerate(pieces):
            for j, (right, right_counts) in enumerate(pieces[: i + 1]):
                gram = kernel(left, right, self._gamma)
                sums[i, j] = sums[j, i] = left_counts @ gram @ right_counts

        def cost(partition: Ints) -> float:
            spans = pairwise(edges.searchsorted(partition))
            return -sum(sums[i:j, i:j].sum() / (edges[j] - edges[i]) for i, j in spans)

        return np.array([cost(partition) for partition in partitions])
