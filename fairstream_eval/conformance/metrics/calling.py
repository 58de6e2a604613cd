"""Calling the metric under test, whatever its form, and comparing what it returns."""

import copy
import inspect
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairstream_eval.conformance.metrics.definition import Convention, Exact
from fairstream_eval.conformance.metrics.log import Log
from fairstream_eval.errors import InputError

Row = tuple[Any, ...]  # y_true, y_pred and group


@dataclass(frozen=True)
class Answer:
    """What one call of a metric gave."""

    value: float  # NaN when the metric gave no number
    error: str | None = None

    @classmethod
    def of(cls, compute: Callable[[], Any]) -> "Answer":
        try:
            # A warning must not count as an error because the user's tests run with -W error.
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                result = compute()
            return cls(math.nan if result is None else float(result))
        except Exception as error:
            return cls(math.nan, f"{type(error).__name__}: {error}")

    def matches(self, expected: "Exact | Answer", tolerance: float) -> bool:
        target = expected.value if isinstance(expected, Answer) else expected
        if target is None or math.isnan(target):
            return math.isnan(self.value)
        return math.isclose(self.value, target, rel_tol=tolerance, abs_tol=tolerance)

    def __str__(self) -> str:
        return self.error or f"{self.value:.12g}"


def mismatch(expected: Iterable[Exact | Answer], actual: object, when: str = "") -> str:
    """The lines under a counterexample's table."""

    def spelled(value: Exact | Answer) -> str:
        if isinstance(value, Fraction) and value.denominator > 1:
            return f"{float(value):.12g} ({value})"
        return "undefined (NaN or an error)" if value is None else str(value)

    lines = f"expected: {' or '.join(sorted(map(spelled, expected)))}\nactual:   {actual}"
    return f"{when}\n{lines}" if when else lines


def as_series(column: Any) -> Any:
    import pandas as pd

    return pd.Series(column)


CONTAINERS: tuple[Callable[[Any], Any], ...] = (np.array, np.ndarray.tolist, as_series)


class MetricUnderTest:
    """A batch function, a streaming metric's class or factory, or an unused instance."""

    def __init__(self, metric: Any, convention: Convention, seed: int) -> None:
        self.metric, self.convention, self.seed = metric, convention, seed
        self.fresh: Callable[[], Any] = metric
        if _streams(metric) and not inspect.isclass(metric):
            self.fresh = partial(copy.deepcopy, metric)
        elif not callable(metric):
            raise InputError(f"{metric!r} is neither a function nor an object with update and get.")
        self.streams = _streams(metric) or (
            _accepts(metric) and not _accepts(metric, "y_true", "y_pred", sensitive_features="s")
        )
        extra: dict[str, Any] = {"changepoints": []} if convention.drift_aware else {}
        by_name = _accepts(metric, "y_true", "y_pred", sensitive_features="s", **extra)
        self._groups_third = not by_name and _accepts(metric, "y_true", "y_pred", "s", **extra)
        if self.streams and convention.drift_aware:
            raise InputError("a streaming metric takes no change points. Is it an estimate?")

    def offers(self, method: str) -> bool:
        """Whether this is a streaming metric with that method."""
        return self.streams and Answer.of(lambda: hasattr(self.fresh(), method)).value == 1

    def __call__(self, log: Log) -> Answer:
        return self.call(self.columns(log), log.changepoints)

    def columns(self, log: Log, container: Callable[[Any], Any] | None = None) -> list[Any]:
        wrap = container or self.container
        return [wrap(column) for column in (log.y_true, log.y_pred, log.sensitive_features)]

    def call(self, columns: list[Any], changepoints: Iterable[int] = ()) -> Answer:
        y_true, y_pred, groups = columns
        if self.streams:
            return Answer.of(lambda: self._fed(columns).get())
        extra = {"changepoints": changepoints} if self.convention.drift_aware else {}
        if self._groups_third:
            return Answer.of(lambda: self.metric(*columns, **extra))
        return Answer.of(lambda: self.metric(y_true, y_pred, sensitive_features=groups, **extra))

    @cached_property
    def container(self) -> Callable[[Any], Any]:
        """Arrays, unless the metric was written for lists or Series and fails on arrays."""
        if self.streams:
            return np.ndarray.tolist
        sample = self.convention.named(Log.from_counts([[[2, 1], [1, 2]], [[1, 2], [1, 3]]]))
        for container in CONTAINERS:
            if not math.isnan(self.call(self.columns(sample, container), []).value):
                return container
        return np.array

    def _fed(self, columns: list[Any]) -> Any:
        metric = self.fresh()
        if hasattr(metric, "update_many"):
            metric.update_many(*columns)
        else:
            for row in zip(*columns, strict=True):
                metric.update(*row)
        return metric


def takes_changepoints(metric: Any) -> bool:
    signature = None if _streams(metric) else _signature(metric)
    return signature is not None and "changepoints" in signature.parameters


def _streams(metric: Any) -> bool:
    return hasattr(metric, "update") and hasattr(metric, "get")


def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # compiled functions may have none
        return None


def _accepts(function: Any, *args: Any, **kwargs: Any) -> bool:
    signature = _signature(function)
    try:
        return signature is not None and signature.bind(*args, **kwargs) is not None
    except TypeError:
        return False
