"""From a user's labels, predictions and groups to a checked trace."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.columns import MISSING, Column, as_column, intersect
from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.trace import MAX_GROUPS, NO_PREDICTION, Trace, check_changepoints

MissingGroups = Literal["error", "drop"]


def trace_from_arrays(y_true: Any, y_pred: Any, sensitive_features: Any, **options: Any) -> Trace:
    """Lists, arrays or Series as a trace. A table of sensitive features gives intersections."""
    given = {"y_true": y_true, "y_pred": y_pred, "sensitive_features": sensitive_features}
    indexed = [(name, data.index) for name, data in given.items() if hasattr(data, "iloc")]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise InputError(
                f"{indexed[0][0]} and {name} have different indexes, so their rows may not match."
                " Align them, or pass .to_numpy() to match by position."
            )
    table = len(getattr(sensitive_features, "shape", ())) == 2 and sensitive_features.shape[1]
    features = np.asarray(sensitive_features).T if table else [sensitive_features]
    groups = intersect([as_column("sensitive_features", feature) for feature in features])
    return build_trace(as_column("y_true", y_true), as_column("y_pred", y_pred), groups, **options)


def build_trace(
    labels: Column,
    predictions: Column,
    groups: Column,
    *,
    protected: object = None,
    pos_label: object = None,
    changepoints: Iterable[int] | None = None,
    missing_groups: MissingGroups = "error",
) -> Trace:
    """Check and encode three columns. A row with no prediction is kept, but is not scored."""
    columns = (labels, predictions, groups)
    n_rows = len(labels.codes)
    if any(len(column.codes) != n_rows for column in columns):
        lengths = ", ".join(f"{column.name} has {len(column.codes):,}" for column in columns)
        raise InputError(f"the inputs differ in length: {lengths} rows.")
    if not n_rows:
        raise InputError("there are no rows to score.")
    if missing_groups not in ("error", "drop"):
        raise unknown("missing_groups", missing_groups, ["error", "drop"])
    _require_values(labels, "Every row needs a label.")
    if missing_groups == "error":
        _require_values(
            groups,
            "To leave such rows out, use missing_groups='drop' in Python"
            " or --missing-groups=drop on the command line.",
        )

    positive = _positive_class(labels, predictions, pos_label)
    accepted = _is_class(predictions, positive, np.int8)
    group_codes, group_names = _encode_groups(groups)
    notes = []
    if missing_groups == "drop" and (ungrouped := groups.codes == MISSING).any():
        accepted[ungrouped] = NO_PREDICTION
        notes.append(f"{np.count_nonzero(ungrouped):,} rows without a group were left out")
    return Trace(
        groups=group_codes,
        labels=_is_class(labels, positive, np.bool_),
        predictions=accepted,
        group_names=group_names,
        protected=None if protected is None else _find_group(protected, group_names, groups.name),
        changepoints=None if changepoints is None else check_changepoints(changepoints, n_rows),
        notes=tuple(notes),
    )


def canonical(value: object) -> float | str:
    """One spelling for 1, 1.0, "1", True and "TRUE", and for text in any letter case."""
    text = str(value).strip().casefold().replace("\N{MINUS SIGN}", "-")
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text


def _require_values(column: Column, advice: str) -> None:
    if column.codes.min() == MISSING:
        raise InputError(f"{column.name} has a missing value in {column.where(MISSING)}. {advice}")


def _is_class(column: Column, positive: float | str, dtype: type) -> NDArray[Any]:
    matches = [canonical(value) == positive for value in column.values]
    return column.translate(matches, NO_PREDICTION, dtype)


def _classes(column: Column) -> dict[float | str, int]:
    """The column's one or two classes, each with the code of a value that spells it."""
    classes: dict[float | str, int] = {}
    for code, value in enumerate(column.values):
        spelling = canonical(value)
        if isinstance(spelling, float) and not spelling.is_integer():
            raise InputError(
                f"{column.name} has {value!r} in {column.where(code)}, which is not a class"
                " label. If these are probabilities, apply a threshold first."
            )
        classes.setdefault(spelling, code)
    if len(classes) > 2:
        sizes = np.bincount(column.codes[column.codes != MISSING])
        rarest = min(classes.values(), key=lambda code: sizes[code])
        raise InputError(
            f"{column.name} has a third value, {column.values[rarest]!r}, in"
            f" {column.where(rarest)}. Two classes are allowed, and it holds"
            f" {listing((column.values[code] for code in classes.values()), most=6)}."
        )
    return classes


def _positive_class(labels: Column, predictions: Column, pos_label: object) -> float | str:
    true_classes, predicted_classes = _classes(labels), _classes(predictions)
    positive = canonical(1 if pos_label is None else pos_label)
    if positive == 1 and all(
        classes.keys() <= {0, 1} or classes.keys() <= {-1, 1}
        for classes in (true_classes, predicted_classes)
    ):
        return positive
    seen = {spelling: labels.values[code] for spelling, code in true_classes.items()}
    for spelling, code in predicted_classes.items():
        seen.setdefault(spelling, predictions.values[code])
        if len(seen) > 2:
            raise InputError(
                f"{predictions.name} has a third value, {predictions.values[code]!r}, in"
                f" {predictions.where(code)}: {labels.name} holds {listing(labels.values)}."
            )
    if pos_label is None:
        raise InputError(
            f"the labels are {listing(seen.values())}: say which is the positive label"
            " (pos_label in Python, --positive on the command line)."
        )
    if positive not in seen and len(seen) == 2:
        raise InputError(
            f"the positive label {pos_label!r} never occurs."
            f" The labels are {listing(seen.values())}."
        )
    return positive


def _encode_groups(groups: Column) -> tuple[NDArray[np.uint8], tuple[str, ...]]:
    if not 0 < len(groups.values) <= MAX_GROUPS:
        raise InputError(
            f"{groups.name} has {len(groups.values):,} groups, and from 1 to {MAX_GROUPS} are"
            " allowed. Put a continuous attribute into bands first."
        )
    spellings = [str(value) for value in groups.values]
    names = tuple(sorted(set(spellings)))
    return groups.translate([names.index(name) for name in spellings], 0, np.uint8), names


def _find_group(protected: object, names: tuple[str, ...], column_name: str) -> str:
    if str(protected) in names:
        return str(protected)
    alike = [name for name in names if canonical(name) == canonical(protected)]
    if len(alike) != 1:
        raise InputError(
            f"the protected group {protected!r} never occurs in {column_name},"
            f" whose values are {listing(names)}."
        )
    return alike[0]
