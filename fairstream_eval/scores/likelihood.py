"""How strongly plain counts speak for a gap beyond a limit, in many sets of rows at once.

The monitor and the search for subgroups try millions of sets, and so work far out in the tail. The
normal approximation fails there for a small group or a rare outcome, so a likelihood ratio is used.
The last axis of every array runs over the sets of rows.
"""

from dataclasses import dataclass

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints

_CAUTION = 4  # The standard errors by which a small group is marked down when a pair is chosen.
_HALVINGS = 10
_TINY = 1e-12


@dataclass(frozen=True)
class Pairing:
    """The group with the higher rate against the one with the lower, in each set of rows.

    Attributes:
        pair: The higher and the lower group of each stratum.
        weights: Each stratum's share of the rows, which is 0 if it lacks one of its pair.
        rates: The higher and the lower rate, averaged over the strata with these weights.
        sizes: The number of independent rows that each of the two rates is worth.
        price: The logarithm of the number of ways in which the pairs could have been chosen.
    """

    pair: Ints
    weights: Floats
    rates: Floats
    sizes: Floats
    price: Floats

    def log_ratio(self, offset: float | Floats, slope: float | Floats = 1.0) -> Floats:
        """The log-likelihood ratio against `lower >= slope * higher - offset`, or 0 if so."""
        excess = slope * self.rates[0] - offset - self.rates[1]
        result, beyond = np.zeros_like(excess), excess > _TINY
        if not beyond.any():
            return result
        table = np.empty((4, 2, len(result)))
        table[0], table[1], table[2:, 0] = self.rates, self.sizes, [[1], [0]]
        table[2, 1], table[3, 1] = slope, offset
        rates, sizes, slopes, offsets = table.compress(beyond, axis=-1)
        # Bisection finds the likeliest two rates that are just at the limit.
        step = excess[beyond] / slopes[1] / 2
        higher = rates[0] - step
        for _ in range(_HALVINGS):
            fitted, step = slopes * higher - offsets, step / 2
            pulls = slopes * sizes * (rates - fitted) / (fitted * (1 - fitted) + _TINY)
            higher += np.copysign(step, pulls[0] + pulls[1])
        fitted = slopes * higher - offsets
        for seen, expected in (rates, fitted), (1 - rates, 1 - fitted):
            terms = sizes * seen * np.log((seen + _TINY) / (expected + _TINY))
            result[beyond] += terms[0] + terms[1]
        return result.clip(0)


def surprise(log_ratio: Floats) -> Floats:
    """Minus the logarithm of the one-sided chance of so high a ratio, by Mills' bound."""
    return log_ratio + np.log(np.maximum(4 * np.pi * log_ratio, 1)) / 2


def compare(hits: Floats, rows: Floats, worth: Floats, reference: int | None) -> list[Pairing]:
    """The ways to pair the groups: alike in all strata, and, if there are several, in each anew.

    The first has more power for a common gap, and the second keeps opposite gaps from cancelling.

    Args:
        hits: The rate's numerator, by stratum and group.
        rows: Its denominator.
        worth: For each group, the independent rows that one row is worth.
        reference: The group that has to be in every pair, if any.
    """
    totals, sizes = rows.sum(axis=1, keepdims=True), rows * worth
    rates = hits / np.maximum(rows, _TINY)
    if len(rows) == 1:
        choices = [_choose(rates, sizes, reference)]
    else:
        expected = rows * hits.sum(axis=1, keepdims=True) / np.maximum(totals, _TINY)
        residuals = (hits - expected).sum(axis=0) / np.maximum(rows.sum(axis=0), _TINY)
        adjusted = residuals + hits.sum(axis=(0, 1)) / np.maximum(totals.sum(axis=0), _TINY)
        common = _choose(adjusted[None], sizes.sum(axis=0, keepdims=True), reference)
        choices = [common, _choose(rates, sizes, reference)]
    pairings = []
    for pair, ways in choices:
        own_rates, own_sizes = (np.take_along_axis(of, pair, axis=1) for of in (rates, sizes))
        compared = own_sizes.min(axis=1, keepdims=True) > _TINY
        weights = totals * compared / np.maximum((totals * compared).sum(axis=0), _TINY)
        variances = (weights**2 / np.maximum(own_sizes, _TINY)).sum(axis=0)
        price = (np.log(ways) * (len(pair) == 1 or compared[:, 0])).sum(axis=0)
        # A gap cannot be at a limit in both directions, which halves the ways. With several strata,
        # having two ways to pair the groups doubles them again.
        price -= np.log(2) * (compared.sum(axis=(0, 1)) < 2)
        pairs, means = np.broadcast_to(pair, own_rates.shape), (weights * own_rates).sum(axis=0)
        pairings.append(Pairing(pairs, weights[:, 0], means, 1 / (variances + _TINY), price))
    return pairings


def _choose(rates: Floats, sizes: Floats, reference: int | None) -> tuple[Ints, Ints]:
    """In each stratum, the pair whose gap is surest, and how many pairs were as likely to be."""
    if rates.shape[1] == 2:
        higher = rates[:, 1:] > rates[:, :1]
        return np.concatenate([higher, ~higher], axis=1).astype(int), np.full(higher[:, 0].shape, 2)
    smoothed = (rates.clip(0, 1) * sizes + 1) / (sizes + 2)
    margins = _CAUTION * np.sqrt(smoothed * (1 - smoothed) / np.maximum(sizes, _TINY))
    if reference is None:
        first = (rates - margins).argmax(axis=1, keepdims=True)
        leads = -rates - margins
    else:
        first = np.full_like(rates[:, :1], reference, int)
        leads = np.abs(rates - rates[:, [reference]]) - np.hypot(margins, margins[:, [reference]])
    np.put_along_axis(leads, first, -np.inf, axis=1)
    pair = np.concatenate([first, leads.argmax(axis=1, keepdims=True)], axis=1)
    pair = np.where(np.diff(np.take_along_axis(rates, pair, 1), axis=1) > 0, pair[:, ::-1], pair)
    # A pair competes only with groups of at least half its size, so small groups cost it nothing.
    smaller = np.take_along_axis(sizes, pair, axis=1).min(axis=1, keepdims=True)
    peers = (2 * sizes >= smaller).sum(axis=1)
    return pair, (peers - 1) * (peers if reference is None else 2)
