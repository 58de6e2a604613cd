"""Windows of a fixed length, or by the calendar."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, unknown, whole_number
from fairstream_eval.scores.metrics.counts import Ints

MAX_WINDOWS = 1_000_000
MAX_CELLS = 4_000_000  # windows times groups
# NumPy's unit, how many make a period, and the shift to its start: NumPy's day 0 is a Thursday.
_PERIODS = {
    "hour": ("h", 1, 0),
    "day": ("D", 1, 0),
    "week": ("D", 7, 3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("Y", 1, 0),
}


def window_step(window: int, overlap: float) -> int:
    """Rows from one window's start to the next. An overlap below 1 is a share of the window."""
    window = whole_number("window", window, 1)
    if isinstance(overlap, float) and 0 <= overlap < 1:
        overlap = min(round(overlap * window), window - 1)
    return window - whole_number("overlap (in rows, or a share below 1)", overlap, 0, window - 1)


def windows(
    n_rows: int, window: int | str, overlap: float, times: NDArray[Any] | None, n_groups: int
) -> tuple[Ints, Ints]:
    """Starts and stops. Rows too few for another window join the last one."""
    if isinstance(window, str):
        starts = _period_starts(window, overlap, times, n_groups)
        return starts, np.append(starts[1:], n_rows)
    step = window_step(window, overlap)
    starts = np.arange(_checked(max(n_rows - window, 0) // step + 1, n_groups)) * step
    return starts, np.append(starts[:-1] + window, n_rows)


def _period_starts(period: str, overlap: float, times: NDArray[Any] | None, n_groups: int) -> Ints:
    """The first row of each period that has any. A week starts on Monday."""
    if period not in _PERIODS:
        raise unknown("window (give rows, or a period)", period, _PERIODS)
    if times is None or times.dtype.kind != "M":
        raise InputError(
            f"a window of a {period} needs each row's date: give time, or --time. For dates that"
            " are written as numbers, also give a time format, such as %Y%m%d or unix."
        )
    if overlap:
        raise InputError(f"windows of a {period} cannot overlap.")
    unit, size, shift = _PERIODS[period]
    first, last = (times[[0, -1]].astype(f"M8[{unit}]").astype(np.int64) + shift) // size
    _checked(last - first + 1, n_groups)
    edges = (np.arange(first, last + 1) * size - shift).astype(f"M8[{unit}]")
    return np.unique(times.searchsorted(edges.astype(times.dtype)))


def _checked(count: int, n_groups: int) -> int:
    if count > (most := min(MAX_WINDOWS, MAX_CELLS // max(n_groups, 1))):
        raise InputError(
            f"that makes {count:,} windows, and the limit for {n_groups} groups is {most:,}."
            " Use a longer window or less overlap."
        )
    return count
