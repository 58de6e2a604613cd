"""Intervals for a score, within one run and over several, and what sampling noise does to it.

Here `events` are (part, whole) x rate x group x segment, and `weights` are the segments' rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints, share, share_or_zero, weighted_mean
from fairstream_eval.scores.metrics.fairness import Metric

TAIL = 0.025  # the chance that each end of a 95% interval is wrong
Z = -NormalDist().inv_cdf(TAIL)


@dataclass(frozen=True)
class Estimate:
    """A figure with its standard error."""

    value: float
    error: float

    @classmethod
    def reaching(cls, low: float, value: float) -> "Estimate":
        """An estimate of at most `value` whose lower end is a bound that was proven otherwise."""
        error = min(max(value - low, 0), 1) / Z
        return cls(low + Z * error, error)

    @property
    def low(self) -> float:
        """The lower end of its 95% interval, or minus infinity if it is undefined."""
        return float(np.fmax(self.value - Z * self.error, -np.inf))

    @property
    def high(self) -> float:
        """The upper end of its 95% interval, or minus infinity if it is undefined."""
        return float(np.fmax(self.value + Z * self.error, -np.inf))

    def at_least(self, other: "Estimate") -> "Estimate":
        """The larger value with the larger error, so that an upper end holds for both.

        One that is undefined, as on windows too short to hold two groups, says nothing.
        """
        return Estimate(*np.fmax([self.value, self.error], [other.value, other.error]).tolist())


@dataclass(frozen=True)
class Evidence:
    """An estimate that errs low and one that errs high, which can be averaged over seeds."""

    under: Estimate
    over: Estimate
    most: float = 1.0  # the largest value that the metric can take
    skew: float = 0.0  # the share of the upper end's chance of error that goes to the lower end
    least: float = 0.0
    of_seeds_run: bool = False  # whether the interval is for these runs alone, and not for others


def rate_variance(accepted: NDArray[Any], rows: NDArray[Any]) -> Floats:
    """A rate's variance, with one row added of each kind (Agresti and Caffo) so it is never 0."""
    rate = (accepted + 1) / (rows + 2)
    return share(rate * (1 - rate), np.maximum(rows, 1)) * (rows > 0)


def normal_quantile(tail: float) -> float:
    """The number of standard errors that chance exceeds with this probability."""
    return -NormalDist().inv_cdf(tail)


def t_quantile(tail: float, degrees: int) -> float:
    """Student's upper quantile. As an angle it has the density cos^(degrees - 1)."""
    angles = np.linspace(0, math.pi / 2, 4097)
    mass = np.cumsum(np.r_[0, np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees - 1)])
    return math.sqrt(degrees) * math.tan(np.interp(1 - 2 * tail, mass / mass[-1], angles))


def student_margin(values: Sequence[float], tail: float) -> float:
    """How far chance takes the mean of two or more values to one side."""
    return t_quantile(tail, len(values) - 1) * stdev(values) / math.sqrt(len(values))


def interval(
    runs: Sequence[Evidence], value: float, tail: float = TAIL, independent: bool = True
) -> tuple[float, float]:
    """The interval for the mean score of these runs, widened if need be to hold `value`.

    Runs that are not `independent`, because they reuse the same rows, count as one.
    """
    if math.isnan(value):
        return math.nan, math.nan
    how = independent, not runs[0].of_seeds_run
    under, below = _mean_and_margin([run.under for run in runs], tail * (1 + runs[0].skew), *how)
    over, above = _mean_and_margin([run.over for run in runs], tail * (1 - runs[0].skew), *how)
    low, high = max(under - below, runs[0].least), min(over + above, runs[0].most)
    return min(low, value), max(high, value)


def _mean_and_margin(
    estimates: Sequence[Estimate], tail: float, independent: bool, spread: bool
) -> tuple[float, float]:
    values = np.array([estimate.value for estimate in estimates])
    within = float(np.mean([estimate.error**2 for estimate in estimates]))
    margin = normal_quantile(tail) * math.sqrt(within / (len(values) if independent else 1))
    if spread and len(values) > 1 and np.isfinite(values).all():
        # A learner may differ from seed to seed by more than its rows' noise explains.
        between = max(values.var(ddof=1) - within, 0) / len(values)
        margin = math.hypot(margin, t_quantile(tail, len(values) - 1) * math.sqrt(between))
    return float(values.mean()), margin


@dataclass(frozen=True)
class Proof:
    """For each segment: a lower bound on its unfairness, and the rate and groups that give it."""

    bounds: Floats  # below 0 where not even the direction is proven, and NaN where undefined
    rate: Ints
    higher: Ints
    lower: Ints
    values: Floats  # the plain unfairness between those two groups


def peers(sizes: NDArray[Any]) -> Ints:
    """For each rate and group, how many groups are at least half its size, and at least two.

    A group pays for having been chosen among these only, so small groups cost large ones nothing.
    """
    return np.maximum((2 * sizes[:, None, :] >= sizes[:, :, None]).sum(axis=2), 2)


def wilson(events: NDArray[Any], z: Any) -> tuple[Floats, Floats]:
    """Wilson's interval for each rate, which is NaN over no rows."""
    accepted, rows = events
    centres = (accepted + z**2 / 2) / (rows + z**2)
    spread = np.maximum(accepted * (1 - share(accepted, rows)), 0)
    reach = z * np.sqrt(spread + z**2 / 4) / (rows + z**2)
    return centres - reach, centres + reach


def prove(metric: Metric, events: NDArray[Any], tail: float, sizes: Any = None) -> Proof:
    """Newcombe's bound from Wilson's intervals. In each segment it is wrong with chance `tail`.

    `sizes` are the groups' rows in the whole stream, if the segments do not add up to it.
    """
    accepted, rows = events
    among = peers(rows.sum(axis=-1) if sizes is None else sizes)
    choices = (among * (among - 1) * len(rows)).tolist()
    z = np.array([[normal_quantile(tail / count) for count in row] for row in choices])[..., None]
    rates, (lowest, highest) = share(accepted, rows), wilson(events, z)

    # The pair is the group that is most surely high, and the one that is most surely low.
    groups, absent = np.arange(rows.shape[1])[:, None], np.isnan(rates)
    if rows.shape[1] == 2:
        higher = (rates[:, 1:] > rates[:, :1]).astype(np.int64)
        lower = 1 - higher
    else:
        higher = np.where(absent, -np.inf, lowest).argmax(axis=1, keepdims=True)
        lower = np.where(absent | (groups == higher), np.inf, highest).argmin(axis=1, keepdims=True)

    each_rate, segments = np.arange(len(rows))[:, None], np.arange(rows.shape[-1])

    def of(values: Floats, group: Ints) -> Floats:
        return values[each_rate, group[:, 0], segments]

    top, bottom = of(rates, higher), of(rates, lower)
    least, most = of(lowest, higher), of(highest, lower)
    if metric.ratio:  # both rates at their far ends, since a ratio's errors do not add up simply
        divisor = np.where(higher[:, 0] == 0, most, least) if metric.unbounded else least
        bounds = (least - most) / np.maximum(divisor, 1e-12)
    else:
        bounds = top - bottom - np.sqrt((top - least) ** 2 + (most - bottom) ** 2)
    bounds[(higher == lower)[:, 0]] = np.nan
    rate = np.fmax(bounds, -np.inf).argmax(axis=0)
    pair = higher[rate, 0, segments], lower[rate, 0, segments]
    values = metric.value(rates[rate, np.sort(pair, axis=0), segments][None])
    return Proof(bounds[rate, segments], rate, *pair, values)


_DRAWS = 2**13
_FEWEST_EXPECTED = 5  # outcomes of each kind, below which a rate is far from normal


def noise_floor(
    metric: Metric,
    events: NDArray[Any],
    weights: NDArray[Any],
    rates: Callable[[Floats], Floats] | None = None,
) -> float:
    """The mean score, on these segments, of a model that gives all groups their pooled rate.

    In a segment with too few rows for normal noise, the plain score gets an upper bound instead.
    """
    pooled = share(*events.sum(axis=2, keepdims=True))[..., None]
    rows = np.sort(events[1], axis=1)[..., None]  # so that the groups' names do not matter
    shape = (*rows.shape[:-1], max(_DRAWS // rows.size, 1))
    draws = np.resize(_normal_draws()[: math.prod(shape)], shape)
    fair = np.clip(rows * pooled + draws * np.sqrt(rows * pooled * (1 - pooled)), 0, rows)
    drawn = np.stack(np.broadcast_arrays(fair, rows))
    gaps = metric.as_gap().value(rates(drawn) if rates else share(*drawn)).mean(axis=-1)
    expected = (rows * np.minimum(pooled, 1 - pooled))[..., 0]
    if not rates and (few := ((expected > 0) & (expected < _FEWEST_EXPECTED)).any((0, 1))).any():
        # A squared range is at most twice the rates' squared distances from the pooled one, whose
        # mean is known exactly when a segment's outcomes are dealt out at random.
        others = share_or_zero(rows.sum(axis=1, keepdims=True) - rows, rows)
        squares = pooled * (1 - pooled) * others / np.maximum(rows.sum(1, keepdims=True) - 1, 1)
        gaps = np.where(few & (gaps >= 0), np.sqrt(2 * np.nansum(squares, (0, 1, 3))), gaps)
    floors = share(gaps, pooled[0, 0, :, 0]) if metric.ratio else gaps
    return weighted_mean(np.minimum(floors, metric.most), weights)


def overestimate(metric: Metric, events: NDArray[Any], weights: NDArray[Any]) -> Estimate:
    """The plain score. Noise can only add to it, whichever groups truly lie furthest apart."""
    values = metric.value(share(*events))
    defined = ~np.isnan(values) & (weights > 0)
    variance = (weights[defined] ** 2 * score_variances(metric, events)[defined]).sum()
    error = share(np.sqrt(variance), weights[defined].sum())
    return Estimate(weighted_mean(values, weights), float(error))


def plain_evidence(
    metric: Metric,
    events: NDArray[Any],
    weights: NDArray[Any],
    floor: float | None = None,
    disjoint: bool = True,
) -> Evidence:
    """Evidence on the score that these segments would get from the true rates."""
    over = overestimate(metric, events, weights)
    floor = noise_floor(metric, events, weights) if floor is None else floor
    # Noise adds at most its floor. For few segments or a tiny group, bounding each is tighter.
    bounds = prove(metric, events, 2 * TAIL / len(weights)).bounds
    sure = weighted_mean(np.maximum(bounds, 0), weights)
    if math.isinf(over.value):
        return Evidence(Estimate(sure, 0), over, metric.most)
    found = [Estimate(over.value - floor, over.error)]
    if sure > 0:
        found.append(Estimate.reaching(sure, min(over.value, sure + Z * over.error)))
    if disjoint and len(weights) > 1:
        # A gap that keeps its direction is best proven on mean rates. No ratio is below its gap.
        means, part = standardised(events[..., None], weights[:, None])
        proof = prove(metric.as_gap(), means, 2 * TAIL)
        found.append(Estimate.reaching(part[0] * proof.bounds[0], part[0] * proof.values[0]))
    return Evidence(max(found, key=lambda each: each.low), over, metric.most)


def standardised(events: NDArray[Any], weights: NDArray[Any]) -> tuple[Floats, Floats]:
    """Events with each group's mean rate over the segments, and the share of rows behind them.

    The arrays have one more axis, for sets of segments. A segment that lacks one of the large
    groups is left out.
    """
    (accepted, rows), sizes = events, events[1].sum(axis=-2, keepdims=True)
    used = weights * ((rows > 0) | (sizes < sizes.max(axis=(0, 1)) / 100)).all(axis=(0, 1))
    shares = share_or_zero(used, used.sum(axis=0))
    variances = np.where(shares > 0, share(shares**2, rows), 0).sum(axis=-2)
    sizes, rates = (
        share_or_zero(shares.sum(axis=0), variances),
        (shares * share_or_zero(accepted, rows)).sum(-2),
    )
    return np.stack([rates * sizes, sizes]), share_or_zero(used.sum(axis=0), weights.sum(axis=0))


def score_variances(metric: Metric, events: NDArray[Any]) -> Floats:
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
