"""A column of dates or numbers that says when each row happened."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.tables.reading import Gatherer, as_numbers
from fairstream_eval.tables.table import to_arrow, to_numpy
from fairstream_eval.traces.columns import Column, Place

_MICROSECONDS = {"unix": 10**6, "unix-ms": 10**3}
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", "T%H:%M:%S")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
_ISO = ("ISO8601",)
_OFFSET = r":\d\d[\d.,]* ?(Z|[+-]\d\d:?\d*)$"
_DAY, _MONTH, _YEAR = r"([0-2]?\d|3[01])", "(0?[1-9]|1[0-2])", r"(19|20)\d\d"
_DATES_AS_NUMBERS = {
    "%d%m%Y": rf"{_DAY}[0-3]\d{_YEAR}",
    "%d%m%Y%H%M": rf"{_DAY}[0-3]\d{_YEAR}[0-2]\d[0-5]\d([0-5]\d)?",
    "%m.%Y": rf"{_MONTH}\.(19\d?\d?|2(0\d\d?)?)",  # A number loses its last zeros.
    "%Y.%m": rf"{_YEAR}\.(\d|1[12])",
}
_SHORT_DATES = {"%m%Y": 6, "%Y%m": 5, "%d%m%y": 6, "%m%d%y": 6}  # Each has its fewest digits.
_ADVICE = (
    "Every row needs a number, or a date in one spelling such as 2024-12-31 23:59, with an offset"
    " such as +01:00 in place of a zone's abbreviation. For another spelling, give --time-format."
)
_EXAMINED = 2_000  # how many numbers, spread along a column, are tried as dates
Spelling = tuple[str, ...]  # formats that one column may mix, since no text fits two of them


class Times(Gatherer):
    """Gathers a column of times.

    A date such as 01/02/2024 has several readings. Each is kept until a later row rules it out,
    and the column is refused if two that differ remain at its end.
    """

    def __init__(self, heading: str, time_format: str | None) -> None:
        super().__init__(heading)
        self.time_format = time_format
        self._readings: dict[Spelling, list[NDArray[Any]]] = {}  # () stands for numbers.

    def add(self, batch: Column) -> None:
        values = to_arrow(batch.values)

        def text(row: int) -> str:
            return "" if batch.codes[row] < 0 else str(values[int(batch.codes[row])]).strip()

        def cell(row: Any) -> str:
            found = repr(text(row)) if text(row) else "no time"
            return f"{batch.name} has {found} in {batch.place(row)}"

        typed = pa.types.is_timestamp(values.type) or any(
            isinstance(value, date) for value in batch.values[:1]
        )
        if not self._readings:
            self._readings = {spelling: [] for spelling in _spellings(text(0), self.time_format)}
        if typed and self.time_format:  # The format is for other files, which hold text.
            read = dict.fromkeys(self._readings, _dates(values, _ISO)[batch.codes])
        else:
            read = {
                s: _dates(values, s)[batch.codes] if s else as_numbers(batch)
                for s in self._readings
            }
        sound = {s: times for s, times in read.items() if np.isfinite(times).all()}
        if not sound:
            row = max(int(np.isfinite(times).argmin()) for times in read.values())
            raise InputError(f"{cell(row)}. {_ADVICE}")
        if not typed and (scale := _MICROSECONDS.get(self.time_format or "")):
            if (too_far := np.abs(sound[()]) > 2e17 / scale).any():
                raise InputError(f"{cell(too_far.argmax())}, too far off for {self.time_format}.")
            sound[()] = (sound[()].astype(float) * scale).round().astype("datetime64[us]")
        self._readings = {s: [*self._readings[s], times] for s, times in sound.items()}

    def array(self, place: Place) -> NDArray[Any]:
        """Each row's number, or its date and time in UTC. Messages find a row by `place`."""
        times, *others = map(np.concatenate, self._readings.values())
        self._readings.clear()
        for differing in (other != times for other in others if (other != times).any()):
            raise InputError(
                f"in column {self.heading!r}, the order of day and month is not clear, as in"
                f" {place(int(differing.argmax()))}. Give --time-format, such as %d/%m/%Y."
            )
        if times.dtype.kind == "M":
            return times
        if time_format := _format_of_numbers(times):
            raise InputError(
                f"column {self.heading!r} seems to hold a date that would not sort as a number."
                f" Give a time format, such as --time-format {time_format}."
            )
        whole = times.dtype.kind != "f" or ((np.abs(times) < 2**53) & (times % 1 == 0)).all()
        return times.astype(np.int64 if whole else np.float64, copy=False)


def parse_times(column: Column, time_format: str | None = None) -> NDArray[Any]:
    """Each row's number, or its date and time in UTC.

    Args:
        column: Raw text, numbers or dates.
        time_format: A format as for `strptime`, or "unix" or "unix-ms". Most dates need none.
    """
    times = Times(column.heading, time_format)
    times.add(column)
    return times.array(column.place)


def _format_of_numbers(numbers: NDArray[Any]) -> str | None:
    """A date format that the numbers fit, if such dates would not sort as numbers."""
    some = numbers[:: len(numbers) // _EXAMINED + 1]
    texts = [f"{number:.15g}" for number in some.tolist()]
    for time_format, pattern in _DATES_AS_NUMBERS.items():
        # Without an eleventh month, 2024.5 may be the middle of that year.
        telling = time_format != "%Y.%m" or any(text.endswith(".11") for text in texts)
        if telling and len(set(texts)) > 1 and all(re.fullmatch(pattern, text) for text in texts):
            return time_format
    # Ids and a spreadsheet's days can fit these too, so they must also put the rows in order.
    for time_format, width in () if _in_order(some) else _SHORT_DATES.items():
        with suppress(ValueError):
            dates = [datetime.strptime(text.zfill(width), time_format) for text in texts]
            if _in_order(np.array(dates)):
                return time_format
    return None


def _in_order(values: NDArray[Any]) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def _spellings(first: str, time_format: str | None) -> list[Spelling]:
    """Each way to read times that look like the first."""
    if time_format is not None:
        return [() if time_format in _MICROSECONDS else (time_format,)]
    if re.fullmatch(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", first, re.IGNORECASE):
        return [()]
    if re.search(r" [A-Z][a-z]+/[A-Z]\S+$", first):  # It names a zone, such as Europe/Berlin.
        return [tuple(f"%Y-%m-%d{clock} %Z" for clock in _CLOCKS)]
    if re.match(r"\d{4}[-/]\d", first) and not first.upper().endswith(("AM", "PM")):
        return [_ISO]
    days: list[Spelling] = [_NAMED_MONTHS]
    if match := re.match(r"(\d+)([-/.])\d+\2(\d+)", first):
        start, separator, end = match.groups()
        orders = "Ymd" if len(start) == 4 else "dmY mdY" if len(end) == 4 else "dmy mdy ymd"
        days = [(separator.join(f"%{part}" for part in order),) for order in orders.split()]
    return [tuple(day + clock for day in own for clock in _CLOCKS) for own in days]


def _dates(values: pa.Array, spelling: Spelling) -> NDArray[np.datetime64]:
    """A date for each value and a last for MISSING. Some are NaT if the spelling does not fit."""
    dates = np.full(len(values) + 1, "NaT", "datetime64[us]")
    if spelling == _ISO and pa.types.is_string(values.type) and len(values):
        zone = "UTC" if re.search(_OFFSET, str(values[0])) else None
        with suppress(pa.ArrowInvalid):  # Arrow is quick, but reads only the strict standard.
            values = values.cast(pa.timestamp("us", zone))
    if pa.types.is_timestamp(values.type):
        dates[:-1] = to_numpy(values.cast("int64"))
    else:
        dates[:-1] = _by_format(values, spelling)
    return dates


def _by_format(values: pa.Array, spelling: Spelling) -> NDArray[np.datetime64]:
    import pandas as pd
    import pyarrow.compute as pc

    texts = pc.utf8_trim_whitespace(values.cast("string"))
    if spelling == _ISO:  # Python's logging writes a comma before the milliseconds.
        texts = pc.replace_substring(texts, ",", ".")
        texts = pc.replace_substring_regex(texts, " (UTC|GMT)$", "Z")
    cells = texts.to_numpy(zero_copy_only=False)
    dates = np.full(len(cells), "NaT", "datetime64[us]")

    def parse(rows: NDArray[np.intp], time_format: str) -> NDArray[np.datetime64]:
        try:
            found = pd.to_datetime(cells[rows], format=time_format, utc=True, errors="coerce")
        except (ValueError, re.error) as error:
            raise InputError(f"the time format is not valid: {error}.") from error
        return found.to_numpy("datetime64[us]")

    # pandas takes "now" for a date, and before 3.0 lent one row's offset to the next.
    dated = to_numpy(pc.match_substring_regex(texts, r"\d"))
    zoned = to_numpy(pc.match_substring_regex(texts, _OFFSET))
    for rows in (np.flatnonzero(dated & zoned), np.flatnonzero(dated & ~zoned)):
        while len(rows):
            fitting = (one for one in spelling if not np.isnat(parse(rows[:1], one)[0]))
            if (time_format := next(fitting, None)) is None:
                break
            dates[rows] = parse(rows, time_format)
            rows = rows[np.isnat(dates[rows])]
    return dates
