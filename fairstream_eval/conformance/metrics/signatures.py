"""Streaming metrics whose methods take other arguments than `(y_true, y_pred, group)`."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from fairstream_eval.errors import InputError, listing

USUAL_ORDER = ("y_true", "y_pred", "group")
_PARTS = (*USUAL_ORDER, "x")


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
    """What a streaming metric calls its methods, and what they take. See `metric_checks`."""

    add: str
    order: Sequence[str] | None
    sensitive: str
    get: str

    def __post_init__(self) -> None:
        order = USUAL_ORDER if self.order is None else self.order
        if not (isinstance(order, list | tuple) and order and all(n in _PARTS for n in order)):
            raise InputError(f"update must list some of {listing(_PARTS)} in order, not {order!r}.")

    def takes_rows(self, metric: Any) -> bool:
        """Whether this is a streaming metric, or the class of one with or without its arguments."""
        return hasattr(getattr(metric, "func", metric), self.add)

    def translated(self, instance: Any) -> Any:
        """The instance, or a stand-in that has the usual methods and calls the instance's own."""
        # Only these very names say what each argument is.
        names = parameter_names(getattr(instance, self.add))[:3]
        telling = "y_pred" in names and {"x", "group"} & set(names) and set(names) <= set(_PARTS)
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
            row = dict(zip(_PARTS, (y_true, y_pred, group, {self.sensitive: group}), strict=True))
            given = {name: row[name] for name in order}
            if by_position:
                method(*given.values())
            else:
                method(**given)

        return call
