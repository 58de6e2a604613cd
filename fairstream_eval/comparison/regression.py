"""Whether a score has got worse by more than noise explains.

A change that only draws other random numbers moves a score by noise. That noise is measured on the
recorded side, so that a regression cannot widen its own allowance, and it excuses only so much.
"""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean, stdev
from typing import NamedTuple

from fairstream_eval.comparison.paired import paired_difference

DIGITS = 6
# A suite compares dozens of means and several times as many seeds, so each test is strict.
_MEAN_DEVIATIONS, _SEED_DEVIATIONS, _PAIRED_TAIL = 4, 6, 0.001
# What noise may excuse at most, and for one seed also at least.
_MOST_IN_THE_MEAN, _LEAST_AT_A_SEED, _MOST_AT_A_SEED = 0.1, 0.05, 0.15


class Change(NamedTuple):
    seed: int | None  # None for the mean
    old: float
    new: float
    allowed: float


def regressions(
    pairs: Mapping[int, tuple[float, float]], error: float, tolerance: float, higher_is_better: bool
) -> Iterator[Change]:
    """The mean if it has got worse, and each seed that has by itself.

    Args:
        pairs: The old and the new score at each seed.
        error: The standard error of an old score.
        tolerance: A loss that is always allowed.
        higher_is_better: Whether a fall, and not a rise, is a loss.
    """
    # An undefined score is the worst of all: nothing passes for want of evidence.
    for seed, (old, new) in pairs.items():
        if math.isfinite(old) and not math.isfinite(new):
            yield Change(seed, old, new, tolerance)
    finite = {seed: pair for seed, pair in pairs.items() if math.isfinite(sum(pair))}
    if not finite:
        return
    olds, news = zip(*finite.values(), strict=True)
    sign = -1 if higher_is_better else 1
    scale = max(abs(fmean(olds)), 1)  # a ratio can be far above 1
    deviation = math.sqrt(2) * max(error, stdev(olds) if len(olds) > 1 else 0)  # of a difference

    count, difference, margin = paired_difference(zip(news, olds, strict=True), _PAIRED_TAIL)
    noise = min(_MEAN_DEVIATIONS * deviation / math.sqrt(count), _MOST_IN_THE_MEAN * scale)
    # Seeds that all move alike show a change that is small beside the differences between them.
    allowed = max(tolerance, min(noise, margin) if count > 1 else noise)
    if round(sign * difference, DIGITS) > allowed:
        yield Change(None, fmean(olds), fmean(news), allowed)
        return
    noise = min(max(_SEED_DEVIATIONS * deviation, _LEAST_AT_A_SEED), _MOST_AT_A_SEED * scale)
    allowed = max(tolerance, noise)
    for seed, (old, new) in finite.items():
        if round(sign * (new - old), DIGITS) > allowed:
            yield Change(seed, old, new, allowed)


def differences(pairs: Mapping[int, tuple[float, float]]) -> Iterator[Change]:
    """Each seed whose score is not exactly as it was."""
    for seed, (old, new) in pairs.items():
        if old != new and not (math.isnan(old) and math.isnan(new)):
            yield Change(seed, old, new, 0)
