"""Hypothesis strategies for testing fairness metrics and stream learners."""

from collections.abc import Callable
from typing import TypeVar

from hypothesis import strategies as st

from fairstream_eval.conformance.drifts import PHASE_ROWS, declare, drift_sampler
from fairstream_eval.conformance.logs import (
    Draw,
    Log,
    cancelling_stream,
    random_log,
    shifting_stream,
)
from fairstream_eval.scenario import Scenario, load_scenario
from fairstream_eval.scenario.catalogue import Source

T = TypeVar("T")


def logs(
    *,
    min_groups: int = 2,
    max_groups: int = 4,
    min_segments: int = 1,
    max_segments: int = 1,
    min_count: int = 0,
    max_count: int = 3,
) -> st.SearchStrategy[Log]:
    """Draw logs in which every group occurs.

    Args:
        min_groups: The fewest groups.
        max_groups: The most groups.
        min_segments: The fewest segments.
        max_segments: The most segments.
        min_count: The fewest rows of each segment, group, label and prediction. With 0, a rate can
            be undefined.
        max_count: The most such rows.

    Returns:
        A strategy for `hypothesis.given`.
    """
    bounds = min_groups, max_groups, min_segments, max_segments, min_count, max_count
    return _strategy(lambda draw: random_log(draw, *bounds))


def segmentations(n_rows: int, *, max_segments: int = 5) -> st.SearchStrategy[list[int]]:
    """Draw change points, each of which is the first row of a new segment.

    Args:
        n_rows: The length of the log.
        max_segments: The most segments.

    Returns:
        A strategy for `hypothesis.given`.
    """
    if n_rows < 2:
        return st.builds(list)
    return st.sets(st.integers(1, n_rows - 1), max_size=max_segments - 1).map(sorted)


def cancelling_streams(*, max_count: int = 5) -> st.SearchStrategy[Log]:
    """Draw two halves in which two groups trade places. Each has a gap, and the whole has none.

    Args:
        max_count: The larger it is, the more rows a log can have.

    Returns:
        A strategy for `hypothesis.given`.
    """
    return _strategy(lambda draw: cancelling_stream(draw, max_count))


def composition_shifts(*, max_count: int = 4) -> st.SearchStrategy[Log]:
    """Draw two halves with no gap in either. Rates and shares both move, so the whole has one.

    Args:
        max_count: The larger it is, the more rows a log can have.

    Returns:
        A strategy for `hypothesis.given`.
    """
    return _strategy(lambda draw: shifting_stream(draw, max_count))


def scenarios(
    base: Source = "stationary", *, phase_rows: int = PHASE_ROWS
) -> st.SearchStrategy[Scenario]:
    """Draw scenarios of two to four phases, from the space that the hunt searches.

    Args:
        base: The scenario whose population and roles they have.
        phase_rows: The most rows in a phase.

    Returns:
        A strategy for `hypothesis.given`.
    """
    loaded = load_scenario(base)
    sample = drift_sampler(loaded, phase_rows)
    return _strategy(lambda draw: declare(loaded, sample(draw)))


@st.composite
def _strategy(draw: st.DrawFn, make: Callable[[Draw], T]) -> T:
    return make(lambda least, most: draw(st.integers(least, most)))
