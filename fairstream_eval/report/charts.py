"""Charts of a run over time, as plain data that both SVG and matplotlib draw, and their SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from textwrap import wrap
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from fairstream_eval.report import selection
from fairstream_eval.report.audit import Reported
from fairstream_eval.report.wording import capitalised, counted, limit_text, limit_word, metric_name
from fairstream_eval.scores.metrics import FAIRNESS, Metric
from fairstream_eval.scores.metrics.counts import Counts, Floats, share
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.scores.subgroups import Subgroup
from fairstream_eval.text_table import html_text
from fairstream_eval.traces.trace import Trace

# Okabe and Ito's colours, which stay apart for colour-blind readers, less their pale yellow.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a3d9a", "#555555")
INK, MUTED, GRID, ALERT, ALLOWED = "#1f2933", "#66727f", "#e6e9ed", "#c62828", "#dcf0e2"
SHADE = "#fdeeda"

Style = Literal["line", "bold", "faint", "dashed", "dots", "band", "span", "rules", "marks"]
# Width and opacity. "rules" are upright lines at x, "marks" sit at x on the top edge, a "band"
# fills the chart from y[0] to y[1], and a "span" from x[0] to x[1].
STROKES = {"bold": (2.4, 1.0), "faint": (1.0, 0.4), "rules": (1.0, 0.8)}
PLAIN_STROKE = (1.6, 1.0)


@dataclass(frozen=True, eq=False)
class Series:
    """One thing on a chart. NaN in `y` breaks a line, and the axis clips other values."""

    label: str
    colour: str
    style: Style
    x: Floats
    y: Floats


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: dict[float, str]


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]


def round_ticks(low: float, high: float, most: int = 5) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, from just below `low` to just above `high`."""
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * k for k in (1, 2, 5, 10, 20) if power * k * most >= high - low)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [round(k * step, 12) for k in range(first, last + 1)]


def axis_around(label: str, values: Sequence[Floats], zero: bool = True) -> Axis:
    """An axis with round ends that holds all the finite values."""
    every = np.concatenate([*values, [0.0] * zero])
    finite = every[np.isfinite(every)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    ticks = round_ticks(low, high if high > low else low + 1)
    return Axis(label, ticks[0], ticks[-1], {tick: f"{tick:,.12g}" for tick in ticks})


POINTS = 120
_MOST_EDGES = 400  # More than this could not be told apart on a chart.
_STEADY_ROWS = 25  # With fewer rows of a group in the moving window, its line is mostly noise.
_NOTHING = np.array([])
_TICK_STEPS = {"M": (1, 2, 3, 6), "m": (1, 5, 15, 30, 60, 180, 360, 720)}


class _Timeline:
    """Evenly spaced points along a trace: in time if its rows have times, and else in rows."""

    def __init__(self, trace: Trace) -> None:
        self._warmup, times = trace.warmup, cast(Any, trace.times)
        timed = times is not None and times[trace.warmup] < times[-1]
        self.measure = "time" if timed else "rows"
        times = (times if timed else np.arange(len(trace) + 1))[trace.warmup :]
        self._clock = times.view(np.int64) if times.dtype.kind == "M" else times
        low, high = self._clock[[0, -1]].tolist()
        self.x = np.linspace(low, high, POINTS + 1)
        self.rows = self._clock.searchsorted(self.x, "right" if timed else "left")
        if times.dtype.kind == "M":
            self.axis = Axis("", low, high, _date_ticks(*times[[0, -1]]))
        else:
            ticks = {t: f"{t:,.15g}" for t in round_ticks(low, high, 6) if low <= t <= high}
            self.axis = Axis("time" if timed else "row", low, high, ticks)

    def at(self, rows: ArrayLike) -> Floats:
        """Where these rows of the trace lie on the axis."""
        return self._clock.take(np.asarray(rows, int) - self._warmup, mode="clip").astype(float)

    def window(self, rows: int) -> float:
        """The share of the axis that steadies the rate of a group with so many rows in all."""
        return min(max(4 * _STEADY_ROWS / max(rows, 1), 0.04), 0.25)

    def nearby(self, tally: Counts, window: float) -> Floats:
        """The counts in a window around each point."""
        reach = window * (self.x[-1] - self.x[0]) / 2
        starts, stops = self._clock.searchsorted([self.x - reach, self.x + reach])
        return tally.before(np.minimum(stops, tally.length)) - tally.before(starts)


def _date_ticks(first: np.datetime64, last: np.datetime64) -> dict[float, str]:
    """A few dates, in the coarsest unit of which the time between these two has several."""
    for unit in ("Y", "M", "D", "m", "s", "ms"):
        low, high = np.array([first, last]).astype(f"M8[{unit}]").astype(np.int64)
        if high - low > 2:
            break
    least = (high - low) // 7 + 1
    step = next((step for step in _TICK_STEPS.get(unit, ()) if step >= least), least)
    ticks = np.arange(-(-low // step) * step, high + 1, step).astype(f"M8[{unit}]")
    places = ticks.astype(first.dtype).astype(float)
    return {x: str(t).replace("T", " ") for x, t in zip(places, ticks, strict=True) if t >= first}


def run_charts(item: Reported, run: int, metric: Metric) -> list[Chart]:
    """For the run at this position, a chart for each rate of the metric, and one for the gap."""
    card, line = item.cards[run], _Timeline(item.cards[run].trace)
    tally, cell = card.rows.tally(metric.needs_labels), selection.telling_cell(card, metric)
    # Against a reference, the score's segments hold only the pair of groups that is furthest apart.
    scored = np.array([card.groups.index(name) for name in cell.parts.groups])
    accused = np.flatnonzero(np.isin(card.groups, selection.named_groups(item, metric))).tolist()
    sizes = card.sides.merge(np.array([size.rows for size in card.group_sizes.values()]))
    labels = [f"{n} ({counted(size, 'row')})" for n, size in zip(card.groups, sizes, strict=True)]
    steady = sizes >= 4 * _STEADY_ROWS
    steady[[*accused, *scored[np.argsort(-sizes[scored])[:2]]]] = True
    window = line.window(sizes[steady].min())
    nearby, marks = line.nearby(tally, window), _changes(card, metric, line)
    worst = selection.convicting_stretch(item, metric)
    if worst and run == selection.worst_run(item, metric):
        span = line.at(np.r_[worst.parts.starts, worst.parts.stops])
        marks.append(Series("worst stretch", SHADE, "span", span, _NOTHING))

    charts = []
    for name, rates in zip(metric.rates, share(*metric.events(nearby)), strict=True):
        shown = _drawn(rates, np.flatnonzero(steady).tolist(), accused)
        lines = [
            Series(labels[group], colour, "line", line.x, rates[group])
            for group, colour in zip(shown, COLOURS, strict=False)
        ]
        title = f"{capitalised(name)} in a moving window of {window:.0%} of the {line.measure}"
        if steady.sum() > len(shown):
            title += f": the {len(shown)} most extreme of {len(rates)} groups"
        elif not steady.all():
            title += f" ({counted(int((~steady).sum()), 'group')} too small to draw)"
        y = axis_around("", [each.y for each in lines])
        charts.append(Chart(title, line.axis, y, [*lines, *(replace(s, label="") for s in marks)]))

    compared, strata = scored[steady[scored]], card.trace.strata
    cumulative = _gap(metric, metric.events(tally.before(line.rows)[compared]))
    cumulative[line.rows < window * card.n_rows / 2] = np.nan  # The first values are mere noise.
    moving = _gap(metric, metric.events(nearby[compared]))
    signed = _is_signed(metric, len(compared))
    gaps = [*_limit_band(item, metric, signed)]
    gaps += [Series("moving window", ALERT, "faint", line.x, moving)]
    if cell.segmentation != "window" and not strata and 0 < len(cell.parts.starts) <= _MOST_EDGES:
        edges = line.at(np.column_stack([cell.parts.starts, cell.parts.stops]).ravel())
        steps = _gap(metric, cell.parts.events(metric)[:, :, steady[scored]]).repeat(2)
        gaps.append(Series(f"{cell.segmentation} segments", ALERT, "bold", edges, steps))
    gaps.append(Series("cumulative", INK, "dashed", line.x, cumulative))
    names = [card.groups[group] for group in compared]
    reading = " against ".join(names if len(names) == 2 else ("the highest rate", "the lowest"))
    reading += f"; above 0, the rate is higher for {names[0]}" if signed else ""
    title = f"{capitalised(metric_name(metric.name))}: {reading}"
    title += f", with every {strata.name} mixed, which is not what was judged" if strata else ""
    return [*charts, Chart(title, line.axis, _gap_axis(gaps), [*gaps, *marks])]


def subgroup_chart(item: Reported, run: int, found: Subgroup) -> Chart:
    """The gap between the finding's two groups over time, in the subgroup and among everyone."""
    card, line = item.cards[run], _Timeline(item.cards[run].trace)
    # Without a limit on any gap, demographic parity is searched even if it was not scored.
    metric = (FAIRNESS | {m.name: m for m in selection.scored_metrics([item])})[found.metric]
    pair = [card.groups.index(name) for name in found.rates]
    window = line.window(min(found.sizes.values()) * card.n_rows // (found.stop - found.start))
    series = [*_limit_band(item, metric, signed=True)]
    if found.stop - found.start < card.n_rows:
        series += [Series("found", SHADE, "span", line.at([found.start, found.stop]), _NOTHING)]
    own = selection.only(card, found.mask)
    for label, colour, rows in (("everyone", INK, card.rows), ("this subgroup", ALERT, own)):
        counts = line.nearby(rows.tally(metric.needs_labels), window)
        higher, lower = share(*metric.events(counts[pair]))[metric.rates.index(found.rate)]
        series.append(Series(label, colour, "line", line.x, higher - lower))
    title = f"Where {found.conditions}: the {found.rate} of {' minus that of '.join(found.rates)}"
    return Chart(title, line.axis, _gap_axis(series), series)


def _limit_band(item: Reported, metric: Metric, signed: bool) -> Iterator[Series]:
    """The gaps that are allowed. Under `within` no chart's gap is the one that the limit is for."""
    if not item.cards[0].trace.strata and (finding := selection.findings(item).get(metric.name)):
        allowed = np.array([-finding.limit if signed else metric.shown(0), finding.limit], float)
        label = f"{limit_word(metric)} {limit_text(finding.limit)}"
        yield Series(label, ALLOWED, "band", _NOTHING, allowed)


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


def _changes(card: Scorecard, metric: Metric, line: _Timeline) -> list[Series]:
    true = [row for row in card.trace.changepoints or () if row > card.trace.warmup]
    detected = card.cells.get((metric.name, "detected"))
    found = detected.changepoints if detected else []
    series = [
        Series("true change", MUTED, "rules", line.at(true), _NOTHING),
        Series("detected", INK, "marks", line.at(found), _NOTHING),
    ]
    return [changes for changes in series if 0 < len(changes.x) <= _MOST_EDGES]


def _drawn(rates: Floats, steady: list[int], accused: list[int]) -> list[int]:
    """As many groups as there are colours: those that a message names, then the most extreme."""
    means = share(np.nansum(rates, axis=1), (~np.isnan(rates)).sum(axis=1))
    ranked = sorted((group for group in steady if not np.isnan(means[group])), key=means.item)
    from_both_ends = [group for pair in zip(ranked, ranked[::-1], strict=True) for group in pair]
    return sorted(list(dict.fromkeys([*accused, *from_both_ends, *steady]))[: len(COLOURS)])


# These are in pixels. The viewer's font is not known, so the widths of characters err high.
_LEFT, _RIGHT, _LINE, _LETTER, _DIGIT = 54, 24, 18, 6.6, 7.7
_LONGEST_LABEL = 40


def draw(charts: Sequence[Chart], width: int = 880, height: int = 150, columns: int = 1) -> str:
    """The charts in a grid. `height` is that of each one's plotting area."""
    panels, top, each = [], 0, width // columns
    for start in range(0, len(charts), columns):
        row = charts[start : start + columns]
        legends = [_legend(chart, each) for chart in row]
        head = max(lines for _, lines in legends) * _LINE + 36
        for column, (chart, (legend, _)) in enumerate(zip(row, legends, strict=True)):
            area = (_LEFT, head, each - _RIGHT, head + height)
            body = "".join([legend, *_plot(chart, area)])
            panels.append(f'<g transform="translate({column * each} {top})">{body}</g>')
        top += head + height + 26 + _LINE * any(chart.x.label for chart in row)
    title = html_text(". ".join(chart.title for chart in charts))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {top}" width="{width}"'
        f' height="{top}" role="img" aria-label="{title}" font-family="system-ui,sans-serif"'
        f' font-size="12" fill="{MUTED}" stroke-linejoin="round">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(panels)}</svg>'
    )


Area = tuple[int, int, int, int]  # left, top, right, bottom


def _pixels(values: Floats, axis: Axis, start: int, stop: int) -> Floats:
    return np.interp(values, [axis.low, axis.high], [start, stop])  # This also clips them.


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{html_text(text)}</text>'


def _legend(chart: Chart, width: int) -> tuple[str, int]:
    look = f' fill="{INK}" font-size="13" font-weight="600"'
    title = wrap(chart.title, int((width - _LEFT) / _DIGIT))
    parts = [_text(_LEFT, 20 + line * _LINE, text, look) for line, text in enumerate(title)]
    x, lines = width, len(title) - 1
    for series in (series for series in chart.series if series.label):
        label = series.label
        label = label if len(label) <= _LONGEST_LABEL else f"{label[:22]}…{label[-17:]}"
        needed = 42 + int(_LETTER * len(label))
        if x + needed > width:
            x, lines = _LEFT, lines + 1
        y = 17 + lines * _LINE
        wide = series.style not in ("rules", "marks", "dots")
        xs = np.array([x, x + 18] if wide else [x + 12], float)
        parts.append(_shape(series, xs, np.full(len(xs), y), (x, y - 5, x + 18, y + 5), True))
        parts.append(_text(x + 23, y + 4, label))
        x += needed
    return "".join(parts), lines


def _plot(chart: Chart, area: Area) -> Iterator[str]:
    """The axes, and then each series."""
    left, top, right, bottom = area
    for tick, text in chart.y.ticks.items():
        y = float(_pixels(np.array(tick), chart.y, bottom, top))
        yield f'<path d="M{left} {y:.0f}H{right}" stroke="{GRID if tick else MUTED}"/>'
        yield _text(left - 6, y + 4, text, ' text-anchor="end"')
    needed = _DIGIT * sum(len(text) + 2 for text in chart.x.ticks.values())
    for tick, text in list(chart.x.ticks.items())[:: 1 + int(needed / (right + _RIGHT))]:
        x = float(_pixels(np.array(tick), chart.x, left, right))
        yield f'<path d="M{x:.0f} {bottom}v4" stroke="{MUTED}"/>'
        centre = min(x, right + _RIGHT - _DIGIT * len(text) / 2)
        yield _text(centre, bottom + 17, text, ' text-anchor="middle"')
    if chart.x.label:
        yield _text((left + right) / 2, bottom + 34, chart.x.label, ' text-anchor="middle"')
    if chart.y.label:
        turned = ' text-anchor="middle" transform="rotate(-90)"'
        yield _text(-(top + bottom) / 2, 13, chart.y.label, turned)
    for series in chart.series:
        xs, ys = _pixels(series.x, chart.x, left, right), _pixels(series.y, chart.y, bottom, top)
        yield _shape(series, xs, ys, area)


def _shape(series: Series, xs: Floats, ys: Floats, area: Area, key: bool = False) -> str:
    """The series at these pixels, or as its key in the legend."""
    left, top, right, bottom = area
    style, colour = series.style, series.colour
    if style in ("band", "span"):
        low, high = ys if style == "band" and not key else (bottom, top)
        start, stop = xs if style == "span" else (left, right)
        outline = f"M{start:.0f} {low:.0f}V{high:.0f}H{stop:.0f}V{low:.0f}z"
        return f'<path d="{outline}" fill="{colour}" style="mix-blend-mode:multiply"/>'
    if style == "marks":
        tip = bottom - 1 if key else top
        outline = "".join(f"M{x:.0f} {tip}l-4 -7h8z" for x in xs)
        return f'<path d="{outline}" fill="{colour}"/>'
    width, opacity = STROKES.get(style, PLAIN_STROKE)
    look = ' stroke-linecap="round"'
    if style == "rules":
        outline = "".join(f"M{x:.0f} {top}V{bottom}" for x in xs)
        look = ' stroke-dasharray="2 2"'
    elif style == "dots":
        points = zip(xs, ys, strict=True)
        outline, width = "".join(f"M{x:.0f} {y:.0f}h0" for x, y in points if x + y == x + y), 10
    else:
        outline = _polyline(xs, ys)
        look = ' stroke-dasharray="6 3"' if style == "dashed" else look
    look += f' opacity="{opacity}"' * (opacity < 1)
    return f'<path d="{outline}" fill="none" stroke="{colour}" stroke-width="{width}"{look}/>'


def _polyline(xs: Floats, ys: Floats) -> str:
    """Broken where y is NaN. The closing "h0" makes a lone point show."""
    points = zip(xs.tolist(), ys.tolist(), strict=True)
    return "".join(
        "M" + " ".join(f"{x:.0f} {y:.1f}" for x, y in stretch) + "h0"
        for defined, stretch in groupby(points, lambda point: point[1] == point[1])
        if defined
    )
