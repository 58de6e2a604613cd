"""The separator and the header of a CSV file, found from its first lines."""

import csv
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from fairstream_eval.errors import InputError
from fairstream_eval.traces.spelling import plain, unescaped

SEPARATORS = "\t;,|"
HEAD_LINES = 200
Head = list[tuple[range, list[str]]]  # rows that are not empty, each after its lines (from 0)


def find_layout(
    lines: list[str], names: Sequence[str] | None, wanted: Sequence[str]
) -> tuple[str, int, list[str]]:
    """The separator, how many lines come before the rows, and the columns' names.

    Args:
        lines: The file's first lines.
        names: The columns of a file without a header. If there are none, they are numbered.
        wanted: Names of columns. A line with all of them is the header.
    """
    heads = {separator: _split(lines, separator) for separator in SEPARATORS + " "}
    fits = {separator: _fit(head, names, wanted) for separator, head in heads.items()}
    separator = max(SEPARATORS, key=fits.__getitem__)
    # Spaces also stand within values, so they separate only where nothing else fits.
    if fits[" "][0] > fits[separator][0] or not (fits[separator][0] or fits[separator][1]):
        separator = " "
    if not (head := heads[separator]):
        raise InputError("it is empty.")
    if names is not None:
        names = names or list(map(str, range(_reach(head[0][1]))))
        starts = (span.start for span, cells in head if len(cells) > 1 or len(names) == 1)
        return separator, next(starts, 0), list(names)
    span, cells = _line_with(wanted, head) or _first_full(head)
    headings = _headings(cells[1:] if separator == " " and cells[0] == "#" else cells)
    widths = [_reach(cells) for later, cells in head if later.start >= span.stop]
    if widths.count(len(headings) + 1) > len(widths) / 2:
        raise InputError(
            f"its header in line {span.stop} has one name fewer than the rows have values. R's"
            " write.table starts each row with its name: save it with row.names = FALSE, or add"
            " the missing name."
        )
    return separator, span.stop, headings


def _split(lines: list[str], separator: str) -> Head:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    head, start = [], 0
    with suppress(csv.Error):  # a very long cell, before which there is enough to go by
        for cells in reader:
            if _reach(cells):
                head.append((range(start, reader.line_num), cells))
            start = reader.line_num
    return head


def _reach(cells: Sequence[str]) -> int:
    """How many cells there are, up to the last that is not empty."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _headings(cells: list[str]) -> list[str]:
    first, *rest = [unescaped(cell.strip()) for cell in cells[: _reach(cells)]] or [""]
    return [first.removeprefix("# "), *rest]  # as numpy.savetxt writes it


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
    usual = Counter(_reach(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    return next(row for row in head if _reach(row[1]) >= min(usual, max(3, usual // 2 + 1)))
