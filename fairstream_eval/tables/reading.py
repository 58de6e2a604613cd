"""Opening a table of any format, and gathering its columns into compact arrays in one pass."""

import gzip
import os
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.tables.arff import Arff
from fairstream_eval.tables.delimited import open_delimited, open_sheet
from fairstream_eval.tables.sources import STANDARD_INPUT, Source, describe
from fairstream_eval.tables.table import (
    BLOCK_BYTES,
    Cells,
    Table,
    Text,
    find_columns,
    from_numpy,
    header_advice,
    to_arrow,
    to_numpy,
)
from fairstream_eval.tables.typed import FrameTable, JsonLines, Parquet
from fairstream_eval.traces.columns import (
    MISSING,
    NO_IDENTIFIER,
    Column,
    Place,
    plain,
    require_few_values,
    unwrapped,
)
from fairstream_eval.traces.numbers import numeric_values

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@contextmanager
def open_table(
    source: Source,
    wanted: Sequence[str] = (),
    names: Sequence[str] | None = None,
    encoding: str | None = None,
    growing: bool = False,
) -> Iterator[Table]:
    """Open a table, whose content tells its format. Errors in the block gain the file's name.

    Args:
        source: A path, "-" for standard input, or a frame.
        wanted: The only columns that will be read, which help to find the header.
        names: The columns of a CSV file without a header.
        encoding: That of a text file, if not UTF-8.
        growing: Whether a text file is still being written. An unfinished line is left out.
    """
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}. Try cp1252 or utf-16.") from None
    with naming(source), ExitStack() as stack:
        if not isinstance(source, str | os.PathLike):
            yield FrameTable(source)
            return
        opener: Any = gzip.open if Path(source).suffix.lower() == ".gz" else open
        piped = source == STANDARD_INPUT
        file = sys.stdin.buffer if piped else stack.enter_context(opener(source, "rb"))
        start = file.read(4)
        chunks = chain([start], iter(partial(file.read, BLOCK_BYTES), b""))
        if start == _OLD_EXCEL:
            raise InputError("it is an old or locked Excel workbook. Save it as .xlsx or CSV.")
        if start not in (b"PAR1", _ZIP):
            yield _text_table(Text(chunks, encoding, growing), wanted, names)
            return
        if opener is not open or not file.seekable():  # These formats are read from their end.
            file = stack.enter_context(TemporaryFile())
            file.writelines(chunks)
        yield open_sheet(file, names, wanted) if start == _ZIP else Parquet(file)


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Turn what goes wrong in the block into an InputError that names the `source`."""
    name = describe(source)
    try:
        yield
    except (InputError, pa.ArrowException) as error:
        raise InputError(f"{name}: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"{name}: it is not {getattr(error, 'encoding', 'such').upper()} text. Spreadsheets"
            " often save as Windows-1252 or UTF-16: give the encoding, such as --encoding cp1252"
            " or --encoding utf-16, or save the file as CSV UTF-8. If it is compressed, unpack it"
            " first, unless its name ends in .gz."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {cause}.") from error


def _text_table(content: Text, wanted: Sequence[str], names: Sequence[str] | None) -> Table:
    lines = (line for line in map(str.strip, content.preview()) if line and line[0] != "%")
    head = list(islice(lines, 3))
    if not head:
        return Table()
    if any(line.lower().startswith(("@relation", "@attribute")) for line in head):
        return Arff(content)
    if head[:1] == ["["] or any(line.startswith("[{") for line in head[:1]):
        raise InputError("it is a JSON array. JSON Lines has one object on each line.")
    if head[:1] == ["{"] or any(re.match(r"""\{\s*["']""", line) for line in head):
        return JsonLines(content, wanted)
    return open_delimited(content, names, wanted)


def partition_values(source: Source) -> dict[str, str]:
    """The columns that folders such as sex=F stand for, as Spark, Hive and pandas write them."""
    folders = Path(source).parent.parts if isinstance(source, str | os.PathLike) else ()
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
    return {name: value.replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}


class Places:
    """Where each row that has been gathered stands in its file."""

    def __init__(self, *batches: tuple[str, range | NDArray[Any]]) -> None:
        self.batches = list(batches)  # each has the words for a place, and its rows' numbers
        self.abrupt_ends: list[int] = []  # rows whose last value may be cut off
        self.notes: list[str] = []  # what a reader of the scores should know about the files

    @property
    def n_rows(self) -> int:
        """How many rows have been gathered."""
        return sum(len(lines) for _, lines in self.batches)

    def __call__(self, row: int) -> str:
        for template, lines in self.batches:
            if row < len(lines):
                return template.replace("{}", str(lines[row]), 1)
            row -= len(lines)
        raise IndexError(row)


class Gatherer:
    """Takes in the column with this `heading`, a batch at a time. Subclasses convert each batch."""

    def __init__(self, heading: str, *parts: Any) -> None:
        self.heading, self.parts = heading, list(parts)

    def add(self, batch: Column) -> None:
        """Take in the next `batch` of rows, whose values may be an Arrow array."""
        self.parts.append(batch)

    def as_column(self, codes: NDArray[Any], values: Any, place: Place) -> Column:
        """These cells as a column that messages call by its heading, and find by `place`."""
        return Column(f"column {self.heading!r}", codes, values, place, self.heading)


def gather(
    table: Table,
    gatherers: Sequence[Gatherer],
    places: Places,
    file_name: str = "",
    constants: Mapping[str, str] | None = None,
) -> None:
    """Read a table in one pass.

    Args:
        table: The rows.
        gatherers: Each takes in the column that it names. Repeated columns must be equal.
        places: Is told where the rows are.
        file_name: What messages call the table, if there are several.
        constants: Further columns that have one value in all rows. The table's own come first.
    """
    if not table.names:  # An empty file has no rows, and so lacks no column.
        return
    own_names = set(map(plain, table.names))
    extra = {key: value for key, value in (constants or {}).items() if plain(key) not in own_names}
    found = [find_columns(gatherer.heading, [*table.names, *extra]) for gatherer in gatherers]
    positions = sorted({at for own in found for at in own if at < len(table.names)}) or [0]
    for lines, columns in table.batches(positions):
        places.batches.append((table.place + (file_name and f" of {file_name}"), lines))
        by_position = dict(zip(positions, columns, strict=True))
        for position, value in enumerate(extra.values(), len(table.names)):
            by_position[position] = np.zeros(len(lines), np.int8), [value]
        for gatherer, own in zip(gatherers, found, strict=True):
            cells, *copies = (by_position[position] for position in own)
            if not all(_equal(cells, copy) for copy in copies):
                advice = header_advice(table.names) or " Rename all but one."
                raise InputError(
                    f"{len(own)} columns are named {gatherer.heading!r}, and differ.{advice}"
                )
            gatherer.add(gatherer.as_column(*cells, Places((table.place, lines))))


def _equal(one: Cells, other: Cells) -> bool:
    """Equal columns are encoded alike, so their codes and their values can be compared apart."""
    return np.array_equal(one[0], other[0]) and str(_listed(one[1])) == str(_listed(other[1]))


def _listed(values: Any) -> list[object]:
    if not isinstance(values, pa.Array):
        return list(values)
    listed = values.to_pylist()
    return list(map(unwrapped, listed)) if values.type == "binary" else listed


class Values(Gatherer):
    """Gathers a column's raw values. If they should be `few`, a measurement is refused at once."""

    def __init__(self, heading: str, few: bool = False) -> None:
        super().__init__(heading, np.empty(0, np.int8))
        self.few = few
        self._codes: defaultdict[object, int] = defaultdict(count().__next__)

    def add(self, batch: Column) -> None:
        values = _listed(batch.values)
        codes = [
            MISSING if v == "" or v != v else self._codes[v] for v in values
        ]  # v != v finds NaN.
        code_type = np.min_scalar_type(~len(self._codes)).type
        self.parts.append(batch.translate(codes, MISSING, code_type))
        if self.few:
            require_few_values(replace(batch, values=list(self._codes)))

    def column(self, place: Place) -> Column:
        """All the rows, which messages find by `place`."""
        codes, self.parts = np.concatenate(self.parts), []
        return self.as_column(codes, list(self._codes), place)


class Numbers(Gatherer):
    """Gathers a column of numbers, of which any may be missing."""

    def add(self, batch: Column) -> None:
        numbers = as_numbers(batch)
        self.parts.append(numbers if numbers.dtype.kind == "f" else numbers.astype(float))

    def array(self) -> NDArray[Any]:
        """Each row's number, or NaN."""
        parts, self.parts = self.parts, []
        if len({part.dtype for part in parts}) > 1:
            # 0.7 in 32 bits would widen to 0.69999999, so it goes by way of its shortest text.
            for number in (number for number, part in enumerate(parts) if part.itemsize < 8):
                parts[number] = to_numpy(from_numpy(parts[number]).cast("string").cast("float64"))
        return np.concatenate(parts or [[]])

    def column(self, place: Place) -> Column:
        """All the rows, which messages find by `place`."""
        numbers = self.array()
        return self.as_column(np.arange(len(numbers), dtype=np.int32), numbers, place)


def as_numbers(column: Column) -> NDArray[Any]:
    """The number in each row of the `column`, or NaN."""
    values = to_arrow(column.values)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        numbers = to_numpy(values)
    elif (numbers := _plain_numbers(values)) is None:
        numbers = numeric_values(replace(column, values=_listed(values)))
    if column.codes.min() < 0:  # The code MISSING picks the last entry.
        numbers = np.append(numbers, np.float32("nan"))
    return numbers[column.codes]


def _plain_numbers(values: pa.Array) -> Any:
    """What `numeric_values` gives, only far sooner, if Arrow can read each value that is there."""
    texts, blank = _trimmed(values)
    known = texts.take(from_numpy(np.flatnonzero(~blank)))
    with suppress(pa.ArrowInvalid):
        # A float would round long whole numbers, such as nanoseconds, into ties.
        if not blank.any() and len(known) and re.fullmatch(r"\d{16,}", str(known[0])):
            return to_numpy(known.cast("int64"))
        numbers = np.full(len(texts), np.nan)
        numbers[~blank] = to_numpy(known.cast("float64"))
        return numbers
    return None


def _trimmed(values: pa.Array) -> tuple[pa.Array, NDArray[np.bool_]]:
    """The values as text without spaces around them, and which of them mean that there is none."""
    import pyarrow.compute as pc

    texts = pc.utf8_trim_whitespace(values.cast("string"))
    return texts, to_numpy(pc.is_in(pc.ascii_lower(texts), to_arrow(NO_IDENTIFIER)))


class Identifiers(Gatherer):
    """Gathers ids as their bytes, so that 7 in a Parquet file is the 7 of a CSV file.

    Ids that are plain whole numbers are kept as numbers, which is quicker. 007 is not, since it
    is another person than 7.
    """

    def add(self, batch: Column) -> None:
        ids, known = to_arrow(batch.values), batch.codes != MISSING
        if (numbers := _whole_numbers(ids)) is None:
            ids, blank = _spelt_ids(batch)
            known &= ~np.append(blank, True)[batch.codes]  # The code MISSING picks the last entry.
            ids = ids.take(from_numpy(batch.codes[known]))
            numbers = _whole_numbers(ids)
        else:
            numbers = numbers[batch.codes[known]]
        self.parts.append((ids.cast("binary") if numbers is None else from_numpy(numbers), known))

    def column(self, place: Place) -> Column:
        """A code for each row, which messages find by `place`. The ids are too many to list."""
        import pyarrow.compute as pc

        parts, known = zip(*self.parts, strict=True)
        if len({part.type for part in parts}) > 1:
            texts = (part.cast("string") if part.type == "int64" else part for part in parts)
            parts = tuple(part.cast("binary") for part in texts)
        keys = pa.chunked_array(parts)
        low, high = (end.as_py() for end in pc.min_max(keys).values())
        if isinstance(low, int) and high - low < len(keys):  # Close numbers need no hashing.
            self._distinct: Any = range(low, high + 1)
            found = [(to_numpy(part) - low).astype(np.int32) for part in parts]
        else:
            coded = keys.dictionary_encode().chunks
            self._distinct = coded[-1].dictionary if coded else []
            found = [to_numpy(part.indices) for part in coded]
        codes = np.full(sum(map(len, known)), MISSING, np.int32)
        codes[np.concatenate(known)] = np.concatenate([codes[:0], *found])
        return self.as_column(codes, (), place)

    def texts(self) -> tuple[str, ...]:
        """The id for each code that `column` gave."""
        return tuple(map(str, _listed(self._distinct)))


def _whole_numbers(ids: pa.Array) -> Any:
    """The ids as numbers, if each is spelt as Python would spell that number."""
    import pyarrow.compute as pc

    if ids.type == "int64":
        return to_numpy(ids)
    if ids.type != "string" or not to_numpy(pc.ascii_is_decimal(ids)).all():
        return None
    sizes, zero_first = to_numpy(pc.binary_length(ids)), to_numpy(pc.starts_with(ids, "0"))
    is_plain = sizes.max(initial=0) < 19 and not (zero_first & (sizes > 1)).any()
    return to_numpy(ids.cast("int64")) if is_plain else None


def _spelt_ids(batch: Column) -> tuple[pa.Array, NDArray[np.bool_]]:
    """The batch's values as text or bytes, and which of them mean that there is no id."""
    import pyarrow.compute as pc

    values = to_arrow(batch.values)
    if values.type == "binary":
        return values, to_numpy(pc.binary_length(values)) == 0
    rounded = np.zeros(len(values), bool)
    if pa.types.is_floating(values.type):  # pandas makes floats of ids if one is missing.
        floats = to_numpy(values)
        rounded = np.abs(floats) > 2 ** (np.finfo(floats.dtype).nmant + 1)
        values = to_arrow(floats.tolist())
    values, blank = _trimmed(values)
    if b"." in bytes(values.buffers()[2] or b""):
        rounded |= to_numpy(pc.match_substring_regex(values, r"^\d\.\d+[eE]\+\d+$"))
        values = pc.replace_substring_regex(values, r"^(\d+)\.0$", r"\1")
    if rounded.any():
        raise InputError(
            f"{batch.name} has an id in {batch.where(int(rounded.argmax()))} that is too long for"
            " a float, which rounds people together. Store ids as text or integers."
        )
    return values, blank
