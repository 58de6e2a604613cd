"""What a model is shown of each row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fairstream_eval.learners.numbers import NumberEncoder

if TYPE_CHECKING:
    from fairstream_eval.scenario import Schema

Row = dict[str, Any]


@dataclass(frozen=True)
class Inputs:
    """The columns that a model gets, and their form. It is given the scenario's raw rows."""

    scenario_schema: "Schema"
    hide_sensitive: bool = False
    # A group that is made of several values or columns has no column, unless a learner asks.
    add_group: bool = False
    encoder: NumberEncoder | None = None

    @cached_property
    def raw_schema(self) -> "Schema":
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


def with_groups(schema: "Schema", groups: tuple[Any, ...]) -> "Schema":
    """The schema with other names for its groups."""
    renamed = dict(zip(schema.groups, groups, strict=True))
    return replace(
        schema,
        groups=groups,
        protected=None if schema.protected is None else renamed[schema.protected],
        members={renamed[group]: values for group, values in schema.members.items()},
    )
