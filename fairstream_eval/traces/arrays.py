"""Lists, arrays, Series and tables as a trace."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.traces.columns import MISSING, Column, as_column
from fairstream_eval.traces.encoding import build_trace
from fairstream_eval.traces.trace import Trace


def trace_from_arrays(y_true: Any, y_pred: Any, sensitive_features: Any, **options: Any) -> Trace:
    """A table of sensitive features, or a tuple for each row, gives their intersections."""
    features = _by_column("sensitive_features", sensitive_features)
    given = [("y_true", y_true), ("y_pred", y_pred), *features]
    require_same_index(given)
    labels, predictions, *groups = (as_column(name, data) for name, data in given)
    parts = [part for column in groups for part in untupled(column)]
    return build_trace(labels, predictions, parts, **options)


def require_same_index(given: list[tuple[str, Any]]) -> None:
    indexed = [(name, data.index) for name, data in given if hasattr(data, "iloc")]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise InputError(
                f"{indexed[0][0]} and {name} have different indexes, so their rows may not match."
                " Align them, or pass .to_numpy() to match by position."
            )


def untupled(column: Column) -> list[Column]:
    """A column of tuples as one column for each position. Any other stays as it is."""
    values: Any = column.values
    widths = {len(value) if isinstance(value, tuple) else 0 for value in values}
    if len(widths) != 1 or 0 in widths:
        return [column]
    parts = (as_column(column.name, part) for part in zip(*values, strict=True))
    return [
        replace(column, codes=column.translate(p.codes.tolist(), MISSING, np.intp), values=p.values)
        for p in parts
    ]


def _by_column(name: str, table: Any) -> list[tuple[str, Any]]:
    shape: tuple[int, ...] = getattr(table, "shape", ())
    if isinstance(table, Mapping) or (hasattr(table, "iloc") and len(shape) == 2):
        columns = [(f"{name}[{key!r}]", column) for key, column in table.items()]
    elif len(shape) == 2 and shape[1] > 1 and (array := np.asanyarray(table)).shape == shape:
        columns = [(f"{name}[:, {index}]", array[:, index]) for index in range(shape[1])]
    else:
        columns = []
    return columns or [(name, table)]
