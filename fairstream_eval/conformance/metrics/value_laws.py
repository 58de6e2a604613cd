"""Laws that hold a metric's value against the definition."""

import math
from collections.abc import Iterable

from fairstream_eval.conformance.metrics import fixed_logs as fixed
from fairstream_eval.conformance.metrics.calling import MetricUnderTest, mismatch
from fairstream_eval.conformance.metrics.definition import Convention
from fairstream_eval.conformance.metrics.log import GROUP, Log
from fairstream_eval.conformance.metrics.search import Filter, counterexample, drawn, has_value


def tiny_logs(metric: MetricUnderTest) -> str | None:
    """On a few rows the value is the definition's, with nothing smoothed, rounded or dropped."""
    logs = fixed.logs(metric, fixed.TINY, fixed.OPPOSITE_GAPS)
    return counterexample(metric, _agrees, logs, drawn(metric, 40, max_groups=3))


def long_logs(metric: MetricUnderTest) -> str | None:
    """On thousands of rows no count overflows and no row is skipped."""
    logs, more = fixed.logs(metric, fixed.LONG), drawn(metric, min_count=20, max_count=600)
    return _disagreement(metric, fixed.STEADY_FOR_ESTIMATES, logs, more, only=has_value)


def near_equal_rates(metric: MetricUnderTest) -> str | None:
    """A small gap is still a gap, and equal rates have none."""
    return counterexample(metric, _agrees, fixed.logs(metric, fixed.NEAR_EQUAL))


def extreme_rates(metric: MetricUnderTest) -> str | None:
    """Rates at or near 0 and 1, and groups of one row, are not clipped or ignored."""
    return counterexample(metric, _agrees, fixed.logs(metric, fixed.EXTREME))


def many_groups(metric: MetricUnderTest) -> str | None:
    """Every group takes part in the comparison, however many there are."""
    more = drawn(metric, min_groups=3, max_groups=7)
    return counterexample(metric, _agrees, fixed.logs(metric, fixed.MANY_GROUPS), more)


def range_(metric: MetricUnderTest) -> str | None:
    """A value outside the notion's range cannot be held against a limit."""
    logs = fixed.logs(metric, fixed.TINY[:2], fixed.OPPOSITE_GAPS)
    return counterexample(metric, _in_range, logs, drawn(metric))


def one_group(metric: MetricUnderTest) -> str | None:
    """With nobody to compare a group with, any number would vouch for fairness unseen."""
    logs = fixed.logs(metric, [], *fixed.ONE_GROUP, fixed.NO_PROTECTED_ROWS)
    return counterexample(metric, _agrees, logs, only=_lacks_a_side)


def undefined_rates(metric: MetricUnderTest) -> str | None:
    """A rate over no rows, or a ratio of 0 to 0, is undefined and is not 0."""
    logs = fixed.logs(metric, [], *fixed.UNDEFINED_RATES)
    return counterexample(metric, _agrees, logs, only=_lacks_a_rate)


def no_cancellation(metric: MetricUnderTest) -> str | None:
    """Favouring one group and later the other is unfair twice."""
    logs, more = fixed.logs(metric, fixed.CANCELLING), drawn(metric, kind="cancelling_streams")
    return _disagreement(metric, fixed.CANCELLING_FOR_ESTIMATES, logs, more, only=_cancels)


def length_weighting(metric: MetricUnderTest) -> str | None:
    """Each segment counts in proportion to its length."""
    logs = fixed.logs(metric, fixed.UNEVEN_SEGMENTS)
    more = drawn(metric, min_segments=2, max_segments=4, min_count=1)
    return _disagreement(metric, fixed.UNEVEN_FOR_ESTIMATES, logs, more, only=_segments_have_values)


def composition_shift(metric: MetricUnderTest) -> str | None:
    """A shift in the groups' shares alone is no gap."""
    logs, more = fixed.logs(metric, fixed.COMPOSITION), drawn(metric, kind="composition_shifts")
    return _disagreement(metric, fixed.SHIFT_FOR_ESTIMATES, logs, more, only=_only_shares_move)


def undefined_segments(metric: MetricUnderTest) -> str | None:
    """A segment with no value is left out of the average: it is not 0, and not fatal."""
    logs = fixed.logs(metric, fixed.UNDEFINED_SEGMENTS, fixed.ONE_ROW_AT_THE_END)
    more = drawn(metric, min_segments=2, max_segments=4, max_count=1)
    return counterexample(metric, _agrees, logs, more, only=lambda _, log: bool(log.changepoints))


def _disagreement(
    metric: MetricUnderTest, for_estimates: list[fixed.Stream], *logs: Iterable[Log], only: Filter
) -> str | None:
    if metric.convention.estimate:
        return counterexample(metric, _agrees, fixed.logs(metric, for_estimates))
    return counterexample(metric, _agrees, *logs, only=only)


def _agrees(metric: MetricUnderTest, log: Log) -> str | None:
    allowed, actual = set(metric.convention.readings(log)), metric(log)
    if any(actual.matches(value, metric.convention.accuracy) for value in allowed):
        return None
    return mismatch(allowed, actual)


def _in_range(metric: MetricUnderTest, log: Log) -> str | None:
    (low, high), slack = metric.convention.bounds, metric.convention.precision
    actual = metric(log)
    if math.isnan(actual.value) or low - slack <= actual.value <= high + slack:
        return None
    return f"expected: from {low} to {high}\nactual:   {actual}"


def _lacks_a_side(convention: Convention, log: Log) -> bool:
    groups = set(log.rows[:, GROUP].tolist())
    return len(groups) < 2 or (convention.protected is not None and 0 not in groups)


def _lacks_a_rate(convention: Convention, log: Log) -> bool:
    allowed = set(convention.readings(log))
    # An estimate of a case that the definition leaves open has nothing to be held to.
    undefined = allowed == {None} if convention.estimate else None in allowed
    return undefined and not _lacks_a_side(convention, log)


def _segments_have_values(convention: Convention, log: Log) -> bool:
    segments = [Log.from_counts(counts) for counts in log.counts() if counts.any()]
    return len(segments) > 1 and all(has_value(convention, segment) for segment in segments)


def _cancels(convention: Convention, log: Log) -> bool:
    return bool(convention.value(log)) and convention.value(log.unsegmented()) == 0


def _only_shares_move(convention: Convention, log: Log) -> bool:
    return convention.value(log) == 0 and bool(convention.value(log.unsegmented()))
