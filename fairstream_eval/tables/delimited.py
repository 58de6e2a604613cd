"""CSV and TSV.

DuckDB's own dialect detection is not used: it takes the rows above a ragged one for a title
and skips them without a word.
"""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from fairstream_eval.errors import InputError
from fairstream_eval.tables.database import csv_scan
from fairstream_eval.tables.table import Record, TextTable, open_text, ragged
from fairstream_eval.traces.spelling import plain, unescaped

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = "\t;,|"
HEAD_LINES = 200


class Delimited(TextTable):
    def __init__(self, path: Path, names: Sequence[str] | None, wanted: Sequence[str]) -> None:
        """`names` are for a file without a header. A line with all of `wanted` is the header."""
        self.path = path
        with open_text(path) as file:
            lines = list(islice(file, HEAD_LINES))
        heads = {separator: _head(lines, separator) for separator in SEPARATORS}
        self.separator = max(heads, key=lambda separator: _fit(heads[separator], names, wanted))
        # Spaces also stand within values, so they separate only where nothing else fits.
        if not _fit(heads[self.separator], names, wanted)[0]:
            heads[" "] = _head(lines, " ")
            self.separator = " " if _fit(heads[" "], names, wanted)[0] else self.separator
        head = heads[self.separator]
        if not head:
            raise InputError("it is empty.")
        if names is None:
            self.skip, cells = _line_with(wanted, head) or _header(head)
            marked = self.separator == " " and cells[0] == "#"
            self.names = _names(cells[marked:])
        else:
            self.names = list(names)
            data = (line for line, cells in head if _reach(cells) > 1 or len(names) == 1)
            self.skip = next(data, 1) - 1

    def records(self) -> Iterator[Record]:
        width, line = len(self.names), self.skip
        with open_text(self.path) as file:
            reader = _reader(islice(file, self.skip, None), self.separator, strict=True)
            try:
                for cells in reader:
                    start, line = line + 1, self.skip + reader.line_num
                    if len(cells) == width and cells[0] > " ":  # the usual row, at little cost
                        yield start, cells
                    elif reach := _reach(cells):
                        if not reach <= width <= len(cells):
                            raise ragged(start, cells, self.names)
                        yield start, cells[:width]
            except csv.Error as error:
                raise InputError(
                    f"line {line + 1} has a quote that is not closed properly ({error})."
                ) from error

    def scan(self) -> str:
        return csv_scan(
            self.path, len(self.names), delim=self.separator, quote='"', escape='"', skip=self.skip
        )


def _reader(lines: Iterable[str], separator: str, strict: bool) -> "Reader":
    trimmed = (line.replace('" \n', '"\n') for line in lines)
    return csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)


def _head(lines: list[str], separator: str) -> list[Record]:
    """The first rows that are not empty, each with the number of its last line."""
    reader = _reader(lines, separator, strict=False)
    head = []
    with suppress(csv.Error):  # reading the rows reports it, with its line
        for cells in reader:
            if _reach(cells):
                head.append((reader.line_num, cells))
    return head


def _reach(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that is not empty."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _names(cells: list[str]) -> list[str]:
    first, *rest = (unescaped(cell.strip()) for cell in cells[: _reach(cells)])
    return [first.removeprefix("# "), *rest]  # as numpy.savetxt writes it


def _fit(head: list[Record], names: Sequence[str] | None, wanted: Sequence[str]) -> tuple[int, ...]:
    """Higher for a separator that gives the expected columns, or splits more rows alike."""
    widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
    width, n_rows = widths.most_common(1)[0] if widths else (1, 0)
    expected = _line_with(wanted, head) is not None if names is None else width == len(names)
    return expected, n_rows, width


def _line_with(wanted: Sequence[str], head: list[Record]) -> Record | None:
    sought = set(map(plain, wanted))
    found = (row for row in head if sought and sought <= set(map(plain, _names(row[1]))))
    return next(found, None)


def _header(head: list[Record]) -> Record:
    """The first row that is too full to be a title or a note such as "Exported, Monday"."""
    usual = Counter(_reach(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    return next(row for row in head if _reach(row[1]) >= min(usual, max(3, usual // 2 + 1)))
