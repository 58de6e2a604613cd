"""Windows of a fixed length."""

import numpy as np

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.scores.metrics.counts import Ints

MAX_WINDOWS = 1_000_000


def window_step(window: int, overlap: float) -> int:
    """Rows from one window's start to the next. An overlap below 1 is a share of the window."""
    window = whole_number("window", window, 1)
    if isinstance(overlap, float) and 0 <= overlap < 1:
        overlap = min(round(overlap * window), window - 1)
    return window - whole_number("overlap (in rows, or a share below 1)", overlap, 0, window - 1)


def windows(n_rows: int, window: int, overlap: float) -> tuple[Ints, Ints]:
    """Starts and stops. Rows too few for another window join the last one."""
    step = window_step(window, overlap)
    count = max(n_rows - window, 0) // step + 1
    if count > MAX_WINDOWS:
        raise InputError(
            f"that makes {count:,} windows, and the limit is {MAX_WINDOWS:,}."
            " Use a longer window or less overlap."
        )
    starts = np.arange(count) * step
    return starts, np.append(starts[:-1] + window, n_rows)
