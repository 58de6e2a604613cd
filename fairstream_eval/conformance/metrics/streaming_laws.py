"""Laws for metrics that are fed one row at a time."""

import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fairstream_eval.conformance.metrics import fixed_logs as fixed
from fairstream_eval.conformance.metrics.calling import Answer, MetricUnderTest, Row, mismatch
from fairstream_eval.conformance.metrics.log import Log, table
from fairstream_eval.conformance.metrics.search import counterexample, drawn

_LENGTHS = (3, 4, 5, 6, 8, 10, 14, 20)  # of the random sequences of calls


def row_by_row(metric: MetricUnderTest) -> str | None:
    """Rows fed one by one give the value of the same rows in one batch."""
    return counterexample(metric, _differs_by_row, fixed.logs(metric, fixed.UNEVEN), drawn(metric))


def revert(metric: MetricUnderTest) -> str | None:
    """Revert undoes update, or a rolling window keeps rows that have left it."""
    every_kind = Log.from_counts(np.ones((min(3, metric.convention.max_groups), 2, 2), int))
    rows = list(zip(*metric.columns(metric.convention.named(every_kind)), strict=True))
    choices, generator = [*rows, *[None] * (len(rows) // 2)], random.Random(metric.seed)
    sequences = [generator.choices(choices, k=length) for length in _LENGTHS]
    # Whatever the seed, each kind of row is reverted from a log that has a value, and added again.
    sequences.append([*rows, *rows, *[None] * (2 * len(rows)), *rows])
    return next(filter(None, (_replay(metric, calls) for calls in sequences)), None)


def _differs_by_row(metric: MetricUnderTest, log: Log) -> str | None:
    def read_after_each_row() -> Any:
        instance = metric.fresh()
        for row in zip(*metric.columns(log), strict=True):
            Answer.of(instance.get)
            instance.update(*row)
        return instance.get()

    expected, actual = metric(log), Answer.of(read_after_each_row)
    if actual.matches(expected, metric.convention.precision):
        return None
    return mismatch([expected], actual, "Fed row by row, with get() between the rows:")


def _replay(metric: MetricUnderTest, calls: Sequence[Row | None]) -> str | None:
    """Add each row, or for None revert the newest, and compare with a fresh instance each time."""
    instance = metric.fresh()
    held: list[Row] = []
    made: list[tuple[Any, ...]] = []

    def call(method: str, row: Row) -> None:
        made.append((method, *row))
        getattr(instance, method)(*row)

    for row in calls:
        if row:
            held.append(row)
            failure = Answer.of(partial(call, "update", row))
        elif held:
            failure = Answer.of(partial(call, "revert", held.pop()))
        if len(made) > len(held):  # until the first revert, other laws are in charge
            actual = failure if failure.error else Answer.of(instance.get)
            expected = metric.call([[row[k] for row in held] for k in range(3)])
            if failure.error or not actual.matches(expected, metric.convention.precision):
                headers = ["call", "y_true", "y_pred", "group"]
                shown = table(dict(zip(headers, zip(*made, strict=True), strict=True)))
                return f"{shown}\n\n{mismatch([expected], actual)}"
    return None
