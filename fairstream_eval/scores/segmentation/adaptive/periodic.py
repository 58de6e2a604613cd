"""A gap that follows a cycle, such as the shifts of a day, seen as a peak in its spectrum.

Each turn may be too weak to find. Rows at the same point of the cycle are pooled instead.
"""

import math
from typing import NamedTuple

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints, share_or_zero
from fairstream_eval.scores.metrics.intervals import TAIL, Estimate, normal_quantile
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.fit import AdaptiveFit
from fairstream_eval.scores.segmentation.adaptive.strata import within_strata
from fairstream_eval.scores.segmentation.search import grid

_PADDING = 4  # frequencies that are tried for each independent one
_FEWEST_BLOCKS = 4  # in one period, which must also fit into the log twice
_NEIGHBOURS = 100  # frequencies on each side of a peak, which show the noise there


class PeriodicGap(NamedTuple):
    """The mean size of a gap between one group and the rest, in the rate's own units."""

    period: float  # in rows
    under: Estimate  # its error allows for the search
    over: Estimate


def periodic_gap(fit: AdaptiveFit) -> PeriodicGap | None:
    """The clearest cycle in the gap of a large group, if chance does not explain it."""
    n_blocks, length = min(2 * fit.finest, constants.FINEST_BLOCKS), fit.totals.tally.length
    if n_blocks < constants.BLOCKS:
        return None
    edges = grid(0, length, n_blocks)
    surplus, information, variance = _by_block(fit, edges)
    residuals = surplus - information * share_or_zero(surplus.sum(1), information.sum(1))[:, None]
    size = _PADDING << (n_blocks - 1).bit_length()
    first, last = 2 * size // n_blocks, size // _FEWEST_BLOCKS
    waves = np.fft.rfft(residuals, size)[:, first:last]
    noises = np.maximum((residuals**2).sum(axis=1), variance.sum(axis=1))  # if people return
    powers = share_or_zero(np.abs(waves) ** 2, noises[:, None])
    which, peak = np.unravel_index(powers.argmax(), powers.shape)
    # Repeats raise the noise at some frequencies. Without them a power is exponential, of mean 1.
    reach = _NEIGHBOURS * size // n_blocks
    noise = max(np.median(powers[which, max(peak - reach, 0) : peak + reach]) / math.log(2), 1)
    tries = len(powers) * n_blocks
    if powers[which, peak] / noise < math.log(tries / constants.FALSE_CYCLE):
        return None

    period, wave = size / (first + peak), waves[which, peak]
    # A phase starts where the wave changes its sign.
    turns = np.arange(n_blocks) / period + np.angle(wave) / (2 * math.pi) + 0.25
    phases = (turns % 1 * constants.PHASES).astype(int) % constants.PHASES
    by_block = surplus[which], information[which], variance[which], np.diff(edges)
    by_phase = np.array([np.bincount(phases, each, constants.PHASES) for each in by_block], float)
    surplus, information, variance, rows = by_phase
    weights = share_or_zero(rows / length, information)
    error = math.sqrt(noise * weights**2 @ variance)
    middles = np.sin(2 * math.pi * (np.arange(constants.PHASES) + 0.5) / constants.PHASES)
    signs = np.sign(surplus.sum() + 2 * abs(wave) * middles)
    z = normal_quantile(TAIL / (constants.PHASES * tries))
    under = Estimate(float(weights @ (signs * surplus)), error * z / normal_quantile(TAIL))
    # Each of the two turns lies inside a block and a phase, half of which is lost on average.
    kept = 1 - 1 / period - 1 / constants.PHASES
    over = Estimate(float(weights @ np.abs(surplus)) / kept, error / kept)
    return PeriodicGap(float(period * length / n_blocks), under, over)


def _by_block(fit: AdaptiveFit, edges: Ints) -> tuple[Floats, Floats, Floats]:
    """For each rate and large group: its surplus, its information and the surplus's variance.

    They are scaled so that a stretch counts by its rows, however few of them are the group's.
    """
    events = fit.totals.events(edges)
    surplus, information = within_strata(events)[:, :, fit.largest_groups]
    firsts = np.unique(edges.searchsorted(fit.required[:-1]).clip(max=len(edges) - 2))
    lengths = np.diff(firsts, append=len(edges) - 1)
    scale = share_or_zero(lengths, np.add.reduceat(information, firsts, -1)).repeat(lengths, -1)
    rate = share_or_zero(*np.add.reduceat(events.sum(axis=2, keepdims=True), firsts, -1))
    variance = information * (rate * (1 - rate)).repeat(lengths, -1) * scale**2
    flat = -1, len(edges) - 1
    return (
        (surplus * scale).reshape(flat),
        (information * scale).reshape(flat),
        variance.reshape(flat),
    )
