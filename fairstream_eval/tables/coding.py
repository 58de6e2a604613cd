"""A table's columns as codes, so that a long file never becomes one Python string a cell.

Python reads small and irregular files, and finds the line of every fault. DuckDB reads the rest.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import count, islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.tables.database import connect, literal
from fairstream_eval.tables.json_lines import JsonLines
from fairstream_eval.tables.parquet import Parquet
from fairstream_eval.tables.table import Table, TextTable
from fairstream_eval.traces.columns import MISSING, Column
from fairstream_eval.traces.encoding import MAX_SPELLINGS, too_many
from fairstream_eval.traces.spelling import tidy

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SMALL_BYTES = 2**21  # Python is through such a file before DuckDB has started
SAMPLE_ROWS = 100_000
BATCH_ROWS = 500
_UNSEEN = -2


def read_categories(table: Table, positions: Sequence[int]) -> list[Column]:
    """Columns that hold few distinct values, as tidy text."""
    if isinstance(table, Parquet):
        with table.database() as database:
            return list(map(tidy, _code_scan(database, table, table.scan(), positions)))
    assert isinstance(table, TextTable)
    if table.path.stat().st_size > SMALL_BYTES and (columns := _code_regular(table, positions)):
        return columns
    return list(map(tidy, code_records(table, positions, most=MAX_SPELLINGS)))


def code_records(
    table: TextTable, positions: Sequence[int], most: int | None = None
) -> list[Column]:
    seen: list[defaultdict[str, int]] = [defaultdict(count().__next__) for _ in positions]
    codes = [array("i") for _ in positions]
    records = table.records()
    while batch := [cells for _, cells in islice(records, BATCH_ROWS)]:
        for position, known, column in zip(positions, seen, codes, strict=True):
            column.extend([known[cells[position]] for cells in batch])
            if most and len(known) > most:
                raise too_many(table.title(position), list(known))
    return [
        _column(table, position, np.asarray(column), list(known))
        for position, known, column in zip(positions, seen, codes, strict=True)
    ]


def _code_regular(table: TextTable, positions: Sequence[int]) -> list[Column] | None:
    """Tidy columns, or None at any sign that DuckDB reads the file otherwise than `records`."""
    import duckdb

    if (scan := table.scan()) is None:
        return None
    with suppress(duckdb.Error), connect() as database:
        columns = _code_scan(database, table, scan, positions)
        texts = (str(value).strip() for column in columns for value in column.values)
        misquoted = any(text.startswith(('"', "'")) or "\n" in text for text in texts)
        if misquoted or not _starts_alike(table, positions, columns):
            return None
        columns = list(map(tidy, columns))
        missing = [column.codes == MISSING for column in columns]
        if reduce(np.logical_and, missing).any():  # perhaps an empty row, which does not count
            return None
        gaps = any(own[BATCH_ROWS:].any() for own in missing)  # the first rows are checked
        if not (isinstance(table, JsonLines) and gaps and table.respells_keys(database)):
            return columns
    return None


def _starts_alike(table: TextTable, positions: Sequence[int], columns: list[Column]) -> bool:
    head = [cells for _, cells in islice(table.records(), BATCH_ROWS)]
    for position, column in zip(positions, columns, strict=True):
        texts = [*(str(value).strip() for value in column.values), ""]
        scanned = [texts[code] for code in column.codes[:BATCH_ROWS]]
        if scanned != [cells[position].strip() for cells in head]:
            return False
    return True


def _code_scan(
    database: "DuckDBPyConnection", table: Table, scan: str, positions: Sequence[int]
) -> list[Column]:
    """The first rows usually show every value, and then one pass over the file is enough."""
    cells = [f"c{position}::VARCHAR" for position in positions]
    lists = ", ".join(f"list(DISTINCT {cell})[:{MAX_SPELLINGS + 2}]" for cell in cells)
    for rows in (f"(FROM {scan} LIMIT {SAMPLE_ROWS})", scan):
        [found] = database.sql(f"SELECT {lists} FROM {rows}").fetchall()
        values = [sorted(set(own or ()) - {None}) for own in found]
        for position, own in zip(positions, values, strict=True):
            if len(own) > MAX_SPELLINGS:
                raise too_many(table.title(position), own)
        coders = ", ".join(
            f"{_coder(cell, own)} AS code{index}"
            for index, (cell, own) in enumerate(zip(cells, values, strict=True))
        )
        codes = list(database.sql(f"SELECT {coders} FROM {scan}").fetchnumpy().values())
        if not any(_UNSEEN in own for own in codes):
            return [
                _column(table, position, np.asarray(own), known)
                for position, own, known in zip(positions, codes, values, strict=True)
            ]
    raise InputError("it changed while it was being read. Score a copy.")


def _coder(cell: str, values: list[str]) -> str:
    """SQL for a cell's position among the values. Comparing beats hashing while they are few."""
    if len(values) <= 16:
        cases = " ".join(f"WHEN {cell} = {literal(v)} THEN {i}" for i, v in enumerate(values))
        other = str(_UNSEEN)
    else:
        enum = f"ENUM({', '.join(map(literal, values))})"
        cases, other = "", f"coalesce(enum_code(TRY_CAST({cell} AS {enum}))::SMALLINT, {_UNSEEN})"
    return f"(CASE {cases} WHEN {cell} IS NULL THEN {MISSING} ELSE {other} END)::SMALLINT"


def _column(table: Table, position: int, codes: NDArray[Any], values: list[str]) -> Column:
    return Column(table.title(position), codes, values, table.place)
