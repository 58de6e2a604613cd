"""Checking the columns of a log, wherever they come from, and encoding them as a trace."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.traces.classes import encode_classes
from fairstream_eval.traces.columns import MISSING, Column, Place, require_few_values
from fairstream_eval.traces.factors import as_factor, find_strata
from fairstream_eval.traces.groups import Bands, band_starts, find_groups, require_unambiguous
from fairstream_eval.traces.ordering import MAX_EXPANDED_ROWS, expanded, in_time_order
from fairstream_eval.traces.selection import in_bands
from fairstream_eval.traces.spelling import NO_IDENTIFIER, doubtful_names, tidy
from fairstream_eval.traces.trace import NO_GROUP, NO_PREDICTION, Trace, check_changepoints

MissingGroups = Literal["error", "drop"]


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
        raise InputError(f"harmful must be True, False or None, not {harmful!r}.")
    arrays = {"time": times, "weights": weights, "counts": counts}
    strata_columns = [one for one in within if not isinstance(one, str)]
    _require_rows([labels, predictions, *features, ids, *strata_columns, *subgroups], arrays)
    place = (predictions if isinstance(predictions, Column) else features[0]).place
    if times is not None:
        _require(np.isfinite(times), times, "time", "a date or a number", place)
    if weights is not None:
        _require(np.isfinite(weights) & (weights >= 0), weights, "weight", "0 or more", place)
        if not weights.any():
            raise InputError("every weight is 0, so there are no rows to score.")
    if counts is not None:  # a row that counts 0 times must not add a group or a class
        _check_counts(counts, place)
        kept = np.flatnonzero(counts).astype(np.int32)
        counts = counts[kept].astype(np.int64)
        labels, predictions, times, ids, weights, *features = (
            _subset(one, kept) for one in (labels, predictions, times, ids, weights, *features)
        )
        within, subgroups = ([_subset(one, kept) for one in some] for some in (within, subgroups))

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
    unknown_rows = np.flatnonzero(np.isin(codes, [MISSING, *blank], kind="sort"))
    if not len(unknown_rows):
        return replace(trace, ids=codes)
    codes[unknown_rows] = codes.max() + 1 + np.arange(len(unknown_rows))
    note = f"{len(unknown_rows):,} rows have no value in {ids.name}, and count as one person each"
    return replace(trace, ids=codes, notes=(*trace.notes, note))
