"""Checking the columns of a log, wherever they come from, and encoding them as a trace."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.traces.columns import MISSING, Column, intersect
from fairstream_eval.traces.spelling import NO_VALUE, alike, blanks, canonical, plain, tidy
from fairstream_eval.traces.trace import MAX_GROUPS, NO_PREDICTION, Trace, check_changepoints

MissingGroups = Literal["error", "drop"]
MAX_SPELLINGS = 1_000  # in one column, which is then refused without a look at each


def build_trace(
    labels: Column,
    predictions: Column,
    features: Sequence[Column],
    *,
    protected: object = None,
    pos_label: object = None,
    changepoints: Iterable[int] | None = None,
    missing_groups: MissingGroups = "error",
) -> Trace:
    """The groups are the intersections of `features`. A row with no prediction is not scored."""
    columns = (labels, predictions, *features)
    n_rows = len(labels.codes)
    if any(len(column.codes) != n_rows for column in columns):
        lengths = ", ".join(f"{column.name} has {len(column.codes):,}" for column in columns)
        raise InputError(f"the inputs differ in length: {lengths} rows.")
    if not n_rows:
        raise InputError("there are no rows to score.")
    if missing_groups not in ("error", "drop"):
        raise unknown("missing_groups", missing_groups, ["error", "drop"])
    for column in columns:
        if len(column.values) > MAX_SPELLINGS:
            raise too_many(column.name, column.values)
    features = [tidy(column, spell=_group_key) for column in features]
    absent = blanks(labels.values)
    labels, predictions = tidy(labels, absent), tidy(predictions, absent)
    _require_values(labels, "Every row needs a label.")
    for column in features if missing_groups == "error" else ():
        _require_values(
            column,
            "To leave such rows out, give missing_groups='drop' to score or read_log,"
            " or --missing-groups=drop on the command line.",
        )

    groups = intersect(features)
    positive = _positive_class(labels, predictions, pos_label)
    accepted = _is_class(predictions, positive, np.int8)
    group_codes, group_names = _encode_groups(groups)
    notes = [
        f"{value!r} in {column.name} is taken for a group's name, not for a missing value"
        for column in features
        for value in column.values
        if plain(value) in NO_VALUE
    ]
    if missing_groups == "drop" and (ungrouped := groups.codes == MISSING).any():
        accepted[ungrouped] = NO_PREDICTION
        notes.append(f"{np.count_nonzero(ungrouped):,} rows without a group were left out")
    return Trace(
        groups=group_codes,
        labels=_is_class(labels, positive, np.bool_),
        predictions=accepted,
        group_names=group_names,
        protected=None if protected is None else find_group(protected, group_names, groups.name),
        changepoints=None if changepoints is None else check_changepoints(changepoints, n_rows),
        notes=tuple(notes),
    )


def too_many(name: str, values: Sequence[object]) -> InputError:
    return InputError(
        f"{name} has over {MAX_SPELLINGS:,} different values, such as {listing(values[:3])}."
        " If these are probabilities, apply a threshold first. Put a continuous attribute into"
        " bands."
    )


def find_group(protected: object, names: Sequence[str], where: str) -> str:
    """The protected group's name, however it is spelt. A tuple names an intersection."""
    parts = protected if isinstance(protected, tuple | list) else [protected]
    found = alike(" & ".join(map(str, parts)), names)
    if len(found) != 1:
        raise InputError(
            f"the protected group {protected!r} never occurs in {where},"
            f" whose values are {listing(names)}."
        )
    if len(twins := [name for name in names if plain(name) == plain(names[found[0]])]) > 1:
        raise InputError(
            f"the protected group {protected!r} is ambiguous: {where} has {listing(twins)}."
            " Spell them alike if they are one group, and rename one if they are two."
        )
    return names[found[0]]


def _group_key(value: object) -> str:
    """A single letter is a code, and a program may use both "a" and "A"."""
    text = str(value)
    return text if len(text) == 1 and text.isalpha() else plain(text)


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
        rarest = min(reversed(classes.values()), key=lambda code: sizes[code])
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
