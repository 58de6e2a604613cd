"""What a paper prints: a table of scenarios by learners, and two figures that fit a column."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle
from statistics import stdev
from typing import TYPE_CHECKING, Any

from fairstream_eval.comparison.criterion import Criterion, by_scenario
from fairstream_eval.comparison.over_time import POINTS, over_time
from fairstream_eval.comparison.tradeoff import tradeoff
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report.chart import COLOURS, MUTED
from fairstream_eval.report.contents import averaging, balanced_accuracy
from fairstream_eval.report.figures import AS_TEXT, add_grid, add_legend, new_figure
from fairstream_eval.report.selection import BALANCED_ACCURACY, findings
from fairstream_eval.report.table import Bold, Entry, TextTable
from fairstream_eval.report.wording import capitalised, metric_name, number, one_line
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.performance import Measure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMN = 3.3  # inches, which the usual two-column styles allow
_FONT = 8
_LEGEND_LINE = 0.16  # inches
_LEGEND_LETTERS = 54  # that fit across a column
# Their numbers share no factor with that of the colours, and they still differ in grey print.
_MARKERS, _DASHES = "os^Dv<P", ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_INACCURATE = "†"


def score_table(
    outcomes: Sequence[Outcome], metric: str | Metric | None = None, segmentation: str | None = None
) -> TextTable:
    """A row for each scenario and a column for each learner, with the best mean in bold."""
    criterion, grid = Criterion.among(outcomes, metric, segmentation), by_scenario(outcomes)
    rows = [[name, *_entries(list(row.values()), criterion)] for name, row in grid.items()]
    caption = (
        f"{capitalised(metric_name(criterion.name))} ({criterion.segmentation}):"
        f" {averaging(outcomes)}. {criterion.definition.description}"
        f" {'Higher' if criterion.definition.higher_is_better else 'Lower'} is better."
    )
    if any(entry[0].endswith(_INACCURATE) for row in rows for entry in row[1:]):
        caption += f" {_INACCURATE} Balanced accuracy is below its floor."
    return TextTable(caption, ["scenario", *next(iter(grid.values()))], rows)


def plot_tradeoff(
    outcomes: Sequence[Outcome],
    metric: str | Metric | None = None,
    performance: str = BALANCED_ACCURACY.name,
    scenario: str | None = None,
) -> "Figure":
    """Fairness against accuracy, with a step line through the learners on the Pareto front."""
    frame = tradeoff(outcomes, metric, performance, scenario)
    y, x = (Criterion.among(outcomes, name) for name in (metric, performance))
    labels = [
        learner + " (undefined)" * (not math.isfinite(a + b))
        for learner, a, b in zip(frame["learner"], frame[x.name], frame[y.name], strict=True)
    ]
    figure, (axes,) = _column([*labels, "Pareto front"], 1, 2.2)
    for a, b, colour, marker in zip(frame[x.name], frame[y.name], cycle(COLOURS), cycle(_MARKERS)):
        axes.plot(a, b, marker, color=colour, markersize=5, clip_on=False)
    front = frame[frame["pareto"]].sort_values(x.name)
    steps: Any = "pre" if x.definition.higher_is_better else "post"
    axes.step(front[x.name], front[y.name], where=steps, color=MUTED, linewidth=0.8, zorder=1)
    axes.set_xlabel(metric_name(x.name), fontsize=_FONT, **AS_TEXT)
    axes.set_ylabel(f"{metric_name(y.name)} ({y.segmentation})", fontsize=_FONT, **AS_TEXT)
    _legend(figure, axes.lines, [*labels, "Pareto front"])
    return figure


def plot_over_time(
    outcomes: Sequence[Outcome],
    metric: str | Metric | None = None,
    scenario: str | None = None,
    points: int = POINTS,
) -> "Figure":
    """A line for each learner on one time axis, with dotted rules at the true changes."""
    frame = over_time(outcomes, metric, scenario, points)
    learners, scenarios = (list(frame[name].unique()) for name in ("learner", "scenario"))
    figure, panels = _column(learners, len(scenarios), 1.8)
    for axes, name in zip(panels, scenarios, strict=True):
        for learner, colour, dashes in zip(learners, cycle(COLOURS), cycle(_DASHES)):
            rows = frame[(frame["learner"] == learner) & (frame["scenario"] == name)]
            middles = (rows["start"] + rows["stop"]) / 2
            axes.plot(middles, rows["value"], color=colour, linestyle=dashes, linewidth=1.1)
        trace = next(o.runs[0].trace for o in outcomes if o.scenario == name and o.runs)
        for row in trace.changepoints or ():
            axes.axvline(row, color=MUTED, linestyle=":", linewidth=0.8)
        axes.set_xlim(trace.warmup, len(trace))
        axes.set_title(one_line(name), fontsize=_FONT, loc="left", **AS_TEXT)
        axes.set_ylabel(
            metric_name(Criterion.among(outcomes, metric).name), fontsize=_FONT, **AS_TEXT
        )
    panels[-1].set_xlabel("row", fontsize=_FONT)
    _legend(figure, panels[0].lines[: len(learners)], learners)
    return figure


def _entries(row: Sequence[Outcome | None], criterion: Criterion) -> Iterator[Entry]:
    digits = criterion.definition.digits if isinstance(criterion.definition, Measure) else 3
    means = [round(criterion.mean(outcome), digits) for outcome in row]
    best = min((criterion.sign * mean for mean in means if math.isfinite(mean)), default=None)
    for outcome, mean in zip(row, means, strict=True):
        if outcome is None or outcome.error:
            yield "crashed" if outcome else "", ""
            continue
        # Refusing everyone is perfectly fair, and a reader must be able to tell.
        inaccurate = any(found.status == "inaccurate" for found in findings(outcome).values())
        if outcome.verdict is None:
            inaccurate = balanced_accuracy(outcome) < Limits().balanced_accuracy
        figure, spread = number(mean, digits) + _INACCURATE * inaccurate, ""
        if len(outcome.runs) > 1 and math.isfinite(mean):
            spread = f"± {number(stdev(map(criterion.value, outcome.cards)), digits)}"
        yield Bold((figure, spread)) if criterion.sign * mean == best else (figure, spread)


def _legend_columns(labels: Sequence[str]) -> int:
    return max(_LEGEND_LETTERS // (max(map(len, labels)) + 7), 1)


def _column(labels: Sequence[str], panels: int, height: float) -> tuple["Figure", list["Axes"]]:
    """Panels above each other, with room below them for a legend of these labels."""
    legend = _LEGEND_LINE * math.ceil(len(labels) / _legend_columns(labels))
    figure = new_figure(_COLUMN, panels * height + legend + 0.1)
    each = list(figure.subplots(panels, squeeze=False)[:, 0])
    for axes in each:
        axes.tick_params(labelsize=_FONT - 1)
        axes.locator_params(axis="x", nbins=5)  # more labels can run together
        add_grid(axes)
    return figure, each


def _legend(figure: "Figure", artists: Sequence[Any], labels: Sequence[str]) -> None:
    look = {"ncols": _legend_columns(labels), "fontsize": _FONT - 1, "columnspacing": 1}
    half = _LEGEND_LETTERS // 2 - 4  # a name's end often holds the setting that tells it apart
    labels = [f"{s[:half]}…{s[-half:]}" if len(s) > 2 * half + 1 else s for s in labels]
    add_legend(figure, artists, labels, loc="outside lower center", **look)
