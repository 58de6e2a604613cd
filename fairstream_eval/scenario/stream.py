"""A generated stream, kept as one small code per cell until a row is asked for."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scenario.concept import LABEL, Drawn
from fairstream_eval.scenario.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

Row = tuple[dict[str, Any], bool]
_BLOCK_ROWS = 512  # few enough for their dicts to stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Stream:
    """Rows in order. Iterating gives river's `(x, y)`, with a new dict for each row."""

    schema: Schema
    changepoints: list[int]
    _values: Mapping[str, tuple[Any, ...]] = field(repr=False)  # of each feature
    _codes: Drawn = field(repr=False)
    group_codes: NDArray[np.uint8] = field(repr=False)  # each row's position in schema.groups
    delays: NDArray[np.int64] | None = field(default=None, repr=False)

    @property
    def labels(self) -> NDArray[np.bool_]:
        """True for the positive class."""
        return self._codes[LABEL].view(np.bool_)

    @cached_property
    def groups(self) -> NDArray[np.object_]:
        """The name of each row's group."""
        return np.array(self.schema.groups, dtype=object)[self.group_codes]

    @cached_property
    def features(self) -> "pd.DataFrame":
        """The features as a table, in which the nominal ones are categorical."""
        import pandas as pd

        columns = {
            name: pd.Categorical.from_codes(
                self._codes[name], pd.Index(values, tupleize_cols=False)
            )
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
        """The rows as `(x, y)` pairs. A missing number has no key in its row.

        Args:
            hide: Features to leave out.
        """
        values = {k: np.fromiter(v, object) for k, v in self._values.items() if k not in hide}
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
