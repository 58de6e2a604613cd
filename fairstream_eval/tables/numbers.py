"""A long column of numbers. Arrow reads the plain ones, and the rules for spelling the rest."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairstream_eval.tables.arrow import to_arrow, to_numpy
from fairstream_eval.tables.gathering import title
from fairstream_eval.traces.columns import Column, Place
from fairstream_eval.traces.numbers import numeric_values

_PLAIN = r"^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_LONG_WHOLE = r"^1?\d{16,18}$"  # such as nanoseconds, which a float would round into ties


class Numbers:
    """Gathers a column of numbers, of which any may be missing."""

    def __init__(self, heading: str) -> None:
        self.heading = heading
        self._parts: list[NDArray[Any]] = [np.empty(0, np.float32)]

    def add(self, batch: Column) -> None:
        """Take in the next `batch` of rows."""
        numbers = as_numbers(batch)
        self._parts.append(numbers if numbers.dtype.kind == "f" else numbers.astype(float))

    def array(self) -> NDArray[Any]:
        """Each row's number, or NaN."""
        numbers, self._parts = np.concatenate(self._parts), []
        return numbers

    def column(self, place: Place) -> Column:
        """All the rows, which messages find by `place`."""
        numbers: Any = self.array()
        codes = np.arange(len(numbers), dtype=np.int32)
        return Column(title(self.heading), codes, numbers, place, self.heading)


def as_numbers(column: Column) -> NDArray[Any]:
    """The number in each row of the `column`, or NaN."""
    values = to_arrow(column.values)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        numbers = to_numpy(values)
    else:
        numbers = _parse(column, values)
    if column.codes.min() < 0:  # MISSING indexes the last
        numbers = np.append(numbers, np.float32("nan"))
    return numbers[column.codes]


def _parse(column: Column, values: pa.Array) -> NDArray[Any]:
    import pyarrow.compute as pc

    texts = pc.utf8_trim_whitespace(values.cast("string"))
    if to_numpy(pc.match_substring_regex(texts, _LONG_WHOLE)).all():
        return to_numpy(texts.cast("int64"))
    plain = pc.match_substring_regex(texts, _PLAIN)
    if to_numpy(pc.match_substring(texts, ",")).any():  # which may change what a point means
        return numeric_values(replace(column, values=texts.to_pylist()))
    numbers = np.empty(len(texts))
    numbers[to_numpy(plain)] = to_numpy(texts.filter(plain).cast("float64"))
    others = np.flatnonzero(~to_numpy(plain))
    rest = texts.filter(pc.invert(plain)).to_pylist()
    numbers[others] = numeric_values(
        Column(column.name, np.arange(len(rest)), rest, lambda k: column.where(int(others[k])))
    )
    return numbers
