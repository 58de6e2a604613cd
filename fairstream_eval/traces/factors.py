"""Strata, subgroup columns and calendar periods, each as one code for each row."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.traces.columns import MISSING, Column, tidy
from fairstream_eval.traces.numbers import numbers
from fairstream_eval.traces.trace import Factor

MAX_STRATA, MAX_PERIODS = 20_000, 1_000_000
# NumPy's unit, how many make a period, and the shift to its start: NumPy's day 0 is a Thursday.
PERIODS = {
    "hour": ("h", 1, 0),
    "day": ("D", 1, 0),
    "week": ("D", 7, 3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("Y", 1, 0),
}
_RECURRING = {
    "hour": [f"{hour:02}:00" for hour in range(24)],
    "weekday": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
}
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d.*)?)?")
CALENDAR = (*PERIODS, "weekday")  # the words that `within` takes in place of a column


def period_numbers(period: str, times: NDArray[Any] | None) -> NDArray[np.int64]:
    """Each time's period, counted from 1970. A week starts on Monday."""
    if period not in PERIODS:
        raise unknown("period (give rows, or a period, for a window)", period, PERIODS)
    if times is None or times.dtype.kind != "M":
        raise InputError(
            f"a period such as a {period} needs each row's date: give time, or --time. For dates"
            " that are written as numbers, also give a time format, such as %Y%m%d or unix."
        )
    unit, size, shift = PERIODS[period]
    return (times.astype(f"M8[{unit}]").astype(np.int64) + shift) // size


def calendar_periods(period: str, times: NDArray[Any] | None) -> tuple[NDArray[Any], list[str]]:
    """The edges, in rows, of each period that has any of these ascending times, and its name."""
    first, last = period_numbers(period, None if times is None else times[[0, -1]])
    assert times is not None
    if last - first >= MAX_PERIODS:
        raise InputError(f"that makes over {MAX_PERIODS:,} periods. Use a longer one.")
    numbers = np.arange(first, last + 1)
    edges = np.append(
        times.searchsorted(period_starts(period, numbers).astype(times.dtype)), len(times)
    )
    return np.unique(edges), period_names(period, numbers[np.diff(edges) > 0])


def period_starts(period: str, numbers: NDArray[np.int64]) -> NDArray[Any]:
    """The first moment of each of the periods with these numbers."""
    unit, size, shift = PERIODS[period]
    return (numbers * size - shift).astype(f"M8[{unit}]")


def period_names(period: str, numbers: NDArray[np.int64]) -> list[str]:
    """Names such as 2024-03 and 2024-Q1. A week is called by the date of its Monday."""
    names = list(map(str, period_starts(period, numbers)))
    if period == "quarter":
        return [f"{name[:-3]}-Q{int(name[-2:]) // 3 + 1}" for name in names]
    return [name.replace("T", " ") + ":00" for name in names] if period == "hour" else names


def as_factor(column: Column) -> Factor:
    """A column's distinct values in ascending order. A row without one has the code MISSING."""
    values: Any = column.values
    if not isinstance(values, np.ndarray):
        if all(type(value) in (int, float) for value in values):
            values = np.array(values)
        elif (values := numbers(column)) is None:
            # Looking at each spelling is slow, and a column of that many is no set of categories.
            column = tidy(column) if len(column.values) <= MAX_STRATA else column
            values = np.array(list(map(str, column.values)), object)
    known = values == values  # false for NaN
    levels, positions = np.unique(values[known], return_inverse=True)
    table = np.full(len(values) + 1, MISSING, np.min_scalar_type(-len(levels) - 1))
    table[:-1][known] = positions
    if levels.dtype.kind == "M":
        levels = np.datetime_as_string(
            levels, "D" if (levels == levels.astype("M8[D]")).all() else None
        )
    # Dates are kept as ISO text, whose order is that of time.
    ordered = values.dtype != object or all(map(_ISO_DATE.fullmatch, levels))
    return Factor(column.heading or column.name, table[column.codes], (*levels.tolist(),), ordered)


def find_strata(within: Sequence[Column | str], times: NDArray[Any] | None) -> Factor:
    """The combinations of these columns' values and calendar periods that occur.

    Rows without a value form a stratum of their own, so that none is left out.
    """
    factors = [
        _by_calendar(one, times) if isinstance(one, str) else as_factor(one) for one in within
    ]
    name, sizes = " & ".join(one.name for one in factors), [len(f.levels) + 1 for f in factors]
    if math.prod(sizes) > MAX_STRATA**2:
        raise _too_many(name)
    cells = np.ravel_multi_index([one.codes for one in factors], sizes, mode="wrap")
    codes, used = _compact(cells, name)
    parts = [
        ["missing" if code == len(one.levels) else _spelt(one.levels[code]) for code in own]
        for one, own in zip(factors, np.unravel_index(used, sizes), strict=True)
    ]
    levels = tuple(map(" & ".join, zip(*parts, strict=True)))
    return Factor(name, codes, levels, len(factors) == 1 and factors[0].ordered)


def _by_calendar(word: str, times: NDArray[Any] | None) -> Factor:
    if word not in CALENDAR:
        raise unknown("period for within (or else give a column's values)", word, CALENDAR)
    found = period_numbers("day" if word == "weekday" else word, times)
    if names := _RECURRING.get(word):
        shift = PERIODS["week"][2] if word == "weekday" else 0
        return Factor(word, (found + shift) % len(names), tuple(names), True)
    codes, used = _compact(found, word)
    return Factor(word, codes, tuple(period_names(word, used)), True)


def _compact(values: NDArray[Any], name: str) -> tuple[NDArray[np.int16], NDArray[Any]]:
    """Each value's position among those that occur, and those."""
    import pandas as pd

    codes, used = pd.factorize(values, sort=True)
    if len(used) > MAX_STRATA:
        raise _too_many(name)
    return codes.astype(np.int16), used


def _spelt(level: object) -> str:
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def _too_many(name: str) -> InputError:
    return InputError(
        f"within {name} makes over {MAX_STRATA:,} strata. Put numbers into a few bands first, or"
        " use a longer period."
    )
