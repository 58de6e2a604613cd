"""One run over time: the groups' rates and the gap between them, at a fixed number of points."""

from dataclasses import replace

import numpy as np

from fairstream_eval.harness.results import Run
from fairstream_eval.report.chart import (
    ALERT,
    ALLOWED,
    COLOURS,
    INK,
    MUTED,
    Axis,
    Chart,
    Series,
    axis_around,
    round_ticks,
)
from fairstream_eval.report.selection import telling_cell
from fairstream_eval.report.wording import limit_text, metric_name, moment
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, Sides, share, tally_trace
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.traces.trace import Trace

POINTS = 120
_MOST_EDGES = 400  # more than this could not be told apart on a chart
_NOTHING = np.array([])


def run_charts(run: Run, metric: str, limit: float | None) -> list[Chart]:
    """A chart for each rate that the metric is made of, and last one for the gap."""
    trace, cell = run.trace, telling_cell(run.card, metric)
    notion = cell.definition
    assert notion is not None
    tally = tally_trace(trace, Sides.of(trace.group_names, trace.protected))
    rows = np.linspace(0, tally.length, POINTS + 1).round().astype(np.int64)
    # Long enough to steady the rates, and short enough to show a change.
    reach = max(tally.length // 50, min(tally.length // 8, 50 * len(run.card.groups)), 1)
    nearby = tally.before(np.minimum(rows + reach, tally.length))
    nearby -= tally.before(np.maximum(rows - reach, 0))
    x, axis, changes = (rows + trace.warmup).astype(float), _row_axis(trace), _changes(run, metric)

    charts = []
    for name, rates in zip(notion.rates, share(*notion.events(nearby)), strict=True):
        shown = _extremes(rates)
        lines = [
            Series(run.card.groups[group], colour, "line", x, rates[group])
            for group, colour in zip(shown, COLOURS, strict=False)
        ]
        title = f"{name.capitalize()} in the nearest {2 * reach:,} rows"
        if len(shown) < len(rates):
            title += f": the {len(shown)} most extreme of {len(rates)} groups"
        y = axis_around("", [line.y for line in lines])
        charts.append(Chart(title, axis, y, [*lines, *(replace(s, label="") for s in changes)]))

    so_far = _signed(notion, tally.before(rows))
    so_far[rows < reach] = np.nan  # its first values are mere noise, and would set the scale
    gaps = [
        Series("nearest rows", ALERT, "faint", x, _signed(notion, nearby)),
        *_steps(cell, notion),
        Series("cumulative", INK, "dashed", x, so_far),
    ]
    if limit is not None:
        allowed = np.array([-limit if len(run.card.groups) == 2 else 0, limit], float)
        gaps.insert(0, Series(f"limit {limit_text(limit)}", ALLOWED, "band", _NOTHING, allowed))
    y, title = axis_around("", [series.y for series in gaps]), _gap_title(notion, run.card.groups)
    if any(np.isinf(series.y).any() for series in gaps):
        y = axis_around("", [np.array([y.low, max(1.5 * y.high, 1)])])
        y = replace(y, ticks=y.ticks | {y.high: "inf"})
    elif np.isnan(cell.value):
        title = f"{title.partition(':')[0]}: undefined"
    return [*charts, Chart(title, axis, y, [*gaps, *changes])]


def _signed(notion: Metric, counts: Ints) -> Floats:
    """The score; with two groups, negative where the first has the lower deciding rate."""
    rates = share(*notion.events(counts))
    values = notion.value(rates)
    if rates.shape[1] != 2:
        return values
    deciding = notion.contrasts(rates).argmax(axis=0)
    return np.copysign(values, (rates[:, 0] - rates[:, 1])[deciding, np.arange(len(values))])


def _steps(cell: Cell, notion: Metric) -> list[Series]:
    parts = cell.parts
    if cell.segmentation == "window" or len(parts.starts) > _MOST_EDGES:
        return []
    x = np.column_stack([parts.starts, parts.stops]).ravel().astype(float)
    y = _signed(notion, parts.counts).repeat(2)
    return [Series(f"{cell.segmentation} segments", ALERT, "bold", x, y)]


def _changes(run: Run, metric: str) -> list[Series]:
    card, warmup = run.card, run.trace.warmup
    true = [row for row in run.trace.changepoints or () if row > warmup]
    detected = card[metric, "detected"].changepoints if (metric, "detected") in card else []
    series = [
        Series("true change", MUTED, "rules", np.array(true, float), _NOTHING),
        Series("detected", INK, "marks", np.array(detected, float), _NOTHING),
    ]
    return [changes for changes in series if 0 < len(changes.x) <= _MOST_EDGES]


def _extremes(rates: Floats) -> list[int]:
    """All groups, or as many of the lowest and the highest as there are colours."""
    if len(rates) <= len(COLOURS):
        return list(range(len(rates)))
    means = share(np.nansum(rates, axis=1), (~np.isnan(rates)).sum(axis=1))
    ranked = [group for group in means.argsort().tolist() if not np.isnan(means[group])]
    half = len(COLOURS) // 2
    return sorted({*ranked[:half], *ranked[-half:]})


def _gap_title(notion: Metric, groups: tuple[str, ...]) -> str:
    name = metric_name(notion.name)
    reading = f"above 0 favours {groups[0]}" if len(groups) == 2 else "highest group against lowest"
    return f"{name[0].upper()}{name[1:]}: {reading}"


def _row_axis(trace: Trace) -> Axis:
    low, high = trace.warmup, len(trace)
    rows = [int(t) for t in round_ticks(low, high, 6) if low <= t <= high and t == int(t)]
    if trace.times is None:
        return Axis("row", low, high, {row: f"{row:,}" for row in rows})
    return Axis("", low, high, {row: moment(trace, min(row, high - 1)) for row in rows})
