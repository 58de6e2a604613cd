"""Putting a trace's rows in order of time, and expanding counted rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.traces.trace import Trace

MAX_EXPANDED_ROWS = 20_000_000
_SCALE_POINTS = 101  # a table by a score with so few values has a row for each, in each period
_LARGE_COUNT = 10  # on average. With smaller counts, the rows are taken for a log in order.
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
    return take_rows(trace, np.argsort(times, kind="stable").astype(np.int32), note)


def expanded(trace: Trace, counts: NDArray[np.int64]) -> Trace:
    """Each row as often as its count says. The change points count the resulting rows.

    Scoring would take consecutive copies for one person, and their true order is unknown. So they
    are shuffled within each period, or all together if the table has no periods.
    """
    rows = np.repeat(np.arange(len(trace), dtype=np.int32), counts)
    first_copies, starts = np.cumsum(counts) - counts, _period_starts(trace, counts)
    edges = {0, *first_copies[starts].tolist(), *(trace.changepoints or ()), len(rows)}
    random = np.random.RandomState(0)  # unlike a Generator, it is the same in every NumPy version
    for start, stop in pairwise(sorted(edges)):
        random.shuffle(rows[start:stop])
    note = f"{len(trace):,} rows with counts were expanded to {len(rows):,}, and are numbered so"
    if not len(starts):
        note += ". They do not come period after period, so they are pooled"
    return take_rows(trace, rows, note)


def _period_starts(trace: Trace, counts: NDArray[np.int64]) -> list[int] | NDArray[Any]:
    """The first row of each period. There are none if the table has another order."""
    if trace.times is not None:
        return np.flatnonzero(np.append(True, trace.times[1:] != trace.times[:-1]))
    labels = trace.labels if trace.labelled is None else np.where(trace.labelled, trace.labels, 2)
    kinds = (trace.groups.astype(np.int16) * 3 + labels) * 3 + trace.predictions
    if trace.probabilities is not None:
        scores, levels = np.unique(trace.probabilities, return_inverse=True)
        if len(scores) <= _SCALE_POINTS:
            kinds = kinds * np.int32(_SCALE_POINTS) + levels
    starts, steps = [0, *_first_repeats(kinds.tolist())], np.diff(counts)
    by_count = len(starts) > 1 and steps.any() and ((steps <= 0).all() or (steps >= 0).all())
    # Were these true periods, the commonest kind of row would be in each.
    broken = len(starts) > np.bincount(kinds - kinds.min()).max()
    return [] if by_count or (broken and counts.mean() >= _LARGE_COUNT) else starts


def _first_repeats(kinds: Sequence[object]) -> Iterator[int]:
    """One period has each kind of row once, so a kind that comes again starts the next."""
    seen: set[object] = set()
    for row, kind in enumerate(kinds):
        if kind in seen:
            seen.clear()
            yield row
        seen.add(kind)


def take_rows(trace: Trace, rows: NDArray[np.int32], note: str) -> Trace:
    """The trace of these `rows`, with a `note` that says why they moved."""
    columns = {name: getattr(trace, name) for name in _PER_ROW}
    return replace(
        trace,
        **{name: column[rows] for name, column in columns.items() if column is not None},
        strata=trace.strata and replace(trace.strata, codes=trace.strata.codes[rows]),
        subgroup_columns=tuple(replace(f, codes=f.codes[rows]) for f in trace.subgroup_columns),
        source_rows=rows if trace.source_rows is None else trace.source_rows[rows],
        notes=(*trace.notes, note),
    )
