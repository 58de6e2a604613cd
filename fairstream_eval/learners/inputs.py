"""What a model is shown of each row: raw values, or numbers if it cannot take categories."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

from fairstream_eval.scenario import Schema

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

    The sensitive column keeps its name, so that a fair learner can still find it. It holds the
    group's position, or with `keep_codes` the group's own value if that is a number already.
    """

    def __init__(self, schema: Schema, keep_codes: bool = False) -> None:
        groups: Sequence[Any] = schema.groups
        coded = keep_codes and all(isinstance(group, Real) for group in groups)
        self.group_numbers = {g: g if coded else position for position, g in enumerate(groups)}
        self._sensitive = schema.sensitive if schema.sensitive in schema.nominal else None
        self._scales = {column: RunningScale() for column in schema.numeric}
        self._flags = {
            column: {category: f"{column}={category}" for category in categories}
            for column, categories in schema.nominal.items()
            if column != schema.sensitive or len(groups) > 2
        }
        flags = [key for keys in self._flags.values() for key in keys.values()]
        first = [self._sensitive] if self._sensitive else []
        self.columns = (*first, *schema.numeric, *flags)
        self.split_columns = tuple(self._flags)
        self._zeros = dict.fromkeys(self.columns, 0.0)

    def update(self, x: Mapping[str, Any]) -> None:
        for column, scale in self._scales.items():
            scale.update(x.get(column))

    def __call__(self, x: Mapping[str, Any]) -> dict[str, float]:
        row = self._zeros.copy()
        if self._sensitive:
            row[self._sensitive] = float(self.group_numbers[x[self._sensitive]])
        for column, scale in self._scales.items():
            row[column] = scale(x.get(column))
        for column, keys in self._flags.items():
            if key := keys.get(x.get(column)):
                row[key] = 1.0
        return row


Row = dict[str, Any]


@dataclass(frozen=True)
class Inputs:
    """The columns that a model gets, and their form. It is given the scenario's raw rows."""

    scenario_schema: Schema
    hide_sensitive: bool = False
    # A group that is made of several values or columns has no column, unless a learner asks.
    add_group: bool = False
    encoder: NumberEncoder | None = None

    @cached_property
    def raw_schema(self) -> Schema:
        """The schema of the rows that the model is shown, before any encoding."""
        schema = self.scenario_schema
        hidden = schema.group_columns if self.hide_sensitive else ()
        added = {schema.sensitive: schema.group_values} if self.add_group else {}
        return replace(
            with_groups(schema, schema.group_values),
            nominal={k: values for k, values in schema.nominal.items() if k not in hidden} | added,
            numeric=tuple(column for column in schema.numeric if column not in hidden),
            columns=(*(column for column in schema.columns if column not in hidden), *added),
        )

    @property
    def changes_rows(self) -> bool:
        return self.hide_sensitive or self.add_group or self.encoder is not None

    def group(self, x: Mapping[str, Any]) -> Any:
        """The row's group: its value in the table, or its name if it has no single value."""
        return self.raw_schema.groups[self.scenario_schema.group_of(x)]

    def show(self, x: Row) -> Row:
        if self.add_group:
            x = {**x, self.scenario_schema.sensitive: self.group(x)}
        if self.encoder:
            return self.encoder(x)
        if self.hide_sensitive:
            hidden = self.scenario_schema.group_columns
            return {column: value for column, value in x.items() if column not in hidden}
        return x


def with_groups(schema: Schema, groups: tuple[Any, ...]) -> Schema:
    """The schema with other names for its groups."""
    renamed = dict(zip(schema.groups, groups, strict=True))
    return replace(
        schema,
        groups=groups,
        protected=None if schema.protected is None else renamed[schema.protected],
        members={renamed[group]: values for group, values in schema.members.items()},
    )
