"""One run over time: the groups' rates and the gap between them, at a fixed number of points."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairstream_eval.report.audit import Reported
from fairstream_eval.report.chart import (
    ALERT,
    ALLOWED,
    COLOURS,
    INK,
    MUTED,
    SHADE,
    Axis,
    Chart,
    Series,
    axis_around,
    round_ticks,
)
from fairstream_eval.report.selection import convicting_stretch, findings, telling_cell, worst_run
from fairstream_eval.report.stretches import named_stretches
from fairstream_eval.report.wording import (
    capitalised,
    counted,
    limit_text,
    limit_word,
    metric_name,
    moment,
)
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, share, tally_trace
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.traces.trace import Trace

POINTS = 120
_MOST_EDGES = 400  # more than this could not be told apart on a chart
_STEADY_ROWS = 25  # of one group in the moving window; with fewer its line is mostly noise
_NOTHING = np.array([])


def run_charts(item: Reported, run: int, metric: Metric) -> list[Chart]:
    """For the run at this position, a chart for each rate of the metric, and one for the gap."""
    card, finding = item.cards[run], findings(item).get(metric.name)
    trace, tally = card.trace, tally_trace(card.trace, card.sides, metric.needs_labels)
    named = named_stretches(item, metric, 2) if run == worst_run(item, metric) else []
    accused = [card.groups.index(name) for each in named if each.steady for name in each.pair]
    rows = np.linspace(0, tally.length, POINTS + 1).round().astype(np.int64)
    so_far = tally.before(rows)
    sizes = card.sides.merge(np.array([card.group_sizes[n].rows for n in trace.group_names]))
    labels = [f"{n} ({counted(size, 'row')})" for n, size in zip(card.groups, sizes, strict=True)]

    # Long enough to steady the rates, and short enough to show a change.
    longest = max(tally.length // 8, 1)
    steady = sizes * 2 * longest >= _STEADY_ROWS * tally.length
    steady[[*accused, *np.argsort(-sizes)[:2]]] = True
    wanted = 2 * _STEADY_ROWS * round(tally.length / max(sizes[steady].min(), 1))
    reach = int(max(tally.length // 50, min(longest, wanted)))
    nearby = tally.before(np.minimum(rows + reach, tally.length))
    nearby -= tally.before(np.maximum(rows - reach, 0))
    x, axis = (rows + trace.warmup).astype(float), row_axis(trace)
    marks = _changes(card, metric)
    if (worst := convicting_stretch(item, metric)) and run == worst_run(item, metric):
        span = np.r_[worst.parts.starts, worst.parts.stops].astype(float)
        marks.append(Series("worst stretch", SHADE, "span", span, _NOTHING))

    charts = []
    for name, rates in zip(metric.rates, share(*metric.events(nearby)), strict=True):
        shown = _drawn(rates, np.flatnonzero(steady).tolist(), accused)
        lines = [
            Series(labels[group], colour, "line", x, rates[group])
            for group, colour in zip(shown, COLOURS, strict=False)
        ]
        title = f"{capitalised(name)} in the nearest {2 * reach:,} rows"
        if steady.sum() > len(shown):
            title += f": the {len(shown)} most extreme of {len(rates)} groups"
        elif not steady.all():
            title += f" ({counted(int((~steady).sum()), 'group')} too small to draw)"
        y = axis_around("", [line.y for line in lines])
        charts.append(Chart(title, axis, y, [*lines, *(replace(s, label="") for s in marks)]))

    cumulative = _gap(metric, metric.events(so_far[steady]))
    cumulative[rows < reach] = np.nan  # its first values are mere noise, and would set the scale
    gaps = [Series("nearest rows", ALERT, "faint", x, _gap(metric, metric.events(nearby[steady])))]
    cell = telling_cell(card, metric)
    if cell.segmentation != "window" and 0 < len(cell.parts.starts) <= _MOST_EDGES:
        edges = np.column_stack([cell.parts.starts, cell.parts.stops]).ravel().astype(float)
        steps = _gap(metric, cell.parts.events(metric)[:, :, steady]).repeat(2)
        gaps.append(Series(f"{cell.segmentation} segments", ALERT, "bold", edges, steps))
    gaps.append(Series("cumulative", INK, "dashed", x, cumulative))
    signed = _is_signed(metric, int(steady.sum()))
    if finding:
        allowed = np.array([-finding.limit if signed else metric.shown(0), finding.limit], float)
        label = f"{limit_word(metric)} {limit_text(finding.limit)}"
        gaps.insert(0, Series(label, ALLOWED, "band", _NOTHING, allowed))
    reading = "lowest rate against highest"
    if signed:
        reading = f"above 0, the rate is higher for {card.groups[steady.argmax()]}"
    reading = "undefined" if np.isnan(cell.value) else reading
    title = f"{capitalised(metric_name(metric.name))}: {reading}"
    return [*charts, Chart(title, axis, _gap_axis(gaps), [*gaps, *marks])]


def _is_signed(metric: Metric, groups: int) -> bool:
    return groups == 2 and not metric.higher_is_better


def _gap(metric: Metric, events: Floats) -> Floats:
    """The score; with two groups, negative where the first has the lower deciding rate."""
    rates = share(*events)
    values = metric.shown(metric.value(rates))
    if not _is_signed(metric, rates.shape[1]):
        return values
    deciding = metric.contrasts(rates).argmax(axis=0)
    return np.copysign(values, (rates[:, 0] - rates[:, 1])[deciding, np.arange(len(values))])


def _gap_axis(gaps: Sequence[Series]) -> Axis:
    axis = axis_around("", [series.y for series in gaps])
    if not any(np.isinf(series.y).any() for series in gaps):
        return axis
    axis = axis_around("", [np.array([axis.low, max(1.5 * axis.high, 1)])])
    return replace(axis, ticks=axis.ticks | {axis.high: "inf"})


def _changes(card: Scorecard, metric: Metric) -> list[Series]:
    true = [row for row in card.trace.changepoints or () if row > card.trace.warmup]
    detected = card.cells.get((metric.name, "detected"))
    found = detected.changepoints if detected else []
    series = [
        Series("true change", MUTED, "rules", np.array(true, float), _NOTHING),
        Series("detected", INK, "marks", np.array(found, float), _NOTHING),
    ]
    return [changes for changes in series if 0 < len(changes.x) <= _MOST_EDGES]


def _drawn(rates: Floats, steady: list[int], accused: list[int]) -> list[int]:
    """As many groups as there are colours: those that a message names, then the most extreme."""
    means = share(np.nansum(rates, axis=1), (~np.isnan(rates)).sum(axis=1))
    ranked = sorted((group for group in steady if not np.isnan(means[group])), key=means.item)
    from_both_ends = [group for pair in zip(ranked, ranked[::-1], strict=True) for group in pair]
    return sorted(list(dict.fromkeys([*accused, *from_both_ends, *steady]))[: len(COLOURS)])


def row_axis(trace: Trace) -> Axis:
    low, high = trace.warmup, len(trace)
    rows = [int(t) for t in round_ticks(low, high, 6) if low <= t <= high and t == int(t)]
    if trace.times is None:
        return Axis("row", low, high, {row: f"{row:,}" for row in rows})
    return Axis("", low, high, {row: moment(trace, min(row, high - 1)) for row in rows})
