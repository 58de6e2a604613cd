"""Lists, arrays, Series and tables as a trace."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.traces.columns import MAX_SPELLINGS, MISSING, Column, as_column
from fairstream_eval.traces.encoding import build_trace
from fairstream_eval.traces.factors import CALENDAR
from fairstream_eval.traces.numbers import numbers_by_row
from fairstream_eval.traces.trace import Trace

Columns = ArrayLike | Mapping[str, ArrayLike]  # one column, or a table of them


def trace_from_arrays(
    y_true: ArrayLike | None,
    y_pred: ArrayLike,
    sensitive_features: Columns,
    *,
    time: ArrayLike | None = None,
    ids: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    within: Columns | None = None,
    subgroups: Columns | None = None,
    **options: Any,
) -> Trace:
    """Check and encode a log that is held in memory.

    Args:
        y_true: The true classes, if any are known.
        y_pred: The predicted classes, or scores if there is a threshold.
        sensitive_features: Each row's group. A table, a dict of columns or a tuple for each row
            gives the intersections.
        time: A number, a date or ISO text for each row. Zoned times are converted to UTC.
        ids: The person that each row is about.
        weights: Each row's survey weight.
        counts: How many decisions each row stands for.
        within: One or more columns of strata, or calendar periods by name.
        subgroups: The columns to search for a subgroup that is harmed.
        **options: The other options of `build_trace`.
    """
    features = _by_column("sensitive_features", sensitive_features)
    words: list[Any] = [within] if isinstance(within, str) else []
    if isinstance(within, list | tuple) and all(type(w) is str and w in CALENDAR for w in within):
        words = list(within)
    strata = [] if words or within is None else _by_column("within", within)
    searched = [] if subgroups is None else _by_column("subgroups", subgroups)
    extras = {"time": time, "ids": ids, "weights": weights, "counts": counts}
    named = [(name, data) for name, _, data in (*features, *strata, *searched)]
    require_same_index([("y_true", y_true), ("y_pred", y_pred), *named, *extras.items()])
    scored = options.get("threshold") is not None
    return build_trace(
        None if y_true is None else as_long_column("y_true", y_true),
        as_numbers("y_pred", y_pred) if scored else as_long_column("y_pred", y_pred),
        _encoded(features),
        times=None if time is None else as_times("time", time),
        ids=None if ids is None else _identifiers(ids),
        weights=None if weights is None else as_numbers("weights", weights),
        counts=None if counts is None else as_numbers("counts", counts),
        within=words or _encoded(strata),
        subgroups=_encoded(searched),
        **options,
    )


def _encoded(columns: list[tuple[str, str, Any]]) -> list[Column]:
    whole = (replace(as_long_column(name, data), heading=head) for name, head, data in columns)
    return [part for column in whole for part in untupled(column)]


def as_numbers(name: str, data: Any) -> NDArray[Any]:
    """A new array with each row's number, or NaN where it is missing."""
    array = _plain_array(data, "biuf")
    return numbers_by_row(as_column(name, data)) if array is None else array.copy()


def as_times(name: str, data: Any) -> NDArray[Any]:
    """A new array with each row's number, or its date and time in UTC."""
    if (array := _plain_array(data, "iufM")) is not None:
        return array.astype("datetime64[us]") if array.dtype.kind == "M" else array.copy()
    import pandas as pd

    if isinstance(getattr(data, "dtype", None), pd.DatetimeTZDtype):
        return as_times(name, pd.DatetimeIndex(data).tz_convert(None))
    column = as_column(name, data)
    values = [v.start_time if isinstance(v, pd.Period) else v for v in column.values]
    if all(isinstance(value, int | float) for value in values):
        complete = column.codes.min(initial=0) != MISSING
        return np.array(values)[column.codes] if complete else numbers_by_row(column)
    dates = pd.to_datetime(np.fromiter(values, object), format="ISO8601", utc=True, errors="coerce")
    if dates.hasnans:
        code = int(dates.isna().argmax())
        raise InputError(
            f"{name} has {values[code]!r} in {column.where(code)}. Give numbers, dates, or text"
            " such as 2024-12-31 23:59. pandas.to_datetime reads other spellings."
        )
    known = as_times(name, dates)
    return np.append(known, np.array("NaT", known.dtype))[column.codes]


def require_same_index(given: list[tuple[str, Any]]) -> None:
    """Refuse pandas objects whose rows would be matched by position against their indexes."""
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
    if not len(values) or not isinstance(values[0], tuple):
        return [column]
    widths = {len(value) if isinstance(value, tuple) else 0 for value in values}
    if len(widths) != 1 or 0 in widths:
        return [column]
    parts = (as_column(column.name, part) for part in zip(*values, strict=True))
    return [
        replace(
            column,
            codes=column.translate(part.codes.tolist(), MISSING, np.int32),
            values=part.values,
            heading=str(position),
        )
        for position, part in enumerate(parts)
    ]


def _plain_array(data: Any, kinds: str) -> NDArray[Any] | None:
    """The data as one row of NumPy's own values, if it has one of these kinds of type."""
    dtype = getattr(data, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in kinds and not np.ma.isMaskedArray(data):
        return np.asarray(data) if data.ndim == 1 else None
    return None


def as_long_column(name: str, data: Any) -> Column:
    """As `as_column`, but a measurement keeps a value for each row, which is far quicker."""
    array = _plain_array(data, "iufM")
    if array is None or len(np.unique(array[: 10 * MAX_SPELLINGS])) <= MAX_SPELLINGS:
        return as_column(name, data)
    return Column(name, np.arange(len(array), dtype=np.int32), cast(Sequence[float], array))


def _identifiers(data: Any) -> Column:
    array = _plain_array(data, "iuf")
    if array is None:
        return as_column("ids", data)
    if array.dtype.kind != "f" and len(array) and int(array.max()) - int(array.min()) < len(array):
        return Column("ids", np.subtract(array, array.min(), dtype=np.int32, casting="unsafe"), ())
    import pandas as pd

    return Column("ids", pd.factorize(array)[0], ())  # numbers need no look at their spelling


def _by_column(name: str, table: Any) -> list[tuple[str, str, Any]]:
    """Each column's name in messages, its heading and its data."""
    shape: tuple[int, ...] = getattr(table, "shape", ())
    if isinstance(table, Mapping) or (hasattr(table, "iloc") and len(shape) == 2):
        columns = [(f"{name}[{key!r}]", str(key), column) for key, column in table.items()]
    elif hasattr(table, "get_columns"):  # a polars frame
        columns = [(f"{name}[{one.name!r}]", one.name, one) for one in table.get_columns()]
    elif len(shape) == 2 and shape[1] > 1 and (array := np.asanyarray(table)).shape == shape:
        columns = [(f"{name}[:, {i}]", str(i), array[:, i]) for i in range(shape[1])]
    else:
        columns = []
    return columns or [(name, str(getattr(table, "name", None) or name), table)]
