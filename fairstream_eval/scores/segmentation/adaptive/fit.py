"""The adaptive estimate: a noise-corrected score, averaged over all ways to cut the stream."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints, share, weighted_mean
from fairstream_eval.scores.metrics.proof import peers
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.cuts import Before, blocks_needed, cheapest_cuts
from fairstream_eval.scores.segmentation.adaptive.model import GapModel
from fairstream_eval.scores.segmentation.adaptive.posterior import LikelySegments, likely_segments
from fairstream_eval.scores.segmentation.adaptive.strata import largest_groups
from fairstream_eval.scores.segmentation.adaptive.totals import Totals, as_events
from fairstream_eval.scores.segmentation.search import Search, cheapest_path, grid, union
from fairstream_eval.traces.trace import MAX_GROUPS


class AdaptiveFit:
    """One metric fitted to one stream."""

    def __init__(self, totals: Totals) -> None:
        self.totals, self.metric, length = totals, totals.metric, totals.tally.length
        self.whole = totals.events(np.array([0, length]))
        self.model = GapModel(self.whole[1, ..., 0])
        large_groups = int(peers(self.whole[1, ..., 0]).min(initial=MAX_GROUPS))
        self.largest_groups = largest_groups(self.whole[1].sum(axis=(0, 2)))
        self.finest = min(constants.FINEST_BLOCKS, length // (constants.FEWEST_ROWS * large_groups))
        self.blocks = blocks_needed(totals.events, length, self.finest)
        self.searched = self.blocks <= constants.MOST_BLOCKS
        self.required = totals.required
        self.grid = union(self.required, grid(0, length, self.blocks))
        self.edges = self.grid  # the cuts that are clear enough to show
        self.likeliest = self.grid  # the cuts of the one likeliest partition, often a few more
        self.chance_unfair = 1.0
        self._penalty = 0.0  # for a cut, at the likeliest pace of change
        if self.searched:
            search = self._search(totals.before)
            self.edges = cheapest_cuts(search, self.required, self.blocks, constants.CUT_PRICE)
        self.events, self.rows = totals.events(self.edges), np.diff(totals.rows_before(self.edges))
        events, weights = self._average_over_paces() if self.searched else (self.events, self.rows)
        plain = self.metric.plain(np.diff(totals.tally.before(self.edges)))
        if np.isnan(plain).all() or np.isinf(plain).any():
            self.value = weighted_mean(plain, self.rows)
        else:
            values = self.metric.value(self.model.denoised_rates(events))
            values *= self.model.chance_of_gap(events)
            self.value = self.chance_unfair * weighted_mean(values, weights)

    def likely(self, totals: NDArray[Any]) -> LikelySegments:
        """The segments that some of the rows point to, given their totals on the grid."""
        if not self.searched:
            starts = np.arange(len(self.grid) - 1)
            return LikelySegments(starts, starts + 1, np.ones(len(starts)))
        return likely_segments(self._costs(self.grid, totals) + self._penalty)

    def in_units(self, gap: float) -> float:
        """About how much a gap of this size adds to the metric."""
        if not (self.metric.ratio and gap):
            return gap
        rates = share(*self.whole)[0, :, 0]
        return float(
            share(np.float64(gap), rates[1] if self.metric.unbounded else np.fmax.reduce(rates))
        )

    def _search(self, before: Before) -> Search:
        return Search(before, lambda each: self.model.cost(as_events(each)), fixed=self.required)

    def _costs(self, edges: Ints, totals: NDArray[Any]) -> Floats:
        return self._search(lambda _: totals.astype(float)).matrix(edges)

    def _average_over_paces(self) -> tuple[NDArray[Any], Floats]:
        """Likely segments' events and weights, when 1, 3, 9, ... changes may be expected."""
        edges = union(self.grid, self.edges)
        totals, rows = self.totals.before(edges), self.totals.rows_before(edges)
        costs = self._costs(edges, totals)
        odds = 3.0 ** np.arange(int(math.log(self.blocks / 2, 3)) + 1) / self.blocks
        fits = [likely_segments(costs - math.log(each)) for each in odds]
        # Only a cut that is not required has a price, and so does an edge that is left uncut.
        required = len(self.required)
        log_prior = (1 - required) * np.log(odds) - (len(edges) - required) * np.log1p(odds)
        log_weights = log_prior + [fit.log_evidence for fit in fits]
        log_total = np.logaddexp.reduce(log_weights)
        prior_odds_fair = constants.PRIOR_FAIR / (1 - constants.PRIOR_FAIR)
        log_odds = log_total - math.log(len(odds) * prior_odds_fair)
        self.chance_unfair = (1 + math.tanh(log_odds / 2)) / 2
        self._penalty = -math.log(odds[log_weights.argmax()])
        self.likeliest = edges[cheapest_path(costs + self._penalty)]
        chances = np.exp(log_weights - log_total)
        weights = [c * fit.chances * fit.counts(rows) for c, fit in zip(chances, fits, strict=True)]
        events = np.concatenate([fit.counts(totals) for fit in fits], axis=-1)
        return as_events(events), np.concatenate(weights)
