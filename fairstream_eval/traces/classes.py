"""From labels, predictions and scores to the positive class and the rest."""

from collections.abc import Mapping, Sequence
from itertools import compress, permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing, prefixed
from fairstream_eval.traces.columns import (
    MISSING,
    Column,
    canonical,
    no_class,
    require_few_values,
    tidy,
)
from fairstream_eval.traces.groups import (
    finite_number,
    in_range,
    is_list,
    one_or_more,
    parse_range,
    select,
)
from fairstream_eval.traces.numbers import numbers_by_row
from fairstream_eval.traces.trace import NO_PREDICTION, Trace

Class = float | str  # as `canonical` spells it
_EACH_COLUMN = (
    "If labels and predictions use different words, list the positive values of both (on the"
    " command line, repeat --positive)."
)
_TELLING_ROWS = 100  # fewer scores cannot show whether they are probabilities
_NEARLY_ALL = 0.95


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
    columns = [column for column in (labels, predicted) if column is not None]
    notes = [note for column in columns for note in column.notes]
    if columns and (_names_several(pos_label) or _is_multiclass(labels, predicted, pos_label)):
        positive = _several_classes(columns, pos_label)
        notes += _negative_classes(columns, positive)
    else:
        positive = {_one_class(columns, pos_label)}

    def is_positive(column: Column) -> list[bool]:
        return [canonical(value) in positive for value in column.values]

    if predicted is not None:
        scores, accepted = None, predicted.translate(is_positive(predicted), NO_PREDICTION, np.int8)
        named = [*compress(predicted.values, is_positive(predicted))] or sorted(map(str, positive))
        meaning = f"a prediction of {listing(named, most=6)}"
    elif threshold is None:
        raise InputError("the predictions are scores, so give a threshold.")
    else:
        scores = numbers_by_row(predictions) if isinstance(predictions, Column) else predictions
        accepted = _apply_threshold(scores, threshold)
        notes += _check_scale(scores, accepted, threshold)
        meaning = f"a score of {threshold:g} or more"
    true = labelled = np.zeros(len(accepted), bool)
    if labels is not None:
        true = labels.translate(is_positive(labels), False, np.bool_)
        labelled = labels.codes != MISSING
    return Trace(
        groups=np.empty(0, np.uint8),
        group_names=(),
        labels=true,
        labelled=None if labelled.all() else labelled,
        predictions=accepted,
        probabilities=None if scores is None else scores.astype(float, copy=False),
        notes=tuple(notes),
        provenance={"positive": meaning},
    )


def _names_several(pos_label: object) -> bool:
    """Whether the positive label is a list or a range, which allows any number of classes."""
    return is_list(pos_label) or isinstance(pos_label, Mapping)


def _is_multiclass(labels: Column | None, predictions: Column | None, pos_label: object) -> bool:
    """Whether one named class stands against several that the model predicts.

    A third value in only one of the columns is more likely a fault, such as "pending" or "error".
    """
    if pos_label is None or predictions is None:
        return False
    predicted = _classes(predictions)
    return len(predicted) > 2 and (labels is None or predicted <= _classes(labels))


def _classes(column: Column) -> set[Class]:
    return set(map(canonical, column.values))


def _apply_threshold(scores: NDArray[Any], threshold: float) -> NDArray[np.int8]:
    """A positive prediction for each score at or above the threshold, and none for NaN."""
    with prefixed("threshold:"):
        # A plain number takes the scores' own precision, so 0.7 in 32 bits reaches 0.7.
        accepted = (scores >= finite_number(threshold)).view(np.int8)
    accepted[np.isnan(scores)] = NO_PREDICTION
    return accepted


def _check_scale(scores: NDArray[Any], accepted: NDArray[np.int8], threshold: float) -> list[str]:
    """A note if all predictions are alike. A model may do that, but a wrong scale is refused."""
    n_scored = np.count_nonzero(accepted != NO_PREDICTION)
    alike = np.count_nonzero(accepted == 1) in (0, n_scored)
    percentages = 0 < threshold < 1 and np.count_nonzero(scores > 1) > _NEARLY_ALL * n_scored
    if n_scored < _TELLING_ROWS or not (alike or percentages):
        return []
    low, high = np.nanmin(scores), np.nanmax(scores)
    remark = (
        f"the threshold {threshold:g} gives {'every' if alike else 'nearly every'} row the same"
        f" prediction, since the scores run from {low:g} to {high:g}"
    )
    if percentages or 0 <= low <= high <= 1 < threshold or 0 < threshold < 1 <= low < high:
        raise InputError(f"{remark}. Give it on their scale.")
    return [remark]


def _is_binary(classes: set[Class]) -> bool:
    return classes <= {0, 1} or classes <= {-1, 1}


def _several_classes(columns: Sequence[Column], pos_label: Any) -> set[Class]:
    spelt = {canonical(value): value for column in columns for value in column.values}
    if isinstance(pos_label, Mapping):
        chosen = in_range(parse_range(pos_label), list(spelt))
    else:
        _whole_classes(columns[-1])
        if len(spelt) < 2:  # such as a model that refuses everyone, in a log without labels
            return set(map(canonical, one_or_more(pos_label)))
        with prefixed("among the positive labels:"):
            chosen = select(pos_label, list(spelt.values()))
    if len(spelt) > 1 and (chosen.all() or not chosen.any()):
        raise InputError(
            f"the positive label {pos_label!r:.80} does not divide the classes, which are"
            f" {listing(spelt.values())}."
        )
    positive = {spelling for spelling, inside in zip(spelt, chosen, strict=True) if inside}
    for column, other in permutations(columns, 2):
        _require_divided(column, other, positive)
    return positive


def _require_divided(column: Column, other: Column, positive: set[Class]) -> None:
    """Labels of 0 and 1 for predictions such as "High" would otherwise all count as negative."""
    own = _classes(column)
    foreign = _is_binary(own) or own.isdisjoint(_classes(other))
    if len(own) > 1 and foreign and (own <= positive or own.isdisjoint(positive)):
        raise InputError(
            f"{column.name} holds {listing(column.values, most=6)}, which the positive labels of"
            f" {other.name} do not divide. {_EACH_COLUMN} If the predictions are numbers, give a"
            " threshold instead, such as a threshold of 1 for 0 and 1."
        )


def _negative_classes(columns: Sequence[Column], positive: set[Class]) -> list[str]:
    """A note on each column in which several classes count as negative, since one may be a typo."""
    return [
        f"in {column.name}, {listing(rest, most=6)} count as negative"
        for column in columns
        if len(rest := [v for v in column.values if canonical(v) not in positive]) > 1
    ]


def _whole_classes(column: Column) -> dict[Class, int]:
    """The column's classes, each with the code of a value that spells it."""
    classes: dict[Class, int] = {}
    for code, value in enumerate(column.values):
        spelling = canonical(value)
        if isinstance(spelling, float) and not spelling.is_integer():
            raise InputError(
                f"{column.name} has {value!r:.80} in {column.where(code)}, which is not a class"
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
            f"{column.name} has a third value, {column.values[rarest]!r:.80}, in"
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
                    f"{column.name} has a third value, {column.values[code]!r:.80}, in"
                    f" {column.where(code)}: {columns[0].name} holds {listing(columns[0].values)}."
                    f" {_EACH_COLUMN}"
                )
    if pos_label is None:
        raise InputError(
            f"the labels are {listing(seen.values())}: say which is the positive label"
            " (pos_label in Python, --positive on the command line)."
        )
    if positive not in seen and len(seen) == 2:
        raise InputError(
            f"the positive label {pos_label!r:.80} never occurs."
            f" The labels are {listing(seen.values())}."
        )
    return positive
