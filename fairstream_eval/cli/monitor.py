"""`fairstream monitor`: the alarm over a growing log, which is read from its start every time."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from fairstream_eval.cli import comma_separated, log_input
from fairstream_eval.errors import InputError, listing, whole_number
from fairstream_eval.harness.limits import parse_limits
from fairstream_eval.harness.score_options import ScoreOptions
from fairstream_eval.harness.scoring import Scoring
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.monitor.monitor import Monitor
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
        _require_usable(trace, monitor.metric)
        monitor.update_trace(trace)
    for note in trace.notes:
        print(f"note: {note}")
    for monitor in monitors:
        print(f"{monitor.metric.name}: {monitor.alarm or _all_clear(monitor, trace)}")
    return int(any(monitor.alarm for monitor in monitors))


def _limits(options: Namespace) -> dict[Metric, float]:
    given = {"": 0.1} if options.metric or not options.limit else {}
    given |= parse_limits(options.limit or ())
    scoring = Scoring(ScoreOptions(metrics=options.metric, limits=given))
    limits = scoring.limits_on()
    if limits is None or scoring.limited_scenarios or "balanced_accuracy" in given:
        raise InputError("the monitor's limits are for gap metrics, as in --limit equal_fpr=0.1.")
    by_name = {
        metric.name: metric for metric in map(find_metric, options.metric and scoring.metrics or ())
    }
    by_name |= {metric.name: metric for metric in scoring.metrics if isinstance(metric, Metric)}
    return {find_metric(by_name.get(name, name)): limit for name, limit in limits.metrics.items()}


def _require_usable(trace: Trace, metric: Metric) -> None:
    if metric.needs_labels and trace.labelled is not None and not trace.labelled.any():
        raise InputError(f"{metric.name} needs labels, and no row has one. Name them with --label.")


def _all_clear(monitor: Monitor, trace: Trace) -> str:
    text = f"No alarm in {len(trace) - trace.warmup:,} rows, at a limit of {monitor.limit:g}."
    if few := [group for group, count in monitor.comparisons.items() if count < _FEW_COMPARISONS]:
        text += (
            f" This says little about {listing(few)}, compared with neighbouring rows of another"
            f" group fewer than {_FEW_COMPARISONS} times."
        )
    return text
