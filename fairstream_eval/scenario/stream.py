"""A generated stream, kept as one small code per cell until a row is asked for."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scenario.concept import LABEL, Drawn, Values

if TYPE_CHECKING:
    import pandas as pd

Row = tuple[dict[str, Any], bool]
_BLOCK_ROWS = 512  # few enough for their dicts to stay in the processor's cache


@dataclass(frozen=True)
class Schema:
    """What a learner may know about a stream before its first row.

    A group has a name, which is text and appears in reports. A row's dict holds the table's own
    values: the group named "1" is the number 1 there, and "below 25" is any such age.
    """

    # The feature whose values are the groups. For groups that are made of several values or
    # columns, it is a title such as "age group", which is not among the features.
    sensitive: str
    protected: str | None  # one of the names in `groups`
    groups: tuple[str, ...]
    target: str
    nominal: dict[str, tuple[Any, ...]]  # each categorical feature's values, as the rows hold them
    numeric: tuple[str, ...]
    columns: tuple[str, ...]  # all features, in the table's order
    group_columns: tuple[str, ...]  # the features that decide a row's group
    # Each group's values in the group column, or its tuples of values if there are several.
    members: dict[str, tuple[Any, ...]] = field(repr=False)
    harmful: bool | None = None  # whether a positive prediction is bad news; None when unknown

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
        values = tuple([x[column] for column in self.group_columns])
        return self._positions[values if len(values) > 1 else values[0]]

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {value: i for i, group in enumerate(self.groups) for value in self.members[group]}


@dataclass(frozen=True, eq=False)
class Stream:
    """Rows in order. Iterating gives river's `(x, y)`, with a new dict for each row."""

    schema: Schema
    changepoints: list[int]
    _values: Values = field(repr=False)  # of the features only
    _codes: Drawn = field(repr=False)
    group_codes: NDArray[np.uint8] = field(repr=False)  # each row's position in schema.groups

    @property
    def labels(self) -> NDArray[np.bool_]:
        """True for the positive class."""
        return self._codes[LABEL].view(np.bool_)

    @cached_property
    def groups(self) -> NDArray[np.object_]:
        return np.array(self.schema.groups, dtype=object)[self.group_codes]

    @cached_property
    def features(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {
            name: pd.Categorical.from_codes(self._codes[name], pd.Index(self.schema.nominal[name]))
            if name in self.schema.nominal
            else np.array(values)[self._codes[name]]
            for name, values in self._values.items()
        }
        return pd.DataFrame(columns, copy=False)

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Row]:
        return self.rows()

    def rows(self, hide: Collection[str] = ()) -> Iterator[Row]:
        """The rows without the features in `hide`. A missing number has no key in its row."""
        values = {k: np.array(v, dtype=object) for k, v in self._values.items() if k not in hide}
        starts = range(0, len(self), _BLOCK_ROWS)
        return chain.from_iterable(map(partial(self._block, values), starts))

    def _block(self, values: dict[str, NDArray[np.object_]], start: int) -> Iterator[Row]:
        block = slice(start, start + _BLOCK_ROWS)
        labels = self.labels[block].tolist()
        # Copying a dict that has the keys, then filling it by column, beats dict(zip(...)),
        # which grows each dict several times.
        rows = list(map(dict.copy, repeat(dict.fromkeys(values), len(labels))))
        for name, known in values.items():
            codes = self._codes[name][block]
            for row, value in zip(rows, known.take(codes).tolist(), strict=True):
                row[name] = value
            if known[-1] != known[-1]:  # NaN, which sorts last
                for gap in np.flatnonzero(codes == len(known) - 1):
                    del rows[gap][name]
        return zip(rows, labels, strict=True)
