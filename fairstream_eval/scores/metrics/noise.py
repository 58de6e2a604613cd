"""What sampling noise does to a score over given segments. `weights` are the segments' rows."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, share, weighted_mean
from fairstream_eval.scores.metrics.fairness import Metric
from fairstream_eval.scores.metrics.intervals import (
    TAIL,
    Estimate,
    Evidence,
    normal_quantile,
    rate_variance,
)
from fairstream_eval.scores.metrics.proof import prove

_DRAWS = 2**13


def noise_floor(
    metric: Metric,
    events: NDArray[Any],
    weights: NDArray[Any],
    rates: Callable[[Floats], Floats] = lambda events: share(*events),
) -> float:
    """The mean score, on these segments, of a model that gives all groups their pooled rate."""
    pooled = share(*events.sum(axis=2, keepdims=True))[..., None]
    rows = np.sort(events[1], axis=1)[..., None]  # so that the groups' names do not matter
    shape = (*rows.shape[:-1], max(_DRAWS // rows.size, 1))
    draws = np.resize(_normal_draws()[: math.prod(shape)], shape)
    fair = np.clip(rows * pooled + draws * np.sqrt(rows * pooled * (1 - pooled)), 0, rows)
    gaps = metric.as_gap().value(rates(np.stack(np.broadcast_arrays(fair, rows)))).mean(axis=-1)
    floors = share(gaps, pooled[0, 0, :, 0]) if metric.ratio else gaps
    return weighted_mean(np.minimum(floors, metric.most), weights)


def overestimate(metric: Metric, events: NDArray[Any], weights: NDArray[Any]) -> Estimate:
    """The plain score. Noise can only add to it, whichever groups truly lie furthest apart."""
    values = metric.value(share(*events))
    defined = ~np.isnan(values) & (weights > 0)
    variance = (weights[defined] ** 2 * _variances(metric, events)[defined]).sum()
    error = share(np.sqrt(variance), weights[defined].sum())
    return Estimate(weighted_mean(values, weights), float(error))


def fixed_evidence(
    metric: Metric, events: NDArray[Any], weights: NDArray[Any], floor: float
) -> Evidence:
    """Evidence on the score that these segments would get from the true rates."""
    over, z = overestimate(metric, events, weights), normal_quantile(TAIL)
    # Noise adds at most its floor. For few segments or a tiny group, bounding each is tighter.
    bounds = prove(metric, events, 2 * TAIL / len(weights)).bounds
    sure = weighted_mean(np.maximum(bounds, 0), weights)
    if math.isinf(over.value):
        return Evidence(Estimate(sure, 0), over, metric.most)
    under = Estimate(over.value - floor, over.error)
    if sure > max(under.value - z * under.error, 0):
        error = min(over.error, (over.value - sure) / z)
        under = Estimate(sure + z * error, error)
    return Evidence(under, over, metric.most)


def _variances(metric: Metric, events: NDArray[Any]) -> Floats:
    """Each segment's variance, had its two least certain groups decided its score."""
    variances, rates = rate_variance(*events), share(*events)
    if metric.unbounded:
        ratio = share(rates[0, 0], rates[0, 1])
        return share(variances[0, 0] + ratio**2 * variances[0, 1], rates[0, 1] ** 2)
    worst = np.sort(variances, axis=1)[:, -2:].sum(axis=1).max(axis=0)
    return share(worst, np.fmax.reduce(rates[0]) ** 2) if metric.ratio else worst


@cache
def _normal_draws() -> Floats:
    # The legacy generator is the one whose stream NumPy never changes.
    return np.random.RandomState(0).standard_normal(4 * _DRAWS + 3)
