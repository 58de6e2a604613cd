"""The adaptive estimate: a noise-corrected score, averaged over all ways to cut the stream."""

import math

import numpy as np

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Counts, Floats, Ints, weighted_mean
from fairstream_eval.scores.segmentation.adaptive.costs import corrected_values, gap_cost
from fairstream_eval.scores.segmentation.adaptive.cuts import (
    blocks_needed,
    clear_cuts,
    required_cuts,
)
from fairstream_eval.scores.segmentation.adaptive.posterior import LikelySegments, likely_segments
from fairstream_eval.scores.segmentation.search import Search, cheapest_path, grid, union

_MOST_BLOCKS = 256  # a gap that moves faster than these can follow is scored block by block
_PRIOR_FAIR = 0.2  # the prior probability that the model is fair throughout


class AdaptiveFit:
    """One notion fitted to one stream."""

    def __init__(self, tally: Counts, notion: Metric) -> None:
        blocks = blocks_needed(tally, notion)
        self.notion = notion
        self.required = required_cuts(tally, notion)
        self.grid = union(self.required, grid(0, tally.length, blocks))
        self.edges = self.grid  # the cuts that are clear enough to show
        self.likeliest = self.grid  # the cuts of the one likeliest partition, often a few more
        self.chance_unfair = 1.0
        self._penalty: float | None = None  # for a cut, at the likeliest pace of change
        if blocks <= _MOST_BLOCKS:
            self.edges = clear_cuts(tally, notion, self.required, blocks)
        self.counts = np.diff(tally.before(self.edges))
        self.plain = notion.plain(self.counts)
        counts, chances = self.counts, np.ones(len(self.plain))
        if blocks <= _MOST_BLOCKS:
            counts, chances = self._average_over_paces(tally, blocks)
        if np.isnan(self.plain).all() or np.isinf(self.plain).any():
            self.value = weighted_mean(self.plain, self.counts.sum(axis=(0, 1, 2)))
        else:
            values = corrected_values(notion, notion.events(counts))
            weights = chances * counts.sum(axis=(0, 1, 2))
            self.value = self.chance_unfair * weighted_mean(values, weights)

    def likely(self, totals: Ints) -> LikelySegments:
        """The segments that some of the rows point to, given their totals on the grid."""
        if self._penalty is None:
            starts = np.arange(len(self.grid) - 1)
            return LikelySegments(starts, starts + 1, np.ones(len(starts)))
        return likely_segments(self._costs(self.grid, totals) + self._penalty)

    def _costs(self, edges: Ints, totals: Ints) -> Floats:
        events = self.notion.events(totals).astype(float)
        return Search(lambda _: events, gap_cost, fixed=self.required).matrix(edges)

    def _average_over_paces(self, tally: Counts, blocks: int) -> tuple[Ints, Floats]:
        """Likely segments' counts and chances, when 1, 3, 9, ... changes may be expected."""
        edges = union(self.grid, self.edges)
        totals = tally.before(edges)
        costs = self._costs(edges, totals)
        odds = 3.0 ** np.arange(int(math.log(blocks / 2, 3)) + 1) / blocks
        fits = [likely_segments(costs - math.log(each)) for each in odds]
        # Only a cut that is not required has a price, and so does an edge that is left uncut.
        required = len(self.required)
        log_prior = (1 - required) * np.log(odds) - (len(edges) - required) * np.log1p(odds)
        log_weights = log_prior + [fit.log_evidence for fit in fits]
        log_total = np.logaddexp.reduce(log_weights)
        log_odds = log_total - math.log(len(odds) * _PRIOR_FAIR / (1 - _PRIOR_FAIR))
        self.chance_unfair = (1 + math.tanh(log_odds / 2)) / 2
        self._penalty = -math.log(odds[log_weights.argmax()])
        self.likeliest = edges[cheapest_path(costs + self._penalty)]
        weights = np.exp(log_weights - log_total)
        return (
            np.concatenate([fit.counts(totals) for fit in fits], axis=-1),
            np.concatenate([w * fit.chances for w, fit in zip(weights, fits, strict=True)]),
        )
