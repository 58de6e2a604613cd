"""A scenario's groups, by the rules that hold for logs too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import limits
from fairstream_eval.scenario.concept import Concept, Drawn, is_text
from fairstream_eval.scenario.origins import Origins
from fairstream_eval.scenario.rows import Rows
from fairstream_eval.traces.columns import Column
from fairstream_eval.traces.groups import Grouping, find_groups, require_unambiguous
from fairstream_eval.traces.selection import Band, in_bands, is_range
from fairstream_eval.traces.trace import MAX_GROUPS, NO_GROUP


@dataclass(frozen=True, eq=False)
class ScenarioGroups:
    """Finds the group of each drawn row."""

    grouping: Grouping
    columns: Mapping[str, Column]  # with one row for each of a group column's values

    def codes(self, drawn: Drawn) -> NDArray[np.uint8]:
        """Each row's position among the groups' names."""
        return self.grouping.codes([own.codes[drawn[name]] for name, own in self.columns.items()])

    @property
    def bands(self) -> dict[str, tuple[Band, ...]]:
        """The bands of those group columns that have them."""
        return {
            name: bands
            for name, column in self.columns.items()
            if (bands := tuple(value for value in column.values if isinstance(value, Band)))
        }

    def members(self, originals: Mapping[str, Sequence[Any]]) -> dict[str, tuple[Any, ...]]:
        """Each group's values or bands, in tuples if there are several columns."""
        known = [self.bands.get(name, originals[name]) for name in self.columns]
        members: dict[str, list[Any]] = {name: [] for name in self.grouping.names}
        for cell in np.argwhere(self.grouping.table != NO_GROUP).tolist():
            parts = tuple(values[code] for values, code in zip(known, cell, strict=True))
            name = self.grouping.names[self.grouping.table[tuple(cell)]]
            members[name].append(parts if len(parts) > 1 else parts[0])
        return {name: tuple(own) for name, own in members.items()}


def parse_groups(protected: Any, origins: Origins, concepts: Sequence[Concept]) -> ScenarioGroups:
    """The groups that the rows of these concepts can be in."""
    with d.at("sensitive"):
        columns = {
            name: _by_value(name, origins.values[name], cuts)
            for name, cuts in origins.roles.groups.items()
        }
        tables = [concept for concept in concepts if isinstance(concept, Rows)]
        rows = _occurring(columns, tables) if tables and len(columns) > 1 else _possible(columns)
        if len(names := find_groups(rows).names) < 2:
            raise d.expected("two or more groups", list(names))
    with d.at("protected"):
        by_column = isinstance(protected, Mapping) and not is_range(protected)
        if protected is not None and len(columns) == 1 and not by_column:
            protected = dict.fromkeys(columns, protected)
        grouping = find_groups(rows, protected)
        if tables:
            require_unambiguous(grouping, "the data")
    return ScenarioGroups(grouping, columns)


def _by_value(name: str, values: tuple[Any, ...], cuts: Sequence[float]) -> Column:
    column = Column(f"column {name!r}", np.arange(len(values)), values, heading=name)
    if not cuts:
        advice = "For groups of numbers, give 'bands' or a protected range."
        limits.check(len(values), "groups", MAX_GROUPS, advice)
        return column
    if is_text(values):
        raise InputError(f"bands and ranges need numbers, and column {name!r} holds text.")
    return in_bands(column, cuts)


def _occurring(columns: Mapping[str, Column], tables: Sequence[Rows]) -> list[Column]:
    return [
        replace(own, codes=own.codes[np.concatenate([table.codes[name] for table in tables])])
        for name, own in columns.items()
    ]


def _possible(columns: Mapping[str, Column]) -> list[Column]:
    codes = [np.unique(column.codes) for column in columns.values()]
    limits.check(prod(map(len, codes)), "groups", MAX_GROUPS)
    grid = np.meshgrid(*codes, indexing="ij")
    return [
        replace(own, codes=axis.ravel()) for own, axis in zip(columns.values(), grid, strict=True)
    ]
