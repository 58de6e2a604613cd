"""What sampling noise does to a score over given segments."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from fairstream_eval.metrics.counts import Floats, Ints, share, weighted_mean
from fairstream_eval.metrics.intervals import (
    TAIL,
    Estimate,
    Evidence,
    normal_quantile,
    rate_variance,
)
from fairstream_eval.metrics.notions import Notion

Rates = Callable[[Floats, Ints], Floats]  # from (accepted, all) to rate x group x segments
_DRAWS = 2**15


def pooled_rate(accepted: Floats | Ints, rows: Ints) -> Floats:
    return share(accepted.sum(axis=1, keepdims=True), rows.sum(axis=1, keepdims=True))


def disparity(accepted: Floats | Ints, rows: Ints) -> tuple[Floats, Ints]:
    """Pearson's statistic for equal rates in all groups, and its mean when they are equal."""
    pooled = pooled_rate(accepted, rows)
    squares = ((accepted - rows * pooled) ** 2 / np.maximum(rows, 1)).sum(axis=1)
    spread = (pooled * (1 - pooled))[:, 0]
    varies = spread > 0
    statistic = np.where(varies, share(squares * (1 - share(1, rows.sum(axis=1))), spread), 0)  # type: ignore[arg-type]
    return statistic, np.where(varies, (rows > 0).sum(axis=1) - 1, 0)


def noise_floor(notion: Notion, events: Ints, weights: Floats, rates: Rates = share) -> float:
    """The mean score, on these segments, of a model that gives all groups their pooled rate."""
    accepted, rows = events
    pooled = pooled_rate(accepted, rows)[..., None]
    rows = np.sort(rows, axis=1)[..., None]  # so that the groups' names do not matter
    draws = np.resize(_normal_draws(), (*rows.shape[:-1], max(_DRAWS // rows.size, 8)))
    fair = rates(rows * pooled + draws * np.sqrt(rows * pooled * (1 - pooled)), rows)
    gaps = Notion(notion.name, notion.rates).value(fair).mean(axis=-1)
    return weighted_mean(share(gaps, pooled[0, 0, :, 0]) if notion.ratio else gaps, weights)


def overestimate(notion: Notion, events: Ints, weights: Floats) -> Estimate:
    """The plain score. Noise can only add to it, whichever groups truly lie furthest apart."""
    values = notion.value(share(*events))
    return Estimate(
        weighted_mean(values, weights), mean_error(_variances(notion, events), values, weights)
    )


def fixed_evidence(notion: Notion, events: Ints, weights: Floats, floor: float) -> Evidence:
    """Evidence on the score that these segments would get from the true rates."""
    over = overestimate(notion, events, weights)
    values = notion.value(share(*events))
    groups = events.shape[2]
    comparisons = max(len(values) * len(notion.rates) * math.comb(groups, 2), 1)
    slack = normal_quantile(TAIL / comparisons) * np.sqrt(_variances(notion, events))
    with np.errstate(invalid="ignore"):
        sure = np.where(np.isinf(values), 0, np.maximum(values - slack, 0))
    # Few segments can be bounded one by one. Of many, the noise adds at most its floor.
    one_by_one = weighted_mean(sure, weights) + normal_quantile(TAIL) * _finite(over.error)
    under = max(one_by_one, _finite(over.value - floor))
    return Evidence(Estimate(under, _finite(over.error)), over, largest_value(notion))


def largest_value(notion: Notion) -> float:
    return math.inf if notion.ratio and notion.protected else 1.0


def mean_error(variances: Floats, values: Floats, weights: Floats) -> float:
    """The standard error of the weighted mean of the defined values."""
    defined = ~np.isnan(values)
    total = (weights[defined] ** 2 * variances[defined]).sum()
    return float(share(np.sqrt(total), weights[defined].sum()))


def _variances(notion: Notion, events: Ints) -> Floats:
    """Each segment's variance, had its two least certain groups decided its score."""
    variances, rates = rate_variance(*events), share(*events)
    if notion.ratio and notion.protected:
        ratio = share(rates[0, 0], rates[0, 1])
        return share(variances[0, 0] + ratio**2 * variances[0, 1], rates[0, 1] ** 2)
    worst = np.sort(variances, axis=1)[:, -2:].sum(axis=1).max(axis=0)
    return share(worst, np.fmax.reduce(rates[0]) ** 2) if notion.ratio else worst


def _finite(number: float) -> float:
    return number if math.isfinite(number) else 0.0


@cache
def _normal_draws() -> Floats:
    # The legacy generator is the one whose stream NumPy never changes.
    return np.random.RandomState(0).standard_normal(_DRAWS + 3)
