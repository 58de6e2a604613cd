"""The ways to cut a trace into segments, and to score a metric on them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.scores.choice import choose
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Ints
from fairstream_eval.scores.metrics.noise import fixed_evidence, noise_floor
from fairstream_eval.scores.probed.cell import probed_cell
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.scores.segmentation.adaptive.cells import AdaptiveScores
from fairstream_eval.scores.segmentation.kernel import detect_changepoints
from fairstream_eval.scores.segmentation.signal import Signal, as_signal, combine, equidistant
from fairstream_eval.scores.segmentation.windows import windows
from fairstream_eval.traces.sorting import unsorted
from fairstream_eval.traces.trace import Trace

WATCHABLE = ("group", "label", "prediction")
Spans = tuple[Ints, Ints]  # starts and stops, counted from the end of the warm-up


@dataclass(eq=False)
class Scorer:
    """One trace with the options for scoring it. It works each thing out once."""

    rows: ScoredRows
    window: int | str
    overlap: float
    watch: Any
    n_changepoints: int | None
    worst_rows: int
    _cells: dict[tuple[Metric, str], Cell] = field(default_factory=dict)
    _spans: dict[str, Spans] = field(default_factory=dict)

    def cell(self, metric: Metric, segmentation: "Segmentation") -> Cell:
        if (key := (metric, segmentation.name)) not in self._cells:
            score = segmentation.score
            self._cells[key] = score(self, metric) if score else self._plain(metric, segmentation)
        return self._cells[key]

    def spans(self, segmentation: "Segmentation") -> Spans:
        assert segmentation.cut
        if segmentation.name not in self._spans:
            self._spans[segmentation.name] = segmentation.cut(self)
        return self._spans[segmentation.name]

    def cut_at(self, rows: Iterable[int]) -> Spans:
        edges = np.array([0, *rows, self.rows.length])
        return edges[:-1], edges[1:]

    @cached_property
    def adaptive(self) -> AdaptiveScores:
        trace, shuffled = unsorted(self.rows.trace)
        rows = ScoredRows(trace, self.rows.sides) if shuffled else self.rows
        return AdaptiveScores(rows, self.worst_rows, shuffled)

    def _plain(self, metric: Metric, segmentation: "Segmentation") -> Cell:
        parts = self.rows.segments(metric, *self.spans(segmentation))
        events, weights = parts.events(metric), parts.scored_rows
        floor = noise_floor(metric, events, weights)
        evidence = fixed_evidence(metric, events, weights, floor)
        value, coverage = metric.shown(evidence.over.value), self.rows.coverage(metric, parts)
        return Cell(
            metric.name,
            segmentation.name,
            value,
            coverage,
            evidence,
            parts,
            metric,
            metric.shown(floor),
        )


@dataclass(frozen=True)
class Segmentation:
    """It either cuts the stream alike for all metrics, or scores each metric in its own way."""

    name: str
    description: str
    cut: Callable[[Scorer], Spans] | None = None
    score: Callable[[Scorer, Metric], Cell] | None = None
    needs: str = ""  # what a trace must have, for the message if `allows` says no
    allows: Callable[[Trace], bool] = lambda trace: True


def _windows(scorer: Scorer) -> Spans:
    rows, trace = scorer.rows, scorer.rows.trace
    times = None if trace.times is None else trace.times[trace.warmup :]
    return windows(rows.length, scorer.window, scorer.overlap, times, rows.n_groups)


def _detected(scorer: Scorer) -> Spans:
    return scorer.cut_at(detect_changepoints(_watched(scorer), scorer.n_changepoints))


def _ideal(scorer: Scorer) -> Spans:
    trace = scorer.rows.trace
    return scorer.cut_at(r - trace.warmup for r in trace.changepoints or () if r > trace.warmup)


def _probed(scorer: Scorer, metric: Metric) -> Cell:
    logged = scorer.cell(metric, ADAPTIVE)
    return probed_cell(scorer.rows.trace, scorer.rows.sides, logged, scorer.worst_rows)


def _worst(scorer: Scorer, metric: Metric) -> Cell:
    worst = scorer.cell(metric, ADAPTIVE if scorer.rows.trace.probes is None else PROBED).worst
    assert worst
    return worst


def _watched(scorer: Scorer) -> Signal:
    trace, sides = scorer.rows.trace, scorer.rows.sides
    watch = WATCHABLE[:2] if scorer.watch is None else scorer.watch
    # A few words are names. More of them are a column of text.
    if isinstance(watch, str) or (isinstance(watch, Sequence) and len(watch) <= len(WATCHABLE)):
        # Rows that are left out count as one more group.
        groups = np.minimum(sides.of_rows(trace.groups), len(sides.names))
        own = {
            "group": Signal(equidistant(max(len(sides.names), int(groups.max()) + 1)), groups),
            "label": Signal(equidistant(2), trace.labels),
            "prediction": Signal(equidistant(2), trace.predictions == 1),
        }
        signal = reduce(combine, [own[name] for name in choose("column to watch", watch, own)])
        return Signal(signal.points, signal.codes[trace.warmup :])
    signal, order = as_signal(watch), trace.source_rows
    given = len(trace) if order is None else int(order.max()) + 1
    if len(signal.codes) != given:
        raise InputError(f"watch has {len(signal.codes):,} rows, and the log {given:,}.")
    return Signal(
        signal.points, (signal.codes if order is None else signal.codes[order])[trace.warmup :]
    )


FULL = Segmentation("full", "The whole stream as one segment.", lambda scorer: scorer.cut_at([]))
ADAPTIVE = Segmentation(
    "adaptive",
    "Segments between changes in the gap itself, corrected for noise. A log is judged on this.",
    score=lambda scorer, metric: scorer.adaptive.cell(metric),
)
PROBED = Segmentation(
    "probed",
    "What frozen copies of the learner answer for fresh rows, all along the stream. A learner is"
    " judged on this.",
    score=_probed,
    needs="a learner that was probed on a scenario, which a log cannot give",
    allows=lambda trace: trace.probes is not None,
)
SEGMENTATIONS = {
    segmentation.name: segmentation
    for segmentation in (
        FULL,
        Segmentation("window", "Windows of a fixed length.", _windows),
        Segmentation("detected", "Segments between detected changes in the data.", _detected),
        Segmentation(
            "ideal",
            "Segments between the true changes in the data.",
            _ideal,
            needs="the true changepoints (an empty list if there are none)",
            allows=lambda trace: trace.changepoints is not None,
        ),
        ADAPTIVE,
        PROBED,
        Segmentation("worst", "The one stretch with the largest proven gap.", score=_worst),
    )
}
