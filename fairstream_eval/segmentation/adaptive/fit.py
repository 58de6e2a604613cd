"""The adaptive estimate: a noise-corrected score, averaged over all ways to cut the stream."""

import math
from dataclasses import replace

import numpy as np

from fairstream_eval.metrics import Notion
from fairstream_eval.metrics.counts import Counts, Floats, Ints, share, weighted_mean
from fairstream_eval.metrics.noise import denoised_rates, disparity
from fairstream_eval.segmentation.adaptive.costs import backdrop, gap_cost, mix_cost
from fairstream_eval.segmentation.search import (
    Search,
    cheapest_path,
    cheapest_to_each_edge,
    grid,
    union,
)

_BLOCKS = 64
_MOST_BLOCKS = 256  # a gap that moves faster than these can follow is scored in plain blocks
_FINEST_BLOCKS = 16_384
_FEWEST_ROWS = 16  # in a block
_PRIOR_FAIR = 0.2  # the prior probability that the model is fair throughout
_NEGLIGIBLE = 1e-6  # a segment's posterior probability


class AdaptiveFit:
    def __init__(self, tally: Counts, notion: Notion) -> None:
        self.tally, self.notion = tally, notion
        self._blocks = self._blocks_needed()
        self._fixed = np.array([0, tally.length])
        mix = Search(lambda rows: backdrop(notion, tally.before(rows)), mix_cost)
        kinds = np.count_nonzero(mix.before(self._fixed)[:, 1])
        self._fixed = self._cuts(mix, _BLOCKS, (kinds + 1) / 2)
        self.edges = self.cuts(tally)

    def cuts(self, tally: Counts) -> Ints:
        """The likeliest edges, going by the rows in this tally alone."""
        if self._blocks > _MOST_BLOCKS:
            return union(self._fixed, grid(0, tally.length, self._blocks))
        return self._cuts(self._search(tally), self._blocks, 0.6)

    def value(self) -> float:
        counts = np.diff(self.tally.before(self.edges))
        plain = self.notion.value(share(*self.notion.events(counts)))
        if np.isnan(plain).all() or np.isinf(plain).any():
            return weighted_mean(plain, counts.sum(axis=(0, 1, 2)))
        chances, unfair = np.ones(len(plain)), 1.0
        if self._blocks <= _MOST_BLOCKS:
            counts, chances, unfair = self._posterior()
        values = self.notion.value(denoised_rates(*self.notion.events(counts)))
        return unfair * weighted_mean(values, chances * counts.sum(axis=(0, 1, 2)))

    def _search(self, tally: Counts) -> Search:
        return Search(lambda rows: self.notion.events(tally.before(rows)), gap_cost)

    def _cuts(self, search: Search, blocks: int, price: float) -> Ints:
        """The cheapest edges, at `price` times log(rows) each, that include the fixed ones."""
        search, length = replace(search, fixed=self._fixed), self.tally.length
        penalty = price * math.log(max(length, 2))
        edges = search.candidates(union(self._fixed, grid(0, length, blocks)))
        rough = edges[cheapest_path(search.matrix(edges) + penalty)]
        if len(rough) == len(self._fixed):
            return rough
        # A change inside a block can draw a cut on each side. Once its row is known, one goes.
        edges = search.refine(rough, -(-length // blocks))
        return search.refine(
            edges[cheapest_path(search.matrix(edges) + penalty)], -(-length // blocks)
        )

    def _blocks_needed(self) -> int:
        """More than the usual number if, across the stream, blocks differ from their quarters."""
        needed = blocks = _BLOCKS
        while 4 * blocks <= min(_FINEST_BLOCKS, self.tally.length // _FEWEST_ROWS):
            totals = self.notion.events(self.tally.before(grid(0, self.tally.length, 4 * blocks)))
            fine, coarse = (
                np.subtract(*disparity(*np.diff(totals[..., ::step]))).sum(axis=0)
                for step in (1, 4)
            )
            hidden = fine.reshape(-1, 4).sum(axis=1) - coarse
            blocks *= 4
            if hidden.sum() > 4 * math.sqrt((hidden**2).sum()):
                needed = blocks
        return needed

    def _posterior(self) -> tuple[Ints, Floats, float]:
        """Likely segments' counts and probabilities, and the chance of any unfairness at all."""
        edges = union(self.edges, grid(0, self.tally.length, self._blocks))
        costs = replace(self._search(self.tally), fixed=self._fixed).matrix(edges)
        optional = ~np.isin(edges, self._fixed)
        fits = []
        for expected_cuts in 3.0 ** np.arange(int(math.log(self._blocks / 2, 3)) + 1):
            odds = expected_cuts / self._blocks
            chances, log_evidence = _segment_chances(costs - math.log(odds) * optional)
            fits.append((chances, log_evidence - optional.sum() * math.log1p(odds)))
        log_weights = np.array([log_evidence for _, log_evidence in fits])
        log_weights = np.append(
            log_weights + math.log((1 - _PRIOR_FAIR) / len(fits)), math.log(_PRIOR_FAIR)
        )
        weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))
        within = np.exp(log_weights[:-1] - np.logaddexp.reduce(log_weights[:-1]))
        chances = np.einsum("h,hji->ji", within, np.array([chances for chances, _ in fits]))
        stops, starts = np.nonzero(chances > _NEGLIGIBLE)
        totals = self.tally.before(edges)
        return totals[..., stops] - totals[..., starts], chances[stops, starts], 1 - weights[-1]


def _segment_chances(costs: Floats) -> tuple[Floats, float]:
    """Each segment's probability when a partition weighs exp(-cost), and the log total weight."""
    least = cheapest_to_each_edge(costs)
    steps = np.exp(least[:, None] - least - costs)  # scaled so that none exceeds 1
    # The sum over paths of any length is a geometric series of this nilpotent matrix.
    paths = np.linalg.inv(np.eye(len(costs)) - steps)
    total = paths[-1, 0]
    return paths[-1, :, None] * steps * paths[:, 0] / total, math.log(total) - least[-1]
