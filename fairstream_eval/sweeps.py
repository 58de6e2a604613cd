"""How much a score depends on the window, and on the number of change points."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from fairstream_eval.comparison.criterion import Results, outcomes_of
from fairstream_eval.errors import InputError
from fairstream_eval.harness.settings.scoring import import_metrics
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.scorecard import Cell, Scorecard
from fairstream_eval.scores.scoring import score_trace
from fairstream_eval.traces.trace import Trace

# Shares of the stream, so that the default windows suit any length.
_WINDOW_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def sweep_windows(
    source: Results | Trace,
    windows: Iterable[int] | None = None,
    overlaps: Iterable[float] = (0, 0.25, 0.5, 0.75),
    metrics: Iterable[str | Metric] = ("demographic_parity",),
) -> pd.DataFrame:
    """The `window` score of a result or a trace, for each window length and overlap.

    Args:
        source: What `evaluate` returned, some of its outcomes, or a trace.
        windows: Lengths in rows, by default from 1% to 50% of the stream.
        overlaps: Each is in rows, or a share of the window if below 1.
        metrics: The fairness metrics to score.

    Returns:
        A row for each run, window, overlap and metric, with its value, noise floor and coverage.
    """
    overlaps = _values("overlaps", overlaps)
    chosen = None if windows is None else _values("windows", windows)
    records = []
    for names, trace, score in _runs(source, metrics):
        rows = len(trace) - trace.warmup
        lengths = chosen or sorted({max(round(part * rows), 1) for part in _WINDOW_SHARES})
        for window, overlap in product(lengths, overlaps):
            card = score(segmentations=["window"], window=window, overlap=overlap)
            records += [names | {"window": window, "overlap": overlap} | _score(c) for c in card]
    return pd.DataFrame(records)


def sweep_changepoints(
    source: Results | Trace,
    counts: Iterable[int] = range(11),
    metrics: Iterable[str | Metric] = ("demographic_parity",),
) -> pd.DataFrame:
    """The `detected` score of a result or a trace, when told to find each number of change points.

    `distance` is the furthest, in rows, that a true change point lies from the nearest detected
    one. It is NaN if there are none of either kind.

    Args:
        source: What `evaluate` returned, some of its outcomes, or a trace.
        counts: The numbers of change points to ask for.
        metrics: The fairness metrics to score.

    Returns:
        A row for each run, count and metric, with its value, noise floor, coverage and distance.
    """
    records = []
    for (names, trace, score), count in product(_runs(source, metrics), _values("counts", counts)):
        true = [row for row in trace.changepoints or () if row > trace.warmup]
        for cell in score(segmentations=["detected"], n_changepoints=count):
            distance = {"distance": _furthest(true, cell.changepoints)}
            records.append(names | {"n_changepoints": count} | _score(cell) | distance)
    return pd.DataFrame(records)


def _values(name: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise InputError(f"{name} needs at least one value.")
    return values


def _runs(
    source: Results | Trace, metrics: Iterable[str | Metric]
) -> Iterator[tuple[dict[str, Any], Trace, Callable[..., Scorecard]]]:
    """Each trace with its names, and a function that scores it on the same groups as before."""
    chosen = list(map(find_metric, import_metrics(_values("metrics", metrics))))
    score = partial(score_trace, metrics=chosen)
    if isinstance(source, Trace):
        yield {}, source, partial(score, source)
        return
    outcomes = outcomes_of(source)
    if not any(outcome.runs for outcome in outcomes):
        raise InputError("there is nothing to sweep: no run finished.")
    for outcome in outcomes:
        least = outcome.settings.min_group_size if outcome.settings else None
        for run in outcome.runs:
            names = {"learner": outcome.learner, "scenario": outcome.scenario, "seed": run.seed}
            yield names, run.trace, partial(score, run.trace, min_group_size=least)


def _score(cell: Cell) -> dict[str, Any]:
    return {name: getattr(cell, name) for name in ("metric", "value", "noise_floor", "coverage")}


def _furthest(true: list[int], detected: list[int]) -> float:
    if not true or not detected:
        return math.nan
    return float(max(min(abs(row - found) for found in detected) for row in true))
