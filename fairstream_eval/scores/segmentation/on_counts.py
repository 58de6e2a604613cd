"""The kernel search for categorical signals, where a segment's cost depends only on its counts."""

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints, Tally
from fairstream_eval.scores.segmentation.bursts import burst_edges
from fairstream_eval.scores.segmentation.gaussian import bandwidth, kernel
from fairstream_eval.scores.segmentation.search import CheapestByCount, Search, grid, union
from fairstream_eval.scores.segmentation.signal import Signal

_BLOCKS = 160
_FINEST_CELLS = 2**18  # positions times distinct rows, in the search for bursts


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
        self._solve(
            self._search.candidates(grid(0, n_rows, blocks if n_rows > 3 * blocks else n_rows))
        )
        # A change inside a block would use up two cuts, so its own row joins the grid.
        self._solve(union(self._edges, self._search.refine(self._path(most), self._reach)))

    @property
    def costs(self) -> Floats:
        return self._cheapest.costs

    def edges(self, n_segments: int) -> Ints:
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
                found.append(
                    fine[burst_edges(totals, union(fine.searchsorted(self.edges(segments))))]
                )
            self._solve(union(coarse, *paths, *found))

    def _solve(self, edges: Ints) -> None:
        self._edges = edges
        self._cheapest = CheapestByCount(self._search.matrix(edges), self._most)

    def _path(self, n_segments: int) -> Ints:
        return self._edges[self._cheapest.path(n_segments)]
