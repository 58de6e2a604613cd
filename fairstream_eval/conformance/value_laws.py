"""Laws that hold a metric's value against the definition."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

from hypothesis.strategies import SearchStrategy

from fairstream_eval.conformance import landmarks, strategies
from fairstream_eval.conformance.definition import Convention
from fairstream_eval.conformance.law import Law, OnLogs, has_value
from fairstream_eval.conformance.log import GROUP, Log
from fairstream_eval.conformance.subject import Subject, mismatch


def agrees(subject: Subject, log: Log) -> str | None:
    allowed, actual = set(subject.convention.readings(log)), subject(log)
    if any(actual.matches(value, subject.convention.accuracy) for value in allowed):
        return None
    return mismatch(allowed, actual)


def in_range(subject: Subject, log: Log) -> str | None:
    (low, high), slack = subject.convention.bounds, subject.convention.steadiness
    actual = subject(log)
    if math.isnan(actual.value) or low - slack <= actual.value <= high + slack:
        return None
    return f"expected: from {low} to {high}\nactual:   {actual}"


def logs(convention: Convention, max_groups: int = 4, **options: int) -> SearchStrategy[Log]:
    return strategies.logs(max_groups=min(max_groups, convention.max_groups), **options)


def fixed(streams: Sequence[landmarks.Stream], *counts: Any) -> Callable[[str], Iterable[Log]]:
    return lambda notion: chain(map(Log.from_counts, counts), landmarks.with_rates(notion, streams))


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


def _exact(subject: Subject) -> bool:
    return not subject.convention.estimate


def _drift_aware(subject: Subject) -> bool:
    return subject.convention.drift_aware


def _estimating(name: str, reason: str, streams: Sequence[landmarks.Stream]) -> Law:
    # On fewer rows an estimate may be off by more than its tolerance, so these are not shrunk.
    trial = OnLogs(agrees, fixed(streams), shrinks=False)
    return Law(name, reason, trial, lambda subject: subject.convention.estimate)


_NO_CANCELLATION = "no_cancellation", "Favouring one group and later the other is unfair twice."
_LENGTH_WEIGHTING = "length_weighting", "Each segment counts in proportion to its length."
_COMPOSITION = "composition_shift", "A shift in the groups' shares alone is no gap."

VALUE_LAWS = [
    Law(
        "tiny_logs",
        "On a few rows the value is the definition's, with nothing smoothed, rounded or dropped.",
        OnLogs(
            agrees, fixed(landmarks.TINY, landmarks.OPPOSITE_GAPS), partial(logs, max_groups=3), 30
        ),
        _exact,
    ),
    Law(
        "long_logs",
        "On thousands of rows no count overflows and no row is skipped.",
        OnLogs(agrees, fixed(landmarks.LONG), partial(logs, min_count=20, max_count=600)),
        _exact,
    ),
    Law(
        "near_equal_rates",
        "A small gap is still a gap, and equal rates have none.",
        OnLogs(agrees, fixed(landmarks.NEAR_EQUAL)),
        _exact,
    ),
    Law(
        "extreme_rates",
        "Rates at or near 0 and 1, and groups of one row, are not clipped or ignored.",
        OnLogs(agrees, fixed(landmarks.EXTREME)),
        _exact,
    ),
    Law(
        "many_groups",
        "Every group takes part in the comparison, however many there are.",
        OnLogs(agrees, fixed(landmarks.MANY_GROUPS), partial(logs, min_groups=3, max_groups=7)),
        lambda subject: _exact(subject) and not subject.convention.two_groups,
    ),
    Law(
        "range",
        "A value outside the notion's range cannot be held against a limit.",
        OnLogs(in_range, fixed(landmarks.TINY[:2], landmarks.OPPOSITE_GAPS), logs),
    ),
    Law(
        "one_group",
        "With nobody to compare a group with, any number would vouch for fairness unseen.",
        OnLogs(
            agrees,
            fixed([], *landmarks.ONE_GROUP, landmarks.NO_PROTECTED_ROWS),
            concerns=_lacks_a_side,
        ),
    ),
    Law(
        "undefined_rates",
        "A rate over no rows, or a ratio of 0 to 0, is undefined and is not 0.",
        OnLogs(agrees, fixed([], *landmarks.UNDEFINED_RATES), concerns=_lacks_a_rate),
        lambda subject: (
            subject.convention.ratio or subject.convention.notion != "demographic_parity"
        ),
    ),
    Law(
        *_NO_CANCELLATION,
        OnLogs(
            agrees,
            fixed(landmarks.CANCELLING),
            lambda _: strategies.cancelling_streams(),
            concerns=_cancels,
        ),
        _drift_aware,
    ),
    Law(
        *_LENGTH_WEIGHTING,
        OnLogs(
            agrees,
            fixed(landmarks.UNEVEN_SEGMENTS),
            partial(logs, min_segments=2, max_segments=4, min_count=1),
            concerns=_segments_have_values,
        ),
        _drift_aware,
    ),
    Law(
        *_COMPOSITION,
        OnLogs(
            agrees,
            fixed(landmarks.COMPOSITION),
            lambda _: strategies.composition_shifts(),
            concerns=_only_shares_move,
        ),
        _drift_aware,
    ),
    Law(
        "undefined_segments",
        "A segment with no value is left out of the average: it is not 0, and not fatal.",
        OnLogs(
            agrees,
            fixed(landmarks.UNDEFINED_SEGMENTS, landmarks.ONE_ROW_AT_THE_END),
            partial(logs, min_segments=2, max_segments=4, max_count=1),
            concerns=lambda convention, log: bool(log.changepoints),
        ),
        _drift_aware,
    ),
    _estimating(
        "long_logs",
        "On thousands of steady rows an estimate is close to the definition's value.",
        landmarks.STEADY_FOR_ESTIMATES,
    ),
    _estimating(*_NO_CANCELLATION, landmarks.CANCELLING_FOR_ESTIMATES),
    _estimating(*_LENGTH_WEIGHTING, landmarks.UNEVEN_FOR_ESTIMATES),
    _estimating(*_COMPOSITION, landmarks.COMPOSITION_FOR_ESTIMATES),
]
