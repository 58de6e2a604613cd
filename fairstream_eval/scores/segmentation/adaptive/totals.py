"""The former arguments of `stretches.Fit`."""

from typing import Any


def Totals(metric: Any, tally: Any, _: Any) -> Any:
    return metric, tally


def counted_totals(*_: Any) -> None:
    return None
