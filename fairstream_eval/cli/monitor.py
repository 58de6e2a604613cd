"""`fairstream monitor`: the alarm over a growing log, or over one file after another."""

import hashlib
import json
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from fairstream_eval.cli import comma_separated, log_input
from fairstream_eval.errors import InputError, listing, printable, whole_number
from fairstream_eval.harness.settings.limits import parse_limits
from fairstream_eval.harness.settings.scoring import import_limits, import_metrics
from fairstream_eval.scores.group_sizes import has_labels
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.monitor import Monitor, load_monitors, rewind, save_monitors
from fairstream_eval.scores.performance import PERFORMANCE
from fairstream_eval.traces.columns import unwrapped
from fairstream_eval.traces.trace import Trace

_REFUSED = {
    "changepoints": "it finds the start of a gap itself",
    "weight": "its error rate holds only if each row is one decision",
    "count": "aggregated rows do not tell in which order the decisions came",
    "subgroups": "only `fairstream score` searches them",
}
_FEW_ROWS, _END_ROWS = 30, 500


def configure(parser: ArgumentParser) -> None:
    """Add the command's options to `parser`."""
    parser.epilog = "Exit status: 0 for no alarm, 1 for an alarm, or 2 for bad input."
    log_input.add_arguments(parser)
    add = parser.add_argument_group("the alarm").add_argument
    metrics = "the fairness metrics to watch, by name or as module:attr (demographic_parity)"
    add("--metric", metavar="NAME", action="extend", type=comma_separated, help=metrics)
    add("--limit", metavar="[METRIC=]VALUE", action="append", help="the largest fair gap (0.1)")
    add("--alpha", type=float, default=0.05, help="the chance of any false alarm (%(default)s)")
    add("--from-row", metavar="N", type=int, help="leave out the rows before this one")
    add("--state", metavar="FILE", help="keeps the monitor from one call to the next")
    add("--format", choices=["text", "json"], default="text", help="of the output (%(default)s)")


def run(options: Namespace) -> int:
    """Watch the log that `options` name, and return the exit status."""
    for option, reason in _REFUSED.items():
        if getattr(options, option, None) is not None:
            raise InputError(f"the monitor takes no --{option}, because {reason}.")
    if not 0 < options.alpha < 1:
        raise InputError(f"--alpha must be a fraction between 0 and 1, not {options.alpha}.")
    limits, trace = _limits(options), log_input.read(options, growing=True)
    alpha = options.alpha / len(limits)
    sides: Any = {name: getattr(trace, name) for name in ("protected", "reference", "harmful")}
    monitors = [Monitor(metric, limit, alpha=alpha, **sides) for metric, limit in limits.items()]
    start = first = 0
    if options.state:
        log_input.check_output(options, options.state)
    if options.state and Path(options.state).exists():
        monitors, start, first = _resume(options.state, monitors, trace)
    before = monitors[0].n_rows - start
    if options.from_row not in (None, first):
        start, first = 0, whole_number("--from-row", options.from_row, 0, before + len(trace))
        if first < before:
            raise InputError(
                f"row {first:,} was in an earlier log, so it cannot be tested again."
                f" Give --from-row {before} or more, or all the rows with a new state file."
            )
        for monitor in monitors:
            rewind(monitor, before)
    for monitor in monitors:
        if monitor.metric.needs_labels and not has_labels(trace):
            name = monitor.metric.name
            raise InputError(f"{name} needs labels, and no row has one. Name them with --label.")
        monitor.update_trace(replace(trace, warmup=max(first - before, trace.warmup)), start)
    alarms = [monitor.alarm for monitor in monitors]
    if options.state:
        save_monitors(options.state, monitors, _bookmark(trace, len(trace)) | {"first": first})
    if options.format == "json":
        print(_as_json(monitors, trace))
    else:
        lines = [f"{one.metric.name}: {one.alarm or _all_clear(one, first)}" for one in monitors]
        print(printable("\n".join([*(f"note: {note}" for note in trace.notes), *lines])))
    return int(any(alarms))


def _limits(options: Namespace) -> dict[Metric, float]:
    """Each metric that is named, with its own limit or else the one that names no metric."""
    given = import_limits(parse_limits(options.limit or ()))
    named = {metric: limit for (_, metric), limit in given.items() if metric}
    [(default_metric, default_limit)] = Limits().metrics.items()
    unnamed = options.metric or ([default_metric] if ("", "") in given or not given else [])
    general = given.get(("", ""), default_limit)
    limits = dict.fromkeys(import_metrics(unnamed) if unnamed else (), general) | named
    if any(scenario for scenario, _ in given) or limits.keys() & PERFORMANCE:
        raise InputError("the monitor watches fairness metrics, as in --limit equal_fpr=0.1.")
    return {find_metric(metric): limit for metric, limit in limits.items()}


def _resume(path: str, wanted: list[Monitor], trace: Trace) -> tuple[list[Monitor], int, int]:
    """The saved monitors, how many of this log's rows they have read, and their `--from-row`."""
    monitors, last = load_monitors(path)
    first = last.pop("first", 0)
    now = _bookmark(trace, last.get("rows", 0))
    refusal = "{} was saved with other options ({}). Give those, or use a new file."
    for name in ("metric", "limit", "alpha", "protected", "reference", "harmful"):
        if (saved := [getattr(one, name) for one in monitors]) != [*map(attrgetter(name), wanted)]:
            shown = ", ".join(str(getattr(value, "name", value)) for value in saved)
            raise InputError(refusal.format(path, f"{name}: {shown}"))
    if last.get("columns", now["columns"]) != now["columns"]:
        raise InputError(refusal.format(path, f"columns: {last['columns'][-1]}"))
    if last == now:
        return monitors, last["rows"], first
    earlier = trace.times is not None and last and trace.times[0] < last["time"]
    # Without times, an edited copy shows in that the first or the last rows read are still there.
    if earlier or (last.get("rows", 0) >= _END_ROWS and {*last["ends"]} & {*now["ends"]}):
        raise InputError(
            f"the log overlaps the rows that {path} has read, but does not begin with just those."
            " Add rows only at the end, give only the new rows, or use a new state file."
        )
    return monitors, 0, first


def _bookmark(trace: Trace, rows: int) -> dict[str, Any]:
    """What tells a log that has grown since these rows from a new one."""
    table = np.array([hashlib.sha256(name.encode()).digest()[:4] for name in trace.group_names])
    columns = [table.take(trace.groups, mode="clip"), trace.predictions, trace.labels]
    columns += [] if trace.times is None else [trace.times]
    whole, *ends = (
        hashlib.sha256(b"".join(column[:rows][part].tobytes() for column in columns)).hexdigest()
        for part in (slice(None), slice(_END_ROWS), slice(-_END_ROWS, None))
    )
    time = None if trace.times is None else trace.times[min(rows, len(trace)) - 1]
    used = [trace.strata and trace.strata.name, isinstance(time, np.datetime64), time is None]
    used.append(trace.provenance.get("columns"))
    return {"rows": rows, "ends": ends, "digest": whole, "time": time, "columns": used}


def _as_json(monitors: list[Monitor], trace: Trace) -> str:
    entries, alarms = [], []
    for one in monitors:
        entry: dict[str, Any] = {"metric": one.metric.name, "limit": one.limit}
        if alarm := one.alarm and entry | vars(one.alarm):
            alarm |= {name: _plain(alarm[name]) for name in ("time", "since_time", "value")}
            alarms.append(alarm)
        entries.append(entry | {"rows": one.n_rows, "comparisons": one.comparisons, "alarm": alarm})
    first = min(alarms, key=lambda alarm: alarm["row"], default=None)
    return json.dumps(
        {"alarm": first, "monitors": entries, "notes": trace.notes}, indent=2, default=str
    )


def _plain(value: Any) -> Any:
    """JSON has no dates, and no infinity, which is the ratio over a rate of 0."""
    is_date = isinstance(value, np.datetime64)
    return str(value) if is_date else None if value == np.inf else unwrapped(value)


def _all_clear(monitor: Monitor, first: int) -> str:
    text = f"No alarm in {monitor.n_rows - first:,} rows, at a limit of {monitor.limit:g}."
    if few := [group for group, count in monitor.comparisons.items() if count < _FEW_ROWS]:
        text += f" This says little about {listing(few)}: under {_FEW_ROWS} independent rows count."
    return text
