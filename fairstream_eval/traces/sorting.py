"""Recognising rows that were sorted by something other than time, and shuffling them.

An export by day and then by score or by group has lost its order within the day. Its neighbouring
rows would hide a gap, or show a false one. Other keys may come first, and one group or class may
stand for several of the sorted values, so a sorted column can start over within a day.

Predictions and labels are given as codes: 0, 1, or any other byte where there is none.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.traces.ordering import take_rows
from fairstream_eval.traces.trace import Trace

Codes = NDArray[np.uint8]
Flags = NDArray[np.bool_]

_FIRST_LOOK, _ENOUGH_CHANGES = 2**16, 1_000  # so many rows decide, if they change so often
_SORTED_ROWS = 30  # that chance could have put out of order
_ONE_WAY = 8  # changes in one direction for each in the other, and at least
_SELDOM, _FREELY = 0.2, 0.6  # how often a column changes, against how often it would by chance


def unsorted(trace: Trace) -> Trace:
    """The trace, shuffled within each time if it is sorted there."""
    if trace.times is None or trace.in_order:
        return trace
    first = trace.warmup
    if (order := unsorting_order(trace.times[first:], *_columns(trace))) is None:
        return trace
    note = "rows with equal times are sorted by group, prediction or label, so they count unordered"
    return take_rows(trace, np.append(np.arange(first, dtype=np.int32), first + order), note)


def unsorting_order(times: Any, groups: Codes, *outcomes: Codes) -> NDArray[np.int32] | None:
    """The rows, shuffled within each time, if they are sorted there by one of the columns."""
    rows = _telling_rows(groups, outcomes[0])
    tied, groups = _tied(times[rows]), groups[rows]
    if not tied.any() or not (
        any(_never_returns(column[rows], tied) for column in (groups, *outcomes))
        or any(_sorted_together(column[rows], groups, tied) for column in outcomes)
        or any(_comes_in_blocks(column[rows], groups, tied) for column in outcomes)
    ):
        return None
    periods = np.append(0, np.cumsum(~_tied(times)))
    # The draws go by position, so rows that are added later do not move the earlier ones.
    keys = periods + np.random.RandomState(0).random_sample(len(periods)) / 2
    return np.argsort(keys, kind="stable").astype(np.int32)


def sorted_by(trace: Trace) -> str | None:
    """What a log is plainly sorted by, if anything. A batch job keeps that order over time."""
    if trace.in_order:
        return None
    groups, predictions, labels = _columns(trace)
    rows = _telling_rows(groups, predictions)
    for name, column in (("label", labels), ("prediction", predictions)):
        tied = np.ones(max(len(column[rows]) - 1, 0), bool)
        if _sorted_together(column[rows], groups[rows], tied):
            return f"group and {name}"
        # A third change leaves room for rows without a value, at either end.
        if trace.times is None and np.count_nonzero(column[1:] != column[:-1]) <= 3:
            known = column[column <= 1]
            if _never_returns(known, np.ones(max(len(known) - 1, 0), bool)):
                return name
    return None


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
            if many >= _ONE_WAY * max(few, 1) and _shorter_runs(first, tied)[some].mean() > 1:
                return True
    return False


def _comes_in_blocks(codes: Codes, groups: Codes, tied: Flags) -> bool:
    """Whether the class seldom changes while the group does. A person's repeats keep both."""
    positive, starts = codes == 1, np.flatnonzero(np.append(True, ~tied))
    sizes, positives = np.diff(starts, append=len(codes)), np.add.reduceat(positive * 1, starts)
    by_chance = (2 * positives * (1 - positives / sizes)).sum()
    same = positive[1:] == positive[:-1]
    if by_chance < _SORTED_ROWS or np.count_nonzero(tied & ~same) > _SELDOM * by_chance:
        return False
    for rows in (np.flatnonzero(tied & same & (positive[1:] == value)) for value in (0, 1)):
        by_chance = len(rows) - (np.bincount(groups[rows]) ** 2).sum() / max(len(rows), 1)
        if np.count_nonzero(groups[rows] != groups[rows + 1]) <= _FREELY * by_chance:
            return False
    return True


def _shorter_runs(codes: Codes | Flags, together: Flags) -> NDArray[np.intp]:
    """At each change between rows that belong together, the length of the shorter run."""
    changed = codes[1:] != codes[:-1]
    lasts = np.flatnonzero(changed | ~together)
    runs, before = np.diff(lasts, prepend=-1, append=len(together)), np.flatnonzero(together[lasts])
    return np.minimum(runs[before], runs[before + 1])
