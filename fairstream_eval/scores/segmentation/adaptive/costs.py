"""The model of one segment: what it costs, as a negative log likelihood, and what it scores."""

import math

import numpy as np

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints
from fairstream_eval.scores.metrics.noise import denoised_rates, disparity

# The prior's spread for a gap, in standard deviations of one prediction: 0.2 at a rate of 0.5.
_TYPICAL_GAP = 0.4
_ODDS_OF_GAP = 2


def gap_cost(events: Ints) -> Floats:
    """Less the log Bayes factor for "the groups' rates differ here" against "they are equal".

    The common rate is free, so a rate that moves for everyone at once is no reason to cut.
    """
    accepted, rows = events
    statistic, degrees = disparity(accepted, rows)
    total = rows.sum(axis=1)
    pairs = (total**2 - (rows**2).sum(axis=1)) / 2
    signal_to_noise = _TYPICAL_GAP**2 * pairs / np.maximum(total * degrees, 1)
    fit = statistic * signal_to_noise / (1 + signal_to_noise)
    return (degrees * np.log1p(signal_to_noise) - fit).sum(axis=0) / 2


def chance_of_gap(events: Ints) -> Floats:
    """That the groups' rates differ in each segment of a stream in which they differ somewhere."""
    return (1 - np.tanh((gap_cost(events) - math.log(_ODDS_OF_GAP)) / 2)) / 2


def corrected_values(notion: Metric, events: Ints) -> Floats:
    """Each segment's score, less what noise adds to it, times the chance that it is not zero."""
    return chance_of_gap(events) * notion.value(denoised_rates(*events))


def backdrop(notion: Metric, counts: Ints) -> Ints:
    """The counts whose mix must hold still for a segment's rates to speak for all its rows.

    That is who enters the rates. A ratio also depends on the common rate, a gap does not.
    """
    accepted, rows = notion.events(counts)
    kinds = rows.reshape(-1, *rows.shape[2:])
    if notion.ratio:
        taken = accepted.sum(axis=(0, 1))
        return np.concatenate([kinds, [taken, kinds.sum(axis=0) - taken]])
    return np.concatenate([kinds, [counts.sum(axis=(0, 1, 2)) - kinds.sum(axis=0)]])


def mix_cost(counts: Ints) -> Floats:
    """Of multinomial counts, at their own shares."""
    total = counts.sum(axis=0)
    return total * np.log(np.maximum(total, 1)) - (counts * np.log(np.maximum(counts, 1))).sum(
        axis=0
    )
