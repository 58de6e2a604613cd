"""From a trace to a scorecard: each metric under each segmentation."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.scores.metrics import FAIRNESS, PERFORMANCE, Metric
from fairstream_eval.scores.metrics.counts import (
    Ints,
    Sides,
    Tally,
    tally_trace,
)
from fairstream_eval.scores.metrics.intervals import Estimate, Evidence
from fairstream_eval.scores.metrics.noise import fixed_evidence, largest_value, noise_floor
from fairstream_eval.scores.scorecard import Cell, Scorecard, Segments
from fairstream_eval.scores.segmentation.adaptive.bounds import (
    overestimate_and_resolution,
    underestimates,
)
from fairstream_eval.scores.segmentation.adaptive.costs import corrected_values
from fairstream_eval.scores.segmentation.adaptive.fit import AdaptiveFit
from fairstream_eval.scores.segmentation.kernel import detect_changepoints
from fairstream_eval.scores.segmentation.signal import Signal, as_signal, combine, equidistant
from fairstream_eval.scores.segmentation.windows import window_step, windows
from fairstream_eval.traces.arrays import require_same_index, trace_from_arrays
from fairstream_eval.traces.encoding import MissingGroups
from fairstream_eval.traces.trace import Trace

METRICS = (*FAIRNESS, *PERFORMANCE)
SEGMENTATIONS = ("full", "window", "detected", "ideal", "adaptive", "probed")
WATCHABLE = ("group", "label", "prediction")
DEFAULT_WINDOW = 1_000
# The adaptive interval spends 3.5% of its 5% below and 1.5% above: its lower end already errs
# low wherever the bias changes sides, and a wrong pass does more harm than a wrong failure.
_ADAPTIVE_SKEW = 0.4


def score(
    *,
    y_true: Any,
    y_pred: Any,
    sensitive_features: Any,
    protected: object = None,
    pos_label: object = None,
    changepoints: Iterable[int] | None = None,
    missing_groups: MissingGroups = "error",
    metrics: Iterable[str] | None = None,
    segmentations: Iterable[str] | None = None,
    window: int = DEFAULT_WINDOW,
    overlap: float = 0,
    watch: Any = None,
    n_changepoints: int | None = None,
) -> Scorecard:
    """Score a log of predictions, given in stream order.

    `protected` stands against everyone else; without it each segment compares its lowest group
    with its highest. `pos_label` is needed unless the labels are 0/1, -1/1 or booleans.
    `changepoints` are the true ones, for `ideal`. For the rest, see `score_trace`.
    """
    require_same_index([("y_true", y_true), ("watch", watch)])
    trace = trace_from_arrays(
        y_true,
        y_pred,
        sensitive_features,
        protected=protected,
        pos_label=pos_label,
        changepoints=changepoints,
        missing_groups=missing_groups,
    )
    return score_trace(
        trace,
        metrics=metrics,
        segmentations=segmentations,
        window=window,
        overlap=overlap,
        watch=watch,
        n_changepoints=n_changepoints,
    )


def score_trace(
    trace: Trace,
    *,
    metrics: Iterable[str] | None = None,
    segmentations: Iterable[str] | None = None,
    window: int = DEFAULT_WINDOW,
    overlap: float = 0,
    watch: Any = None,
    n_changepoints: int | None = None,
) -> Scorecard:
    """Score a trace: by default every metric, under every segmentation that it allows.

    `overlap` is in rows, or a share of `window` if below 1. `watch` and `n_changepoints` steer
    `detected`: it watches any of "group", "label" and "prediction", or a table of your own.
    The two accuracies are scored on the full stream only.
    """
    metrics = choose("metric", metrics, METRICS)
    segmentations = _possible_segmentations(trace, segmentations)
    window_step(window, overlap)  # a bad window is an error even where none is asked for
    sides = Sides.of(trace.group_names, trace.protected)
    tally = tally_trace(trace, sides)
    notions = [FAIRNESS[name].for_sides(sides.protected) for name in metrics if name in FAIRNESS]

    def between(starts: Ints, stops: Ints) -> Segments:
        counts = tally.before(stops) - tally.before(starts)
        return Segments(starts + trace.warmup, stops + trace.warmup, counts, sides.names)

    def cut_at(rows: Iterable[int]) -> Segments:
        edges = np.array([0, *rows, tally.length])
        return between(edges[:-1], edges[1:])

    cells: list[Cell] = []
    for name in segmentations if notions else []:
        if name == "adaptive":
            cells += _adaptive_cells(notions, tally, cut_at)
            continue
        if name == "window":
            parts = between(*windows(tally.length, window, overlap))
        elif name == "detected":
            parts = cut_at(detect_changepoints(_watched(trace, sides, watch), n_changepoints))
        elif name == "ideal":
            parts = cut_at(r - trace.warmup for r in trace.changepoints or () if r > trace.warmup)
        elif name == "probed" and trace.probes:
            edges, counts = trace.probes.edges, np.moveaxis(trace.probes.counts, 0, -1)
            parts = Segments(edges[:-1], edges[1:], sides.merge(counts), sides.names)
        else:
            parts = cut_at([])
        cells += [_fixed_cell(notion, name, parts) for notion in notions]
    performance = {name: _performance_cell(name, cut_at([])) for name in PERFORMANCE}
    cells += [cell for name, cell in performance.items() if name in metrics]
    cells.sort(key=lambda cell: metrics.index(cell.metric))
    return Scorecard(
        cells={(cell.metric, cell.segmentation): cell for cell in cells},
        accuracy=performance["accuracy"].value,
        balanced_accuracy=performance["balanced_accuracy"].value,
        n_rows=tally.length,
        unpredicted=trace.unpredicted,
        groups=sides.names,
    )


def choose(kind: str, chosen: Iterable[str] | None, valid: Collection[str]) -> list[str]:
    """The chosen names, checked and without repeats; all the valid ones for None."""
    names = [chosen] if isinstance(chosen, str) else list(valid if chosen is None else chosen)
    for name in names:
        if not isinstance(name, str) or name not in valid:
            raise unknown(kind, name, valid)
    if not names:
        raise InputError(f"choose at least one {kind}.")
    return list(dict.fromkeys(names))


def _possible_segmentations(trace: Trace, chosen: Iterable[str] | None) -> list[str]:
    lacking = {}
    if trace.changepoints is None:
        lacking["ideal"] = "the true changepoints (an empty list if there are none)"
    if trace.probes is None:
        lacking["probed"] = "a learner that was probed on a scenario, which a log cannot give"
    if chosen is None:
        return [name for name in SEGMENTATIONS if name not in lacking]
    names = choose("segmentation", chosen, SEGMENTATIONS)
    for name in lacking.keys() & names:
        raise InputError(f"the segmentation {name!r} needs {lacking[name]}.")
    return names


def _watched(trace: Trace, sides: Sides, watch: Any) -> Signal:
    watch = WATCHABLE[:2] if watch is None else watch
    # A few words are names. More of them are a column of text.
    if isinstance(watch, str) or (isinstance(watch, Sequence) and len(watch) <= len(WATCHABLE)):
        own = {
            "group": Signal(equidistant(len(sides.names)), sides.of_rows(trace.groups)),
            "label": Signal(equidistant(2), trace.labels),
            "prediction": Signal(equidistant(2), trace.predictions == 1),
        }
        signal = reduce(combine, [own[name] for name in choose("column to watch", watch, own)])
    else:
        signal = as_signal(watch)
    if len(signal.codes) != len(trace):
        raise InputError(f"watch has {len(signal.codes):,} rows, and the log {len(trace):,}.")
    return Signal(signal.points, signal.codes[trace.warmup :])


def _fixed_cell(notion: Metric, segmentation: str, parts: Segments) -> Cell:
    # A probe's counts are of fresh rows, which stand for the rows of its stretch.
    weights = parts.lengths if segmentation == "probed" else parts.scored_rows
    floor = noise_floor(notion, parts.counts, weights)
    evidence = fixed_evidence(notion, parts.counts, weights, floor)
    coverage = _coverage(notion, parts, weights)
    return Cell(
        notion.name, segmentation, evidence.over.value, coverage, evidence, parts, notion, floor
    )


def _adaptive_cells(
    notions: list[Metric], tally: Tally, cut_at: Callable[[Ints], Segments]
) -> Iterator[Cell]:
    fits = [AdaptiveFit(tally, notion) for notion in notions]
    for fit, under in zip(fits, underestimates(fits, tally), strict=True):
        notion, parts = fit.notion, cut_at(fit.edges[1:-1])
        over, resolution = overestimate_and_resolution(fit, tally)
        yield Cell(
            metric=notion.name,
            segmentation="adaptive",
            value=fit.value,
            coverage=_coverage(notion, parts, parts.scored_rows),
            evidence=Evidence(under, over, largest_value(notion), _ADAPTIVE_SKEW),
            parts=parts,
            definition=notion,
            noise_floor=noise_floor(notion, parts.counts, score=corrected_values),
            resolution=resolution,
        )


def _coverage(notion: Metric, parts: Segments, weights: Ints) -> float:
    defined = ~np.isnan(notion.plain(parts.counts))
    return float(weights[defined].sum() / parts.lengths.sum())


def _performance_cell(metric: str, whole: Segments) -> Cell:
    estimate = Estimate(*PERFORMANCE[metric](whole.counts.sum(axis=(0, 3))))
    scored = 0 if math.isnan(estimate.value) else whole.counts.sum()
    coverage = float(scored / whole.lengths.sum())
    return Cell(metric, "full", estimate.value, coverage, Evidence(estimate, estimate), whole)
