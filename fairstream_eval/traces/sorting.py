"""Recognising rows that were sorted by something other than time, and shuffling them.

An export by day and then by score or by group has lost its order within the day. Its neighbouring
rows would hide a gap, or show a false one. Other keys may come first, and one group or class may
stand for several of the sorted values, so a sorted column can start over within a day.

Predictions and labels are given as codes: 0, 1, or any other byte where there is none.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.traces.ordering import take_rows
from fairstream_eval.traces.trace import Trace

Codes = NDArray[np.uint8]
Flags = NDArray[np.bool_]

_FIRST_LOOK, _ENOUGH_CHANGES = 2**16, 1_000  # so many rows decide, if they change so often
_SORTED_ROWS = 30  # that chance could have put out of order
_ONE_WAY, _CLEAR = 8, 3.4  # changes in one direction for each in the other, and standard errors
_FEWEST_ROUNDS = 8  # of the longest one's length, in which a drift can still be followed
_SELDOM, _FREELY = 0.2, 0.6  # how often a column changes, against how often it would by chance


class Unsorted(NamedTuple):
    """Rows whose sorting has been undone."""

    order: NDArray[np.int32]
    periods: NDArray[Any]  # within which they were shuffled, as a number for each row
    obstacle: str  # what they were sorted by, if the periods are too few to show a drift


def unsorted(trace: Trace) -> tuple[Trace, Unsorted | None]:
    """The trace, shuffled where it is sorted. Its times are then the numbers of the periods."""
    first = trace.warmup
    times = None if trace.times is None else trace.times[first:]
    if trace.in_order or not (found := unsort(times, _columns(trace))):
        return trace, None
    rows = np.append(np.arange(first, dtype=np.int32), first + found.order)
    shuffled = take_rows(trace, rows, "the rows were sorted, so they were shuffled")
    return replace(shuffled, times=np.append(np.full(first, -1), found.periods)), found


def unsort(times: Any, columns: Sequence[Codes], in_order: bool = False) -> Unsorted | None:
    """Shuffle the rows within each time, or each round of the sorting, if they are sorted.

    Args:
        times: Of each row, or None.
        columns: The groups, the predictions and the labels.
        in_order: Whether blocks of one class are an outage even without times, as they are with.
    """
    groups, predictions, labels = columns
    if len(groups) < _SORTED_ROWS:
        return None
    rows = _telling_rows(groups, predictions)
    if times is not None and _sorted_within(_tied(times[rows]), *(c[rows] for c in columns)):
        return _shuffled(~_tied(times))
    # A batch job keeps its table's order over time.
    tied = np.ones(len(groups[rows]) - 1, bool)
    for name, column in (("label", labels), ("prediction", predictions)):
        if _sorted_together(column[rows], groups[rows], tied):
            outer = min(column, groups, key=lambda codes: np.count_nonzero(np.diff(codes[rows])))
            return _shuffled(np.diff((outer == outer[0]) * 1) > 0, f"group and {name}")
        if times is None and not in_order and _sorted_alone(column[rows], groups[rows], tied):
            own, restarts = np.flatnonzero(groups == groups[0]), np.zeros(len(groups), bool)
            restarts[own[1:]] = np.diff((column[own] == column[0]) * 1) > 0
            return _shuffled(restarts[1:], name)
    return None


def _shuffled(restarts: Flags, sorted_by: str = "") -> Unsorted:
    periods = np.append(0, restarts.cumsum())
    # The draws go by position, so rows that are added later do not move the earlier ones.
    keys = periods + np.random.RandomState(0).random_sample(len(periods)) / 2
    coarse = int(np.bincount(periods).max()) * _FEWEST_ROUNDS > len(periods)
    return Unsorted(np.argsort(keys, kind="stable").astype(np.int32), periods, sorted_by * coarse)


def _sorted_within(tied: Flags, groups: Codes, *outcomes: Codes) -> bool:
    tests = (_sorted_alone, _sorted_together)
    return bool(tied.any()) and (
        _never_returns(groups, tied)
        or any(test(column, groups, tied) for column in outcomes for test in tests)
    )


def _sorted_alone(codes: Codes, groups: Codes, tied: Flags) -> bool:
    return _never_returns(codes, tied) or _comes_in_blocks(codes, groups, tied)


def _columns(trace: Trace) -> list[Codes]:
    labels = trace.labels.view(np.uint8)
    if trace.labelled is not None:
        labels = np.where(trace.labelled, labels, np.uint8(2))
    columns = trace.groups, trace.predictions.view(np.uint8), labels
    return [column[trace.warmup :] for column in columns]


def _telling_rows(*columns: Codes) -> slice:
    changes = min(np.count_nonzero(np.diff(column[:_FIRST_LOOK])) for column in columns)
    return slice(_FIRST_LOOK if changes >= _ENOUGH_CHANGES else None)


def _tied(times: Any) -> Flags:
    return np.asarray(times[1:] == times[:-1], bool)


def _never_returns(codes: Codes, tied: Flags) -> bool:
    """Whether, within ties, the values fall into sets that follow each other only one way."""
    changes = np.flatnonzero((codes[1:] != codes[:-1]) & tied)
    reaches = np.eye(256, dtype=bool)
    reaches[codes[changes], codes[changes + 1]] = True
    for value in np.flatnonzero(reaches.sum(axis=1) > 1):  # Warshall's transitive closure
        reaches[reaches[:, value]] |= reaches[value]
    sets = (reaches & reaches.T).argmax(axis=1).astype(np.uint8)[codes]
    shorter_runs = _shorter_runs(sets, tied)
    # One batch of a new group, in a log of many days, is no sign of sorting.
    ties = np.count_nonzero(np.diff(np.cumsum(~tied)[changes], prepend=-1))
    return bool(shorter_runs.sum() >= _SORTED_ROWS and len(shorter_runs) >= ties / 4)


def _sorted_together(one: Codes, other: Codes, tied: Flags) -> bool:
    """Whether either column moves one way while the other stays, or the other way as that changes.

    In order of time, a value is about as often left as entered in both cases, whatever the gap.
    """
    for inner, outer in ((one, other), (other, one)):
        first = inner == inner[:1]
        changes = np.flatnonzero((first[1:] != first[:-1]) & tied)
        stays = outer[changes] == outer[changes + 1]
        for some in (stays, ~stays):
            few, many = sorted(np.bincount(first[changes[some]], minlength=2))
            # Values that merely take turns go one way too.
            one_way = many >= _ONE_WAY * few and many - few > _CLEAR * math.sqrt(many + few)
            if one_way and _shorter_runs(first, tied)[some].mean() > 1:
                return True
    return False


def _comes_in_blocks(codes: Codes, groups: Codes, tied: Flags) -> bool:
    """Whether the class seldom changes while the group does. A person's repeats keep both."""
    positive, periods = codes == 1, np.append(0, np.cumsum(~tied))
    # The groups may have thresholds of their own, so each one's rows are also followed apart.
    apart = np.argsort(groups, kind="stable")
    if not (
        _seldom_changes(positive, tied)
        or _seldom_changes(positive[apart], _tied(periods[apart]) & _tied(groups[apart]))
    ):
        return False
    same = positive[1:] == positive[:-1]
    for rows in (np.flatnonzero(tied & same & (positive[1:] == value)) for value in (0, 1)):
        by_chance = len(rows) - (np.bincount(groups[rows]) ** 2).sum() / max(len(rows), 1)
        if np.count_nonzero(groups[rows] != groups[rows + 1]) <= _FREELY * by_chance:
            return False
    return True


def _seldom_changes(flags: Flags, together: Flags) -> bool:
    starts = np.flatnonzero(np.append(True, ~together))
    sizes, raised = np.diff(starts, append=len(flags)), np.add.reduceat(flags, starts, dtype=int)
    by_chance = (2 * raised * (1 - raised / sizes)).sum()
    changes = np.count_nonzero(together & np.diff(flags))
    return bool(by_chance >= _SORTED_ROWS and changes <= _SELDOM * by_chance)


def _shorter_runs(codes: Codes | Flags, together: Flags) -> NDArray[np.intp]:
    """At each change between rows that belong together, the length of the shorter run."""
    changed = codes[1:] != codes[:-1]
    lasts = np.flatnonzero(changed | ~together)
    runs, before = np.diff(lasts, prepend=-1, append=len(together)), np.flatnonzero(together[lasts])
    return np.minimum(runs[before], runs[before + 1])
