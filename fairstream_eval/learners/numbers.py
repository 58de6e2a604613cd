"""Rows as numbers, for learners that cannot take categories."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

# While few rows have been seen the spread can be near 0, and one huge input wrecks a linear model.
_MOST_DEVIATIONS = 10.0


class RunningScale:
    """Standardises a number by the values that came before it."""

    def __init__(self) -> None:
        self._count = 0
        self._mean = self._squares = self._per_deviation = 0.0

    def update(self, value: float | None) -> None:
        if value is not None and math.isfinite(value):
            self._count += 1
            step = value - self._mean
            self._mean += step / self._count
            self._squares += step * (value - self._mean)
            self._per_deviation = math.sqrt(self._count / self._squares) if self._squares else 0.0

    def __call__(self, value: float | None) -> float:
        if value is None or not math.isfinite(value):
            return 0.0
        scaled = (value - self._mean) * self._per_deviation
        return scaled if abs(scaled) < _MOST_DEVIATIONS else math.copysign(_MOST_DEVIATIONS, scaled)


class NumberEncoder:
    """Gives every row the same keys in the same order: the group, the numbers, the categories.

    The sensitive column keeps its name and holds the group's position, so that a fair learner
    can still find it.
    """

    def __init__(
        self,
        nominal: Mapping[str, Sequence[Hashable]],
        numeric: Sequence[str],
        sensitive: str,
        groups: Sequence[str],
    ) -> None:
        self._sensitive = sensitive if sensitive in nominal else None
        self._positions = {group: float(position) for position, group in enumerate(groups)}
        self._scales = {column: RunningScale() for column in numeric}
        self._flags = {
            column: {category: f"{column}={category}" for category in categories}
            for column, categories in nominal.items()
            if column != sensitive or len(groups) > 2
        }
        flags = [key for keys in self._flags.values() for key in keys.values()]
        first = [sensitive] if self._sensitive else []
        self.columns = (*first, *numeric, *flags)
        self._zeros = dict.fromkeys(self.columns, 0.0)

    def group_numbers(self) -> str:
        return ", ".join(f"{number:g} for {group}" for group, number in self._positions.items())

    def update(self, x: Mapping[str, Any]) -> None:
        for column, scale in self._scales.items():
            scale.update(x.get(column))

    def __call__(self, x: Mapping[str, Any]) -> dict[str, float]:
        row = self._zeros.copy()
        if self._sensitive:
            row[self._sensitive] = self._positions.get(x[self._sensitive], len(self._positions))
        for column, scale in self._scales.items():
            row[column] = scale(x.get(column))
        for column, keys in self._flags.items():
            if key := keys.get(x.get(column)):
                row[key] = 1.0
        return row
