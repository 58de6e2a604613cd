"""Checking the columns of a log, from memory or from a file, and encoding them as a trace."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.traces.classes import encode_classes
from fairstream_eval.traces.columns import (
    MAX_COLUMNS,
    MAX_SPELLINGS,
    MISSING,
    NO_IDENTIFIER,
    Column,
    Place,
    as_column,
    doubtful_names,
    require_few_values,
    tidy,
)
from fairstream_eval.traces.factors import CALENDAR, as_factor, find_strata
from fairstream_eval.traces.groups import (
    Bands,
    band_starts,
    find_groups,
    in_bands,
    require_unambiguous,
)
from fairstream_eval.traces.numbers import numbers_by_row
from fairstream_eval.traces.trace import NO_GROUP, NO_PREDICTION, Trace, check_changepoints

MissingGroups = Literal["error", "drop"]
Columns = ArrayLike | Mapping[str, ArrayLike]  # one column, or a table of them
MAX_EXPANDED_ROWS = 20_000_000
_SCALE_POINTS = 101  # a table by a score with so few values has a row for each, in each period
_LARGE_COUNT = 10  # with a smaller mean count, a table's rows are taken to be in order of time


def build_trace(
    labels: Column | None,
    predictions: Column | NDArray[Any],
    features: Sequence[Column],
    *,
    protected: object = None,
    pos_label: object = None,
    threshold: float | None = None,
    bands: Bands | None = None,
    changepoints: Iterable[int] | None = None,
    missing_groups: MissingGroups = "error",
    times: NDArray[Any] | None = None,
    ids: Column | None = None,
    weights: NDArray[Any] | None = None,
    counts: NDArray[Any] | None = None,
    harmful: bool | None = None,
    within: Sequence[Column | str] = (),
    reference: object = None,
    subgroups: Sequence[Column] = (),
) -> Trace:
    """Check and encode raw columns.

    Args:
        labels: The true classes. Any or all of them may be missing.
        predictions: The predicted classes or, with a threshold, scores as a column or an array.
            A row without one is not scored.
        features: The columns whose intersections are the groups.
        protected: The group that stands against the rest: a value, a range such as
            `{"below": 25}`, a tuple for an intersection, or a list that together is one group.
        pos_label: The positive one of two classes, or a list or range among any number of them.
        threshold: A score at or above it is a positive prediction.
        bands: The numbers at which new groups start, or such numbers by a column's heading.
        changepoints: The true change points, counted in the trace's rows.
        missing_groups: Whether a row without a group is an "error", or a row to "drop".
        times: A date or number for each row, by which the rows are sorted.
        ids: The person that each row is about. A row without one is a person of its own.
        weights: Each row's survey weight.
        counts: How many decisions each row stands for.
        harmful: Whether a positive prediction is bad news for the person.
        within: Columns, or words from `CALENDAR`, whose combinations are the strata.
        reference: The group that the others are compared with, given as `protected` is.
        subgroups: The columns to search for a subgroup that is harmed.
    """
    if missing_groups not in ("error", "drop"):
        raise unknown("missing_groups", missing_groups, ["error", "drop"])
    if not isinstance(harmful, bool | np.bool_ | None):
        raise InputError(f"harmful must be True, False or None, not {harmful!r:.80}.")
    arrays = {"time": times, "weights": weights, "counts": counts}
    strata_columns = [one for one in within if not isinstance(one, str)]
    _require_rows([labels, predictions, *features, ids, *strata_columns, *subgroups], arrays)
    place = (predictions if isinstance(predictions, Column) else features[0]).place
    if times is not None:
        _require(np.isfinite(times), times, "time", "a date or a number", place)
    if weights is not None:
        _require(np.isfinite(weights) & (weights >= 0), weights, "weight", "0 or more", place)
    if counts is not None:  # a row that counts 0 times must not add a group or a class
        _check_counts(counts, place)
        kept = np.flatnonzero(counts).astype(np.int32)
        counts = counts[kept].astype(np.int64)
        labels, predictions, times, ids, weights, *features = (
            _subset(one, kept) for one in (labels, predictions, times, ids, weights, *features)
        )
        within, subgroups = ([_subset(one, kept) for one in some] for some in (within, subgroups))
    if weights is not None and not weights.any():
        raise InputError("every weight is 0, so there are no rows to score.")

    trace = encode_classes(labels, predictions, pos_label, threshold)
    trace = _with_groups(trace, features, protected, reference, bands, missing_groups)
    n_rows = len(trace) if counts is None else int(counts.sum())
    trace = in_time_order(
        replace(
            trace if ids is None else _with_ids(trace, ids),
            times=times,
            strata=find_strata(within, times) if within else None,
            subgroup_columns=tuple(map(as_factor, subgroups)),
            weights=None if weights is None else weights.astype(float, copy=False),
            harmful=None if harmful is None else bool(harmful),
            changepoints=None if changepoints is None else check_changepoints(changepoints, n_rows),
        )
    )
    if counts is None:
        return trace
    trace = expanded(trace, counts if trace.source_rows is None else counts[trace.source_rows])
    return replace(trace, source_rows=kept[trace.source_rows])


def _subset(column: Any, rows: NDArray[Any]) -> Any:
    if column is None or isinstance(column, str):
        return column
    return column.subset(rows) if isinstance(column, Column) else column[rows]


def _require_rows(columns: Sequence[Any], arrays: dict[str, NDArray[Any] | None]) -> None:
    lengths = [
        (column.name, len(column.codes)) if isinstance(column, Column) else ("y_pred", len(column))
        for column in columns
        if column is not None
    ] + [(name, len(array)) for name, array in arrays.items() if array is not None]
    if len({length for _, length in lengths}) > 1:
        shown = ", ".join(f"{name} has {length:,}" for name, length in lengths)
        raise InputError(f"the inputs differ in length: {shown} rows.")
    if not lengths[0][1]:
        raise InputError("there are no rows to score.")


def _require(
    valid: NDArray[np.bool_], values: NDArray[Any], what: str, wanted: str, place: Place
) -> None:
    if not valid.all():
        row = int(valid.argmin())
        found = "missing" if np.isnan(values[row]) else f"{values[row]:g}"
        raise InputError(f"the {what} in {place(row)} is {found}. It must be {wanted}.")


def _check_counts(counts: NDArray[Any], place: Place) -> None:
    whole = np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))
    _require(whole, counts, "count", "a whole number of 0 or more", place)
    total = counts.sum(dtype=float)
    if not 0 < total <= MAX_EXPANDED_ROWS:
        raise InputError(
            f"the counts add up to {total:,.0f} rows, and from 1 to {MAX_EXPANDED_ROWS:,} are"
            " allowed. Divide larger counts by one factor, and round them. Give survey weights as"
            " weights."
        )


def _with_groups(
    trace: Trace,
    features: Sequence[Column],
    protected: object,
    reference: object,
    bands: Bands | None,
    missing_groups: MissingGroups,
) -> Trace:
    starts = band_starts([column.heading for column in features], protected, bands, reference)
    columns = [
        in_bands(raw, cuts) if cuts else _named_groups(raw)
        for raw, cuts in zip(features, starts, strict=True)
    ]
    for column in columns if missing_groups == "error" else ():
        if column.codes.min() == MISSING:
            raise InputError(
                f"{column.name} has a missing value in {column.where(MISSING)}. To leave such rows"
                " out, give missing_groups='drop' to score or read_log, or --missing-groups=drop"
                " on the command line."
            )
    grouping = find_groups(columns, protected, reference)
    require_unambiguous(grouping, " and ".join(column.name for column in columns))
    groups = grouping.codes([column.codes for column in columns])
    notes = [note for column in columns for note in (*column.notes, *doubtful_names(column))]
    if (ungrouped := groups == NO_GROUP).any():
        trace.predictions[ungrouped] = NO_PREDICTION
        notes.append(f"{np.count_nonzero(ungrouped):,} rows without a group were left out")
    return replace(
        trace,
        groups=groups,
        group_names=grouping.names,
        protected=grouping.protected,
        reference=grouping.reference,
        notes=(*trace.notes, *notes),
    )


def _named_groups(raw: Column) -> Column:
    require_few_values(raw)
    column = tidy(raw)
    names = sorted(map(str, column.values))
    positions = [names.index(str(value)) for value in column.values]
    return replace(column, codes=column.translate(positions, MISSING, np.int16), values=names)


def _with_ids(trace: Trace, ids: Column) -> Trace:
    """Identifiers are compared as they stand, since "aB" and "Ab" can be two people."""
    codes = ids.codes.astype(np.int32)
    texts = (str(value).strip().lower() for value in ids.values)
    blank = [code for code, text in enumerate(texts) if text in NO_IDENTIFIER]
    unknown_rows = np.flatnonzero(np.isin(codes, [MISSING, *blank]) if blank else codes == MISSING)
    if not len(unknown_rows):
        return replace(trace, ids=codes)
    codes[unknown_rows] = codes.max() + 1 + np.arange(len(unknown_rows))
    note = f"{len(unknown_rows):,} rows have no value in {ids.name}, and count as one person each"
    return replace(trace, ids=codes, notes=(*trace.notes, note))


def in_time_order(trace: Trace) -> Trace:
    """The rows by ascending time. Rows of equal time keep their order."""
    times = trace.times
    if times is None or (times[:-1] <= times[1:]).all():
        return trace
    note = "the rows were put in order of time, and are numbered in that order"
    return take_rows(trace, np.argsort(times, kind="stable").astype(np.int32), note)


def expanded(trace: Trace, counts: NDArray[np.int64]) -> Trace:
    """Each row as often as its count says. The change points count the resulting rows.

    Scoring would take consecutive copies for one person, and their true order is unknown. So they
    are shuffled within each period, or all together if the table has no periods.
    """
    rows = np.repeat(np.arange(len(trace), dtype=np.int32), counts)
    first_copies, starts = np.cumsum(counts) - counts, _period_starts(trace, counts)
    edges = {0, *first_copies[starts].tolist(), *(trace.changepoints or ()), len(rows)}
    random = np.random.RandomState(0)  # unlike a Generator, it is the same in every NumPy version
    for start, stop in pairwise(sorted(edges)):
        random.shuffle(rows[start:stop])
    note = f"{len(trace):,} rows with counts were expanded to {len(rows):,}, and are numbered so"
    if not len(starts):
        note += ". They do not come period after period, so they are pooled"
    elif trace.times is None and len(starts) > 1:
        note += (
            f". They are read as {len(starts):,} periods, each of which ends where a kind of row"
            " comes again. If those are no periods, name their column with within"
        )
    return take_rows(trace, rows, note)


def _period_starts(trace: Trace, counts: NDArray[np.int64]) -> list[int] | NDArray[Any]:
    """The first row of each period. There are none if the table has another order."""
    if trace.times is not None:
        return np.flatnonzero(np.append(True, trace.times[1:] != trace.times[:-1]))
    labels = trace.labels if trace.labelled is None else np.where(trace.labelled, trace.labels, 2)
    kinds = (trace.groups.astype(np.int16) * 3 + labels) * 3 + trace.predictions
    if trace.probabilities is not None:
        scores, levels = np.unique(trace.probabilities, return_inverse=True)
        if len(scores) <= _SCALE_POINTS:
            kinds = kinds * np.int32(_SCALE_POINTS) + levels
    starts, steps = [0, *_first_repeats(kinds.tolist())], np.diff(counts)
    by_count = len(starts) > 1 and steps.any() and ((steps <= 0).all() or (steps >= 0).all())
    # Were these true periods, the commonest kind of row would be in each.
    broken = len(starts) > np.bincount(kinds - kinds.min()).max()
    return [] if by_count or (broken and counts.mean() >= _LARGE_COUNT) else starts


def _first_repeats(kinds: Sequence[object]) -> Iterator[int]:
    """One period has each kind of row once, so a kind that comes again starts the next."""
    seen: set[object] = set()
    for row, kind in enumerate(kinds):
        if kind in seen:
            seen.clear()
            yield row
        seen.add(kind)


def take_rows(trace: Trace, rows: NDArray[np.int32], note: str) -> Trace:
    """The trace of these `rows`, with a `note` that says why they moved."""
    moved: Any = {k: v[rows] for k, v in vars(trace).items() if isinstance(v, np.ndarray)}
    return replace(
        trace,
        **{"source_rows": rows} | moved,
        strata=trace.strata and replace(trace.strata, codes=trace.strata.codes[rows]),
        subgroup_columns=tuple(replace(f, codes=f.codes[rows]) for f in trace.subgroup_columns),
        notes=(*trace.notes, note),
    )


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
            f"{name} has {values[code]!r:.80} in {column.where(code)}. Give numbers, dates, or text"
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
    if (len(table) if isinstance(table, Mapping) else math.prod(shape[1:])) > MAX_COLUMNS:
        raise InputError(f"{name} has over {MAX_COLUMNS} columns. Is it transposed?")
    if isinstance(table, Mapping) or (hasattr(table, "iloc") and len(shape) == 2):
        columns = [(f"{name}[{key!r:.80}]", str(key), column) for key, column in table.items()]
    elif hasattr(table, "get_columns"):  # a polars frame
        columns = [(f"{name}[{one.name!r:.80}]", one.name, one) for one in table.get_columns()]
    elif len(shape) == 2 and shape[1] > 1 and (array := np.asanyarray(table)).shape == shape:
        columns = [(f"{name}[:, {i}]", str(i), array[:, i]) for i in range(shape[1])]
    else:
        columns = []
    return columns or [(name, str(getattr(table, "name", None) or name), table)]
