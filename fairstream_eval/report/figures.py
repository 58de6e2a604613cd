"""Figures for matplotlib: those that fit a paper's column, and a report's charts of each run."""

import math
from collections.abc import Iterable, Mapping
from itertools import cycle
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairstream_eval.comparison.criterion import (
    Choice,
    Criterion,
    Outcomes,
    below_floor,
    display_names,
)
from fairstream_eval.comparison.frames import over_time, tradeoff
from fairstream_eval.comparison.significance import Ranks
from fairstream_eval.errors import InputError
from fairstream_eval.report import charts
from fairstream_eval.report.charts import COLOURS, INK, MUTED, Chart, Series
from fairstream_eval.report.selection import findings, leading_metrics, scored_metrics, worst_run
from fairstream_eval.report.wording import metric_name
from fairstream_eval.text_table import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A name such as "$x" is not mathematics, whatever the user's settings say.
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_LABEL: dict[str, Any] = {"fontsize": 8, **_AS_TEXT}
_COLUMN = 3.3  # inches, which the usual two-column styles allow
_LEGEND_LINE = 0.16  # inches
_LEGEND_LETTERS = 54  # that fit across a column
# Their numbers share no factor with that of the colours, and they still differ in grey print.
_MARKERS, _DASHES = "os^Dv<P", ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def plot_tradeoff(outcomes: Outcomes, metric: Choice, against: str, only: str | None) -> "Figure":
    """Fairness against accuracy, with the Pareto front and the best accuracy within the limit."""
    frame = tradeoff(outcomes, metric, against, only)
    y, x = (Criterion.among(outcomes, name) for name in (metric, against))
    shown = [o for o in outcomes if only in (None, o.scenario) and o.runs]
    inaccurate, names = {o.learner for o in shown if below_floor(o)}, display_names(outcomes)
    figure, (axes,) = _column(1, 2.2)
    points, keys = frame[["learner", x.name, y.name]].to_numpy(), {}
    for (name, a, b), colour, marker in zip(points, cycle(COLOURS), cycle(_MARKERS)):
        face = "none" if name in inaccurate else colour
        (point,) = axes.plot(a, b, marker, color=colour, mfc=face, markersize=5, clip_on=False)
        keys[point] = names[name] + " (undefined)" * (not math.isfinite(a + b))
    if inaccurate:
        keys[axes.plot([], [], "o", color=MUTED, mfc="none", ms=5)[0]] = "hollow: below floor"
    front = frame[frame["pareto"]].sort_values(x.name)
    steps: Any = "pre" if x.definition.higher_is_better else "post"
    (line,) = axes.step(front[x.name], front[y.name], where=steps, color=MUTED, lw=0.8, zorder=1)
    keys[line] = "Pareto front"
    limits = {found[y.name].limit for found in map(findings, shown) if y.name in found}
    if len(limits) == 1:
        keys[axes.axhline(*limits, color=MUTED, linestyle=":", linewidth=0.8)] = "limit"
    best = fmean({o.scenario: o.best_accuracy for o in shown}.values() or [math.nan])
    if x.name == "balanced_accuracy" and math.isfinite(best):
        keys[axes.axvline(best, color=INK, linestyle="--", linewidth=0.8)] = "best within limit"
    axes.set_xlabel(metric_name(x.name), **_LABEL)
    axes.set_ylabel(f"{metric_name(y.name)} ({y.segmentation})", **_LABEL)
    return _with_legend(figure, keys)


def plot_over_time(outcomes: Outcomes, metric: Choice, only: str | None, points: int) -> "Figure":
    """A line for each learner on one time axis, with dotted rules at the true changes."""
    frame, names = over_time(outcomes, metric, only, points), display_names(outcomes)
    frame["learner"], frame["x"] = frame["learner"].map(names), (frame["start"] + frame["stop"]) / 2
    y = metric_name(Criterion.among(outcomes, metric).name)
    figure = plot_lines(frame.drop(columns="sd"), names.values(), "row", y)
    for axes, name in zip(figure.axes, frame["scenario"].unique(), strict=True):
        trace = next(o.runs[0].trace for o in outcomes if o.scenario == name and o.runs)
        for row in trace.changepoints or ():
            axes.axvline(row, color=MUTED, linestyle=":", linewidth=0.8)
        axes.set_xlim(trace.warmup, len(trace))
    return figure


def plot_lines(frame: pd.DataFrame, learners: Iterable[str], x: str, y: str) -> "Figure":
    """A panel for each scenario and a line for each learner, also one that has no values.

    The frame has the columns `scenario`, `learner`, `x` and `value`, and `sd` for error bars.
    """
    scenarios = frame["scenario"].unique()
    figure, panels = _column(len(scenarios), 1.8)
    keys, looks = {}, zip(learners, cycle(COLOURS), cycle(_DASHES), cycle(_MARKERS))
    for learner, colour, dashes, marker in looks:
        own = frame[frame["learner"] == learner]
        for axes, name in zip(panels, scenarios, strict=True):
            rows = own[own["scenario"] == name]
            xs, ys = rows["x"], rows["value"]
            (line,) = axes.plot(xs, ys, color=colour, linestyle=dashes, linewidth=1.1)
            if "sd" in rows:
                line.set(marker=marker, markersize=3.5)
                axes.vlines(xs, ys - rows["sd"], ys + rows["sd"], colour)
        drawn = own.loc[np.isfinite(own["value"]), "scenario"].nunique()
        missing = "" if drawn == len(scenarios) else f" ({'partly ' * bool(drawn)}undefined)"
        keys[line] = learner + missing
    for axes, name in zip(panels, scenarios, strict=True):
        axes.set_title(one_line(name), loc="left", **_LABEL)
        axes.set_ylabel(y, **_LABEL)
    panels[-1].set_xlabel(one_line(x), **_LABEL)
    return _with_legend(figure, keys)


def plot_ranks(ranks: Ranks) -> "Figure":
    """Demšar's critical-difference diagram. A bar joins learners that are not told apart."""
    names, means, different = list(ranks.mean_ranks), [*ranks.mean_ranks.values()], ranks.different
    count = len(names)
    # A bar reaches from a learner to the last that is not worse, unless an earlier bar covers it.
    reach = [sum((name, other) not in different for other in names) - 1 for name in names]
    bars = [(i, j) for i, j in enumerate(reach) if i < j and j not in reach[:i]]
    top = 0.5 * len(bars) + 1  # The lines of text are one unit apart, and the first is here.
    figure = _new_figure(_COLUMN, 0.16 * (top + count) + 0.75)
    axes = figure.subplots()
    axes.set(xlim=(1, count), ylim=(top + count - 0.5, -3), xticks=range(1, count + 1), yticks=[])
    axes.tick_params(top=True, labeltop=True, bottom=False, labelbottom=False, labelsize=7)
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.spines["top"].set_position(("data", 0))
    for i, (name, mean) in enumerate(zip(names, means, strict=True)):
        axes.plot([mean, mean, 1], [0, top + i, top + i], color=MUTED, lw=0.8, clip_on=False)
        label = _shortened(ranks.labels[name], 29) + " "
        axes.text(1, top + i, label, ha="right", va="center", fontsize=7, **_AS_TEXT)
    for level, (i, j) in enumerate(bars, 1):
        axes.plot([means[i], means[j]], [0.5 * level] * 2, color=INK, linewidth=2.5, clip_on=False)
    # The critical difference can be longer than the axis, so its length is written out as well.
    end = min(1 + ranks.critical_difference, count)
    axes.plot([1, end], [-1.7, -1.7], "|-", color=INK, lw=0.8, markersize=4, clip_on=False)
    axes.text(1, -2.1, f"CD = {ranks.critical_difference:.2f}", fontsize=7)
    figure.supxlabel(f"mean rank in {metric_name(ranks.metric)} ({ranks.segmentation})", **_LABEL)
    return figure


def plot_runs(outcomes: Outcomes, metric: Choice = None, seed: int | None = None) -> "Figure":
    """A row of charts for each outcome that has this seed, or else for its least fair run."""
    if not scored_metrics(outcomes):
        raise InputError("there is nothing to plot: no run has a fairness score.")
    chosen = Criterion.among(outcomes, metric or leading_metrics(outcomes)[0]).name
    rows = []
    for outcome in outcomes:
        seeds = [run.seed for run in outcome.runs]
        own = next((each for each in scored_metrics([outcome]) if each.name == chosen), None)
        if own and seed in (None, *seeds):
            run = worst_run(outcome, own) if seed is None else seeds.index(seed)
            heading = f"{outcome.name}, seed {seeds[run]}: {outcome.status}"
            heading += " (recorded)" * outcome.recorded
            rows.append((heading, charts.run_charts(outcome, run, own)))
    if not rows:
        cause = f"no run has the seed {seed!r} and a fairness score for {chosen}."
        raise InputError(f"{chosen} is no fairness metric." if seed is None else cause)
    figure = _new_figure(6 * len(rows[0][1]), 3.4 * len(rows))
    strips = figure.subfigures(len(rows), squeeze=False)[:, 0]
    for strip, (heading, row) in zip(strips, rows, strict=True):
        strip.suptitle(one_line(heading), fontweight="bold", **_AS_TEXT)
        for axes, chart in zip(strip.subplots(1, len(row)), row, strict=True):
            _draw(axes, chart)
    return figure


def _column(panels: int, height: float) -> tuple["Figure", list["Axes"]]:
    """A figure as wide as a paper's column, with panels of this height above each other."""
    figure = _new_figure(_COLUMN, panels * height + 0.1)
    each = list(figure.subplots(panels, squeeze=False)[:, 0])
    for axes in each:
        axes.tick_params(labelsize=7)
        axes.locator_params(axis="x", nbins=5)  # More labels can run together.
        _add_grid(axes)
    return figure, each


def _with_legend(figure: "Figure", keys: Mapping[Any, str]) -> "Figure":
    """The figure, made taller by a legend below it."""
    keys = {artist: _shortened(label, _LEGEND_LETTERS - 7) for artist, label in keys.items()}
    columns = max(_LEGEND_LETTERS // (max(map(len, keys.values())) + 7), 1)
    figure.set_figheight(figure.get_figheight() + _LEGEND_LINE * math.ceil(len(keys) / columns))
    _add_legend(figure, keys, loc="outside lower center", ncols=columns, fontsize=7)
    return figure


def _shortened(name: str, letters: int) -> str:
    """A long name loses its middle, since its end often holds the setting that tells it apart."""
    name, half = one_line(name), letters // 2
    return f"{name[:half]}…{name[-half:]}" if len(name) > letters else name


def _new_figure(width: float, height: float) -> "Figure":
    """An empty figure of so many inches."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise InputError("plotting needs matplotlib: install fairstream-eval[plot].") from error
    return pyplot.figure(figsize=(width, height), layout="constrained")


def _add_legend(owner: "Figure | Axes", keys: Mapping[Any, str], **look: Any) -> None:
    """The labels are set afterwards, as some versions of matplotlib drop one that starts with _."""
    legend = owner.legend(list(keys), ["."] * len(keys), frameon=False, **look)
    for text, label in zip(legend.get_texts(), keys.values(), strict=True):
        text.set(text=one_line(label), **_AS_TEXT)


def _add_grid(axes: "Axes") -> None:
    axes.grid(axis="y", color=charts.GRID)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _draw(axes: "Axes", chart: Chart) -> None:
    drawn = [(_artist(axes, series, chart), series.label) for series in chart.series]
    axes.set_title(one_line(chart.title), fontsize="medium", loc="left", pad=10, **_AS_TEXT)
    for axis, spec in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        axis.set_ticks(list(spec.ticks), list(spec.ticks.values()), fontsize="small")
        axis.set_label_text(spec.label)
    axes.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))
    _add_grid(axes)
    axes.axhline(0, color=MUTED, linewidth=0.6)
    if keys := {artist: label for artist, label in drawn if label}:
        place = {"loc": "upper left", "bbox_to_anchor": (0, -0.25)}
        _add_legend(axes, keys, ncols=3, fontsize="small", **place)


def _artist(axes: "Axes", series: Series, chart: Chart) -> Any:
    x, y, style = series.x, series.y.clip(chart.y.low, chart.y.high), series.style
    width, opacity = charts.STROKES.get(style, charts.PLAIN_STROKE)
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
