"""Putting a trace's rows in order of time, undoing other orders, and expanding counted rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.traces.trace import Trace

MAX_EXPANDED_ROWS = 20_000_000
_SCALE_POINTS = 101  # a table by a score with so few values has a row for each, in each period
_FIRST_LOOK = 10_000  # rows, which are enough to show that most columns are not sorted
_SORTED_ROWS = 30  # that chance could have put out of order
_PER_ROW = (
    "groups",
    "labels",
    "predictions",
    "times",
    "labelled",
    "ids",
    "weights",
    "probabilities",
)


def in_time_order(trace: Trace) -> Trace:
    """The rows by ascending time. Rows of equal time keep their order."""
    times = trace.times
    if times is None or (times[:-1] <= times[1:]).all():
        return trace
    note = "the rows were put in order of time, and are numbered in that order"
    return _take(trace, np.argsort(times, kind="stable").astype(np.int32), note)


def unsorting_order(times: Any, columns: Sequence[NDArray[Any]]) -> NDArray[np.int32] | None:
    """The rows, shuffled within each time, if they are sorted there by one of the columns.

    The columns hold codes from 0 to 255. An export by day and then by score or by group has lost
    its order within the day, and its neighbouring rows would hide a gap or show a false one.
    """
    tied = np.asarray(times[1:] == times[:-1], bool)
    if not any(_is_sorted(column, tied) for column in columns):
        return None
    periods = np.append(0, np.cumsum(~tied))
    # The draws go by position, so rows that are added later do not move the earlier ones.
    keys = periods + np.random.RandomState(0).random_sample(len(periods)) / 2
    return np.argsort(keys, kind="stable").astype(np.int32)


def unsorted(trace: Trace) -> Trace:
    """The trace, shuffled within each time if it is sorted there. See `unsorting_order`."""
    if trace.times is None or trace.in_order:
        return trace
    first = trace.warmup
    columns = [trace.groups[first:], trace.predictions[first:] + 1, trace.labels[first:]]
    if (order := unsorting_order(trace.times[first:], columns)) is None:
        return trace
    note = "rows with equal times are sorted by group, prediction or label, so they count unordered"
    return _take(trace, np.append(np.arange(first, dtype=np.int32), first + order), note)


def _is_sorted(column: NDArray[Any], tied: NDArray[np.bool_]) -> bool:
    """Whether, within ties, no two values follow each other both ways, and that is no accident."""
    for stop in (_FIRST_LOOK, len(column)):
        codes = column[:stop].view(np.uint8)
        changed = codes[1:] != codes[:-1]
        rows = np.flatnonzero(changed & tied[: len(changed)])
        follows = np.zeros((256, 256), bool)
        follows[codes[rows], codes[rows + 1]] = True
        if (follows & follows.T).any():
            return False
    lasts = np.flatnonzero(changed | ~tied)
    runs, before = np.diff(lasts, prepend=-1, append=len(tied)), lasts.searchsorted(rows)
    return bool(np.minimum(runs[before], runs[before + 1]).sum() >= _SORTED_ROWS)


def expanded(trace: Trace, counts: NDArray[np.int64]) -> Trace:
    """Each row as often as its count says. The change points count the resulting rows.

    Scoring takes consecutive repeats for one person, and compares groups within short blocks.
    So the copies are shuffled within each period, since their true order there is unknown.
    """
    rows = np.repeat(np.arange(len(trace), dtype=np.int32), counts)
    first_copies = np.cumsum(counts) - counts
    edges = {*first_copies[_period_starts(trace)].tolist(), *(trace.changepoints or ()), len(rows)}
    random = np.random.RandomState(0)  # unlike a Generator, it is the same in every NumPy version
    for start, stop in pairwise(sorted(edges)):
        random.shuffle(rows[start:stop])
    note = f"{len(trace):,} rows with counts were expanded to {len(rows):,}, and are numbered so"
    return _take(trace, rows, note)


def _period_starts(trace: Trace) -> Sequence[int] | NDArray[Any]:
    if trace.times is not None:
        return np.flatnonzero(np.append(True, trace.times[1:] != trace.times[:-1]))
    labels = trace.labels if trace.labelled is None else np.where(trace.labelled, trace.labels, 2)
    kinds = (trace.groups.astype(np.int16) * 3 + labels) * 3 + trace.predictions
    if trace.probabilities is not None:
        scores, levels = np.unique(trace.probabilities, return_inverse=True)
        if len(scores) <= _SCALE_POINTS:
            kinds = kinds * np.int32(_SCALE_POINTS) + levels
    return [0, *_first_repeats(kinds.tolist())]


def _first_repeats(kinds: Sequence[object]) -> Iterator[int]:
    """One period has each kind of row once, so a kind that comes again starts the next."""
    seen: set[object] = set()
    for row, kind in enumerate(kinds):
        if kind in seen:
            seen.clear()
            yield row
        seen.add(kind)


def _take(trace: Trace, rows: NDArray[np.int32], note: str) -> Trace:
    columns = {name: getattr(trace, name) for name in _PER_ROW}
    return replace(
        trace,
        **{name: column[rows] for name, column in columns.items() if column is not None},
        source_rows=rows if trace.source_rows is None else trace.source_rows[rows],
        notes=(*trace.notes, note),
    )
