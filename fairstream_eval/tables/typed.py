"""Tables whose values have types of their own: Parquet, data frames and JSON Lines."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, prefixed
from fairstream_eval.tables.table import (
    Batch,
    Cells,
    Table,
    Text,
    arrow_file,
    encoded,
    map_ahead,
    text_array,
    to_arrow,
    to_numpy,
)
from fairstream_eval.traces.columns import MAX_SPELLINGS, plain, unwrapped

BATCH_ROWS = 2**17
_MOST_SEARCHED = 100_000  # The search for a key ends after this many lines of JSON.
_DECODER = json.JSONDecoder(parse_int=str, strict=False)
_JSON_TYPES = {bool: "bool", int: "int64", float: "float64", str: "string"}


class TypedTable(Table):
    """Columns of numbers, booleans, dates in UTC or text."""

    place = "row {} (counting from 0)"
    index: Sequence[str] = ()  # the columns that are a pandas index

    def arrays(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        """The columns at `positions`, some rows at a time."""
        raise NotImplementedError

    def series(self, positions: Sequence[int]) -> list[Any]:
        """The whole columns at `positions`, as pandas Series in which empty text is missing."""
        return list(map(_series, zip(*self.arrays(positions), strict=True)))

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        first = 0
        for arrays in self.arrays(positions):
            rows = range(first, first + len(arrays[0]))
            first = rows.stop
            if rows:
                yield rows, [encoded(_simplified(array)) for array in arrays]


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
        # Programs that copy a file keep the name of pandas' index, but drop its metadata.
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
        from pandas.api.types import infer_dtype

        column = self._frame.iloc[:, position]
        column = column.convert_dtypes() if column.dtype == object else column
        values = getattr(column.dtype, "categories", column)
        if values.dtype.kind in "biufM":
            return pa.array(column)
        if values is column:
            binary = infer_dtype(column) == "bytes"
            return pa.array(column if binary else column.astype("string"), from_pandas=True)
        codes, texts = column.cat.codes.to_numpy(), pa.array(list(map(str, values)), pa.string())
        return pa.DictionaryArray.from_arrays(codes, texts, codes < 0, column.cat.ordered)


def _simplified(array: pa.Array) -> pa.Array:
    """The `array` as numbers, booleans, dates in UTC, text or bytes."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _simplified(array.dictionary).take(array.indices)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return array.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_decimal(kind):  # It stays text, since a float would round long ids together.
        import pyarrow.compute as pc

        zeros = r"^(-?\d+)\.0+$|^(-?\d+\.\d*?)0+$|^(0)E-\d+$"
        return pc.replace_substring_regex(array.cast("string"), zeros, r"\1\2\3")
    if pa.types.is_float16(kind):
        return array.cast("float32")
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return array
    name = str(kind).removeprefix("large_").removeprefix("fixed_size_")
    if name.startswith(("string", "binary")):
        return array.cast("string" if name.startswith("string") else "binary")
    return to_arrow("" if value is None else value for value in array.to_pylist())


def _series(parts: Sequence[pa.Array]) -> Any:
    import pandas as pd

    def whole(arrays: Iterator[pa.Array], kind: pa.DataType) -> Any:
        array = pa.chunked_array(list(map(_simplified, arrays)))
        column = (array.cast("float64") if pa.types.is_decimal(kind) else array).to_pandas()
        column = column.map(unwrapped) if array.type == "binary" else column
        return column.mask(column == "")

    column = whole(iter(parts), kind := parts[0].type)
    # The numbers in a categorical column are codes rather than measurements.
    if not pa.types.is_dictionary(kind):
        return column
    known = whole((part.dictionary for part in parts), kind).dropna().unique()
    return column.astype(pd.CategoricalDtype(known, kind.ordered))


class JsonLines(Table):
    """One object on each line. The columns are the keys up to the line that completes `wanted`.

    Arrow reads each block in which every key keeps one type. Python's slower parser reads the
    others, such as those with 1 in one row and "NA" in the next, and names a faulty line.
    """

    text: Text

    def __init__(self, text: Text, wanted: Sequence[str]) -> None:
        self.text = text
        sought = set(map(plain, wanted))
        keys: set[str] = set()
        names: dict[str, str] = {}
        for number, line in enumerate(text.preview(), 1):
            with prefixed(f"line {number}"):
                [row] = _objects([line])
            for key in () if row.keys() <= keys else row:
                if plain(key) in sought and isinstance(row[key], dict | list):
                    raise InputError(
                        f"line {number} has a list or object under {key!r}. JSON Lines has one"
                        " row on each line: in pandas, give orient='records' and lines=True."
                    )
                if (first := names.setdefault(plain(key), key)) != key and first in row:
                    raise InputError(f"line {number} has the key {first!r} in two spellings.")
                keys.add(key)
            if sought and (sought <= names.keys() or number > _MOST_SEARCHED):
                break
        self.names = list(names.values())

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        first, names = 1, [self.names[position] for position in positions]
        for codes, lines, columns in map_ahead(partial(_read_block, names), self.text.blocks()):
            numbers: Any = range(first, first + len(codes))
            first = numbers.stop
            if columns is None:
                is_row, columns = _read_slowly(names, lines.to_pylist(), codes, numbers)
                numbers = np.array(numbers)[kept := is_row[codes]]
                codes = (np.cumsum(is_row) - 1)[codes[kept]]
            if len(numbers):
                yield numbers, [(own[codes], values) for own, values in columns]


def _read_block(names: list[str], block: bytes) -> tuple[Any, pa.Array, list[Cells] | None]:
    """Parse a block with Arrow. Logs often repeat their lines, and each is parsed only once.

    Returns:
        Each line's code, the lines that the codes stand for, and the cells of those lines. The
        cells are None if Arrow cannot read them exactly.
    """
    from pyarrow.json import ParseOptions, ReadOptions, read_json

    def read(some: pa.Array, schema: pa.Schema | None = None) -> pa.Table:
        file = arrow_file(some.buffers()[2][: np.frombuffer(some.buffers()[1], "i4")[len(some)]])
        options = ParseOptions(schema, unexpected_field_behavior="ignore" if schema else "infer")
        return read_json(file, ReadOptions(use_threads=False, block_size=file.size() + 1), options)

    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
    codes, lines = encoded(text_array(block, ends))
    try:
        sample = [json.loads(line) for line in lines[:50].to_pylist()]
        kinds = [{type(row.get(name)) for row in sample} for name in names]
        # Of the types that a key has, the first by name is taken, so that float wins over int.
        types = [_JSON_TYPES[min(own & _JSON_TYPES.keys() or {str}, key=str)] for own in kinds]
        table = read(lines, pa.schema(zip(names, types, strict=True)))
        arrays = [column.chunk(0) for column in table.columns]
        # A row without a value may have it under another spelling of the key.
        gaps = (read(lines.filter(array.is_null())) for array in arrays if array.null_count)
        keys = {key for rows in gaps for key in rows.schema.names} - set(names)
    except (ValueError, AttributeError, RecursionError, pa.ArrowException):
        return codes, lines, None
    respelt = set(map(plain, keys)) & set(map(plain, names))
    rounded = any(
        (abs(to_numpy(a.drop_null())) > 2**53).any() for a in arrays if a.type == "double"
    )
    if len(table) != len(lines) or respelt or rounded or all(a.null_count for a in arrays):
        return codes, lines, None
    # Groups and classes are spelt as in the blocks that Python reads. Measurements stay typed.
    columns = [
        (own, values if len(values) > MAX_SPELLINGS else list(map(_as_text, values.to_pylist())))
        for own, values in map(encoded, arrays)
    ]
    return codes, lines, columns


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _read_slowly(
    names: list[str], lines: list[str], codes: NDArray[Any], numbers: range
) -> tuple[NDArray[np.bool_], list[Cells]]:
    """Which of the distinct `lines` are rows, and the cells of those rows."""
    try:
        objects = _objects(lines)
    except InputError:
        for number, code in zip(numbers, codes, strict=True):  # This finds the line at fault.
            with prefixed(f"line {number}"):
                _objects([lines[code]])
        raise
    rows = list(filter(None, objects))
    keys, columns = sorted(set().union(*rows)), []
    for name in names:
        cells = [row.get(name) for row in rows]
        for key in (key for key in keys if key != name and plain(key) == plain(name)):
            cells = [r.get(key) if c is None else c for r, c in zip(rows, cells, strict=True)]
        known: defaultdict[str, int] = defaultdict(count().__next__)
        found = [known[cell if type(cell) is str else _as_text(cell)] for cell in cells]
        columns.append((np.array(found, np.int32), list(known)))
    return np.fromiter(map(bool, objects), bool), columns


def _objects(lines: list[str]) -> list[dict[str, Any]]:
    try:
        # One call for all lines is three times as quick as one for each.
        objects = _DECODER.decode("[" + ",".join([line.strip() or "{}" for line in lines]) + "]")
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "nested too deeply").removesuffix(" at")
        raise InputError(f"is not a whole JSON object: {cause}.") from error
    if len(objects) != len(lines) or set(map(type, objects)) != {dict}:
        raise InputError("is not a JSON object. Put one on each line.")
    return objects
