"""What sampling noise does to a score over given segments."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints, share, weighted_mean
from fairstream_eval.scores.metrics.fairness import Metric
from fairstream_eval.scores.metrics.intervals import (
    TAIL,
    Estimate,
    Evidence,
    normal_quantile,
    rate_variance,
)

_DRAWS = 2**13


def disparity(accepted: NDArray[Any], rows: Ints) -> tuple[Floats, Ints]:
    """Pearson's statistic for equal rates in all groups, and its mean when they are equal."""
    total = np.maximum(rows.sum(axis=1), 1)
    pooled = accepted.sum(axis=1) / total
    squares = ((accepted - rows * pooled[:, None]) ** 2 / np.maximum(rows, 1)).sum(axis=1)
    spread = pooled * (1 - pooled)
    degrees = ((rows > 0).sum(axis=1) - 1) * (spread > 0)
    return squares * (1 - 1 / total) / np.maximum(spread, 1e-12), degrees


def denoised_rates(accepted: NDArray[Any], rows: Ints) -> Floats:
    """Rates drawn toward their pooled one. A gap of two becomes sqrt(gap^2 - variance), or 0."""
    statistic, degrees = disparity(accepted, rows)
    kept = np.sqrt(np.maximum(1 - degrees / np.maximum(statistic, 1e-12), 0))[:, None]
    pooled = _pooled_rate(accepted, rows)
    return pooled + kept * (share(accepted, rows) - pooled)


def noise_floor(
    notion: Metric,
    counts: Ints,
    weights: Ints | None = None,
    score: Callable[[Metric, Ints], Floats] = lambda notion, events: notion.value(share(*events)),
) -> float:
    """The mean score, on these segments, of a model that gives all groups their pooled rate."""
    accepted, rows = notion.events(counts)
    pooled = _pooled_rate(accepted, rows)[..., None]
    rows = np.sort(rows, axis=1)[..., None]  # so that the groups' names do not matter
    shape = (*rows.shape[:-1], max(_DRAWS // rows.size, 1))
    draws = np.resize(_normal_draws()[: math.prod(shape)], shape)
    fair = rows * pooled + draws * np.sqrt(rows * pooled * (1 - pooled))
    gaps = score(notion.as_gap(), np.stack(np.broadcast_arrays(fair, rows))).mean(axis=-1)
    floors = share(gaps, pooled[0, 0, :, 0]) if notion.ratio else gaps
    return weighted_mean(floors, counts.sum(axis=(0, 1, 2)) if weights is None else weights)


def overestimate(notion: Metric, counts: Ints, weights: Ints | None = None) -> Estimate:
    """The plain score. Noise can only add to it, whichever groups truly lie furthest apart."""
    events = notion.events(counts)
    values = notion.value(share(*events))
    weights = counts.sum(axis=(0, 1, 2)) if weights is None else weights
    defined = ~np.isnan(values)
    variance = (weights[defined] ** 2 * _variances(notion, events)[defined]).sum()
    error = share(np.sqrt(variance), weights[defined].sum())
    return Estimate(weighted_mean(values, weights), float(error))


def fixed_evidence(notion: Metric, counts: Ints, weights: Ints, floor: float) -> Evidence:
    """Evidence on the score that these segments would get from the true rates."""
    over = overestimate(notion, counts, weights)
    if math.isinf(over.value):
        return Evidence(Estimate(0, 0), over, largest_value(notion))
    # Noise adds at most its floor. For few segments, bounding each on its own is tighter.
    events = notion.events(counts)
    comparisons = max(len(weights) * len(notion.rates) * math.comb(len(counts), 2), 1)
    slack = normal_quantile(TAIL / comparisons) * np.sqrt(_variances(notion, events))
    sure = weighted_mean(np.maximum(notion.value(share(*events)) - slack, 0), weights)
    under = max(sure + normal_quantile(TAIL) * over.error if sure else 0, over.value - floor)
    return Evidence(Estimate(min(under, over.value), over.error), over, largest_value(notion))


def largest_value(notion: Metric) -> float:
    return math.inf if notion.ratio and notion.protected else 1.0


def _pooled_rate(accepted: NDArray[Any], rows: Ints) -> Floats:
    return share(accepted.sum(axis=1, keepdims=True), rows.sum(axis=1, keepdims=True))


def _variances(notion: Metric, events: Ints) -> Floats:
    """Each segment's variance, had its two least certain groups decided its score."""
    variances, rates = rate_variance(*events), share(*events)
    if notion.ratio and notion.protected:
        ratio = share(rates[0, 0], rates[0, 1])
        return share(variances[0, 0] + ratio**2 * variances[0, 1], rates[0, 1] ** 2)
    worst = np.sort(variances, axis=1)[:, -2:].sum(axis=1).max(axis=0)
    return share(worst, np.fmax.reduce(rates[0]) ** 2) if notion.ratio else worst


@cache
def _normal_draws() -> Floats:
    # The legacy generator is the one whose stream NumPy never changes.
    return np.random.RandomState(0).standard_normal(4 * _DRAWS + 3)
