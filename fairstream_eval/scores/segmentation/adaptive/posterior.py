"""How probable each segment is, over all ways to cut a stream at given edges."""

import math
from dataclasses import dataclass

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints
from fairstream_eval.scores.segmentation.search import cheapest_to_each_edge

_NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class LikelySegments:
    starts: Ints  # positions among the edges
    stops: Ints
    chances: Floats
    log_evidence: float = 0.0  # the log total weight of all partitions

    def counts(self, totals: Ints) -> Ints:
        return totals.take(self.stops, axis=-1) - totals.take(self.starts, axis=-1)


def likely_segments(costs: Floats) -> LikelySegments:
    """When a partition weighs exp(-cost), given as by `Search.matrix`."""
    least = cheapest_to_each_edge(costs)
    steps = np.exp(least[:, None] - least - costs)  # scaled so that none exceeds 1
    # The sum over paths of any length is a geometric series of this nilpotent matrix.
    series = np.eye(len(costs)) - steps
    last = np.eye(len(costs))[-1]
    # Upper triangular systems need no pivoting, which loses all digits where many paths tie.
    arriving = np.linalg.solve(series[::-1, ::-1], last)[::-1]
    leaving = np.linalg.solve(series.T, last)
    chances = leaving[:, None] * steps * arriving / arriving[-1]
    stops, starts = np.nonzero(chances > _NEGLIGIBLE)
    return LikelySegments(starts, stops, chances[stops, starts], math.log(arriving[-1]) - least[-1])
