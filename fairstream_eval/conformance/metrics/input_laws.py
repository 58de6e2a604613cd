"""Laws for metrics that take users' data as it comes, and so must not misread it in silence."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fairstream_eval.conformance.metrics.calling import Answer, MetricUnderTest, as_series, mismatch
from fairstream_eval.conformance.metrics.definition import Exact
from fairstream_eval.conformance.metrics.log import Log, table

# Labels, predictions and groups; and the log that they can be read as, if they are not refused.
Cases = Iterator[tuple[list[Any], Log | None]]
_SAMPLE = [[[1, 1], [0, 2]], [[2, 1], [2, 1]]]
_ENCODINGS = (-1, 1), (False, True), (0.0, 1.0), ("0", "1"), ("no", "yes"), ("<=50K", ">50K")


def label_encodings(metric: MetricUnderTest) -> str | None:
    """Labels spelled another way give the value that 0 and 1 give, or an error."""

    def cases(log: Log) -> Cases:
        for classes in map(np.array, _ENCODINGS):
            columns = classes[log.y_true], classes[log.y_pred], log.sensitive_features
            yield list(map(metric.container, columns)), log

    return _misread(metric, cases)


def binary_predictions(metric: MetricUnderTest) -> str | None:
    """Probabilities or a third class are a mistake, and a number would hide it."""

    def cases(log: Log) -> Cases:
        probabilities, third_class = np.where(log.y_pred, 0.9, 0.2), np.r_[log.y_pred[:-1], 2]
        for y_pred in (probabilities, third_class):
            yield list(map(metric.container, (log.y_true, y_pred, log.sensitive_features))), None

    return _misread(metric, cases)


def missing_groups(metric: MetricUnderTest) -> str | None:
    """A row with no group is refused or left out: it joins no group and forms none."""

    def cases(log: Log) -> Cases:
        for missing in (None, np.nan):
            groups = log.sensitive_features.astype(object)
            groups[-1] = missing
            columns = log.y_true, log.y_pred, groups
            yield list(map(metric.container, columns)), log.with_rows(log.rows[:-1])

    return _misread(metric, cases)


def aligned_columns(metric: MetricUnderTest) -> str | None:
    """Columns of different lengths or indexes cannot be matched by position."""

    def cases(log: Log) -> Cases:
        y_true, y_pred, groups = metric.columns(log)
        yield [y_true, y_pred[:-1], groups], None
        y_true, y_pred, groups = metric.columns(log, as_series)
        yield [y_true, y_pred.sort_values(kind="stable"), groups], log

    return _misread(metric, cases)


def _misread(metric: MetricUnderTest, cases: Callable[[Log], Cases]) -> str | None:
    convention = metric.convention
    sample = Log.from_counts(_SAMPLE)
    # Sorted, so that the last row is one that every notion's value depends on.
    for last_label in (1, 0):
        order = np.lexsort((sample.y_pred, sample.y_true == last_label))
        for columns, meaning in cases(convention.named(sample.with_rows(sample.rows[order]))):
            shown = _show(columns)
            allowed: list[Exact | Answer] = [None]
            if meaning is not None:
                # An estimate on so few rows can be compared only with itself.
                allowed.append(
                    metric(meaning) if convention.estimate else convention.value(meaning)
                )
            actual = metric.call(columns, [])
            if not any(actual.matches(value, convention.precision) for value in allowed):
                return f"{shown}\n\n{mismatch(allowed, actual)}"
    return None


def _show(columns: list[Any]) -> str:
    y_true, y_pred, groups = ([repr(v) for v in np.array(column, object)] for column in columns)
    shown: dict[str, Any] = {"group": groups, "y_true": y_true, "y_pred": y_pred}
    if hasattr(columns[1], "iloc"):
        shown["index of y_pred"] = list(columns[1].index)
    return table(shown)
