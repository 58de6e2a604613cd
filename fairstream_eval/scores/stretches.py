"""The search for stretches in which the groups' rates differ, and the correction for noise.

docs/statistics.md gives the method. Its constants were chosen on simulated logs with seeds below
2,000, so run benchmarks/accuracy.py after changing one.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Counts, Floats, Ints, share, weighted_mean
from fairstream_eval.scores.metrics.fairness import Metric
from fairstream_eval.scores.metrics.intervals import peers
from fairstream_eval.scores.rows import as_events
from fairstream_eval.scores.search import (
    Before,
    Search,
    cheapest_path,
    cheapest_to_each_edge,
    clear_of,
    grid,
    union,
)

# A shorter stretch would explain a gap away by whatever neighbouring rows share, such as a rank.
MIN_ROWS = 500
# The prior's spread for a gap, in standard deviations of one prediction: 0.2 at a rate of 0.5.
_TYPICAL_GAP = 0.4
# In a stream that is unfair somewhere, a segment more often has a gap than not.
_ODDS_OF_GAP = 2
# The chance that a model is fair throughout. It keeps noise in a fair log from scoring.
_PRIOR_FAIR = 0.1
# A group far noisier than the others moves the value only at three standard errors, squared.
_NOISY_GROUP = 9
# The search starts from this many blocks. Its cost grows with their square, so beyond the second
# number each block or stratum is scored as it stands. The third bounds the memory.
_BLOCKS, _MOST_SEARCHED, _FINEST = 64, 256, 16_384
# Finer blocks add noise, so they need this many standard errors of evidence.
_FINER_BLOCKS_Z = 4
# The price of a cut that is shown to the reader, in logs of the stream's length. At 0.5, which is
# the Bayesian information criterion, a fair log would often show one.
_CUT_PRICE = 0.6
_TINY = 1e-12
_CERTAIN = 40  # beside a log factor this large, the prior's other term is lost in rounding


def deviations(events: NDArray[Any]) -> tuple[Floats, Floats, Floats]:
    """Each group against the rest: its squared z score, its information, and its vote.

    The votes add the squared scores up to Pearson's statistic. Of two groups, one says it all.
    """
    accepted, rows = events
    total = np.maximum(rows.sum(axis=1, keepdims=True), _TINY)
    pooled = accepted.sum(axis=1, keepdims=True) / total
    two = rows.shape[1] == 2
    accepted, rows = (accepted[:, :1], rows[:, :1]) if two else (accepted, rows)
    others, spread = 1 - rows / total, pooled * (1 - pooled)
    information = rows * others * (spread > _TINY)
    squares = (accepted - rows * pooled) ** 2 * np.maximum(1 - 1 / total, 0)
    tested = information > _TINY
    return squares / np.maximum(information * spread, _TINY), information, tested * (two or others)


class GapModel:
    """A group's rate is either the common one, or off it by a normal amount.

    `sizes` are each rate's and group's rows. Among many groups, about two are expected to be off.
    """

    def __init__(self, sizes: NDArray[Any]) -> None:
        self._peers = peers(sizes)

    def cost(self, events: NDArray[Any]) -> Floats:
        """Minus the log Bayes factor for "the groups' rates differ here" over "they are equal".

        The common rate is free, so a rate that moves for everyone at once is no reason to cut.
        """
        squares, information, votes = deviations(events)
        signal_to_noise = _TYPICAL_GAP**2 * information
        fit = squares * signal_to_noise / (1 + signal_to_noise)
        log_factors = (fit - np.log1p(signal_to_noise)) / 2
        if self._peers.max(initial=0) > 2:
            prior = 2 / _along(self._peers, events)
            capped = np.minimum(log_factors, _CERTAIN)
            log_factors += np.log(prior * np.exp(capped) + (1 - prior)) - capped
        return -(votes * log_factors).sum(axis=(0, 1))

    def chance_of_gap(self, events: NDArray[Any]) -> Floats:
        """That the rates differ in each segment of a stream in which they differ somewhere."""
        return (1 - np.tanh((self.cost(events) - math.log(_ODDS_OF_GAP)) / 2)) / 2

    def denoised_rates(self, events: NDArray[Any], noise: float = 1) -> Floats:
        """Rates nearer the pooled one. Two groups' gap becomes sqrt(gap^2 - noise * variance)."""
        squares, information, _ = deviations(events)
        squares = np.maximum(squares, _TINY)
        pooled, kept = share(*events.sum(axis=2, keepdims=True)), 1 - noise / squares
        if events.shape[2] > 2:
            # The extremes of many groups, and of small ones, have to stand out further.
            second = np.partition(information, -2, axis=1)[:, -2:-1]
            noisier = np.maximum(1 - information / np.maximum(second, _TINY), 0)
            threshold = 2 * np.log(_along(self._peers, events) - 1)
            threshold = threshold + _NOISY_GROUP * noisier
            # One rare outcome in a few rows has a large z score at the pooled rate's variance.
            own = (events[0] + 1) / (events[1] + 2)
            caution = np.maximum(own * (1 - own) / np.maximum(pooled * (1 - pooled), _TINY), 1)
            kept = kept - (threshold * caution / squares) ** 2
        # The root would turn a rounding error near 0 into a figure.
        return pooled + np.sqrt(np.maximum(kept - _TINY, 0)) * (share(*events) - pooled)


def _mix_cost(counts: NDArray[Any]) -> Floats:
    """The negative log likelihood of multinomial counts, at their own shares."""
    total = counts.sum(axis=0)
    own = (counts * np.log(np.maximum(counts, _TINY))).sum(axis=0)
    return total * np.log(np.maximum(total, _TINY)) - own


def _along(by_group: NDArray[Any], events: NDArray[Any]) -> NDArray[Any]:
    return by_group.reshape(*by_group.shape, *[1] * (events.ndim - 3))


def _segment_chances(costs: Floats) -> tuple[Floats, float]:
    """Each segment's chance when a partition weighs exp(-cost), and the log of their total weight.

    Costs and chances are laid out as `Search.matrix` gives them.
    """
    least = cheapest_to_each_edge(costs)
    steps = np.exp(least[:, None] - least - costs)  # scaled so that none exceeds 1
    # The sum over paths of any length is a geometric series of this nilpotent matrix.
    series = np.eye(len(costs)) - steps
    last = np.eye(len(costs))[-1]
    # Upper triangular systems need no pivoting, which loses all digits where many paths tie.
    arriving = np.linalg.solve(series[::-1, ::-1], last)[::-1]
    leaving = np.linalg.solve(series.T, last)
    chances = leaving[:, None] * steps * arriving / arriving[-1]
    return chances, math.log(arriving[-1]) - least[-1]


class Fit:
    """One metric fitted to one stream: its noise-corrected score, averaged over all ways to cut it.

    Args:
        metric: What is scored.
        tally: The plain counts.
        before: The metric's running totals, if they differ from those of the tally.
        strata: The edges of the strata, if there are any.
        place: Moves the cuts at changes in the groups' shares to where they are allowed.
        min_rows: The shortest stretch.
        bursts: Whether the value also heeds shorter ones, which cannot prove unfairness.

    Attributes:
        required: Edges that no stretch crosses: of the strata, and where the groups' shares change.
        edges: The cuts that are clear enough to show.
        likeliest: The cuts of the one likeliest partition, which are often a few more.
    """

    def __init__(
        self,
        metric: Metric,
        tally: Counts,
        before: Before | None = None,
        strata: Ints | None = None,
        place: Callable[[Ints], Ints] = np.asarray,
        min_rows: int = MIN_ROWS,
        bursts: bool = True,
    ) -> None:
        self.metric, self._tally, self.min_rows = metric, tally, min_rows
        self.before: Before = before or (lambda rows: metric.events(tally.before(rows)))
        self.required = np.array([0, tally.length]) if strata is None else strata
        self.whole = self.events(self.required[[0, -1]])
        self.model = GapModel(self.whole[1, ..., 0])
        self._blocks = _BLOCKS if len(self.required) <= _BLOCKS / 8 else _MOST_SEARCHED
        self.searched = len(self.required) <= _MOST_SEARCHED
        if self.searched:
            self._cut_where_shares_change(place)
        self._blocks = max(self._blocks, self._blocks_needed())
        self.searched &= self._blocks <= _MOST_SEARCHED
        self._chance_unfair = 1.0
        if self.searched:
            search = Search(self.before, self._cost, min_rows, self.required)
            self.edges = self._cheapest_cuts(search, _CUT_PRICE)
            events, weights = self._average_over_paces(1 if bursts else min_rows)
        else:
            blocks = grid(0, tally.length, min(self._blocks, tally.length // min_rows or 1))
            self.edges = self.likeliest = clear_of(self.required, blocks, min_rows)
            events, weights = self.events(self.edges), self.rows(self.edges)
        plain = metric.plain(np.diff(tally.before(self.edges)))
        if np.isnan(plain).all() or np.isinf(plain).any():
            self.value = weighted_mean(plain, self.rows(self.edges))
        else:
            values = metric.value(self.corrected(events))
            self.value = self._chance_unfair * weighted_mean(values, weights)

    def events(self, edges: Ints) -> NDArray[Any]:
        """The events between these edges, as independent rows would give them."""
        return as_events(np.diff(self.before(edges)))

    def rows(self, edges: Ints) -> NDArray[Any]:
        """The scored rows between these edges, or their weight, even if they enter no rate."""
        return np.diff(self._tally.before(edges).sum(axis=(0, 1, 2)))

    def corrected(self, events: NDArray[Any]) -> Floats:
        """Rates without their noise, drawn together as far as a segment may have no gap."""
        pooled = share(*events.sum(axis=2, keepdims=True))
        apart = self.model.denoised_rates(events) - pooled
        return pooled + apart * self.model.chance_of_gap(events)

    def spaced(self, edges: Ints) -> Ints:
        """The required edges, and those of the others that leave no stretch too short."""
        kept = [0]
        for edge in clear_of(self.required, edges, self.min_rows)[1:].tolist():
            if edge - kept[-1] >= self.min_rows:
                kept.append(edge)
        return union(self.required, np.array(kept))

    def _cut_where_shares_change(self, place: Callable[[Ints], Ints]) -> None:
        """Pooling across a change in the groups' shares can show a gap that no stretch has."""
        worth = np.nan_to_num(share(self.whole[1], self.before(self.required[-1:])[1]))[..., 0]

        def shares(rate: int) -> Before:
            return lambda rows: (self.before(rows)[1, rate].T * worth[rate]).T

        def outcomes(rows: Ints) -> Floats:
            accepted, total = self.before(rows)[:2, 0].sum(axis=1)
            return np.stack([accepted, total - accepted]) * worth[worth > 0].min(initial=1)

        # A ratio also depends on the common rate, so that may not change within a stretch either.
        for counts in [*map(shares, range(len(worth))), *[outcomes] * self.metric.ratio]:
            price = (np.count_nonzero(counts(self.required[-1:])) + 1) / 2
            search = Search(counts, _mix_cost, self.min_rows, self.required)
            self.required = self.spaced(place(self._cheapest_cuts(search, price)))

    def _blocks_needed(self) -> int:
        """More than usual if, all along the stream, blocks hide gaps in their quarters."""

        def excess(blocks: int) -> Floats:
            squares, _, votes = deviations(self.events(grid(0, self._tally.length, blocks)))
            return (votes * (squares - 1)).sum(axis=(0, 1))

        needed = blocks = _BLOCKS
        coarse = excess(blocks)
        while blocks < min(_FINEST, self._tally.length / max(self.min_rows, 32)):
            fine = excess(blocks := 4 * blocks)
            hidden, coarse = fine.reshape(-1, 4).sum(axis=1) - coarse, fine
            # Repeats pull the excess below zero, and more so in longer blocks, which is no gap.
            if min(hidden.sum(), fine.sum()) > _FINER_BLOCKS_Z * math.sqrt(hidden @ hidden):
                needed = blocks
        return needed

    def _cheapest_cuts(self, search: Search, price: float) -> Ints:
        """The cheapest edges, when each costs `price` times the log of the stream's length."""
        length = self._tally.length
        penalty, reach = price * math.log(max(length, 2)), -(-length // self._blocks)
        edges = search.candidates(union(self.required, grid(0, length, self._blocks)))
        edges = clear_of(self.required, edges, self.min_rows)
        # A change inside a block can draw a cut on each side. Once its row is known, one goes.
        for _ in range(2):
            edges = search.refine(edges[cheapest_path(search.matrix(edges) + penalty)], reach)
            if len(edges) == len(self.required):
                break
        return edges

    def _cost(self, totals: NDArray[Any]) -> Floats:
        return self.model.cost(as_events(totals))

    def _average_over_paces(self, min_rows: int) -> tuple[NDArray[Any], Floats]:
        """Likely segments' events and weights, when 1, 3, 9, ... changes may be expected."""
        edges = union(grid(0, self._tally.length, self._blocks), self.edges)
        edges = clear_of(self.required, edges, min_rows)
        totals, rows = self.before(edges), np.append(0, self.rows(edges).cumsum())
        costs = Search(lambda _: totals * 1.0, self._cost, min_rows, self.required).matrix(edges)
        odds = 3.0 ** np.arange(int(math.log(self._blocks / 2, 3)) + 1) / self._blocks
        fits = [_segment_chances(costs - math.log(each)) for each in odds]
        chances, log_evidence = zip(*fits, strict=True)
        # Only a cut that is not required has a price, and so does an edge that is left uncut.
        required = len(self.required)
        log_prior = (1 - required) * np.log(odds) - (len(edges) - required) * np.log1p(odds)
        log_weights = log_prior + log_evidence
        log_total = np.logaddexp.reduce(log_weights)
        log_odds = log_total - math.log(len(odds) * _PRIOR_FAIR / (1 - _PRIOR_FAIR))
        self._chance_unfair = (1 + math.tanh(log_odds / 2)) / 2
        self.likeliest = edges[cheapest_path(costs - math.log(odds[log_weights.argmax()]))]
        chance = np.tensordot(np.exp(log_weights - log_total), chances, 1)
        stops, starts = np.nonzero(chance > 1e-4)
        weights = chance[stops, starts] * (rows[stops] - rows[starts])
        return as_events(totals[..., stops] - totals[..., starts]), weights
