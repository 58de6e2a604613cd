"""The options that say how to read a log, shared by `fairstream score` and `fairstream monitor`."""

import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from fairstream_eval.cli import comma_separated
from fairstream_eval.errors import InputError
from fairstream_eval.tables.logs import read_log
from fairstream_eval.tables.opening import STANDARD_INPUT
from fairstream_eval.tables.trace_files import is_trace_file, load_trace
from fairstream_eval.traces.encoding import find_group
from fairstream_eval.traces.trace import Trace, check_changepoints

_REQUIRED_FOR_LOGS = ("label", "prediction", "group")
_ONLY_FOR_LOGS = (*_REQUIRED_FOR_LOGS, "positive", "time", "time_format", "missing_groups", "names")


def add_arguments(parser: ArgumentParser) -> None:
    """Add the log and the options for reading it to `parser`."""
    parser.add_argument(
        "log",
        metavar="LOG",
        nargs="?",
        default=STANDARD_INPUT,
        help="a CSV, TSV, Parquet, JSON Lines or ARFF file, a saved trace, or - for standard input",
    )
    add = parser.add_argument_group("reading the log").add_argument
    add("--label", metavar="COL", help="the column of true labels")
    add("--prediction", metavar="COL", help="the column of predicted labels")
    add("--group", metavar="COL", action="append", help="the groups; repeat it for intersections")
    add("--protected", metavar="V", help="the group to set against all the others")
    add("--positive", metavar="V", help="the positive label, unless 1 or true")
    add("--changepoints", metavar="A,B", help="the first row of each new concept, counted from 0")
    add("--time", metavar="COL", help="a column of dates or numbers that orders the rows")
    add("--time-format", metavar="F", help="such as %%d/%%m/%%Y, or unix, or unix-ms")
    add("--missing-groups", choices=["error", "drop"], help="what to do with rows without a group")
    add(
        "--names",
        metavar="A,B",
        type=comma_separated,
        help="the columns of a file without a header",
    )


def read(options: Namespace, growing: bool = False) -> Trace:
    """The trace that `options` name. A `growing` log may end in a line that is not yet whole."""
    trace = _read(options)
    _refuse_thousands_mark(options.changepoints or "", len(trace))
    return trace


def name(options: Namespace) -> str:
    """What a report calls the log that `options` name."""
    return "standard input" if options.log == STANDARD_INPUT else Path(options.log).name


def check_output(options: Namespace, path: str) -> None:
    """Refuse to write to `path` if `options` name it as input."""
    if Path(path).resolve() == Path(options.log).resolve():
        raise InputError(f"the report {path} would overwrite the log.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _changepoints(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(row) for row in comma_separated(text) if row]
    except ValueError:
        raise InputError(f"--changepoints takes rows such as 1000,2500, not {text!r}.") from None


def _refuse_thousands_mark(text: str, n_rows: int) -> None:
    """Reports write rows as 22,500, which would pass for two change points."""
    joined = text.replace(",", "")
    if re.fullmatch(r"\d{1,2},\d{3}", text) and int(joined) < n_rows:
        raise InputError(
            f"--changepoints {text} may be one row or two. Write {joined} for one, or end it with"
            f" a comma for two: {text},"
        )


def _read(options: Namespace) -> Trace:
    changepoints = _changepoints(options.changepoints)
    if is_trace_file(options.log):
        return _read_saved(options, changepoints)
    if lacking := [_flag(name) for name in _REQUIRED_FOR_LOGS if getattr(options, name) is None]:
        if options.log != STANDARD_INPUT and not Path(options.log).exists():
            raise InputError(f"there is no file {options.log}.")
        raise InputError(f"name the log's columns with {', '.join(lacking)}.")
    if options.log == STANDARD_INPUT and sys.stdin.isatty():
        raise InputError("name a log, or pipe one in.")
    return read_log(
        options.log,
        label=options.label,
        prediction=options.prediction,
        group=options.group,
        protected=options.protected,
        pos_label=options.positive,
        changepoints=changepoints,
        time=options.time,
        time_format=options.time_format,
        missing_groups=options.missing_groups or "error",
        names=options.names,
    )


def _read_saved(options: Namespace, changepoints: list[int] | None) -> Trace:
    if needless := [_flag(name) for name in _ONLY_FOR_LOGS if getattr(options, name) is not None]:
        raise InputError(f"{options.log} is a saved trace, so leave out {', '.join(needless)}.")
    trace = load_trace(options.log)
    if options.protected is not None:
        protected = find_group(options.protected, trace.group_names, options.log)
        trace = replace(trace, protected=protected)
    if changepoints is not None:
        trace = replace(trace, changepoints=check_changepoints(changepoints, len(trace)))
    return trace
