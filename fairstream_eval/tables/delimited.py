"""CSV and TSV files, and Excel sheets, which are read as the CSV that they would be saved as."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from pyarrow import csv as arrow_csv

from fairstream_eval.errors import InputError, listing
from fairstream_eval.tables.table import (
    MAX_LINE,
    Batch,
    Cells,
    Table,
    Text,
    arrow_file,
    encoded,
    map_ahead,
)
from fairstream_eval.traces.columns import MAX_SPELLINGS, plain, unescaped

_SEPARATORS = "\t;,|"
_HEAD_LINES = 200
_IN_QUOTES = r'"[^"]*+(?:""[^"]*+)*+"?'
Head = list[tuple[range, list[str]]]  # the first rows that are not empty, with their lines from 0


class Delimited(Table):
    """Rows of values between separators, after `skip` lines, of which `header` is the last."""

    text: Text

    def __init__(
        self, text: Text, separator: str, skip: int, names: list[str], header: str = ""
    ) -> None:
        self.text, self.separator, self.skip, self.names = text, separator, skip, names
        self.faults: dict[int, str] = {}  # why the column at a position cannot be read
        self._header = header
        self._cell_start = rf"(?<![^{separator}\n])"

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        for position in self.faults.keys() & set(positions):
            raise InputError(f"column {self.names[position]!r} {self.faults[position]}")
        first, pending = self.skip + 1, ""

        def parsed(block: str) -> tuple[str, str, list[Cells], dict[int, int] | None]:
            text = self._without_padding(block)
            return block, text, *self._parse(text, positions)

        for found in map_ahead(parsed, self._blocks()):
            pending, text, columns, widths = parsed(pending + found[0]) if pending else found
            if widths is None:  # A quoted value goes on in the next block.
                if len(pending) > MAX_LINE:
                    break
                continue
            self._refuse_second_header(text, first)
            n_rows = len(columns[0][0])
            n_lines = text.count("\n") if '"' in text else n_rows + len(widths)
            lines: range | np.ndarray = range(first, first + n_lines)
            if n_rows < n_lines or all(map(_may_have_blank, columns)):
                rows = dict(self._full_rows(text, first, widths))
                lines = np.fromiter(rows, np.int64, len(rows))
                columns, _ = self._parse("".join(rows.values()), positions)
            if len(lines):
                yield lines, columns
            first, pending = first + n_lines, ""
        if pending:
            *_, (line, _) = self._records(self._without_padding(pending), first)
            raise InputError(f"line {line} has a quote that is not closed.")

    def _refuse_second_header(self, text: str, first: int) -> None:
        # Looking for one character is far quicker, and rows seldom have all of the header's.
        possible = self._header and all(character in text for character in set(self._header))
        start = text.find(self._header) if possible else -1
        if start == 0 or (start > 0 and text[start - 1] in "\n\N{ZERO WIDTH NO-BREAK SPACE}"):
            line = first + text.count("\n", 0, start)
            raise InputError(
                f"line {line} repeats the header, as when files are joined. Name the files one by"
                " one, or their folder."
            )

    def _blocks(self) -> Iterator[str]:
        return map(bytes.decode, self.text.blocks(self.skip))

    def _without_padding(self, text: str) -> str:
        """Arrow takes a quote after a space for text, and two spaces for two separators."""
        # Some programs end every line with a separator, which is quickest to take off at once.
        if text.endswith(ending := f"{self.separator}\n") and '"' not in text:
            n_lines, n_separators = text.count("\n"), text.count(self.separator)
            if text.count(ending) == n_lines and n_separators == n_lines * len(self.names):
                text = text.replace(ending, "\n")
        if self.separator == " " and any(mark in f"\n{text}" for mark in ("  ", " \n", "\n ")):
            return re.sub(rf"(?m)({self._cell_start}{_IN_QUOTES})|^ +| +(?= |$)", r"\1", text)
        if self.separator != " " and '"' in text and ' "' in text:
            return re.sub(rf"{self._cell_start} *({_IN_QUOTES})", r"\1", text)
        return text

    def _parse(
        self, text: str, positions: Sequence[int]
    ) -> tuple[list[Cells], dict[int, int] | None]:
        """The rows of the right width, and the widths of the others by their position.

        The widths are None if the text ends inside a quote.
        """
        misfits: list[arrow_csv.InvalidRow] = []

        def note(row: arrow_csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        # Arrow does not report an open quote, so a last row is added for it to swallow.
        end = self.separator * len(self.names)
        file = arrow_file(f"{text}{end}\n".encode())
        names = list(map(str, range(len(self.names))))
        types = {names[position]: "string" for position in positions}
        table = arrow_csv.read_csv(
            file,
            # With a single block, each column comes in one piece.
            arrow_csv.ReadOptions(
                use_threads=False, block_size=file.size() + 1, column_names=names
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            arrow_csv.ConvertOptions(column_types=types, include_columns=list(types)),
        )
        n_records = len(table) + len(misfits)
        closed = misfits and (misfits[-1].number, misfits[-1].text) == (n_records, end)
        widths = {row.number - 1: row.actual_columns for row in misfits[:-1]}
        return [encoded(table[names[at]].chunk(0)) for at in positions], widths if closed else None

    def _records(self, text: str, line: int) -> Iterator[tuple[int, str]]:
        """Each row's first line and its text, which may span lines."""
        pattern = rf'(?:[^"\n]++|{self._cell_start}{_IN_QUOTES}|")*+(?:\n|\Z)'
        for record in re.findall(pattern, text):
            if record:
                yield line, record
            line += record.count("\n")

    def _full_rows(
        self, text: str, first: int, widths: dict[int, int]
    ) -> Iterator[tuple[int, str]]:
        """The records that are not empty, without any empty cells after the last column."""
        blank = f'{self.separator}" \t\n\N{NO-BREAK SPACE}'
        for index, (line, record) in enumerate(self._records(text, first)):
            if not record.strip(blank):
                continue
            if "\n" in record[:-1] and self._has_stray_quote(record):
                raise InputError(
                    f"line {line} has a quote that is not closed there, and would join the next"
                    " lines into one row. If it is part of a value, save the file with quoting."
                )
            if index in widths:
                surplus = widths[index] - len(self.names)
                record, *extra = record.rsplit(self.separator, max(surplus, 0))
                if surplus < 0 or "".join(extra).strip(blank):
                    raise InputError(
                        f"line {line} should have {len(self.names)} values, not {widths[index]}."
                        " Is it cut off, does a value need quotes, or does the header lack a name?"
                    )
                record += "\n"
            yield line, record

    def _has_stray_quote(self, record: str) -> bool:
        """Whether a value that spans lines ends inside a cell, or its lines are rows themselves.

        They are taken for rows if each has the table's width, and either there are more than two
        or some column holds numbers, or the same text, in both.
        """
        quoted = re.compile(self._cell_start + _IN_QUOTES)
        values = [value for value in quoted.finditer(record) if "\n" in value[0]]
        if not all(re.match(rf" *[{self.separator}\n]", record[one.end() :]) for one in values):
            return True
        is_prose = self.separator != "\t" and any(f"{self.separator} " in v[0] for v in values)
        shape = quoted.sub(lambda value: value[0] if "\n" in value[0] else '"', record)
        rows = [
            line.split(self.separator) for line in re.sub(r"\d+", "0", shape).split("\n") if line
        ]
        if is_prose or {len(row) - len(self.names) for row in rows} not in ({0}, {1}):
            return False
        return len(rows) > 2 or any(one == other != "" for one, other in zip(*rows, strict=True))


def _may_have_blank(column: Cells) -> bool:
    _, values = column
    return len(values) > MAX_SPELLINGS or not all(map(str.strip, values.to_pylist()))


def open_delimited(text: Text, names: Sequence[str] | None, wanted: Sequence[str]) -> Delimited:
    """The table in a text, whose separator and header are found from its first lines.

    Args:
        text: The content of a CSV or TSV file.
        names: The columns of a file without a header. If it is empty, they are numbered.
        wanted: Names of columns. A line with all of them is the header.
    """
    lines = list(islice(text.preview(), _HEAD_LINES))
    heads = {separator: _split(lines, separator) for separator in _SEPARATORS + " "}
    fits = {separator: _fit(head, names, wanted) for separator, head in heads.items()}
    separator = max(_SEPARATORS, key=fits.__getitem__)
    # Spaces also stand within values, so they separate only where nothing else fits.
    if fits[" "][0] > fits[separator][0] or not (fits[separator][0] or fits[separator][1]):
        separator = " "
    if not (head := heads[separator]):
        raise InputError("it is empty.")
    if names is not None:
        names = names or list(map(str, range(_filled_width(head[0][1]))))
        starts = (span.start for span, cells in head if len(cells) > 1 or len(names) == 1)
        return Delimited(text, separator, next(starts, 0), list(names))
    span, cells = _line_with(wanted, head) or _first_full(head)
    headings = _headings(cells[1:] if separator == " " and cells[0] == "#" else cells)
    return Delimited(text, separator, span.stop, headings, lines[span.stop - 1])


def _split(lines: list[str], separator: str) -> Head:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    head, start = [], 0
    with suppress(csv.Error):  # A cell is very long, and the lines before it will do.
        for cells in reader:
            if _filled_width(cells):
                head.append((range(start, reader.line_num), cells))
            start = reader.line_num
    return head


def _filled_width(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that is not empty."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _headings(cells: list[str]) -> list[str]:
    first, *rest = [unescaped(cell.strip()) for cell in cells[: _filled_width(cells)]] or [""]
    return [first.removeprefix("# "), *rest]  # numpy.savetxt writes the hash.


def _fit(head: Head, names: Sequence[str] | None, wanted: Sequence[str]) -> tuple[int, ...]:
    """Higher for a separator that gives the expected columns, or splits more rows alike."""
    widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
    width, n_rows = widths.most_common(1)[0] if widths else (1, 0)
    expected = _line_with(wanted, head) is not None if names is None else width == len(names)
    return expected, n_rows, width


def _line_with(wanted: Sequence[str], head: Head) -> tuple[range, list[str]] | None:
    sought = set(map(plain, wanted))
    wide = (row for row in head if 0 < len(sought) <= len(row[1]))
    return next((row for row in wide if sought <= set(map(plain, _headings(row[1])))), None)


def _first_full(head: Head) -> tuple[range, list[str]]:
    """The first row that is too full to be a title or a note such as "Exported, Monday"."""
    usual = Counter(_filled_width(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    return next(row for row in head if _filled_width(row[1]) >= min(usual, max(3, usual // 2 + 1)))


def open_sheet(file: IO[bytes], names: Sequence[str] | None, wanted: Sequence[str]) -> Table:
    """The one visible sheet of the workbook in `file` that has the `wanted` columns.

    `names` are the columns of a sheet without a header.
    """
    try:
        with closing(_load_workbook(file)) as workbook:
            visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
            sheets = {s.title: table for s in visible if (table := _as_table(s, names, wanted))}
    except InputError:
        raise
    except (BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise InputError(
            "it is a zip archive, but no Excel workbook that can be read. Unpack it, or save it as"
            " .xlsx or CSV."
        ) from error
    if not sheets:
        raise InputError("its visible sheets are empty.")
    sought = set(map(plain, wanted))
    lacking = {title: len(sought - set(map(plain, one.names))) for title, one in sheets.items()}
    if len(fitting := [title for title in sheets if not lacking[title]]) > 1:
        raise InputError(
            f"the rows may be in any of the sheets {listing(fitting)}. Save one alone."
        )
    return sheets[min(sheets, key=lacking.__getitem__)]


def _load_workbook(file: IO[bytes]) -> Any:
    """The workbook with its formulas' results, or with the formulas if it has no true results."""
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise InputError(
            "it looks like an Excel workbook. Install fairstream-eval[excel] to read it, or save it"
            " as CSV UTF-8."
        ) from None
    with ZipFile(file) as archive:
        # A library that cannot calculate stores 0 or nothing, and asks the reader to calculate.
        stale = re.search(
            rb'fullCalcOnLoad="[1t]|calcOnSave="[0f]', archive.read("xl/workbook.xml")
        )
        sheets = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        merged = any(b"mergeCell " in archive.read(name) for name in sheets)
    # The quick, read-only mode does not tell which cells are merged.
    return load_workbook(file, read_only=not merged, data_only=not stale)


def _as_table(sheet: Any, names: Sequence[str] | None, wanted: Sequence[str]) -> Table | None:
    """The sheet, if it is not empty. Each row is one line, so that lines have its numbers."""
    if sheet.parent.read_only:
        sheet.reset_dimensions()  # Some programs state too few rows.
    rows, formulas = [], dict[int, Any]()  # the last formula in each column
    for row in sheet.iter_rows():
        rows.append([" ".join(str(c.value).splitlines()) * (c.value is not None) for c in row])
        formulas |= {cell.column: cell for cell in row if cell.data_type == "f"}
    width, written = max(map(len, rows), default=0), io.StringIO()
    csv.writer(written, delimiter="\t").writerows(row + [""] * (width - len(row)) for row in rows)
    if not written.getvalue().strip():
        return None
    table = open_delimited(Text([written.getvalue().encode()]), names, wanted)
    table.place = f"row {{}} of sheet {sheet.title!r}"
    for cell in (cell for cell in formulas.values() if cell.row > table.skip):
        table.faults[cell.column - 1] = (
            f"has formulas that were never calculated, as in {cell.coordinate}. Write values"
            " instead, or open the workbook in Excel and save it."
        )
    for area in () if sheet.parent.read_only else sheet.merged_cells.ranges:
        for column in range(area.min_col, area.max_col + 1) if area.min_row > table.skip else ():
            table.faults[column - 1] = (
                f"has merged cells, such as {area.coord}. Give each row its own value: in pandas,"
                " write the sheet with merge_cells=False."
            )
    return table
