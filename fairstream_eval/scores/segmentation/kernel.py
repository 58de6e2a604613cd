"""The paper's detector: Gaussian-kernel change points, counted by the slope heuristic."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.scores.metrics.counts import Floats
from fairstream_eval.scores.segmentation.exact import ExactSearch
from fairstream_eval.scores.segmentation.on_counts import SearchOnCounts
from fairstream_eval.scores.segmentation.signal import Signal, as_signal

MIN_ROWS = 2  # in a segment
MOST_SEGMENTS = 20  # that the slope heuristic considers
MAX_CHANGEPOINTS = 500
_SHORT_STREAM = 20_000  # rows, below which a misplaced cut moves a score visibly


def detect_changepoints(
    signal: ArrayLike | Signal,
    n_changepoints: int | None = None,
    alpha: float = 3,
    *,
    exact: bool = False,
) -> list[int]:
    """The first row of each new segment.

    signal: one column, or rows x columns. Numbers keep their distances, and text is unordered.
    n_changepoints: how many to find. Without it the slope heuristic chooses.
    alpha: the heuristic's penalty factor. A larger one finds fewer.
    exact: use the exact but quadratic search of ruptures, as continuous columns always do.
    """
    if not isinstance(alpha, Real) or not 0 < float(alpha) < math.inf:
        raise InputError(f"alpha must be a positive number, not {alpha!r}.")
    signal = signal if isinstance(signal, Signal) else as_signal(signal)
    n_rows = len(signal.codes)
    if n_changepoints is None:
        most = min(MOST_SEGMENTS, n_rows // (2 * MIN_ROWS))
        if most < 8:  # too few costs to fit the slopes to
            return []
    else:
        room = min(max(n_rows // MIN_ROWS - 1, 0), MAX_CHANGEPOINTS)
        most = whole_number(f"n_changepoints, for {n_rows:,} rows,", n_changepoints, 0, room) + 1
        if most == 1:
            return []
    search: ExactSearch | SearchOnCounts
    if exact or not signal.categorical:
        search = ExactSearch(signal, most, MIN_ROWS)
    else:
        search = SearchOnCounts(signal, most, MIN_ROWS)
        if n_rows < _SHORT_STREAM if n_changepoints else _count_in_doubt(search.costs, alpha):
            search.look_closer()
    n_segments = most if n_changepoints else slope_heuristic(search.costs, n_rows, alpha)
    return search.edges(n_segments)[1:-1].tolist()


def slope_heuristic(costs: Floats, n_rows: int, alpha: float) -> int:
    """The number of segments, given the least cost with 1, 2, ... of them."""
    segments = np.arange(1, len(costs) + 1)
    log_choices = np.cumsum(np.r_[0, np.log((n_rows - segments[:-1]) / segments[:-1])])
    shape = np.column_stack([log_choices, segments, np.ones(len(costs))])
    fitted = segments >= 0.6 * len(costs)
    slopes = np.linalg.lstsq(shape[fitted], costs[fitted])[0]
    penalty = -alpha * shape[:, :2] @ slopes[:2]
    rounding = 1e-9 * n_rows
    if (np.diff(penalty) <= rounding).any():
        # The two regressors are nearly collinear, so their fit can bend back. One cannot.
        slope = np.linalg.lstsq(shape[fitted, ::2], costs[fitted])[0][0]
        penalty = alpha * max(-slope, rounding) * log_choices
    return int((costs + penalty).argmin()) + 1


def _count_in_doubt(costs: Floats, alpha: float) -> bool:
    """Whether the count could turn on the last cuts' gains, which a grid finds too small."""
    half = len(costs) // 2
    slope = alpha * (costs[half] - costs[-1]) / (len(costs) - 1 - half) * np.arange(len(costs))
    return (costs + 0.7 * slope).argmin() != (costs + 5 * slope).argmin()
