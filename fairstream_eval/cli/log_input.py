"""The options that say how to read a log, shared by `fairstream score` and `fairstream monitor`."""

import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairstream_eval.cli import comma_separated
from fairstream_eval.errors import InputError
from fairstream_eval.tables.logs import read_log
from fairstream_eval.tables.sources import STANDARD_INPUT, describe
from fairstream_eval.tables.trace_files import is_trace_file, load_trace
from fairstream_eval.traces.groups import Bands, with_protected
from fairstream_eval.traces.trace import Trace, check_changepoints

# These options go to read_log as they are. It has other names for the first three.
_RENAMED = {"id": "ids", "weight": "weights", "count": "counts"}
_SAME = "label prediction prediction_file group threshold time time_format missing_groups"
_PASSED_ON = (*_RENAMED, *_SAME.split(), "names", "encoding", "within", "subgroups")
_ONLY_FOR_LOGS = (*_PASSED_ON, "positive", "one_vs_rest", "bands")


def add_arguments(parser: ArgumentParser) -> None:
    """Add the log and the options for reading it to `parser`."""
    logs = "CSV, TSV, Parquet, JSON Lines, ARFF or Excel files or folders; a saved trace; or -"
    parser.add_argument("log", metavar="LOG", nargs="*", default=[STANDARD_INPUT], help=logs)
    outcomes = parser.add_argument_group("predictions and labels")
    add = outcomes.add_argument
    add("--prediction", metavar="COL", help="the column of predicted labels, or of scores")
    add("--threshold", metavar="X", type=float, help="a score of X or more is positive")
    add("--prediction-file", metavar="FILE", help="is joined to LOG on --id, or else by position")
    add("--label", metavar="COL", help="the column of true labels, if there is one")
    add("--positive", metavar="V", action="append", help="the positive label; repeat it for more")
    add("--one-vs-rest", action="store_const", const=True, help="all other classes are negative")
    add = outcomes.add_mutually_exclusive_group().add_argument
    add("--harmful", action="store_const", const=True, help="a positive prediction is bad news")
    add("--beneficial", dest="harmful", action="store_const", const=False, help="it is good news")

    add = parser.add_argument_group("groups").add_argument
    add("--group", metavar="COL", action="append", help="the groups; repeat it for intersections")
    add("--bands", metavar="[COL=]A,B", action="append", help="where groups of numbers start")
    add("--protected", metavar="V", action="append", help="set against the rest; repeat it to join")
    add("--reference", metavar="V", action="append", help="the group to compare the others with")
    within = "compare within its values, or a day, week, month, quarter, year, hour or weekday"
    add("--within", metavar="COL", action="append", help=f"{within}; repeat it to combine")
    search = "search these columns for a subgroup that is harmed"
    add("--subgroups", metavar="COL,COL", action="extend", type=comma_separated, help=search)
    add("--missing-groups", choices=["error", "drop"], help="what to do with rows without a group")

    add = parser.add_argument_group("rows").add_argument
    add("--time", metavar="COL", help="a column of dates or numbers that orders the rows")
    add("--time-format", metavar="F", help="such as %%d/%%m/%%Y, or unix, or unix-ms")
    add("--id", metavar="COL", help="a column that names the person whom each row is about")
    add("--weight", metavar="COL", help="a column of survey weights")
    add("--count", metavar="COL", help="a column of how many decisions each row stands for")
    add("--changepoints", metavar="A,B", help="the first row of each new concept, counted from 0")
    add("--names", metavar="A,B", type=comma_separated, help="the columns, if there is no header")
    add("--encoding", metavar="NAME", help="of text files, such as cp1252; the default is UTF-8")


def read(options: Namespace, growing: bool = False) -> Trace:
    """The trace that `options` name. A `growing` log may end in a line that is not yet whole."""
    changepoints = _changepoints(options.changepoints)
    if any(map(is_trace_file, options.log)):
        trace = _read_saved(options, changepoints)
    else:
        _require_columns(options)
        given = {_RENAMED.get(flag, flag): getattr(options, flag) for flag in _PASSED_ON}
        trace = read_log(
            options.log,
            **{name: value for name, value in given.items() if value is not None},
            protected=_one_or_list(options.protected),
            reference=_one_or_list(options.reference),
            pos_label=options.positive if options.one_vs_rest else _one_or_list(options.positive),
            bands=_bands(options.bands, options.group),
            harmful=options.harmful,
            changepoints=changepoints,
            growing=growing,
        )
    # Reports write a row as 22,500, which would pass for two change points.
    text = options.changepoints or ""
    if re.fullmatch(r"\d{1,2},\d{3}", text) and (row := int(text.replace(",", ""))) < len(trace):
        raise InputError(
            f"--changepoints {text} may be one row or two. Write {row} for one, or end it with"
            f" a comma for two: {text},"
        )
    return trace


def name(options: Namespace) -> str:
    """What a report calls the log that `options` name."""
    first, *others = options.log
    return (Path(describe(first)).name or first) + f" and {len(others):,} more" * bool(others)


def check_output(options: Namespace, path: str) -> None:
    """Refuse to write to `path` if `options` name it, or a folder above it, as input."""
    for source in filter(None, [*options.log, options.prediction_file]):
        if Path(path).resolve().is_relative_to(Path(source).resolve()):
            harm = "become part of" if Path(source).is_dir() else "overwrite"
            raise InputError(f"the report {path} would {harm} the log.")


def _flags(names: list[str]) -> str:
    return ", ".join("--" + name.replace("_", "-") for name in names)


def _one_or_list(values: list[str] | None) -> Any:
    return values[0] if values and len(values) == 1 else values


def _require_columns(options: Namespace) -> None:
    for path in options.log:
        if path != STANDARD_INPUT and not Path(path).exists():
            raise InputError(f"there is no file {path}.")
    required = ["group"] if options.prediction_file else ["prediction", "group"]
    if lacking := [name for name in required if getattr(options, name) is None]:
        raise InputError(f"name the log's columns with {_flags(lacking)}.")
    if STANDARD_INPUT in options.log and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("name a log, or pipe one in.")


def _bands(given: list[str] | None, groups: list[str]) -> Bands | None:
    bands: dict[str, list[float]] = {}
    for text in given or ():
        column, _, numbers = text.rpartition("=")
        if not column and len(groups) > 1:
            raise InputError(f"say whose bands these are, as in --bands COLUMN={numbers}.")
        try:
            starts = list(map(float, comma_separated(numbers)))
            if starts != sorted(starts):  # 25,000 may be meant as one number.
                raise ValueError
        except ValueError:
            raise InputError(f"--bands takes rising numbers such as 25,60, not {text!r}.") from None
        bands.setdefault(column or groups[0], []).extend(starts)
    return bands or None


def _changepoints(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(row) for row in comma_separated(text) if row]
    except ValueError:
        raise InputError(f"--changepoints takes rows such as 1000,2500, not {text!r}.") from None


def _read_saved(options: Namespace, changepoints: list[int] | None) -> Trace:
    path, *others = options.log
    if others:
        raise InputError("a saved trace is read alone, without other files.")
    if needless := [name for name in _ONLY_FOR_LOGS if getattr(options, name) is not None]:
        raise InputError(f"{path} is a saved trace, so leave out {_flags(needless)}.")
    trace = load_trace(path)
    if options.protected or options.reference:
        protected = _one_or_list(options.protected) or trace.protected
        trace = with_protected(trace, protected, path, _one_or_list(options.reference))
    if changepoints is not None:
        trace = replace(trace, changepoints=check_changepoints(changepoints, len(trace)))
    return trace if options.harmful is None else replace(trace, harmful=options.harmful)
