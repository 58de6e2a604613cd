"""From a file of predictions to a trace."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath
from fairstream_eval.tables.coding import read_categories
from fairstream_eval.tables.opening import local_file, open_table
from fairstream_eval.tables.table import Table
from fairstream_eval.tables.times import read_times
from fairstream_eval.traces.columns import Column
from fairstream_eval.traces.encoding import MissingGroups, build_trace
from fairstream_eval.traces.trace import Trace


def read_log(
    path: StrPath,
    *,
    label: str,
    prediction: str,
    group: str | Sequence[str],
    protected: object = None,
    pos_label: object = None,
    changepoints: Iterable[int] | None = None,
    time: str | None = None,
    time_format: str | None = None,
    missing_groups: MissingGroups = "error",
    names: Sequence[str] | None = None,
) -> Trace:
    """Read a CSV, TSV, Parquet, JSON Lines or ARFF log, or standard input for the path "-".

    Several `group` columns give their intersections. A `time` column orders the rows, and
    `changepoints` then count rows in that order. `names` are for a file without a header.
    """
    wanted = [label, prediction, *([group] if isinstance(group, str) else group)]
    if len(wanted) == 2:
        raise InputError("name at least one group column.")
    if time is None and time_format is not None:
        raise InputError("a time format needs a time column.")
    with local_file(path) as file:
        table = open_table(file, names, wanted if time is None else [*wanted, time])
        positions = [table.position(name) for name in wanted]
        time_position = None if time is None else table.position(time)
        labels, predictions, *groups = read_categories(table, positions)
        for column in groups:
            _refuse_cut_off(table, column)
        trace = build_trace(
            labels,
            predictions,
            groups,
            protected=protected,
            pos_label=pos_label,
            changepoints=changepoints,
            missing_groups=missing_groups,
        )
        if time_position is None:
            return trace
        return _in_order(trace, read_times(table, time_position, len(trace), time_format))


def _refuse_cut_off(table: Table, groups: Column) -> None:
    """A file that stops within its last value would otherwise gain a group of one row."""
    if not len(groups.codes) or (code := groups.codes[-1]) < 0 or not table.ends_abruptly():
        return
    last = str(groups.values[code])
    longer = [value for value in groups.values if value != last and str(value).startswith(last)]
    if longer and groups.first_row(code) == len(groups.codes) - 1:
        raise InputError(
            f"{groups.name} has {last!r} only in {table.place(len(groups.codes) - 1)}, where the"
            f" file stops. Is it {longer[0]!r} cut off? If not, end the line."
        )


def _in_order(trace: Trace, times: NDArray[Any]) -> Trace:
    if (times[:-1] <= times[1:]).all():
        return replace(trace, times=times)
    order = np.argsort(times, kind="stable")  # ties keep the file's order
    return replace(
        trace,
        groups=trace.groups[order],
        labels=trace.labels[order],
        predictions=trace.predictions[order],
        times=times[order],
        notes=(*trace.notes, "the rows were put in order of time, and are numbered in that order"),
    )
