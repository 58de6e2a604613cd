"""Hypothesis strategies for testing fairness metrics and stream learners."""

from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.typing import NDArray

from fairstream_eval.conformance.drifts import PHASE_ROWS, declare, drifts
from fairstream_eval.conformance.metrics.log import Log
from fairstream_eval.scenario import Scenario, load_scenario
from fairstream_eval.scenario.catalogue import Source

__all__ = [
    "Log",
    "cancelling_streams",
    "composition_shifts",
    "logs",
    "scenarios",
    "segmentations",
]

_SHUFFLES = st.integers(0, 255)


def _counts(*shape: int, least: int = 0, most: int) -> st.SearchStrategy[NDArray[Any]]:
    size = int(np.prod(shape))
    cells = st.lists(st.integers(least, most), min_size=size, max_size=size)
    return cells.map(lambda counts: np.reshape(counts, shape))


@st.composite
def logs(
    draw: st.DrawFn,
    *,
    min_groups: int = 2,
    max_groups: int = 4,
    min_segments: int = 1,
    max_segments: int = 1,
    min_count: int = 0,
    max_count: int = 3,
) -> Log:
    """Logs with `min_count` to `max_count` rows of each segment, group, label and prediction.

    Every group occurs. With `min_count=0` a rate can be undefined.
    """
    segments = draw(st.integers(min_segments, max_segments))
    groups = draw(st.integers(min_groups, max_groups))
    counts = draw(_counts(segments, groups, 2, 2, least=min_count, most=max_count))
    counts[0, counts.sum(axis=(0, 2, 3)) == 0, 1, 1] = 1
    return Log.from_counts(counts, draw(_SHUFFLES))


def segmentations(n_rows: int, *, max_segments: int = 5) -> st.SearchStrategy[list[int]]:
    """Change points for a log of `n_rows` rows: each is the first row of a new segment."""
    if n_rows < 2:
        return st.builds(list)
    return st.sets(st.integers(1, n_rows - 1), max_size=max_segments - 1).map(sorted)


@st.composite
def cancelling_streams(draw: st.DrawFn, *, max_count: int = 5) -> Log:
    """Two halves in which two groups trade places. Each half has a gap; the whole has none."""
    half = draw(_counts(2, 2, 2, least=1, most=max_count))
    # One group's counts with more rows accepted, so that every rate differs.
    half[1] = half[0] + [0, 1] * half[1]
    return Log.from_counts([half, half[::-1]], draw(_SHUFFLES))


@st.composite
def composition_shifts(draw: st.DrawFn, *, max_count: int = 4) -> Log:
    """Two halves with no gap in either. Rates and group shares both move, so the whole has one."""
    low = draw(_counts(2, 2, least=1, most=max_count))
    high = low + np.array([0, draw(st.integers(1, max_count))])
    majority = draw(st.integers(2, 5))
    return Log.from_counts([[majority * low, low], [high, majority * high]], draw(_SHUFFLES))


def scenarios(
    base: Source = "stationary", *, phase_rows: int = PHASE_ROWS
) -> st.SearchStrategy[Scenario]:
    """Scenarios of two to four phases, over the population and the roles of the base scenario."""
    loaded = load_scenario(base)
    return drifts(loaded, phase_rows).map(partial(declare, loaded))
