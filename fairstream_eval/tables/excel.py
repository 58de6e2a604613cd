"""Excel workbooks. A sheet is read as the CSV file that it would be saved as."""

import csv
import io
from collections.abc import Sequence
from contextlib import closing
from typing import IO

from fairstream_eval.errors import InputError, listing
from fairstream_eval.tables.delimited import open_delimited
from fairstream_eval.tables.table import Table
from fairstream_eval.tables.text import Text
from fairstream_eval.traces.spelling import plain


def open_sheet(file: IO[bytes], names: Sequence[str] | None, wanted: Sequence[str]) -> Table:
    """The one sheet of the workbook in `file` that has the `wanted` columns.

    `names` are the columns of a sheet without a header.
    """
    sheets = {
        title: open_delimited(Text([content.encode()]), names, wanted)
        for title, content in _as_csv(file).items()
        if content.strip()
    }
    if not sheets:
        raise InputError("it is empty.")
    found = {title: _n_found(sheet, wanted) for title, sheet in sheets.items()}
    if len(fitting := [title for title in sheets if found[title] == len(wanted)]) > 1:
        raise InputError(
            f"the rows may be in any of the sheets {listing(fitting)}. Save one alone."
        )
    title = max(sheets, key=found.__getitem__)
    sheets[title].place = f"row {{}} of sheet {title!r}"
    return sheets[title]


def _n_found(sheet: Table, wanted: Sequence[str]) -> int:
    names = set(map(plain, sheet.names))
    return sum(plain(name) in names for name in wanted)


def _as_csv(file: IO[bytes]) -> dict[str, str]:
    from zipfile import BadZipFile

    try:
        from openpyxl import load_workbook
    except ImportError:
        raise InputError(
            "it looks like an Excel workbook. Install fairstream-eval[excel] to read it, or save it"
            " as CSV UTF-8."
        ) from None
    sheets = {}
    try:
        with closing(load_workbook(file, read_only=True, data_only=True)) as workbook:
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # some programs state too few rows
                rows = [list(map(_cell, row)) for row in sheet.iter_rows(values_only=True)]
                width, written = max(map(len, rows), default=0), io.StringIO()
                csv.writer(written, delimiter="\t").writerows(
                    row + [""] * (width - len(row)) for row in rows
                )
                sheets[sheet.title] = written.getvalue()
    except (BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise InputError(
            "it is a zip archive, but no Excel workbook that can be read. Unpack it, or save it as"
            " .xlsx or CSV."
        ) from error
    return sheets


def _cell(value: object) -> str:
    """On one line, so that lines are numbered as the sheet's rows are."""
    return "" if value is None else " ".join(str(value).splitlines())
