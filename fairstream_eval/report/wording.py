"""How every report writes numbers, names and stretches of rows."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.performance import Measure
from fairstream_eval.traces.trace import Trace

UNDEFINED = "n/a"


def number(value: float, digits: int = 3, sign: str = "") -> str:
    return UNDEFINED if math.isnan(value) else f"{value:{sign}z.{digits}f}"


def bounds(low: float, high: float, digits: int = 3, sign: str = "") -> str:
    """An interval, or nothing if there is none."""
    return "" if math.isnan(low) else f"[{number(low, digits, sign)}, {number(high, digits, sign)}]"


def limit_text(limit: float) -> str:
    return f"{limit:.2f}" if round(limit, 2) == limit else f"{limit:g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tally(statuses: Iterable[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(statuses).items())


def metric_name(metric: str) -> str:
    return metric.replace("_", " ").replace("fpr", "FPR").replace("roc auc", "ROC AUC")


def group_name(name: str) -> str:
    """A group that is coded as a number would read as a figure."""
    return f"group {name}" if name.lstrip("-").replace(".", "").isdigit() else name


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def definitions(metrics: Iterable[Metric | Measure]) -> list[str]:
    return [f"{capitalised(metric_name(m.name))}: {m.description}" for m in metrics]


def status_word(status: str) -> str:
    return status if status in ("passed", "scored") else status.upper()


def limit_word(metric: Metric | Measure) -> str:
    return "floor" if metric.higher_is_better else "limit"


def one_line(text: str) -> str:
    """On one line, with control characters spelt out so that no terminal acts on them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_block(text: str) -> str:
    return "\n".join(map(one_line, text.expandtabs().splitlines()))


def moment(trace: Trace, row: int) -> str:
    """A row's date or time, no finer than the length of the stream calls for."""
    times: Any = trace.times
    if times.dtype.kind != "M":
        return f"{times[row]:.15g}" if times.dtype.kind == "f" else str(times[row])
    hours = (times[-1] - times[0]) / np.timedelta64(1, "h")
    unit: Any = "D" if hours > 24 * 30 else "m" if hours > 2 else "s"
    return str(np.datetime_as_string(times[row], unit)).replace("T", " ")


def row_range(trace: Trace, start: int, stop: int) -> str:
    """The first and last row, with their dates if the rows have any."""
    rows = f"{start:,}-{stop - 1:,}"
    if trace.times is None:
        return rows
    return f"{rows} ({moment(trace, start)} to {moment(trace, stop - 1)})"
