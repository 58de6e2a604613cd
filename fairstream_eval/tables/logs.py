"""From a file of predictions to a trace."""

from collections.abc import Iterable, Sequence

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath
from fairstream_eval.tables.gathering import Gatherer, Places, Values, gather
from fairstream_eval.tables.opening import open_table
from fairstream_eval.tables.times import Times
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
    encoding: str | None = None,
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
    values, places = [Values(name, few=True) for name in wanted], Places()
    times = None if time is None else Times(time, time_format)
    gatherers: list[Gatherer] = [*values, *filter(None, [times])]
    with open_table(path, [one.heading for one in gatherers], names, encoding) as table:
        gather(table, gatherers, places)
        labels, predictions, *groups = (one.column(places) for one in values)
        for column in groups if table.ends_abruptly else ():
            _refuse_cut_off(column)
        return build_trace(
            labels,
            predictions,
            groups,
            protected=protected,
            pos_label=pos_label,
            changepoints=changepoints,
            missing_groups=missing_groups,
            times=times.array() if times else None,
        )


def _refuse_cut_off(groups: Column) -> None:
    """A file that stops within its last value would otherwise gain a group of one row."""
    if not len(groups.codes) or (code := groups.codes[-1]) < 0:
        return
    last = str(groups.values[code])
    longer = [value for value in groups.values if value != last and str(value).startswith(last)]
    if longer and groups.first_row(code) == len(groups.codes) - 1:
        raise InputError(
            f"{groups.name} has {last!r} only in {groups.where(code)}, where the file stops."
            f" Is it {longer[0]!r} cut off? If not, end the line."
        )
