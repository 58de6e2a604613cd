"""Tables whose columns have types of their own."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fairstream_eval.errors import InputError
from fairstream_eval.tables.arrow import to_arrow, to_numpy
from fairstream_eval.tables.table import Batch, Cells, Table
from fairstream_eval.traces.columns import MISSING, unwrapped

BATCH_ROWS = 2**17


class TypedTable(Table):
    """Columns of numbers, booleans, dates in UTC or text."""

    place = "row {} (counting from 0)"
    index: Sequence[str] = ()  # the columns that are a pandas index

    @abstractmethod
    def arrays(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        """The columns at `positions`, some rows at a time."""

    def series(self, positions: Sequence[int]) -> list[Any]:
        """The whole columns at `positions`, as pandas Series in which empty text is missing."""
        return list(map(_series, zip(*self.arrays(positions), strict=True)))

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        first = 0
        for arrays in self.arrays(positions):
            rows = range(first, first + len(arrays[0]))
            first = rows.stop
            if rows:
                yield Batch(rows, [_distinct(simplified(array)) for array in arrays])


class Parquet(TypedTable):
    """One Parquet file."""

    def __init__(self, file: IO[bytes]) -> None:
        from pyarrow.parquet import ParquetFile

        try:
            self._file = ParquetFile(file, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"it is damaged, or is not Parquet. {error}") from error
        schema = self._file.schema_arrow
        self.names = schema.names
        # Programs that copy a file keep the name of pandas' index, but not the note on it.
        self.index = [name for name in self.names if name.startswith("__index_level_")]
        self.index += (schema.pandas_metadata or {}).get("index_columns", [])

    def arrays(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self.names[position] for position in positions]
        if repeated := [name for name in names if self.names.count(name) > 1]:
            raise InputError(f"several columns are named {repeated[0]!r}. Rename all but one.")
        for rows in self._file.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
            yield [rows.column(name) for name in names]


class FrameTable(TypedTable):
    """A pandas or polars frame. The named levels of a pandas index count as columns."""

    def __init__(self, frame: Any) -> None:
        if hasattr(frame, "iloc"):
            levels = [name for name in frame.index.names if name is not None and name not in frame]
            self.index = list(map(str, levels))
            frame = frame.reset_index(levels) if levels else frame
        self._frame, self.names = frame, list(map(str, frame.columns))

    def arrays(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        columns = pa.table(list(map(self._column, positions)), names=list(map(str, positions)))
        return (rows.columns for rows in columns.to_batches(BATCH_ROWS))

    def _column(self, position: int) -> pa.Array:
        if not hasattr(self._frame, "iloc"):
            return self._frame[:, position].to_arrow()
        column = self._frame.iloc[:, position]
        column = column.convert_dtypes() if column.dtype == object else column
        values = getattr(column.dtype, "categories", column)
        if values.dtype.kind in "biufM":
            return pa.array(column)
        if values is column:
            return pa.array(column.astype("string"))
        codes, texts = column.cat.codes.to_numpy(), pa.array(list(map(str, values)), pa.string())
        return pa.DictionaryArray.from_arrays(codes, texts, codes < 0, column.cat.ordered)


def simplified(array: pa.Array) -> pa.Array:
    """The `array` as numbers, booleans, dates in UTC or text, which is all that users compare."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return simplified(array.dictionary).take(array.indices)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return array.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_decimal(kind):  # by way of text, since the direct cast can be off by one bit
        return array.cast("string").cast("float64")
    if pa.types.is_float16(kind):
        return array.cast("float32")
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return array
    if str(kind).removeprefix("large_") in ("string", "string_view"):
        return array.cast("string")
    values = (
        unwrapped(value) if isinstance(value, bytes) else value for value in array.to_pylist()
    )
    return to_arrow(["" if value is None else value for value in values])


def _series(parts: Sequence[pa.Array]) -> Any:
    import pandas as pd

    column = pa.chunked_array(list(map(simplified, parts))).to_pandas()
    column = column.mask(column == "")
    # The numbers in a categorical column are codes, and no measurements.
    if not pa.types.is_dictionary(parts[0].type):
        return column
    known = pa.chunked_array([simplified(part.dictionary) for part in parts]).unique().to_pandas()
    return column.astype(pd.CategoricalDtype(known[known != ""].dropna(), parts[0].type.ordered))


def _distinct(array: pa.Array) -> Cells:
    coded = array.dictionary_encode()
    return np.where(to_numpy(array.is_valid()), to_numpy(coded.indices), MISSING), coded.dictionary
