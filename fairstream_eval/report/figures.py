"""Charts as matplotlib figures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report.chart import GRID, MUTED, PLAIN_STROKE, STROKES, Chart, Series
from fairstream_eval.report.curves import run_charts
from fairstream_eval.report.selection import findings, leading_metrics, scored_metrics
from fairstream_eval.report.wording import printable, subject

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A name such as "$x" is not mathematics, whatever the user's settings say.
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot_runs(outcomes: Sequence[Outcome], metric: str | None, seed: int | None) -> "Figure":
    scored = scored_metrics(outcomes)
    if not scored:
        raise InputError("there is nothing to plot: no run has a fairness score.")
    metric = leading_metrics(outcomes)[0] if metric is None else metric
    if metric not in scored:
        raise unknown("scored metric", metric, scored)
    rows = []
    for outcome in outcomes:
        runs = [run for run in outcome.runs if seed in (None, run.seed)]
        if runs and metric in scored_metrics([outcome]):
            finding = findings(outcome).get(metric)
            charts = run_charts(runs[0], metric, finding.limit if finding else None)
            which = "" if runs[0].seed is None else f", seed {runs[0].seed}"
            rows.append((f"{subject(outcome)}{which}: {outcome.status}", charts))
    if not rows:
        seeds = dict.fromkeys(run.seed for outcome in outcomes for run in outcome.runs)
        raise InputError(f"no run has the seed {seed!r}. There is {listing(seeds)}.")
    return _figure(rows)


def _figure(rows: list[tuple[str, list[Chart]]]) -> "Figure":
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise InputError(
            "plotting needs matplotlib: install fairstream-eval[plot]. The HTML report has the"
            " same charts and does not need it."
        ) from error
    columns = len(rows[0][1])
    figure = pyplot.figure(figsize=(6 * columns, 3.4 * len(rows)), layout="constrained")
    strips = figure.subfigures(len(rows), squeeze=False)[:, 0]
    for strip, (heading, charts) in zip(strips, rows, strict=True):
        strip.suptitle(printable(heading), fontweight="bold", **_AS_TEXT)
        for axes, chart in zip(strip.subplots(1, columns), charts, strict=True):
            _draw(axes, chart)
    return figure


def _draw(axes: "Axes", chart: Chart) -> None:
    drawn = [(_artist(axes, series, chart), series.label) for series in chart.series]
    axes.set_title(printable(chart.title), fontsize="medium", loc="left", pad=10, **_AS_TEXT)
    for axis, spec in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        axis.set_ticks(list(spec.ticks), list(spec.ticks.values()), fontsize="small")
        axis.set_label_text(spec.label)
    axes.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high), axisbelow=True)
    axes.grid(axis="y", color=GRID)
    axes.axhline(0, color=MUTED, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    keys = [(artist, label) for artist, label in drawn if label]
    if keys:
        legend = axes.legend(
            [artist for artist, _ in keys],
            ["."] * len(keys),  # named below: some versions drop a label that starts with "_"
            loc="upper left",
            bbox_to_anchor=(0, -0.25),
            ncols=3,
            frameon=False,
            fontsize="small",
        )
        for text, (_, label) in zip(legend.get_texts(), keys, strict=True):
            text.set(text=printable(label), **_AS_TEXT)


def _artist(axes: "Axes", series: Series, chart: Chart) -> Any:
    x, y, style = series.x, series.y.clip(chart.y.low, chart.y.high), series.style
    width, opacity = STROKES.get(style, PLAIN_STROKE)
    look: dict[str, Any] = {"color": series.colour, "linewidth": width, "alpha": opacity}
    if style == "band":
        return axes.axhspan(*y, color=series.colour, linewidth=0, zorder=0)
    if style == "rules":
        return axes.vlines(x, chart.y.low, chart.y.high, linestyles=":", **look)
    if style == "marks":
        y = np.full(len(x), chart.y.high)
    shape = {"dashed": "--", "dots": "o", "marks": "v"}.get(style, "-")
    return axes.plot(x, y, shape, clip_on=False, **look)[0]
