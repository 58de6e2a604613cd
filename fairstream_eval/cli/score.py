"""`fairstream score`: the scorecard of a log or a saved trace, and its verdict."""

import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from fairstream_eval.cli import comma_separated
from fairstream_eval.errors import InputError
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.report import FORMATS, check_report_path, render, write_report
from fairstream_eval.scores.metrics import FAIRNESS
from fairstream_eval.scores.scoring import (
    DEFAULT_WINDOW,
    METRICS,
    SEGMENTATIONS,
    choose,
    score_trace,
)
from fairstream_eval.scores.verdict import Limits, judge
from fairstream_eval.tables.logs import read_log
from fairstream_eval.tables.opening import STANDARD_INPUT
from fairstream_eval.tables.trace_files import is_trace_file, load_trace
from fairstream_eval.traces.encoding import find_group
from fairstream_eval.traces.trace import Trace, check_changepoints

_REQUIRED_FOR_LOGS = ("label", "prediction", "group")
_ONLY_FOR_LOGS = (*_REQUIRED_FOR_LOGS, "positive", "time", "time_format", "missing_groups", "names")


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exit status: 0, or 1 if the log does not pass a limit, or 2 for bad input."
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

    add = parser.add_argument_group("scoring").add_argument
    for kind, valid in (("metric", METRICS), ("segmentation", SEGMENTATIONS)):
        choices = f"one or more of {', '.join(valid)}"
        add(
            f"--{kind}",
            f"--{kind}s",
            metavar="NAME",
            action="extend",
            type=comma_separated,
            help=choices,
        )
    add("--window", metavar="N", type=int, default=DEFAULT_WINDOW, help="rows (%(default)s)")
    add("--overlap", metavar="N", type=float, default=0, help="rows, or a share of the window")
    add(
        "--limit",
        metavar="[METRIC=]X",
        action="append",
        help="exit 1 unless the log passes; for demographic parity or each --metric unless named",
    )

    add = parser.add_argument_group("output").add_argument
    add("--format", choices=FORMATS, default="text", help="of standard output")
    add("--report", metavar="PATH", action="append", help="write .html, .json, .csv, .md or .tex")


def run(options: Namespace) -> int:
    metrics = choose("metric", options.metric, METRICS)
    segmentations = options.segmentation
    limits = _limits(options.limit, options.metric) if options.limit else None
    if limits:  # the verdict rests on these cells, so they are scored and shown
        metrics += limits.metrics
        segmentations = segmentations and [*segmentations, "adaptive"]
    for path in options.report or ():
        check_report_path(path)
        if Path(path).resolve() == Path(options.log).resolve():
            raise InputError(f"the report {path} would overwrite the log.")

    trace = _read(options)
    _refuse_thousands_mark(options.changepoints or "", len(trace))
    card = score_trace(
        trace,
        metrics=metrics,
        segmentations=segmentations,
        window=options.window,
        overlap=int(options.overlap) if options.overlap % 1 == 0 else options.overlap,
    )
    verdict = judge([card], limits) if limits else None
    name = "standard input" if options.log == STANDARD_INPUT else Path(options.log).name
    _show(Outcome("log", name, (Run(None, trace, card),), verdict), options)
    return 0 if verdict is None or verdict.passed else 1


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _limits(given: list[str], metrics: list[str] | None) -> Limits:
    unnamed = [name for name in metrics or () if name in FAIRNESS] or list(Limits().metrics)
    limits: dict[str, float] = {}
    for text in sorted(given, key=lambda text: "=" in text):  # a named limit has the last word
        name, _, number = text.rpartition("=")
        try:
            limits |= dict.fromkeys([name] if name else unnamed, float(number))
        except ValueError:
            raise InputError(
                f"--limit takes a fraction, such as 0.1 or equal_opportunity=0.1, not {text!r}."
            ) from None
    return Limits.of(limits)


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


def _show(outcome: Outcome, options: Namespace) -> None:
    for path in options.report or ():
        write_report([outcome], path)
    print(render([outcome], options.format).rstrip("\n"))
    if options.format == "csv":  # it has no place for these
        status = [outcome.status] if outcome.verdict else []
        for remark in [*outcome.runs[0].trace.notes, *status]:
            print(f"fairstream: {remark}", file=sys.stderr)
