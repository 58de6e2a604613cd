"""How every report writes numbers, names and stretches of rows."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.performance import Measure
from fairstream_eval.text_table import one_line
from fairstream_eval.traces.trace import Trace

UNDEFINED = "n/a"
_MOST_JOINED = 72


def number(value: float, digits: int = 3, sign: str = "") -> str:
    return UNDEFINED if math.isnan(value) else f"{value:{sign}z.{digits}f}"


def bounds(low: float, high: float, digits: int = 3, sign: str = "") -> str:
    """An interval, or nothing if there is none."""
    return "" if math.isnan(low) else f"[{number(low, digits, sign)}, {number(high, digits, sign)}]"


def limit_text(limit: float) -> str:
    return f"{limit:.2f}" if round(limit, 2) == limit else f"{limit:g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def metric_name(metric: str) -> str:
    return metric.replace("_", " ").replace("fpr", "FPR").replace("roc auc", "ROC AUC")


def group_name(name: str) -> str:
    """A group that is coded as a number would read as a figure, and `no` as a word."""
    coded = re.fullmatch(r"-?[\d.]+|yes|no|true|false", name, re.IGNORECASE)
    return f"group {name}" if coded else name


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def definitions(metrics: Iterable[Metric | Measure]) -> list[str]:
    lines = (f"{capitalised(metric_name(m.name))}: {m.description}" for m in metrics)
    return list(dict.fromkeys(lines))


def status_word(status: str) -> str:
    return status if status in ("passed", "scored") else status.upper()


def limit_word(metric: Metric | Measure) -> str:
    return "floor" if metric.higher_is_better else "limit"


def printable_block(text: str) -> str:
    return "\n".join(map(one_line, text.expandtabs().splitlines()))


def joined(names: Sequence[str]) -> str:
    """As in "a, b and c". A list that no one would read to its end is cut short."""
    if len(names) > _MOST_JOINED:
        names = [*names[:_MOST_JOINED], f"{len(names) - _MOST_JOINED:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def time_unit(trace: Trace) -> Any:
    """NumPy's unit for a trace's dates: no finer than the length of the stream calls for."""
    times: Any = trace.times
    hours = (times[-1] - times[0]) / np.timedelta64(1, "h")
    return "D" if hours > 24 * 30 else "m" if hours > 2 else "s"


def moment(trace: Trace, row: int) -> str:
    """A row's date or time."""
    times: Any = trace.times
    if times.dtype.kind != "M":
        return f"{times[row]:.15g}" if times.dtype.kind == "f" else str(times[row])
    return str(np.datetime_as_string(times[row], time_unit(trace))).replace("T", " ")


def row_range(trace: Trace, start: int, stop: int) -> str:
    """The first and last row, with their dates if the rows have any."""
    rows = f"{start:,}-{stop - 1:,}"
    if trace.times is None:
        return rows
    return f"{rows} ({' to '.join(dict.fromkeys([moment(trace, start), moment(trace, stop - 1)]))})"
