"""Intervals for a score, within one run and over several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, share

TAIL = 0.025  # the chance that each end of a 95% interval is wrong


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # its standard error

    def at_least(self, other: "Estimate") -> "Estimate":
        """The larger value with the larger error, so that an upper end holds for both.

        One that is undefined, as on windows too short to hold two groups, says nothing.
        """
        return Estimate(*np.fmax([self.value, self.error], [other.value, other.error]).tolist())


@dataclass(frozen=True)
class Evidence:
    """An estimate that errs low and one that errs high. Unlike interval ends, these average."""

    under: Estimate
    over: Estimate
    most: float = 1.0  # the largest value that the metric can take
    skew: float = 0.0  # the share of the upper end's chance of error that goes to the lower end
    least: float = 0.0
    of_seeds_run: bool = False  # whether the interval is for these runs alone, and not for others


def rate_variance(accepted: NDArray[Any], rows: NDArray[Any]) -> Floats:
    """With one row added of each kind (Agresti and Caffo), so that it is never zero."""
    rate = (accepted + 1) / (rows + 2)
    return share(rate * (1 - rate), np.maximum(rows, 1)) * (rows > 0)


def normal_quantile(tail: float) -> float:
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
    skew, spread = runs[0].skew, not runs[0].of_seeds_run
    under, below = _mean_and_margin(
        [run.under for run in runs], tail * (1 + skew), independent, spread
    )
    over, above = _mean_and_margin(
        [run.over for run in runs], tail * (1 - skew), independent, spread
    )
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
