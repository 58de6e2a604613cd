"""Calling the metric under test, whatever its form, and comparing what it returns."""

import copy
import inspect
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from fairstream_eval.conformance.definition import Convention, Exact
from fairstream_eval.conformance.logs import Log
from fairstream_eval.errors import InputError, listing

USUAL_ORDER = ("y_true", "y_pred", "group")
_ROW_PARTS = (*USUAL_ORDER, "x")
_PARTS = (*_ROW_PARTS, "is_protected", "is_other", "estimator")


def accepts(function: Any, *args: Any, **kwargs: Any) -> bool:
    """Whether the function's signature allows this call."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):  # compiled functions may have no signature
        return False
    return True


def parameter_names(function: Any) -> list[str]:
    """The names of the function's parameters, if it tells them."""
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []


@dataclass(frozen=True)
class Methods:
    """What a metric calls its methods, and which arguments it takes. See `metric_checks`."""

    add: str
    order: Sequence[str] | None
    sensitive: str
    get: str
    protected: object

    def __post_init__(self) -> None:
        order = USUAL_ORDER if self.order is None else self.order
        if not (isinstance(order, list | tuple) and order and all(n in _PARTS for n in order)):
            raise InputError(f"update must list some of {listing(_PARTS)} in order, not {order!r}.")
        if self.protected is None and {"is_protected", "is_other"} & set(order):
            raise InputError("is_protected and is_other need protected, the name of that group.")

    def takes_rows(self, metric: Any) -> bool:
        """Whether this is a streaming metric, or the class of one with or without its arguments."""
        return hasattr(getattr(metric, "func", metric), self.add)

    def arguments(
        self, y_true: Any, y_pred: Any, group: Any, make_x: Callable[[dict[str, Any]], Any]
    ) -> dict[str, Any]:
        """Everything that a metric may ask for, of one row or of whole columns."""
        is_protected = np.asarray(group) == self.protected
        estimator = SimpleNamespace(predict=lambda _: y_pred)
        x = make_x({self.sensitive: group})
        parts = y_true, y_pred, group, x, is_protected * 1, ~is_protected * 1, estimator
        return dict(zip(_PARTS, parts, strict=True))

    def translated(self, instance: Any) -> Any:
        """The instance, or a stand-in that has the usual methods and calls the instance's own."""
        # Only these very names say what each argument is.
        names = parameter_names(getattr(instance, self.add))[:3]
        telling = (
            "y_pred" in names and {"x", "group"} & set(names) and set(names) <= set(_ROW_PARTS)
        )
        order = tuple(self.order or (names if telling else USUAL_ORDER))
        if (self.add, order, self.get) == ("update", USUAL_ORDER, "get"):
            return instance

        def get() -> Any:
            value = getattr(instance, self.get)
            return value() if callable(value) else value

        stand_in = SimpleNamespace(get=get, update=self._given(order, getattr(instance, self.add)))
        if hasattr(instance, "revert"):
            stand_in.revert = self._given(order, instance.revert)
        return stand_in

    def _given(self, order: Sequence[str], method: Any) -> Any:
        by_position = accepts(method, *order)

        def call(y_true: Any, y_pred: Any, group: Any) -> None:
            row = self.arguments(y_true, y_pred, group, dict)
            given = {name: row[name] for name in order}
            if by_position:
                method(*given.values())
            else:
                method(**given)

        return call


Row = tuple[Any, ...]  # y_true, y_pred and group
# Counts by group, label and prediction.
_ORDINARY = [[[40, 20], [20, 40]], [[20, 40], [20, 60]]], [[[9, 23], [5, 31]], [[37, 6], [17, 13]]]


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
            return cls(math.nan if result is None else float(np.asarray(result).item()))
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
        return self.call(self.columns(self._ordinary_logs[0], container), [])

    def is_right_on_ordinary_logs(self) -> bool:
        """Whether it gives the definition's values on logs with no difficulty of any kind."""
        convention = self.convention
        return all(
            self(log).matches(convention.value(log), convention.precision)
            for log in self._ordinary_logs
        )

    @cached_property
    def _ordinary_logs(self) -> list[Log]:
        return [self.convention.named(Log.from_counts(counts)) for counts in _ORDINARY]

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
        if order := self.methods.order:
            import pandas as pd

            parts = self.methods.arguments(y_true, y_pred, groups, pd.DataFrame)
            return Answer.of(lambda: self.metric(*(parts[name] for name in order), **extra))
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
