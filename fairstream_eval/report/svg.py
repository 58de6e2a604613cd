"""Charts as SVG that needs no style sheet, script or font file."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from textwrap import wrap

import numpy as np

from fairstream_eval.report.chart import (
    GRID,
    INK,
    MUTED,
    PLAIN_STROKE,
    STROKES,
    Axis,
    Chart,
    Series,
)
from fairstream_eval.report.escaping import html_text
from fairstream_eval.scores.metrics.counts import Floats

_LEFT, _RIGHT, _LINE = 54, 24, 18  # margins, and the height of a line of text
_LETTER = 6.6  # a generous mean width, since the viewer's font is not known
_DIGIT = 7.7  # in the widest common font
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
            body = "".join([legend, *_axes(chart, area), *_plots(chart, area)])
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
    return np.interp(values, [axis.low, axis.high], [start, stop])  # which also clips them


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{html_text(text)}</text>'


def _legend(chart: Chart, width: int) -> tuple[str, int]:
    look = f' fill="{INK}" font-size="13" font-weight="600"'
    title = wrap(chart.title, int((width - _LEFT) / _DIGIT))
    parts = [_text(_LEFT, 20 + line * _LINE, text, look) for line, text in enumerate(title)]
    x, lines = width, len(title) - 1
    for series in chart.series:
        label = series.label
        if not label:
            continue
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


def _axes(chart: Chart, area: Area) -> Iterator[str]:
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


def _plots(chart: Chart, area: Area) -> Iterator[str]:
    left, top, right, bottom = area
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
