"""Charts as matplotlib figures."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fairstream_eval.comparison.criterion import Criterion
from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report.chart import GRID, MUTED, PLAIN_STROKE, STROKES, Chart, Series
from fairstream_eval.report.curves import run_charts
from fairstream_eval.report.selection import leading_metrics, scored_metrics, worst_run
from fairstream_eval.report.wording import one_line
from fairstream_eval.scores.metrics import Metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A name such as "$x" is not mathematics, whatever the user's settings say.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot_runs(
    outcomes: Sequence[Outcome], metric: str | Metric | None = None, seed: int | None = None
) -> "Figure":
    """A row of charts for each outcome that has this seed, or else for its least fair run."""
    scored = [each.name for each in scored_metrics(outcomes)]
    if not scored:
        raise InputError("there is nothing to plot: no run has a fairness score.")
    chosen = Criterion.among(outcomes, metric or leading_metrics(outcomes)[0]).name
    if chosen not in scored:
        raise unknown("fairness metric", chosen, scored)
    rows = []
    for outcome in outcomes:
        seeds = [run.seed for run in outcome.runs]
        own = next((each for each in scored_metrics([outcome]) if each.name == chosen), None)
        if own and seed in (None, *seeds):
            run = worst_run(outcome, own) if seed is None else seeds.index(seed)
            heading = f"{outcome.name}, seed {seeds[run]}: {outcome.status}"
            rows.append((heading, run_charts(outcome, run, own)))
    if not rows:
        ran = dict.fromkeys(run.seed for outcome in outcomes for run in outcome.runs)
        raise InputError(f"no run has the seed {seed!r}. There is {listing(ran)}.")
    return _figure(rows)


def new_figure(width: float, height: float) -> "Figure":
    """An empty figure of so many inches."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise InputError(
            "plotting needs matplotlib: install fairstream-eval[plot]. The HTML report has the"
            " same charts and does not need it."
        ) from error
    return pyplot.figure(figsize=(width, height), layout="constrained")


def add_legend(
    owner: "Figure | Axes", artists: Sequence[Any], labels: Sequence[str], **look: Any
) -> None:
    """The labels are set afterwards, as some versions of matplotlib drop one that starts with _."""
    legend = owner.legend(list(artists), ["."] * len(labels), frameon=False, **look)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=one_line(label), **AS_TEXT)


def add_grid(axes: "Axes") -> None:
    axes.grid(axis="y", color=GRID)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _figure(rows: list[tuple[str, list[Chart]]]) -> "Figure":
    columns = len(rows[0][1])
    figure = new_figure(6 * columns, 3.4 * len(rows))
    strips = figure.subfigures(len(rows), squeeze=False)[:, 0]
    for strip, (heading, charts) in zip(strips, rows, strict=True):
        strip.suptitle(one_line(heading), fontweight="bold", **AS_TEXT)
        for axes, chart in zip(strip.subplots(1, columns), charts, strict=True):
            _draw(axes, chart)
    return figure


def _draw(axes: "Axes", chart: Chart) -> None:
    drawn = [(_artist(axes, series, chart), series.label) for series in chart.series]
    axes.set_title(one_line(chart.title), fontsize="medium", loc="left", pad=10, **AS_TEXT)
    for axis, spec in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        axis.set_ticks(list(spec.ticks), list(spec.ticks.values()), fontsize="small")
        axis.set_label_text(spec.label)
    axes.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))
    add_grid(axes)
    axes.axhline(0, color=MUTED, linewidth=0.6)
    if keys := {artist: label for artist, label in drawn if label}:
        place = {"loc": "upper left", "bbox_to_anchor": (0, -0.25)}
        add_legend(axes, list(keys), list(keys.values()), ncols=3, fontsize="small", **place)


def _artist(axes: "Axes", series: Series, chart: Chart) -> Any:
    x, y, style = series.x, series.y.clip(chart.y.low, chart.y.high), series.style
    width, opacity = STROKES.get(style, PLAIN_STROKE)
    look: dict[str, Any] = {"color": series.colour, "linewidth": width, "alpha": opacity}
    if style == "band":
        return axes.axhspan(*y, color=series.colour, linewidth=0, zorder=0)
    if style == "span":
        return axes.axvspan(*x, color=series.colour, linewidth=0, zorder=-1)
    if style == "rules":
        return axes.vlines(x, chart.y.low, chart.y.high, linestyles=":", **look)
    if style == "marks":
        y = np.full(len(x), chart.y.high)
    shape = {"dashed": "--", "dots": "o", "marks": "v"}.get(style, "-")
    return axes.plot(x, y, shape, clip_on=False, **look)[0]
