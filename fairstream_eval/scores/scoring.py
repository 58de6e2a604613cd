"""From a trace to a scorecard: each metric under each segmentation."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from fairstream_eval.errors import InputError, unknown, whole_number
from fairstream_eval.scores.choice import choose
from fairstream_eval.scores.group_sizes import has_labels, too_small
from fairstream_eval.scores.metrics import DEFAULT_METRICS, FAIRNESS, Metric
from fairstream_eval.scores.metrics.counts import Sides
from fairstream_eval.scores.performance import PERFORMANCE, Measure
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.scorecard import Cell, Scorecard
from fairstream_eval.scores.segmentation.windows import window_step
from fairstream_eval.scores.segmentations import SEGMENTATIONS, Scorer, Segmentation
from fairstream_eval.traces.trace import Trace

DEFAULT_WINDOW = 1_000


def score_trace(
    trace: Trace,
    *,
    metrics: Iterable[str | Metric] | None = None,
    segmentations: Iterable[str] | None = None,
    window: int | str = DEFAULT_WINDOW,
    overlap: float = 0,
    watch: ArrayLike | None = None,
    n_changepoints: int | None = None,
    min_group_size: float | None = None,
    worst_rows: int = 500,
) -> Scorecard:
    """Score a trace. `ScoreOptions` describes the options.

    Without labels, the default metrics are those that need none.
    """
    if not isinstance(window, str):
        window_step(window, overlap)  # a bad window is an error even where none is asked for
    left_out, notes = too_small(trace, min_group_size)
    sides = Sides.of(trace.group_names, trace.protected, left_out)
    worst_rows = whole_number("worst_rows", worst_rows, 1)
    scorer = Scorer(ScoredRows(trace, sides), window, overlap, watch, n_changepoints, worst_rows)
    chosen, ways = find_metrics(metrics), _segmentations(trace, segmentations)
    # A limit on a further metric adds it to the default ones, which keep their usual cells.
    usual = [metric.name for metric in chosen[: len(DEFAULT_METRICS)]]
    usual = usual if tuple(usual) == DEFAULT_METRICS else []
    if not has_labels(trace):
        chosen = [m for m in chosen if m.name not in usual or not getattr(m, "needs_labels", True)]

    cells: dict[tuple[str, str], Cell] = {}
    for metric in chosen:
        if isinstance(metric, Metric):
            found = [scorer.cell(metric.for_sides(sides.protected, trace.harmful), way) for way in ways]
        else:
            found = list(_measure(scorer, metric, [] if metric.name in usual else ways))
        cells |= {(cell.metric, cell.segmentation): cell for cell in found}
    return Scorecard(cells, trace, sides, (*trace.notes, *notes))


def find_metrics(given: Iterable[str | Metric] | None) -> list[Metric | Measure]:
    """The metrics that these names and values stand for, each once."""
    built_in: dict[str, Metric | Measure] = {**FAIRNESS, **PERFORMANCE}
    chosen: dict[str, Metric | Measure] = {}
    for one in (
        [given] if isinstance(given, str | Metric) else DEFAULT_METRICS if given is None else given
    ):
        if not isinstance(one, Metric) and not (isinstance(one, str) and one in built_in):
            raise unknown("metric", one, built_in)
        metric = one if isinstance(one, Metric) else built_in[one]
        if metric != built_in.get(metric.name, chosen.get(metric.name, metric)):
            raise InputError(f"two different metrics are called {metric.name!r}. Rename yours.")
        chosen[metric.name] = metric
    if not chosen:
        raise InputError("choose at least one metric.")
    return list(chosen.values())


def _segmentations(trace: Trace, given: Iterable[str] | None) -> list[Segmentation]:
    if given is None:
        return [way for way in SEGMENTATIONS.values() if way.allows(trace)]
    chosen = [SEGMENTATIONS[name] for name in choose("segmentation", given, SEGMENTATIONS)]
    for way in chosen:
        if not way.allows(trace):
            raise InputError(f"the segmentation {way.name!r} needs {way.needs}.")
    return chosen


def _measure(scorer: Scorer, measure: Measure, ways: list[Segmentation]) -> Iterator[Cell]:
    """Under its first segmentation always, and under those of the others that have a meaning."""
    trace, (first, *_) = scorer.rows.trace, measure.segmentations
    for name in dict.fromkeys([first, *(way.name for way in ways)]):
        way = SEGMENTATIONS[name]
        if name not in measure.segmentations:
            continue
        if not way.allows(trace):
            raise InputError(f"{measure.name} needs {way.needs}.")
        if way.cut:
            starts, stops = np.add(scorer.spans(way), trace.warmup)
        elif trace.probes:
            starts, stops = trace.probes.edges[:-1], trace.probes.edges[1:]
        if len(starts) and (cell := measure.cell(trace, name, starts, stops)):
            yield cell
