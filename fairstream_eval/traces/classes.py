"""From labels, predictions and scores to the positive class and the rest."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing
from fairstream_eval.traces.columns import MISSING, Column, require_few_values
from fairstream_eval.traces.numbers import numbers_by_row
from fairstream_eval.traces.selection import finite_number, in_range, is_list, parse_range, select
from fairstream_eval.traces.spelling import canonical, no_class, tidy
from fairstream_eval.traces.trace import NO_PREDICTION, Trace

Class = float | str  # as `canonical` spells it
_TELLING_ROWS = 100  # if so many scores all lie on one side, the threshold is on another scale


def encode_classes(
    labels: Column | None,
    predictions: Column | NDArray[Any],
    pos_label: object,
    threshold: float | None,
) -> Trace:
    """A trace whose rows have no groups yet. The arguments are those of `build_trace`."""
    predicted = predictions if threshold is None and isinstance(predictions, Column) else None
    given = [column for column in (labels, predicted) if column is not None]
    for column in given:
        require_few_values(column)
    absent = no_class(given[0].values if given else (), two_classes=not _names_several(pos_label))
    labels, predicted = (column and tidy(column, absent) for column in (labels, predicted))
    is_positive = _positive_rule(labels, predicted, pos_label)
    if predicted is not None:
        scores, accepted = None, predicted.translate(is_positive(predicted), NO_PREDICTION, np.int8)
    elif threshold is None:
        raise InputError("the predictions are scores, so give a threshold.")
    else:
        scores = numbers_by_row(predictions) if isinstance(predictions, Column) else predictions
        accepted = _apply_threshold(scores, threshold)
    positive = labelled = np.zeros(len(accepted), bool)
    if labels is not None:
        positive = labels.translate(is_positive(labels), False, np.bool_)
        labelled = labels.codes != MISSING
    notes = [note for column in (labels, predicted) if column for note in column.notes]
    return Trace(
        groups=np.empty(0, np.uint8),
        group_names=(),
        labels=positive,
        labelled=None if labelled.all() else labelled,
        predictions=accepted,
        probabilities=None if scores is None else scores.astype(float, copy=False),
        notes=tuple(notes),
    )


def _names_several(pos_label: object) -> bool:
    """Whether the positive label is a list or a range, which allows any number of classes."""
    return is_list(pos_label) or isinstance(pos_label, Mapping)


def _positive_rule(
    labels: Column | None, predictions: Column | None, pos_label: object
) -> Callable[[Column], list[bool]]:
    """A function that tells which of a column's values are positive. The columns are tidy."""
    columns = [column for column in (labels, predictions) if column is not None]
    positive = (
        _several_classes(columns, pos_label)
        if columns and _names_several(pos_label)
        else {_one_class(columns, pos_label)}
    )
    if labels is not None and predictions is not None and _names_several(pos_label):
        _require_same_scale(labels, predictions, positive)
    return lambda column: [canonical(value) in positive for value in column.values]


def _apply_threshold(scores: NDArray[Any], threshold: float) -> NDArray[np.int8]:
    """A positive prediction for each score at or above the threshold, and none for NaN."""
    try:
        # A plain number takes the scores' own precision, so 0.7 in 32 bits reaches 0.7.
        accepted = (scores >= finite_number(threshold)).view(np.int8)
    except InputError as error:
        raise InputError(f"threshold: {error}") from None
    unscored = np.isnan(scores)
    n_scored = len(scores) - np.count_nonzero(unscored)
    if n_scored >= _TELLING_ROWS and np.count_nonzero(accepted) in (0, n_scored):
        raise InputError(
            f"the threshold {threshold:g} gives every row the same prediction, since the scores"
            f" run from {np.nanmin(scores):g} to {np.nanmax(scores):g}."
        )
    accepted[unscored] = NO_PREDICTION
    return accepted


def _is_binary(classes: set[Class]) -> bool:
    return classes <= {0, 1} or classes <= {-1, 1}


def _several_classes(columns: Sequence[Column], pos_label: Any) -> set[Class]:
    spelt = {canonical(value): value for column in columns for value in column.values}
    if isinstance(pos_label, Mapping):
        chosen = in_range(parse_range(pos_label), list(spelt))
    else:
        _whole_classes(columns[-1])
        try:
            chosen = select(pos_label, list(spelt.values()))
        except InputError as error:
            raise InputError(f"among the positive labels: {error}") from None
    if len(spelt) > 1 and (chosen.all() or not chosen.any()):
        raise InputError(
            f"the positive label {pos_label!r} does not divide the classes, which are"
            f" {listing(spelt.values())}."
        )
    return {spelling for spelling, inside in zip(spelt, chosen, strict=True) if inside}


def _require_same_scale(labels: Column, predictions: Column, positive: set[Class]) -> None:
    """Predictions of 0 and 1 for labels such as "late" would otherwise all count as negative."""
    true, predicted = (set(map(canonical, column.values)) for column in (labels, predictions))
    foreign = _is_binary(predicted) or predicted.isdisjoint(true)
    if len(predicted) > 1 and foreign and len({one in positive for one in predicted}) == 1:
        raise InputError(
            f"{predictions.name} holds {listing(predictions.values, most=6)}, which the positive"
            f" labels of {labels.name} do not divide. If 1 is a positive prediction, give a"
            " threshold of 1."
        )


def _whole_classes(column: Column) -> dict[Class, int]:
    """The column's classes, each with the code of a value that spells it."""
    classes: dict[Class, int] = {}
    for code, value in enumerate(column.values):
        spelling = canonical(value)
        if isinstance(spelling, float) and not spelling.is_integer():
            raise InputError(
                f"{column.name} has {value!r} in {column.where(code)}, which is not a class"
                " label. If these are scores or probabilities, give a threshold."
            )
        classes.setdefault(spelling, code)
    return classes


def _two_classes(column: Column) -> dict[Class, int]:
    classes = _whole_classes(column)
    if len(classes) > 2:
        sizes = column.sizes()
        rarest = min(reversed(classes.values()), key=lambda code: sizes[code])
        raise InputError(
            f"{column.name} has a third value, {column.values[rarest]!r}, in"
            f" {column.where(rarest)}. It holds"
            f" {listing((column.values[code] for code in classes.values()), most=6)}. For more"
            " than two classes, list the positive ones (on the command line, repeat --positive or"
            " give --one-vs-rest). For a score, give a threshold."
        )
    return classes


def _one_class(columns: Sequence[Column], pos_label: object) -> Class:
    classes = [_two_classes(column) for column in columns]
    positive = canonical(1 if pos_label is None else pos_label)
    if positive == 1 and all(_is_binary(set(own)) for own in classes):
        return positive
    seen: dict[Class, object] = {}
    for column, own in zip(columns, classes, strict=True):
        for spelling, code in own.items():
            seen.setdefault(spelling, column.values[code])
            if len(seen) > 2:
                raise InputError(
                    f"{column.name} has a third value, {column.values[code]!r}, in"
                    f" {column.where(code)}: {columns[0].name} holds {listing(columns[0].values)}."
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
