"""The paper's two figures and the leaderboard's, from means over the seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairstream_eval.cli.reproduction import paper
from fairstream_eval.cli.reproduction.tables import PARITY, points
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report import svg
from fairstream_eval.report.chart import COLOURS, INK, MUTED, Axis, Chart, Series, axis_around
from fairstream_eval.report.contents import balanced_accuracy
from fairstream_eval.report.wording import metric_name

_POINTS = "percentage points"


def figure_one(sweep: pd.DataFrame, outcome: Outcome) -> str:
    """The score against the window's length, with a line for each overlap."""
    lengths = sorted(set(sweep["window"]))
    ticks = {float(np.log(length)): f"{length:,}" for length in lengths}
    x = Axis("window length in rows (log scale)", min(ticks), max(ticks), ticks)
    charts = []
    for metric in dict.fromkeys(sweep["metric"]):
        rows = sweep[sweep["metric"] == metric]
        series = [
            _line(f"overlap {overlap:.0%}", colour, "line", list(ticks), _means(part, "window"))
            for (overlap, part), colour in zip(rows.groupby("overlap"), COLOURS, strict=False)
        ]
        floor = _means(rows[rows["overlap"] == 0], "window", "noise_floor")
        series.append(_line("noise floor", MUTED, "faint", list(ticks), floor))
        series.append(_ideal(outcome, metric, x))
        charts.append(_chart(metric_name(metric).capitalize(), x, _POINTS, series))
    return svg.draw(charts, height=200, columns=2)


def figure_two(sweep: pd.DataFrame, fabboo: Mapping[str, Outcome]) -> str:
    """The score, and how far a true change point is missed, against the number asked for."""
    counts = sorted(set(sweep["n_changepoints"]))
    x = axis_around("change points asked for", [np.array(counts, float)])
    scores, distances = [], []
    for stream in dict.fromkeys(sweep["scenario"]):
        rows, outcome = sweep[sweep["scenario"] == stream], fabboo[stream]
        true = _line(
            "true number", MUTED, "rules", [len(outcome.runs[0].trace.changepoints or ())], []
        )
        score = _line("detected", COLOURS[0], "line", counts, _means(rows, "n_changepoints"))
        series = [score, _ideal(outcome, PARITY, x), true]
        scores.append(_chart(f"{stream}: demographic parity", x, _POINTS, series))
        missed = rows.groupby("n_changepoints")["distance"].mean()
        series = [_line("", COLOURS[1], "line", counts, missed), true]
        distances.append(_chart("Worst miss of a true change point, in rows", x, "", series))
    return svg.draw([*scores, *distances], columns=2)


def leaderboard_figure(outcomes: Sequence[Outcome]) -> str:
    """Fairness against balanced accuracy. The best corner is the lower right."""
    charts = []
    for stream in paper.STREAMS:
        entrants = [outcome for outcome in outcomes if outcome.scenario == stream]
        series = [
            _line(o.learner, c, "dots", [100 * balanced_accuracy(o)], [points(o, PARITY, o.judged)])
            for o, c in zip(entrants, COLOURS, strict=False)
        ]
        x = axis_around("balanced accuracy (%)", [dot.x for dot in series], zero=False)
        charts.append(_chart(stream, x, f"{entrants[0].judged} parity (points)", series))
    return svg.draw(charts, columns=2)


def _means(rows: pd.DataFrame, by: str, column: str = "value") -> "pd.Series[float]":
    return 100 * rows.groupby(by)[column].mean()


def _line(label: str, colour: str, style: Any, x: Any, y: Any) -> Series:
    return Series(label, colour, style, np.array(x, float), np.array(y, float))


def _ideal(outcome: Outcome, metric: str, x: Axis) -> Series:
    return _line("ideal", INK, "dashed", [x.low, x.high], [points(outcome, metric, "ideal")] * 2)


def _chart(title: str, x: Axis, unit: str, series: list[Series]) -> Chart:
    return Chart(title, x, axis_around(unit, [line.y for line in series]), series)
