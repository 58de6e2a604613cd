"""The cheapest way to cut a stream, for any cost that depends only on a segment's totals.

A dynamic programme over a few hundred candidate edges finds the cuts, and each is then moved to
its best row. Edges include both ends of the stream: segment k is edges[k] up to edges[k + 1].
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints

Before = Callable[[Ints], NDArray[Any]]  # running totals in front of rows, on the last axes

_CELLS_AT_ONCE = 2**16  # with many groups, so that the work stays in the processor's cache
_ROWS_AT_ONCE = 48  # of the cost matrix: bounds memory and skips most of the unused triangle
_PROBES = 256  # positions tried on each side of an edge at each zoom
_FINEST_BLOCKS = 2**15
_FINEST_CELLS = 2**20  # blocks times totals, which bounds the work for many groups


def grid(start: int, stop: int, blocks: int) -> Ints:
    """The edges of that many nearly equal blocks, none of which is empty."""
    blocks = min(blocks, stop - start)
    return start + np.arange(blocks + 1) * (stop - start) // blocks


def union(*edges: Ints) -> Ints:
    """The distinct edges in order. On arrays this short it is quicker than `np.unique`."""
    merged = np.sort(np.concatenate(edges))
    return merged[np.r_[True, merged[1:] > merged[:-1]]]


def clear_of(fixed: Ints, edges: Ints, min_rows: int) -> Ints:
    """The fixed edges, and those of the others that lie at least `min_rows` from all of them."""
    return union(fixed, edges[abs(nearest(fixed, edges) - edges) >= min_rows])


def nearest(edges: Ints, rows: Ints) -> Ints:
    """The edge that is closest to each of the rows."""
    after = edges.searchsorted(rows).clip(1, len(edges) - 1)
    return edges[after - (rows - edges[after - 1] <= edges[after] - rows)]


@dataclass(frozen=True)
class Search:
    """A cost for segments, and the rules that they must keep."""

    before: Before
    cost: Callable[[NDArray[Any]], Floats]  # of segments, from their totals
    min_rows: int = 1
    fixed: Ints | None = None  # edges that stay put and that no segment may cross

    def matrix(self, edges: Ints) -> Floats:
        """Entry [j, i] is the cost from edge i to edge j, or infinity if that is no segment."""
        totals = self.before(edges)
        costs = np.empty((len(edges), len(edges)))
        at_once = min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // totals.size + 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            for first in range(0, len(edges), at_once):
                last = first + at_once
                spans = totals[..., first:last, None] - totals[..., None, :last]
                costs[first:last, :last] = self.cost(spans)
        shortest: Any = self.min_rows
        if self.fixed is not None:
            next_fixed = self.fixed.take(self.fixed.searchsorted(edges, side="right"), mode="clip")
            costs[edges[:, None] > next_fixed] = np.inf
            shortest = np.clip(next_fixed - edges, 1, shortest)  # fixed edges may lie closer
        costs[edges[:, None] - edges < shortest] = np.inf
        return costs

    def candidates(self, coarse: Ints) -> Ints:
        """These edges, and those of the few finer blocks that differ most from their parent."""
        found, parents = [coarse], coarse
        finest = min(_FINEST_BLOCKS, _FINEST_CELLS / self.before(coarse[:1]).size)
        while 8 * len(parents) < min(finest, (coarse[-1] - coarse[0]) / 8):
            fine = parents[:-1, None] + np.diff(parents)[:, None] * np.arange(9) // 8
            totals = self.before(fine)
            whole, parts = totals[..., -1:] - totals[..., :1], np.diff(totals)
            gains = self.cost(whole) - self.cost(parts) - self.cost(whole - parts)
            parents = np.append(fine[:, :-1], coarse[-1])
            best = np.argpartition(gains, -3, axis=None)[-3:]
            found += [parents[best], parents[best + 1]]
        return union(*found)

    def refine(self, edges: Ints, reach: int) -> Ints:
        """Move each inner edge to its best row within reach, its neighbours held still."""
        edges = edges.copy()
        free = np.flatnonzero(~np.isin(edges, edges[[0, -1]] if self.fixed is None else self.fixed))
        while True:
            step = -(-reach // _PROBES)
            offsets = np.arange(-(reach // step), reach // step + 1) * step
            for moving in filter(len, (free[free % 2 == 1], free[free % 2 == 0])):
                left, right = edges[moving - 1, None], edges[moving + 1, None]
                tried = np.clip(
                    edges[moving, None] + offsets, left + self.min_rows, right - self.min_rows
                )
                totals = self.before(np.hstack([left, tried, right]))
                inner = totals[..., 1:-1]
                costs = self.cost(inner - totals[..., :1]) + self.cost(totals[..., -1:] - inner)
                edges[moving] = tried[np.arange(len(moving)), costs.argmin(axis=1)]
            if step == 1:
                return edges
            reach = min(2 * step, reach - 1)


class CheapestByCount:
    """The least cost, and the cuts that give it, for each number of segments up to `most`."""

    def __init__(self, matrix: Floats, most: int) -> None:
        self._matrix = matrix
        self._least = [matrix[:, 0]]
        for _ in range(most - 1):
            self._least.append((matrix + self._least[-1]).min(axis=1))
        self.costs = np.array([least[-1] for least in self._least])

    def path(self, n_segments: int) -> Ints:
        """The positions of the cheapest edges for this many segments."""
        path = [len(self._matrix) - 1]
        for least in reversed(self._least[: n_segments - 1]):
            path.append(int((self._matrix[path[-1]] + least).argmin()))
        return np.array([0, *reversed(path)])


def cheapest_to_each_edge(matrix: Floats) -> Floats:
    """The least cost up to each edge. The matrix must include each segment's penalty."""
    least = np.r_[0, matrix[1:, 0]]
    while True:
        better = np.minimum(least, (matrix + least).min(axis=1))
        if (better == least).all():
            return least
        least = better


def cheapest_path(matrix: Floats) -> Ints:
    """The positions of the edges that give the least total cost."""
    least = cheapest_to_each_edge(matrix)
    path = [len(matrix) - 1]
    while path[-1]:
        path.append(int((matrix[path[-1]] + least).argmin()))
    return np.array(path[::-1])


def sliding_stretches(steps: int, shortest: int) -> Iterator[tuple[slice, slice]]:
    """For each length from `shortest` up to all the steps, the starts and the stops to try.

    Lengths grow by the root of 2 and starts move by an eighth of the length, so some stretch that
    is tried covers at least three quarters of any that is not.
    """
    count = math.ceil(2 * math.log2(max(steps / shortest, 1)))
    spans = {round(shortest * 2 ** (k / 2)) for k in range(count)} | {steps}
    for span in sorted(span for span in spans if shortest <= span <= steps):
        stride = max(span // 8, 1)
        first = (steps - span) % stride
        yield slice(first, steps - span + 1, stride), slice(first + span, None, stride)
