"""A generated stream, kept as one small code per cell until a row is asked for."""

from collections.abc import Collection, Iterator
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
    """What a learner may know about a stream before its first row."""

    sensitive: str
    protected: str | None
    groups: tuple[str, ...]
    target: str
    nominal: dict[str, tuple[str, ...]]  # each text feature's categories, the sensitive one's too
    numeric: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Stream:
    """Rows in order. Iterating gives river's `(x, y)`, with a new dict for each row."""

    schema: Schema
    changepoints: list[int]
    _values: Values = field(repr=False)  # of the features only
    _codes: Drawn = field(repr=False)

    @property
    def labels(self) -> NDArray[np.bool_]:
        """True for the positive class."""
        return self._codes[LABEL].view(np.bool_)

    @property
    def group_codes(self) -> NDArray[np.uint8]:
        """Each row's position in `schema.groups`."""
        return self._codes[self.schema.sensitive].view(np.uint8)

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
