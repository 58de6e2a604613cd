"""Laws for metrics that take users' data as it comes, and so must not misread it in silence."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fairstream_eval.conformance.definition import Exact
from fairstream_eval.conformance.law import Law
from fairstream_eval.conformance.log import Log, table
from fairstream_eval.conformance.subject import Outcome, Subject, as_series, mismatch

# Labels, predictions and groups; and the log that they can be read as, if they are not refused.
Cases = Iterator[tuple[list[Any], Log | None]]
_SAMPLE = [[[1, 1], [0, 2]], [[2, 1], [2, 1]]]
_ENCODINGS = (-1, 1), (False, True), (0.0, 1.0), ("0", "1"), ("no", "yes"), ("<=50K", ">50K")


def _encoded(subject: Subject, log: Log) -> Cases:
    for classes in map(np.array, _ENCODINGS):
        columns = classes[log.y_true], classes[log.y_pred], log.sensitive_features
        yield list(map(subject.container, columns)), log


def _not_binary(subject: Subject, log: Log) -> Cases:
    probabilities = np.where(log.y_pred, 0.9, 0.2)
    third_class = np.r_[log.y_pred[:-1], 2]
    for y_pred in (probabilities, third_class):
        yield list(map(subject.container, (log.y_true, y_pred, log.sensitive_features))), None


def _missing_group(subject: Subject, log: Log) -> Cases:
    for missing in (None, np.nan):
        groups = log.sensitive_features.astype(object)
        groups[-1] = missing
        columns = log.y_true, log.y_pred, groups
        yield list(map(subject.container, columns)), log.with_rows(log.rows[:-1])


def _misaligned(subject: Subject, log: Log) -> Cases:
    y_true, y_pred, groups = subject.columns(log)
    yield [y_true, y_pred[:-1], groups], None
    y_true, y_pred, groups = subject.columns(log, as_series)
    yield [y_true, y_pred.sort_values(kind="stable"), groups], log


def _find(cases: Callable[[Subject, Log], Cases], subject: Subject, seed: int) -> str | None:
    convention = subject.convention
    sample = Log.from_counts(_SAMPLE)
    # Sorted, so that the last row is one that every notion's value depends on.
    for last_label in (1, 0):
        order = np.lexsort((sample.y_pred, sample.y_true == last_label))
        log = convention.named(sample.with_rows(sample.rows[order]))
        for columns, meaning in cases(subject, log):
            shown = _show(columns)
            allowed: list[Exact | Outcome] = [None]
            if meaning is not None:
                # An estimate on so few rows can be compared only with itself.
                allowed.append(
                    subject(meaning) if convention.estimate else convention.value(meaning)
                )
            actual = subject.call(columns, [])
            if not any(actual.matches(value, convention.steadiness) for value in allowed):
                return f"{shown}\n\n{mismatch(allowed, actual)}"
    return None


def _show(columns: list[Any]) -> str:
    y_true, y_pred, groups = ([repr(v) for v in np.array(column, object)] for column in columns)
    shown: dict[str, Any] = {"group": groups, "y_true": y_true, "y_pred": y_pred}
    if hasattr(columns[1], "iloc"):
        shown["index of y_pred"] = list(columns[1].index)
    return table(shown)


def _validates(subject: Subject) -> bool:
    return subject.convention.validates


INPUT_LAWS = [
    Law(
        "label_encodings",
        "Labels spelled another way give the value that 0 and 1 give, or an error.",
        partial(_find, _encoded),
        _validates,
    ),
    Law(
        "binary_predictions",
        "Probabilities or a third class are a mistake, and a number would hide it.",
        partial(_find, _not_binary),
        _validates,
    ),
    Law(
        "missing_groups",
        "A row with no group is refused or left out: it joins no group and forms none.",
        partial(_find, _missing_group),
        _validates,
    ),
    Law(
        "aligned_columns",
        "Columns of different lengths or indexes cannot be matched by position.",
        partial(_find, _misaligned),
        lambda subject: _validates(subject) and not subject.streams,
    ),
]
