"""How much a score depends on the window, and on the number of change points."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

from fairstream_eval.comparison.paired import outcomes_of
from fairstream_eval.errors import InputError
from fairstream_eval.scores.metrics import FAIRNESS
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.scores.scoring import choose, score_trace
from fairstream_eval.traces.trace import Trace

if TYPE_CHECKING:
    import pandas as pd

# Shares of the stream, so that the default windows suit any length.
_WINDOW_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def sweep_windows(
    source: Any,
    windows: Iterable[int] | None = None,
    overlaps: Iterable[float] = (0, 0.25, 0.5, 0.75),
    metrics: Iterable[str] = ("demographic_parity",),
) -> "pd.DataFrame":
    """The `window` score of a result or a trace, for each window length and overlap.

    Windows are in rows, by default from 1% to 50% of the stream. An overlap is in rows, or a
    share of the window if below 1.
    """
    import pandas as pd

    metrics, overlaps = choose("metric", metrics, FAIRNESS), _values("overlaps", overlaps)
    chosen = None if windows is None else _values("windows", windows)
    records = []
    for names, trace in _traces(source):
        rows = len(trace) - trace.warmup
        lengths = chosen or sorted({max(round(part * rows), 1) for part in _WINDOW_SHARES})
        for window, overlap in product(lengths, overlaps):
            card = score_trace(
                trace, metrics=metrics, segmentations=["window"], window=window, overlap=overlap
            )
            records += [names | {"window": window, "overlap": overlap} | _score(c) for c in card]
    return pd.DataFrame(records)


def sweep_changepoints(
    source: Any,
    counts: Iterable[int] = range(11),
    metrics: Iterable[str] = ("demographic_parity",),
) -> "pd.DataFrame":
    """The `detected` score of a result or a trace, when told to find each number of change points.

    `distance` is the furthest, in rows, that a true change point lies from the nearest detected
    one. It is NaN if there are none of either kind.
    """
    import pandas as pd

    metrics, counts = choose("metric", metrics, FAIRNESS), _values("counts", counts)
    records = []
    for (names, trace), count in product(_traces(source), counts):
        true = [row for row in trace.changepoints or () if row > trace.warmup]
        card = score_trace(trace, metrics=metrics, segmentations=["detected"], n_changepoints=count)
        for cell in card:
            distance = {"distance": _furthest(true, cell.changepoints)}
            records.append(names | {"n_changepoints": count} | _score(cell) | distance)
    return pd.DataFrame(records)


def _values(name: str, given: Any) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) else [given]
    if not values:
        raise InputError(f"{name} needs at least one value.")
    return values


def _traces(source: Any) -> Iterator[tuple[dict[str, Any], Trace]]:
    if isinstance(source, Trace):
        yield {}, source
        return
    outcomes = outcomes_of(source)
    if not any(outcome.runs for outcome in outcomes):
        raise InputError("there is nothing to sweep: no run finished.")
    for outcome in outcomes:
        names = {"learner": outcome.learner, "scenario": outcome.scenario}
        yield from (({**names, "seed": run.seed}, run.trace) for run in outcome.runs)


def _score(cell: Cell) -> dict[str, Any]:
    return {name: getattr(cell, name) for name in ("metric", "value", "noise_floor", "coverage")}


def _furthest(true: list[int], detected: list[int]) -> float:
    if not true or not detected:
        return math.nan
    return float(max(min(abs(row - found) for found in detected) for row in true))
