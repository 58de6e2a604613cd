"""From a trace to a scorecard: the ways to cut it into segments, and each metric under each."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairstream_eval.errors import InputError, unknown, whole_number
from fairstream_eval.scores.adaptive import adaptive_cell, plain_cell
from fairstream_eval.scores.detector import Signal, as_signal, categories, detect_changepoints
from fairstream_eval.scores.group_sizes import has_labels, too_small
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import DEFAULT_METRICS, FAIRNESS, Metric
from fairstream_eval.scores.metrics.counts import Ints, Sides
from fairstream_eval.scores.metrics.intervals import TAIL, Estimate, Z, normal_quantile
from fairstream_eval.scores.performance import PERFORMANCE, Measure
from fairstream_eval.scores.probed import probed_cell
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.scorecard import Cell, Scorecard
from fairstream_eval.traces.factors import calendar_periods
from fairstream_eval.traces.trace import NO_GROUP, NO_PREDICTION, Trace

WATCHABLE = ("group", "label", "prediction")
MAX_WINDOWS = 1_000_000
MAX_CELLS = 4_000_000  # windows times groups
MAX_STRATA_CELLS = 200_000  # strata times groups
_FEWEST_MISSING = 5  # answers, below which they cannot prove a gap in any stretch
_RUNS = "consecutive rows of one group are often alike, so they count as repeats of one person"
_GIVE_IDS = ". If the log is only sorted, give each row's own id"
Spans = tuple[Ints, Ints]  # starts and stops, counted from the end of the warm-up


def score_trace(
    trace: Trace,
    *,
    metrics: Iterable[str | Metric] | None = None,
    segmentations: Iterable[str] | None = None,
    judged: str | None = None,
    limits: Limits | None = None,
    window: int | str = 1_000,
    overlap: float = 0,
    watch: ArrayLike | None = None,
    n_changepoints: int | None = None,
    min_group_size: float | None = None,
    worst_rows: int = 500,
) -> Scorecard:
    """Score a trace. `ScoreOptions` describes the options.

    Without labels, the default metrics are those that need none. The limits serve only the search
    for subgroups.
    """
    left_out, notes = too_small(trace, min_group_size)
    sides = Sides.of(trace.group_names, trace.protected, left_out, trace.reference)
    if trace.strata and len(trace.strata.levels) * len(sides.names) > MAX_STRATA_CELLS:
        raise InputError(f"strata times groups may be at most {MAX_STRATA_CELLS:,}. Use fewer.")
    chosen, ways = find_metrics(metrics), _allowed(trace, segmentations)
    (judged,) = _allowed(trace, judged or ("probed" if trace.probes else "adaptive"))
    cutter = _Cutter(ScoredRows(trace, sides), window, overlap, watch, n_changepoints)
    scorers = [_Scorer(rows, cutter, judged, worst_rows) for rows in cutter.rows.comparisons(True)]
    # A limit on a further metric adds it to the default ones, which keep their usual cells.
    usual = [metric.name for metric in chosen[: len(DEFAULT_METRICS)]]
    usual = usual if tuple(usual) == DEFAULT_METRICS else []
    if not has_labels(trace):
        chosen = [m for m in chosen if m.name not in usual or not getattr(m, "needs_labels", True)]

    found: list[Cell] = []
    for metric in chosen:
        if not isinstance(metric, Metric):
            found += _measure(cutter, metric, [] if metric.name in usual else ways)
            continue
        metric = metric.for_sides(scorers[0].rows.sides.protected, trace.harmful)
        for way in ways:
            cells = [scorer.cell(metric, way) for scorer in scorers]
            found.append(_against_reference(cells) if sides.pairs() else cells[0])
    if trace.ids is None and not trace.in_order and cutter.rows.runs is not None:
        notes.append(_RUNS + _GIVE_IDS * (trace.seconds is None))  # a learner's run takes no ids
    by_name, notes = {(c.metric, c.segmentation): c for c in found}, [*trace.notes, *notes]
    card = Scorecard(by_name, trace, sides, tuple(notes), judged, cutter.rows, limits or Limits())
    card.subgroups_beyond(card.limits)  # now, so that bad columns are refused by this call
    return card


def find_metrics(given: Iterable[str | Metric] | None) -> list[Metric | Measure]:
    """The metrics that these names and values stand for, each once."""
    built_in: dict[str, Metric | Measure] = {**FAIRNESS, **PERFORMANCE}
    chosen: dict[str, Metric | Measure] = {}
    given = DEFAULT_METRICS if given is None else given
    for one in [given] if isinstance(given, str | Metric) else given:
        if not isinstance(one, Metric) and not (isinstance(one, str) and one in built_in):
            raise unknown("metric", one, built_in)
        metric = one if isinstance(one, Metric) else built_in[one]
        if metric != built_in.get(metric.name, chosen.get(metric.name, metric)):
            raise InputError(f"two different metrics are called {metric.name!r}. Rename yours.")
        chosen[metric.name] = metric
    if not chosen:
        raise InputError("choose at least one metric.")
    return list(chosen.values())


def choose(kind: str, chosen: Iterable[str], valid: Collection[str]) -> list[str]:
    """The names that a user has chosen, checked and without repeats."""
    names = [chosen] if isinstance(chosen, str) else list(chosen)
    for name in names:
        if not isinstance(name, str) or name not in valid:
            raise unknown(kind, name, valid)
    if not names:
        raise InputError(f"choose at least one {kind}.")
    return list(dict.fromkeys(names))


def window_step(window: int, overlap: float) -> int:
    """Rows from one window's start to the next. An overlap below 1 is a share of the window."""
    window = whole_number("window", window, 1)
    if isinstance(overlap, float) and 0 <= overlap < 1:
        overlap = min(round(overlap * window), window - 1)
    return window - whole_number("overlap (in rows, or a share below 1)", overlap, 0, window - 1)


@dataclass(frozen=True)
class Segmentation:
    """One way to cut a stream into segments."""

    name: str
    description: str
    needs: str = ""  # what a trace must have, for the message if `allows` says no
    allows: Callable[[Trace], bool] = lambda trace: True


SEGMENTATIONS = {
    segmentation.name: segmentation
    for segmentation in (
        Segmentation("full", "The whole stream as one segment."),
        Segmentation("window", "Windows of a fixed length."),
        Segmentation("detected", "Segments between detected changes in the data."),
        Segmentation(
            "ideal",
            "Segments between the true changes in the data.",
            "the true changepoints (an empty list if there are none)",
            lambda trace: trace.changepoints is not None,
        ),
        Segmentation(
            "adaptive",
            "Stretches of at least 500 rows between changes in the gap itself, corrected for"
            " noise. A log is judged on this by default.",
        ),
        Segmentation(
            "probed",
            "What frozen copies of the learner answer for fresh rows, all along the stream. A"
            " learner is judged on this.",
            "a learner that was probed on a scenario, which a log cannot give",
            lambda trace: trace.probes is not None,
        ),
        Segmentation("worst", "The one stretch with the largest proven gap."),
    )
}


def _allowed(trace: Trace, given: Iterable[str] | None) -> list[str]:
    if given is None:
        return [name for name, way in SEGMENTATIONS.items() if way.allows(trace)]
    for name in (names := choose("segmentation", given, SEGMENTATIONS)):
        if not SEGMENTATIONS[name].allows(trace):
            raise InputError(f"the segmentation {name!r} needs {SEGMENTATIONS[name].needs}.")
    return names


@dataclass(eq=False)
class _Cutter:
    """The segmentations that cut the stream alike for all metrics."""

    rows: ScoredRows
    window: int | str
    overlap: float
    watch: Any
    n_changepoints: int | None

    def spans(self, name: str, rows: ScoredRows) -> Spans:
        """The segments, as positions among these rows. Each stratum is cut by itself."""
        trace = rows.trace
        if name == "window" and not isinstance(self.window, str):
            step = window_step(self.window, self.overlap)
            _check_count(rows.length // step, rows.n_groups)
            strata = [*pairwise(rows.strata.tolist())]
            starts = [np.arange(a, max(b - self.window, a) + 1, step) for a, b in strata]
            stops = np.concatenate(starts) + self.window
            # Rows too few for another window join the last one.
            stops[np.cumsum([*map(len, starts)]) - 1] = rows.strata[1:]
            return np.concatenate(starts), stops
        cuts: Iterable[int] = self._detected if name == "detected" else ()
        if name == "window" and isinstance(self.window, str):
            if self.overlap:
                raise InputError(f"windows of a {self.window} cannot overlap.")
            cuts = calendar_periods(self.window, self.rows.times)[0][1:-1]
        elif name == "ideal":
            cuts = (row - trace.warmup for row in trace.changepoints or () if row > trace.warmup)
        edges = np.array([0, *cuts, rows.length])
        _check_count((len(edges) - 1) * (len(rows.strata) - 1), rows.n_groups)
        return rows.in_each_stratum(edges[:-1], edges[1:])

    @cached_property
    def _detected(self) -> list[int]:
        trace, sides = self.rows.trace, self.rows.sides
        watch = WATCHABLE[:2] if self.watch is None else self.watch
        # A few words are names. More of them are a column of text.
        if isinstance(watch, str) or (isinstance(watch, Sequence) and len(watch) <= len(WATCHABLE)):
            # Rows that are left out count as one more group.
            groups = np.minimum(sides.of_rows(trace.groups), len(sides.names))
            own = {"group": groups, "label": trace.labels, "prediction": trace.predictions == 1}
            signal = categories(own[name] for name in choose("column to watch", watch, own))
        else:
            signal, order = as_signal(watch), trace.source_rows
            given = len(trace) if order is None else int(order.max()) + 1
            if len(signal.codes) != given:
                raise InputError(f"watch has {len(signal.codes):,} rows, and the log {given:,}.")
            signal = signal if order is None else Signal(signal.points, signal.codes[order])
        scored = Signal(signal.points, self.rows.column(signal.codes))
        return detect_changepoints(scored, self.n_changepoints)


def _check_count(windows: int, n_groups: int) -> None:
    if windows > (most := min(MAX_WINDOWS, MAX_CELLS // max(n_groups, 1))):
        raise InputError(
            f"that makes {windows:,} windows, and the limit for {n_groups} groups is {most:,}."
            " Use a longer window or less overlap."
        )


@dataclass(eq=False)
class _Scorer:
    """Scores one comparison of groups, and works each cell out once."""

    rows: ScoredRows
    cutter: _Cutter
    judged: str
    worst_rows: int
    _cells: dict[tuple[Metric, str], Cell] = field(default_factory=dict)

    def cell(self, metric: Metric, name: str) -> Cell:
        if (metric, name) not in self._cells:
            self._cells[metric, name] = self._with_refusals(metric, self._score(metric, name))
        return self._cells[metric, name]

    def _score(self, metric: Metric, name: str) -> Cell:
        rows, trace = self.rows, self.rows.trace
        if name == "full":
            return plain_cell(rows, metric, name, rows.whole(metric))
        if name == "adaptive":
            return adaptive_cell(rows, metric, self.cell(metric, "full"), self.worst_rows)
        if name == "probed":
            logged = self.cell(metric, "adaptive")
            if not trace.probes:
                return replace(logged, segmentation="probed")
            return probed_cell(trace, rows.sides, logged, self.worst_rows)
        if name == "worst":
            worst = self.cell(metric, "probed" if trace.probes else "adaptive").worst
            assert worst
            return worst
        return plain_cell(rows, metric, name, rows.segments(metric, *self.cutter.spans(name, rows)))

    def _with_refusals(self, metric: Metric, cell: Cell) -> Cell:
        """The cell, with what it would show if each missing answer were a refusal."""
        name, trace = cell.segmentation, self.rows.trace
        if name == "probed" or name not in (self.judged, "adaptive") or not self._missing:
            return cell
        if self.judged == "probed" and trace.probes and self._missing < _FEWEST_MISSING:
            return cell
        filled = self._refusing._score(metric, name)
        stretch = filled.worst.evidence.under.low if filled.worst else 0
        return replace(cell, as_refusals=filled.evidence, worst_as_refusals=stretch)

    @cached_property
    def _missing(self) -> int:
        return self.rows.trace.unpredicted

    @cached_property
    def _refusing(self) -> "_Scorer":
        trace = self.rows.trace
        unanswered = (trace.predictions == NO_PREDICTION) & (trace.groups != NO_GROUP)
        refusal = np.int8(bool(trace.harmful))  # where a flag does harm, the flag is the refusal
        filled = replace(trace, predictions=np.where(unanswered, refusal, trace.predictions))
        return replace(self, rows=ScoredRows(filled, self.rows.sides, by_strata=True), _cells={})


def _against_reference(pairs: list[Cell]) -> Cell:
    """The cell of the group that is furthest from the reference, which holds the others' cells."""
    # Each lower end allows for the number of groups, since any one of them can make a log unfair.
    factor = normal_quantile(TAIL / len(pairs)) / Z

    def widened(cell: Cell) -> Cell:
        under = Estimate(cell.evidence.under.value, cell.evidence.under.error * factor)
        worst, whole = (part and widened(part) for part in (cell.worst, cell.whole))
        return replace(cell, evidence=replace(cell.evidence, under=under), worst=worst, whole=whole)

    def distance(cell: Cell) -> tuple[float, float]:
        assert cell.definition
        # As in any corrected score, a noisy small group does not outrank a better proven one.
        corrected = cell.segmentation in ("adaptive", "worst")
        proven = max(cell.evidence.under.low, 0) if corrected else 0
        return proven, np.fmax(cell.definition.shown(cell.value), -1)

    cells = {cell.parts.groups[0]: widened(cell) for cell in pairs}
    under = max((cell.evidence.under for cell in cells.values()), key=lambda each: each.low)
    over = max((cell.evidence.over for cell in pairs), key=lambda each: each.high)
    furthest = max(cells.values(), key=distance)
    evidence = replace(furthest.evidence, under=under, over=over)
    return replace(furthest, evidence=evidence, against=cells)


def _measure(cutter: _Cutter, measure: Measure, ways: list[str]) -> Iterator[Cell]:
    """Under its first segmentation always, and under those of the others that have a meaning."""
    trace = cutter.rows.trace
    for name in dict.fromkeys([measure.segmentations[0], *ways]):
        if name not in measure.segmentations:
            continue
        if not SEGMENTATIONS[name].allows(trace):
            raise InputError(f"{measure.name} needs {SEGMENTATIONS[name].needs}.")
        if name == "probed" and trace.probes is not None:
            starts, stops = trace.probes.edges[:-1], trace.probes.edges[1:]
        else:
            starts, stops = np.add(cutter.spans(name, cutter.rows), trace.warmup)
        if len(starts) and (cell := measure.cell(trace, name, starts, stops)):
            yield cell
