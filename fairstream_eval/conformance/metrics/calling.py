"""Calling the metric under test, whatever its form, and comparing what it returns."""

import copy
import inspect
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from fairstream_eval.conformance.metrics.definition import Convention, Exact
from fairstream_eval.conformance.metrics.log import Log
from fairstream_eval.conformance.metrics.signatures import Methods, accepts
from fairstream_eval.errors import InputError

Row = tuple[Any, ...]  # y_true, y_pred and group
_ORDINARY = [[[40, 20], [20, 40]], [[20, 40], [20, 60]]]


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


@dataclass
class MetricUnderTest:
    """A batch function, a streaming metric's class or factory, or an unused instance."""

    metric: Any
    convention: Convention
    seed: int
    methods: Methods

    def __post_init__(self) -> None:
        metric, takes_rows = self.metric, self.methods.takes_rows(self.metric)
        if not (callable(metric) or takes_rows):
            raise InputError(f"{metric!r} is neither a function nor an object with update and get.")
        self.streams = takes_rows or (
            accepts(metric) and not accepts(metric, "y_true", "y_pred", sensitive_features="s")
        )
        extra: dict[str, Any] = {"changepoints": []} if self.convention.drift_aware else {}
        by_name = accepts(metric, "y_true", "y_pred", sensitive_features="s", **extra)
        self._groups_third = not by_name and accepts(metric, "y_true", "y_pred", "s", **extra)
        if self.streams and self.convention.drift_aware:
            raise InputError("a streaming metric takes no change points. Is it an estimate?")

    def fresh(self) -> Any:
        """An unused streaming metric."""
        is_instance = hasattr(self.metric, self.methods.add) and not inspect.isclass(self.metric)
        return self.methods.translated(copy.deepcopy(self.metric) if is_instance else self.metric())

    def on_ordinary_log(self, container: Callable[[Any], Any] | None = None) -> Answer:
        """The answer on a log for which every notion has a value."""
        log = self.convention.named(Log.from_counts(_ORDINARY))
        return self.call(self.columns(log, container), [])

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
        for container in CONTAINERS:
            if not math.isnan(self.on_ordinary_log(container).value):
                return container
        return np.array

    def _fed(self, columns: list[Any]) -> Any:
        metric = self.fresh()
        if hasattr(metric, "update_many") and len(columns[0]):
            metric.update_many(*columns)
        else:
            for row in zip(*columns, strict=True):
                metric.update(*row)
        return metric
