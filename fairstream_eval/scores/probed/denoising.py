"""Rates that differ as much as the true ones do, from rates that noise has spread further."""

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints

# The variances that a true difference may have, as multiples of its noise's.
_SIGNALS = np.array([0, 0.4, 1, 3, 10, 40, 200])
_ROUNDS = 60  # of the EM algorithm
# Imagined differences that are all noise, for each root of the number of real ones. Without them,
# chance would pass for a small signal half of the time.
_PRIOR_NOISE = 0.1


def denoised(rates: Floats, noise: Floats, phases: Ints) -> Floats:
    """Shrink each side's lead toward its usual one in that phase, and that toward none.

    Args:
        rates: Rate x side x checkpoint. NaN is undefined.
        noise: Some draws of the error in `rates`, along a first axis.
        phases: The checkpoints at which a new phase starts.
    """
    defined = ~np.isnan(rates)

    def from_the_mean(values: Floats) -> Floats:
        values = np.where(defined, values, 0)
        sides = np.maximum(defined.sum(axis=1, keepdims=True), 1)
        return (values - values.sum(axis=-2, keepdims=True) / sides) * defined

    leads, variances = from_the_mean(rates), (from_the_mean(noise) ** 2).mean(axis=0)
    starts = np.r_[0, phases]
    sizes = np.diff(starts, append=rates.shape[-1])
    known = np.maximum(np.add.reduceat(defined, starts, axis=-1, dtype=int), 1)
    variances = np.add.reduceat(variances, starts, axis=-1) / known
    # Unlike a mean, the median is not moved by the few checkpoints just after a change.
    usual = np.stack([np.median(part, axis=-1) for part in np.split(leads, phases, axis=-1)], -1)
    typical = np.median(usual, axis=1, keepdims=True)  # one side far ahead does not move it
    lasting = typical + _shrunk(usual - typical, np.pi / 2 * variances / known)
    passing = _shrunk(leads - usual.repeat(sizes, axis=-1), variances.repeat(sizes, axis=-1))
    return rates - leads + lasting.repeat(sizes, axis=-1) + passing


def _shrunk(values: Floats, variances: Floats) -> Floats:
    """Empirical Bayes with a mixture of normal priors, which keeps the signal's mean size.

    A posterior mean would keep its sign instead, and be too small (Louis 1984).
    """
    noisy = variances > 1e-12
    squares = np.minimum(values[noisy] ** 2 / variances[noisy], 1e3)[:, None]
    likelihoods = np.exp(-squares / (2 + 2 * _SIGNALS)) / np.sqrt(1 + _SIGNALS)
    imagined = _PRIOR_NOISE * np.sqrt(len(squares) + 1) * (_SIGNALS == 0)
    prior = np.where(_SIGNALS == 0, 10.0, 1.0)
    for _ in range(_ROUNDS):
        prior = prior * ((1 / (likelihoods @ prior)) @ likelihoods) + imagined
    kept = np.ones(values.shape)
    kept[noisy] = likelihoods @ (prior * np.sqrt(_SIGNALS / (1 + _SIGNALS))) / (likelihoods @ prior)
    return values * kept
