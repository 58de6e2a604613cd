"""The model of one segment: how well a gap explains its rows, and how large that gap is."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, share
from fairstream_eval.scores.metrics.proof import peers
from fairstream_eval.scores.segmentation.adaptive import constants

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
        signal_to_noise = constants.TYPICAL_GAP**2 * information
        fit = squares * signal_to_noise / (1 + signal_to_noise)
        log_factors = (fit - np.log1p(signal_to_noise)) / 2
        if self._peers.max(initial=0) > 2:
            prior = 2 / _along(self._peers, events)
            capped = np.minimum(log_factors, _CERTAIN)
            log_factors += np.log(prior * np.exp(capped) + (1 - prior)) - capped
        return -(votes * log_factors).sum(axis=(0, 1))

    def chance_of_gap(self, events: NDArray[Any]) -> Floats:
        """That the rates differ in each segment of a stream in which they differ somewhere."""
        return (1 - np.tanh((self.cost(events) - math.log(constants.ODDS_OF_GAP)) / 2)) / 2

    def denoised_rates(self, events: NDArray[Any]) -> Floats:
        """Rates drawn toward the pooled one. A gap of two becomes sqrt(gap^2 - variance), or 0."""
        squares, information, _ = deviations(events)
        squares = np.maximum(squares, _TINY)
        pooled, kept = share(*events.sum(axis=2, keepdims=True)), 1 - 1 / squares
        if events.shape[2] > 2:
            # The extremes of many groups, and of small ones, have to stand out further.
            second = np.partition(information, -2, axis=1)[:, -2:-1]
            noisier = np.maximum(1 - information / np.maximum(second, _TINY), 0)
            threshold = 2 * np.log(_along(self._peers, events) - 1)
            threshold = threshold + constants.NOISY_GROUP_THRESHOLD * noisier
            # One rare outcome in a few rows has a large z score at the pooled rate's variance.
            own = (events[0] + 1) / (events[1] + 2)
            caution = np.maximum(own * (1 - own) / np.maximum(pooled * (1 - pooled), _TINY), 1)
            kept = kept - (threshold * caution / squares) ** 2
        return pooled + np.sqrt(np.maximum(kept, 0)) * (share(*events) - pooled)


def mix_cost(counts: NDArray[Any]) -> Floats:
    """The negative log likelihood of multinomial counts, at their own shares."""
    total = counts.sum(axis=0)
    own = (counts * np.log(np.maximum(counts, _TINY))).sum(axis=0)
    return total * np.log(np.maximum(total, _TINY)) - own


def _along(by_group: NDArray[Any], events: NDArray[Any]) -> NDArray[Any]:
    return by_group.reshape(*by_group.shape, *[1] * (events.ndim - 3))
