"""Streaming metrics whose methods take other arguments than `(y_true, y_pred, group)`."""

import inspect
from collections.abc import Sequence
from typing import Any

from fairstream_eval.errors import InputError, listing

USUAL_ORDER = ("y_true", "y_pred", "group")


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


def checked_order(update: object) -> tuple[str, ...]:
    """The arguments that the option `update` lists."""
    valid = (*USUAL_ORDER, "x")
    if isinstance(update, list | tuple) and update and all(name in valid for name in update):
        return tuple(update)
    raise InputError(f"update must list some of {listing(valid)} in order, not be {update!r}.")


def translated(instance: Any, order: Sequence[str] | None, sensitive: str, get: str) -> Any:
    """The instance, or a stand-in that has the usual methods and calls the instance's own."""
    if order is None:
        # Only these very names say what each argument is.
        names = [name for name in parameter_names(instance.update) if name != "self"][:3]
        order = names if set(names) in ({"x", "y_true", "y_pred"}, {"x", "y_pred"}) else USUAL_ORDER
    if tuple(order) == USUAL_ORDER and get == "get":
        return instance
    return _Translated(instance, order, sensitive, get)


class _Translated:
    def __init__(self, instance: Any, order: Sequence[str], sensitive: str, get: str) -> None:
        self._order, self._sensitive = order, sensitive
        self.get = getattr(instance, get)
        self.update = self._reordered(instance.update)
        if hasattr(instance, "revert"):
            self.revert = self._reordered(instance.revert)

    def _reordered(self, method: Any) -> Any:
        def call(y_true: Any, y_pred: Any, group: Any) -> None:
            row = {
                "y_true": y_true,
                "y_pred": y_pred,
                "group": group,
                "x": {self._sensitive: group},
            }
            method(*(row[name] for name in self._order))

        return call
