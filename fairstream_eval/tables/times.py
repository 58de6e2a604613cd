"""A column of dates or numbers that says when each row happened."""

import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.tables.database import connect, csv_scan, first_line, literal
from fairstream_eval.tables.parquet import Parquet
from fairstream_eval.tables.table import Table, TextTable

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MICROSECONDS = {"unix": 10**6, "unix-ms": 10**3}
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", "T%H:%M:%S")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")


def read_times(table: Table, position: int, n_rows: int, time_format: str | None) -> NDArray[Any]:
    """Each row's number, or its date and time in UTC."""
    import duckdb

    def parse(database: "DuckDBPyConnection", scan: str, column: int) -> NDArray[Any]:
        database.execute("SET TimeZone = 'UTC'")
        database.execute(f"CREATE VIEW times AS SELECT c{column} AS cell FROM {scan}")
        return _parse(database, table, table.title(position), time_format)

    if isinstance(table, Parquet):
        with table.database() as database:
            return parse(database, table.scan(), position)
    assert isinstance(table, TextTable)
    if scan := table.scan():
        # An irregular file can make DuckDB fail or see other rows, so only success counts here.
        with suppress(duckdb.Error, InputError, StopIteration), connect() as database:
            if len(times := parse(database, scan, position)) == n_rows:
                return times
    with TemporaryDirectory(prefix="fairstream-") as folder, connect() as database:
        copy = Path(folder) / "times"
        with copy.open("w", encoding="utf-8", newline="\n") as file:
            for _, cells in table.records():
                file.write(f"0\t{' '.join(cells[position].split())}\n")
        return parse(database, csv_scan(copy, 2, delim="\t", quote="", escape=""), 1)


def _parse(
    database: "DuckDBPyConnection", table: Table, name: str, time_format: str | None
) -> NDArray[Any]:
    def text_at(row: int) -> str:
        found = database.sql(f"SELECT cell::VARCHAR FROM times LIMIT 1 OFFSET {row}").fetchall()
        return (found[0][0] or "").strip() if found else ""

    def cell_at(row: int) -> str:
        text = text_at(row)
        return f"{name} has {repr(text) if text else 'no time'} in {table.place(row)}"

    first = text_at(0)
    numeric = time_format in _MICROSECONDS or (
        time_format is None
        and bool(re.fullmatch(r"[+-]?[\d.]+(e[+-]?\d+)?", first, re.I))
        and first.count(".") < 2
    )
    readings = [_number(first)] if numeric else _dates(database, first, time_format)
    times, furthest = None, 0
    for reading in readings:
        parsed = database.sql(f"SELECT {reading} AS time FROM times").fetchnumpy()["time"]
        if (unread := np.ma.getmaskarray(parsed)).any():
            furthest = max(furthest, int(unread.argmax()))
        elif times is None:
            times = np.asarray(parsed)
        elif (differing := times != parsed).any():
            raise InputError(
                f"{cell_at(int(differing.argmax()))}, where the order of day and month is not"
                " clear. Give a time format, such as --time-format %d/%m/%Y."
            )
    if times is None:
        raise InputError(
            f"{cell_at(furthest)}. Every row needs a number, or a date in one spelling such as"
            " 2024-12-31 23:59:00. For another spelling, give --time-format."
        )
    if time_format in _MICROSECONDS:
        microseconds = times * float(_MICROSECONDS[time_format])
        if (too_far := np.abs(microseconds) > 2e17).any():
            raise InputError(f"{cell_at(int(too_far.argmax()))}, too far off for {time_format}.")
        return microseconds.round().astype(np.int64).view("datetime64[us]")
    if not numeric:
        return times.view("datetime64[us]")
    if re.fullmatch(r"[0-3]?\d[0-3]\d(19|20)\d\d", first) and _all_end_in_years(times):
        raise InputError(
            f"{cell_at(0)}, which looks like a date that ends in its year, and would not sort as a"
            " number. Give a time format, such as --time-format %d%m%Y."
        )
    whole = times.dtype.kind == "f" and np.abs(times).max() < 2**53 and not (times % 1).any()
    return times.astype(np.int64) if whole else times


def _all_end_in_years(numbers: NDArray[Any]) -> bool:
    return bool(((numbers < 32_000_000) & (abs(numbers % 10_000 - 2_000) <= 100)).all())


def _number(first: str) -> str:
    if first.isdigit() and len(first) > 15:  # nanoseconds, which a float would round into ties
        return "TRY_CAST(cell AS BIGINT)"
    return "CASE WHEN isfinite(TRY_CAST(cell AS DOUBLE)) THEN TRY_CAST(cell AS DOUBLE) END"


def _dates(database: "DuckDBPyConnection", first: str, time_format: str | None) -> list[str]:
    """SQL for the microseconds since 1970, once for each way to read dates like the first."""
    import duckdb

    if time_format is not None:
        readings = [_strptime([time_format])]
        try:
            database.sql(f"SELECT {readings[0]} FROM (SELECT 'x' AS cell)")
        except duckdb.Error as error:
            raise InputError(f"the time format is not valid. {first_line(error)}") from error
    elif re.match(r"\d{4}[-/]\d", first) and not first.upper().endswith(("AM", "PM")):
        # Python's logging writes a comma before the milliseconds.
        cell = "replace(cell::VARCHAR, ',', '.')" if "," in first else "cell"
        readings = [f"TRY_CAST({cell} AS TIMESTAMPTZ)"]
    else:
        readings = [
            _strptime([day + clock for day in days for clock in _CLOCKS])
            for days in _day_formats(first)
        ]
    # DuckDB takes 01/02/24 for a day in the year 1.
    earliest = np.datetime64("1000", "us").astype(np.int64)
    return [f"nullif(greatest(epoch_us({date}), {earliest}), {earliest})" for date in readings]


def _day_formats(first: str) -> list[tuple[str, ...]]:
    if not (match := re.match(r"(\d+)([-/.])\d+\2(\d+)", first)):
        return [_NAMED_MONTHS]
    start, separator, end = match.groups()
    orders = (
        ["Ymd"] if len(start) == 4 else ["dmY", "mdY"] if len(end) == 4 else ["dmy", "mdy", "ymd"]
    )
    return [(separator.join(f"%{part}" for part in order),) for order in orders]


def _strptime(formats: list[str]) -> str:
    return f"try_strptime(trim(cell::VARCHAR), [{', '.join(map(literal, formats))}])"
