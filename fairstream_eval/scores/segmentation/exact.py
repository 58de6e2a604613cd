"""The exact kernel search of ruptures, in quadratic time but without an n x n matrix."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.scores.metrics.counts import Floats, Ints
from fairstream_eval.scores.segmentation.gaussian import bandwidth, kernel
from fairstream_eval.scores.segmentation.search import union
from fairstream_eval.scores.segmentation.signal import Signal

MAX_ROWS = 200_000
_ROWS_AT_ONCE = 1_000


class ExactSearch:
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
        if n_segments == 1:
            return np.array([0, len(self._rows)])
        return np.array([0, *self._detector.predict(n_bkps=n_segments - 1)])

    @cached_property
    def costs(self) -> Floats:
        """With 1, 2, ... segments. ruptures gives these only from the whole matrix."""
        partitions = [self.edges(count) for count in range(1, self._most + 1)]
        edges = union(*partitions, np.arange(0, len(self._rows), _ROWS_AT_ONCE))
        pieces = [
            np.unique(p, axis=0, return_counts=True) for p in np.split(self._rows, edges[1:-1])
        ]
        sums = np.zeros((len(pieces), len(pieces)))
        for i, (left, left_counts) in enumerate(pieces):
            for j, (right, right_counts) in enumerate(pieces[: i + 1]):
                gram = kernel(left, right, self._gamma)
                sums[i, j] = sums[j, i] = left_counts @ gram @ right_counts

        def cost(partition: Ints) -> float:
            spans = pairwise(edges.searchsorted(partition))
            return -sum(sums[i:j, i:j].sum() / (edges[j] - edges[i]) for i, j in spans)

        return np.array([cost(partition) for partition in partitions])
