"""What every format offers: the names of its columns, and their cells in batches of rows.

Cells travel as Arrow arrays, so that a long file never becomes one Python object for each cell.
"""

import codecs
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, count
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.traces.columns import MISSING, plain

BLOCK_BYTES = 2**21
MAX_LINE = 2**24  # bytes
_THREADS = 2
_SAMPLE = 2_000  # This many cells show whether a column repeats its values.

T = TypeVar("T")
R = TypeVar("R")
# Each row's position among a column's values, and those values as an Arrow array or a list.
Cells = tuple[NDArray[Any], Any]
# Where some consecutive rows stand in their file, and their cells in each column.
Batch = tuple[range | NDArray[Any], list[Cells]]


class Text:
    """A text file as blocks of whole lines, in UTF-8 and with a line feed at the end of each.

    Args:
        chunks: The file's bytes.
        encoding: Their encoding, if not UTF-8.
        growing: Whether the file is still being written, so that an unfinished line is left out.
    """

    def __init__(
        self, chunks: Iterable[bytes], encoding: str | None = None, growing: bool = False
    ) -> None:
        self.unfinished = False  # whether the last line has no end, known once all is read
        if (codec := codecs.lookup(encoding or "utf-8").name) != "utf-8":
            decoder = codecs.getincrementaldecoder(codec)()
            ending = [] if growing else [b""]
            chunks = (decoder.decode(part, not part).encode() for part in chain(chunks, ending))
        self._rest = self._whole_lines(chunks, growing)
        self._seen: list[bytes] = []

    def preview(self) -> Iterator[str]:
        """The lines from the start, which are kept for `blocks`."""
        for index in count():
            if index == len(self._seen):
                if (block := next(self._rest, None)) is None:
                    return
                self._seen.append(block if index else block.removeprefix(codecs.BOM_UTF8))
            yield from map(bytes.decode, io.BytesIO(self._seen[index]))

    def blocks(self, skip: int = 0) -> Iterator[bytes]:
        """The text after the first `skip` lines, which `preview` has shown."""
        for block in chain(self._seen, self._rest):
            *skipped, rest = block.split(b"\n", skip)
            skip -= len(skipped)
            if rest:
                yield rest

    def _whole_lines(self, chunks: Iterable[bytes], growing: bool) -> Iterator[bytes]:
        rest = b""
        for chunk in chunks:
            # A return at the very end is held back, since the next chunk may start with its feed.
            if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 0, -1)) + 1:
                yield _with_line_feeds(rest + memoryview(chunk)[:end])
                rest = b""
            if len(rest := rest + chunk[end:]) > MAX_LINE:
                raise InputError(f"it has a line of over {MAX_LINE:,} bytes, which is the limit.")
        ends = (b"\r",) if growing else (b"\r", b'"', b"'", b"}")
        self.unfinished = bool(rest) and not rest.endswith(ends)
        if rest := rest[: rest.rfind(b"\r") + 1] if growing else rest:
            yield _with_line_feeds(rest + b"\n")


def _with_line_feeds(block: bytes) -> bytes:
    if not block.isascii():
        block.decode()  # This raises an error unless the text is UTF-8.
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


class Table:
    """A table that is read once, from start to end, so that it may be a pipe or still growing.

    Each format has a subclass. This class is an empty file, such as a log before its first line.
    """

    names: Sequence[str] = ()
    place = "line {}"  # how messages name the place of a row
    text: Text | None = None  # the content, if the table is in a text file

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        """The columns at `positions` in every row that is not empty. A faulty row is an error."""
        return iter(())

    def is_text(self, position: int) -> bool:
        """Whether the table declares that the column at `position` holds no numbers."""
        return False


def find_columns(name: object, names: Sequence[str]) -> list[int]:
    """Where the columns with this `name` are among the `names`, or else those spelt like it."""
    for spell in (str, plain):
        if found := [i for i, own in enumerate(names) if spell(own) == spell(name)]:
            return found
    raise InputError(f"{unknown('column', name, names)}{header_advice(names)}")


def header_advice(names: Sequence[str]) -> str:
    """A sentence for the user if some of the `names` are numbers, as in a row of values."""
    numbers = any(name.partition(" (")[0].isdigit() for name in names)
    return " If the file has no header, give the columns' names (--names)." * numbers


def map_ahead(parse: Callable[[T], R], blocks: Iterable[T]) -> Iterator[R]:
    """As `map`, with the next few blocks under way in threads, since Arrow releases the GIL."""
    with ThreadPoolExecutor(_THREADS) as pool:
        under_way: deque[Future[R]] = deque()
        for block in blocks:
            under_way.append(pool.submit(parse, block))
            if len(under_way) > _THREADS:
                yield under_way.popleft().result()
        yield from (future.result() for future in under_way)


def encoded(array: pa.Array) -> Cells:
    """The cells of an `array`. Each value is listed once, unless hardly any is repeated."""
    if pa.types.is_string(array.type) and len(array) and not array.null_count:
        offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)
        if offsets[-1] - offsets[0] == len(array) and (offsets[1:] > offsets[:-1]).all():
            return _single_characters(array.buffers()[2][offsets[0] : offsets[-1]].to_pybytes())
    if not array.null_count and len(array[:_SAMPLE].unique()) > 0.95 * _SAMPLE:
        return np.arange(len(array), dtype=np.int32), array
    coded = array.dictionary_encode()
    codes = to_numpy(coded.indices)
    if array.null_count:
        codes = np.where(to_numpy(array.is_valid()), codes, MISSING)
    return codes, coded.dictionary


def _single_characters(cells: bytes) -> Cells:
    """Cells such as 0 and 1, or F and M, need no hashing, which would take most of the time."""
    numbers = np.frombuffer(cells, np.uint8)
    used = bytes(byte for byte in range(numbers.min(), numbers.max() + 1) if byte in cells)
    codes = cells.translate(bytes.maketrans(used, bytes(range(len(used)))))
    return np.frombuffer(codes, np.int8), to_arrow(used.decode())


# PyArrow's own conversions import pandas, which takes longer than reading most logs.


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """An `array` of numbers or booleans, whose nulls become arbitrary values."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast("uint8")).view(bool)
    dtype = np.dtype("f4" if array.type == "float" else str(array.type))
    start = array.offset * dtype.itemsize
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), start)


def from_numpy(numbers: NDArray[Any]) -> pa.Array:
    """The `numbers`, which lie next to each other in memory, without a copy."""
    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])


def to_arrow(values: pa.Array | Iterable[object]) -> pa.Array:
    """The `values` as they are if they are Arrow's, and otherwise as text."""
    if isinstance(values, pa.Array):
        return values
    texts = [str(value).encode(errors="replace") for value in values]
    return text_array(b"".join(texts), np.cumsum(list(map(len, texts))))


def text_array(content: bytes, ends: NDArray[Any]) -> pa.Array:
    """The pieces of the UTF-8 `content` that stop at these `ends`."""
    offsets = pa.py_buffer(np.append(0, ends).astype(np.int32))
    return pa.StringArray.from_buffers(len(ends), offsets, pa.py_buffer(content))


def arrow_file(content: bytes | pa.Buffer) -> pa.BufferReader:
    """A copy of the `content` for Arrow's readers, whose threads cannot free Python's memory."""
    copy = pa.allocate_buffer(len(content))
    pa.FixedSizeBufferWriter(copy).write(content)
    return pa.BufferReader(copy)
