"""From a path, a pipe or standard input to a table of the right format."""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from fairstream_eval.errors import InputError
from fairstream_eval.tables import text
from fairstream_eval.tables.arff import Arff
from fairstream_eval.tables.delimited import open_delimited
from fairstream_eval.tables.excel import open_sheet
from fairstream_eval.tables.json_lines import JsonLines
from fairstream_eval.tables.sources import STANDARD_INPUT, Source, describe
from fairstream_eval.tables.table import NoRows, Table
from fairstream_eval.tables.typed import FrameTable, Parquet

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
    _check_encoding(encoding)
    with naming(source), ExitStack() as stack:
        if not isinstance(source, str | os.PathLike):
            yield FrameTable(source)
            return
        opener: Any = gzip.open if Path(source).suffix.lower() == ".gz" else open
        piped = source == STANDARD_INPUT
        file = sys.stdin.buffer if piped else stack.enter_context(opener(source, "rb"))
        start = file.read(4)
        chunks = chain([start], iter(partial(file.read, text.BLOCK_BYTES), b""))
        if start == _OLD_EXCEL:
            raise InputError("it is an old or locked Excel workbook. Save it as .xlsx or CSV.")
        if start not in (b"PAR1", _ZIP):
            yield _text_table(text.Text(chunks, encoding, growing), wanted, names)
            return
        whole = file if opener is open and file.seekable() else _copy(chunks, stack)
        yield open_sheet(whole, names, wanted) if start == _ZIP else Parquet(whole)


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


def _check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}. Try cp1252 or utf-16.") from None


def _text_table(content: text.Text, wanted: Sequence[str], names: Sequence[str] | None) -> Table:
    lines = (line for line in map(str.strip, content.preview()) if line and line[0] != "%")
    head = list(islice(lines, 3))
    if not head:
        return NoRows(wanted)
    if any(line.lower().startswith(("@relation", "@attribute")) for line in head):
        return Arff(content)
    if head[:1] == ["["] or any(line.startswith("[{") for line in head[:1]):
        raise InputError("it is a JSON array. JSON Lines has one object on each line.")
    if head[:1] == ["{"] or any(re.match(r"""\{\s*["']""", line) for line in head):
        return JsonLines(content, wanted)
    return open_delimited(content, names, wanted)


def _copy(chunks: Iterator[bytes], stack: ExitStack) -> IO[bytes]:
    """A nameless temporary file, for formats that are read from their end."""
    from tempfile import TemporaryFile

    copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
    copy.writelines(chunks)
    return copy
