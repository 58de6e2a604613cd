"""`fairstream monitor`: the alarm over a growing log, which is read from its start every time."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from fairstream_eval.cli import comma_separated, log_input
from fairstream_eval.errors import InputError, listing, whole_number
from fairstream_eval.harness.settings.limits import parse_limits
from fairstream_eval.harness.settings.scoring import import_limits, import_metrics
from fairstream_eval.scores.group_sizes import has_labels
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.monitor.monitor import Monitor
from fairstream_eval.scores.performance import PERFORMANCE
from fairstream_eval.traces.trace import Trace

_REFUSED = {
    "changepoints": "it finds the start of a gap itself",
    "weight": "its error rate holds only if each row is one decision",
    "count": "aggregated rows do not tell in which order the decisions came",
}
_FEW_COMPARISONS = 30


def configure(parser: ArgumentParser) -> None:
    """Add the command's options to `parser`."""
    parser.epilog = "Exit status: 0 for no alarm, 1 for an alarm, or 2 for bad input."
    log_input.add_arguments(parser)
    add = parser.add_argument_group("the alarm").add_argument
    add(
        "--metric",
        metavar="NAME",
        action="extend",
        type=comma_separated,
        help="the gap metrics to watch, by name or as module:attr (demographic_parity)",
    )
    add("--limit", metavar="[METRIC=]VALUE", action="append", help="the largest fair gap (0.1)")
    add("--alpha", type=float, default=0.05, help="the chance of any false alarm (%(default)s)")
    add("--from-row", metavar="N", type=int, default=0, help="leave out the rows before this one")


def run(options: Namespace) -> int:
    """Watch the log that `options` name, and return the exit status."""
    for option, reason in _REFUSED.items():
        if getattr(options, option, None) is not None:
            raise InputError(f"the monitor takes no --{option}, because {reason}.")
    if not 0 < options.alpha < 1:
        raise InputError(f"--alpha must be a fraction between 0 and 1, not {options.alpha}.")
    limits = _limits(options)
    trace = log_input.read(options, growing=True)
    first = whole_number("--from-row", options.from_row, 0, len(trace))
    trace = replace(trace, warmup=max(first, trace.warmup))
    monitors = [
        Monitor(metric, limit, alpha=options.alpha / len(limits), protected=trace.protected)
        for metric, limit in limits.items()
    ]
    for monitor in monitors:
        if monitor.metric.needs_labels and not has_labels(replace(trace, warmup=0)):
            raise InputError(
                f"{monitor.metric.name} needs labels, and no row has one. Name them with --label."
            )
        monitor.update_trace(trace)
    for note in trace.notes:
        print(f"note: {note}")
    for monitor in monitors:
        print(f"{monitor.metric.name}: {monitor.alarm or _all_clear(monitor, trace)}")
    return int(any(monitor.alarm for monitor in monitors))


def _limits(options: Namespace) -> dict[Metric, float]:
    """Each metric that is named, with its own limit or else the one that names no metric."""
    given = import_limits(parse_limits(options.limit or ()))
    named = {metric: limit for (_, metric), limit in given.items() if metric}
    [(default_metric, default_limit)] = Limits().metrics.items()
    unnamed = options.metric or ([default_metric] if ("", "") in given or not given else [])
    general = given.get(("", ""), default_limit)
    limits = dict.fromkeys(import_metrics(unnamed) if unnamed else (), general) | named
    if any(scenario for scenario, _ in given) or limits.keys() & PERFORMANCE:
        raise InputError("the monitor watches gap metrics, as in --limit equal_fpr=0.1.")
    return {find_metric(metric): limit for metric, limit in limits.items()}


def _all_clear(monitor: Monitor, trace: Trace) -> str:
    text = f"No alarm in {len(trace) - trace.warmup:,} rows, at a limit of {monitor.limit:g}."
    if few := [group for group, count in monitor.comparisons.items() if count < _FEW_COMPARISONS]:
        text += (
            f" This says little about {listing(few)}, compared with neighbouring rows of another"
            f" group fewer than {_FEW_COMPARISONS} times."
        )
    return text
