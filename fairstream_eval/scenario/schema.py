"""What a learner may know about a stream before its first row."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

from fairstream_eval.traces.selection import Band

_UPPER_BOUND = attrgetter("below")
Categories = tuple[tuple[Any, ...], bool]  # the values, and whether they are ordered


@dataclass(frozen=True)
class Schema:
    """A stream's columns and groups.

    A group has a name, which is text and appears in reports. A row's dict holds the table's own
    values: the group named "1" is the number 1 there, and "below 25" is any such age.

    Attributes:
        sensitive: The feature whose values are the groups. If a group is made of several values,
            bands or columns, this is a title such as "age group", which is not among the features.
        protected: The name of the group that stands against the rest, if there is one.
        groups: The groups' names.
        target: The column that is predicted.
        nominal: Each categorical feature's values, as the rows hold them.
        numeric: The other features.
        columns: All features, in the order of the table.
        group_columns: The features that decide a row's group.
        members: Each group's values or bands, in tuples if there are several group columns.
        harmful: Whether a positive prediction is bad news. None if the scenario does not say.
        bands: The bands of those group columns that have them.
        filled: The nominal features in which "?" stands for an empty cell of the table.
        categorical: The features that are categorical in the table, as pandas has them.
        labels: The target's negative and positive value, if it has just these two.
    """

    sensitive: str
    protected: str | None
    groups: tuple[str, ...]
    target: str
    nominal: dict[str, tuple[Any, ...]]
    numeric: tuple[str, ...]
    columns: tuple[str, ...]
    group_columns: tuple[str, ...]
    members: dict[str, tuple[Any, ...]] = field(repr=False)
    harmful: bool | None = None
    bands: dict[str, tuple[Band, ...]] = field(default_factory=dict, repr=False)
    filled: tuple[str, ...] = ()
    categorical: dict[str, Categories] = field(default_factory=dict)
    labels: tuple[Any, ...] = ()

    @property
    def group_values(self) -> tuple[Any, ...]:
        """The value of `x[sensitive]` in each group, or its name if no one feature holds it."""
        if self.sensitive in self.columns:
            return tuple(self.members[group][0] for group in self.groups)
        return self.groups

    def group_of(self, x: Mapping[str, Any]) -> int:
        """The position in `groups` of the group that a row is in.

        Args:
            x: A row's features, as the stream gives them.
        """
        parts = []
        for column in self.group_columns:
            value, bands = x[column], self.bands.get(column)
            parts.append(
                bands[bisect_right(bands[:-1], value, key=_UPPER_BOUND)] if bands else value
            )
        return self._positions[tuple(parts) if len(parts) > 1 else parts[0]]

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {value: i for i, group in enumerate(self.groups) for value in self.members[group]}
