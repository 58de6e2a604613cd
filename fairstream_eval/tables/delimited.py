"""CSV and TSV, parsed by Arrow a block at a time."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fairstream_eval.errors import InputError
from fairstream_eval.tables.arrow import to_numpy
from fairstream_eval.tables.header import HEAD_LINES, find_layout
from fairstream_eval.tables.table import Batch, Cells, Table, wrong_width
from fairstream_eval.tables.text import MAX_LINE, Text, TextFileTable
from fairstream_eval.traces.columns import MAX_SPELLINGS

T = TypeVar("T")
_THREADS = 2
_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_IN_QUOTES = r'"[^"]*+(?:""[^"]*+)*+"?'


def open_delimited(text: Text, names: Sequence[str] | None, wanted: Sequence[str]) -> Table:
    """The table in a CSV or TSV `text`. `names` and `wanted` are as for `find_layout`."""
    head = list(islice(text.preview(), HEAD_LINES))
    separator, skip, found = find_layout(head, names, wanted)
    return Delimited(text, separator, skip, found, head[skip - 1] if skip and not names else "")


class Delimited(TextFileTable):
    """Rows of values between separators, after `skip` lines, of which `header` is the last."""

    def __init__(
        self, text: Text, separator: str, skip: int, names: list[str], header: str = ""
    ) -> None:
        self._header = header
        self.text, self.separator, self.skip, self.names = text, separator, skip, names
        self._cell_start = rf"(?<![^{separator}\n])"

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        first, pending = self.skip + 1, ""

        def parsed(block: str) -> tuple[str, str, list[Cells], dict[int, int] | None]:
            text = self._without_padding(block)
            return block, text, *self._parse(text, positions)

        for found in _map_ahead(parsed, self._blocks()):
            pending, text, columns, widths = parsed(pending + found[0]) if pending else found
            if widths is None:  # a quoted value goes on in the next block
                if len(pending) > MAX_LINE:
                    break
                continue
            self._refuse_second_header(text, first)
            n_lines = text.count("\n")
            lines: range | np.ndarray = range(first, first + n_lines)
            if len(columns[0][0]) < n_lines or all(map(_may_have_blank, columns)):
                rows = dict(self._full_rows(text, first, widths))
                lines = np.fromiter(rows, np.int64, len(rows))
                columns, _ = self._parse("".join(rows.values()), positions)
            if len(lines):
                yield Batch(lines, columns)
            first, pending = first + n_lines, ""
        if pending:
            *_, (line, _) = self._records(self._without_padding(pending), first)
            raise InputError(f"line {line} has a quote that is not closed.")

    def _refuse_second_header(self, text: str, first: int) -> None:
        start = text.find(self._header) if self._header else -1
        if start == 0 or (start > 0 and text[start - 1] in "\n\N{ZERO WIDTH NO-BREAK SPACE}"):
            line = first + text.count("\n", 0, start)
            raise InputError(
                f"line {line} repeats the header, as when files are joined. Name the files one by"
                " one, or their folder."
            )

    def _blocks(self) -> Iterator[str]:
        return self.text.blocks(self.skip)

    def _without_padding(self, text: str) -> str:
        """Arrow takes a quote after a space for text, and two spaces for two separators."""
        text = self._without_final_separators(text)
        if self.separator == " " and any(mark in f"\n{text}" for mark in ("  ", " \n", "\n ")):
            return re.sub(rf"(?m)({self._cell_start}{_IN_QUOTES})|^ +| +(?= |$)", r"\1", text)
        if self.separator != " " and '"' in text and ' "' in text:
            return re.sub(rf"{self._cell_start} *({_IN_QUOTES})", r"\1", text)
        return text

    def _without_final_separators(self, text: str) -> str:
        """Some programs end every line with a separator, which is quickest to take off at once."""
        ending, n_lines = f"{self.separator}\n", text.count("\n")
        if '"' in text or not text.endswith(ending) or text.count(ending) < n_lines:
            return text
        one_more = text.count(self.separator) == n_lines * len(self.names)
        return text.replace(ending, "\n") if one_more else text

    def _parse(
        self, text: str, positions: Sequence[int]
    ) -> tuple[list[Cells], dict[int, int] | None]:
        """The rows of the right width, and the others' widths or, in an open quote, None."""
        misfits: list[csv.InvalidRow] = []

        def note(row: csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        # Arrow does not report an open quote, so a last row is added for it to swallow.
        end = self.separator * len(self.names)
        buffer = pa.BufferOutputStream()  # Arrow's threads cannot free Python's memory at exit
        n_bytes = buffer.write(f"{text}{end}\n".encode())
        chosen = list(dict.fromkeys(map(str, positions)))
        table = csv.read_csv(
            buffer.getvalue(),
            csv.ReadOptions(
                column_names=list(map(str, range(len(self.names)))),
                block_size=n_bytes + 1,  # so that each column comes in one piece
                use_threads=False,
            ),
            csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(chosen, _CODED_TEXT), include_columns=chosen
            ),
        )
        n_records = len(table) + len(misfits)
        closed = misfits and (misfits[-1].number, misfits[-1].text) == (n_records, end)
        widths = {row.number - 1: row.actual_columns for row in misfits}
        arrays = (table[str(position)].chunk(0) for position in positions)
        return [(to_numpy(a.indices), a.dictionary) for a in arrays], widths if closed else None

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
                    raise InputError(f"line {line} {wrong_width(widths[index], self.names)}")
                record += "\n"
            yield line, record

    def _has_stray_quote(self, record: str) -> bool:
        """Whether a value that spans lines is closed in mid-cell, or is made of whole rows."""
        for value in re.finditer(self._cell_start + _IN_QUOTES, record):
            if "\n" not in value[0]:
                continue
            if not re.match(rf" *[{self.separator}\n]", record[value.end() :]):
                return True
            is_prose = self.separator != "\t" and f"{self.separator} " in value[0]
            per_line = value[0].count(self.separator) / len(re.findall(r"\n+", value[0]))
            if per_line and per_line in (len(self.names) - 1, len(self.names)) and not is_prose:
                return True
        return False


def _map_ahead(parse: Callable[[str], T], blocks: Iterable[str]) -> Iterator[T]:
    """As `map`, with the next few blocks under way in threads, since Arrow releases the GIL."""
    with ThreadPoolExecutor(_THREADS) as pool:
        under_way: deque[Future[T]] = deque()
        for block in blocks:
            under_way.append(pool.submit(parse, block))
            if len(under_way) > _THREADS:
                yield under_way.popleft().result()
        yield from (future.result() for future in under_way)


def _may_have_blank(column: Cells) -> bool:
    _, values = column
    return len(values) > MAX_SPELLINGS or not all(map(str.strip, values.to_pylist()))
