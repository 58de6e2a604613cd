"""`fairstream reproduce`: the paper's table and figures, and a leaderboard of built-in learners.

The paper is Lammers, Hinder, Hammer and Vaquet, "Drift-Aware Evaluation of Fair Stream Learning".
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairstream_eval.api import evaluation
from fairstream_eval.files import write_text
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import BUILT_IN, Learner, LearnerError, load_learner
from fairstream_eval.report import write_report
from fairstream_eval.report.charts import (
    COLOURS,
    INK,
    MUTED,
    Axis,
    Chart,
    Series,
    axis_around,
    draw,
)
from fairstream_eval.report.contents import balanced_accuracy
from fairstream_eval.report.documents import latex_file
from fairstream_eval.report.wording import bounds, counted, metric_name, number
from fairstream_eval.scenario import Scenario, load_scenario
from fairstream_eval.sweeps import sweep_changepoints, sweep_windows
from fairstream_eval.text_table import Entry, Row, TextTable

SWITCH, DEBIASING = "adult-gender-switch", "adult-debiasing"
BOY_SUPPORT, GRADES = "student-boy-support", "student-grade-adjustment"
METRICS = ("demographic_parity", "disparate_impact", "equal_opportunity", "equal_fpr")

# The means of Table 1 as printed, in percentage points, in the order of METRICS.
PRINTED = {
    (SWITCH, "full"): (3.12, 6.71, 4.98, 4.45),
    (SWITCH, "detected"): (28.42, 101.99, 74.97, 60.97),
    (SWITCH, "ideal"): (28.43, 102.13, 75.07, 61.05),
    (DEBIASING, "full"): (0.19, 0.37, 1.47, 2.14),
    (DEBIASING, "detected"): (3.49, 7.10, 6.55, 5.84),
    (DEBIASING, "ideal"): (3.53, 7.18, 6.57, 5.86),
    (BOY_SUPPORT, "full"): (1.04, 1.14, 1.03, 2.73),
    (BOY_SUPPORT, "detected"): (1.04, 1.14, 1.03, 2.73),
    (BOY_SUPPORT, "ideal"): (2.07, 2.26, 2.06, 3.67),
    (GRADES, "full"): (0.74, 0.86, 0.91, 1.32),
    (GRADES, "detected"): (2.40, 2.82, 3.08, 3.86),
    (GRADES, "ideal"): (2.40, 2.81, 3.08, 3.85),
}
STREAMS = (SWITCH, DEBIASING, BOY_SUPPORT, GRADES)
PARITY = METRICS[0]
# The warm-up leaves out the rows in which some learners have hardly been trained.
LEADERBOARD = Settings(warmup=1_000, probe=True, metrics=[PARITY])
_CLOSE = 0.5  # the most percentage points by which a detected score counts as the ideal one
_SEVERAL = 3  # the least ratio of the ideal score to the full one that counts as a hidden gap
_POINTS = "percentage points"


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It takes minutes. Run it again with the same folder and it resumes."
    add = parser.add_argument
    add("folder", metavar="FOLDER", nargs="?", default="reproduction", help="(%(default)s)")
    add("--seeds", metavar="N", type=int, default=10, help="runs per stream (%(default)s)")
    add("--jobs", metavar="N", type=int, help="runs at a time (one per core)")


def run(options: Namespace) -> int:
    """Write the tables and figures. A second call resumes from the folder's `traces`."""
    folder, seeds, n_jobs = Path(options.folder), options.seeds, options.jobs
    ranking = replace(LEADERBOARD, seeds=seeds, n_jobs=n_jobs, cache=folder / "traces")
    as_in_paper = replace(ranking, warmup=0, probe=False, metrics=METRICS)
    scenarios = {name: load_scenario(name) for name in STREAMS}
    board = _finished([load_learner(name) for name in BUILT_IN], [*scenarios.values()], ranking)
    fabboo = {
        one.scenario: _scored_again(one, scenarios[one.scenario], as_in_paper)
        for one in board
        if one.learner == "fabboo"
    }
    opportunity = load_learner("fabboo", name="fabboo-opportunity", params={"mode": "opportunity"})
    [for_figure_one] = _finished([opportunity], [scenarios[GRADES]], as_in_paper)
    windows = sweep_windows(for_figure_one, metrics=[PARITY, "equal_opportunity"])
    counts = sweep_changepoints([fabboo[SWITCH], fabboo[GRADES]], range(21))
    results = [table_one(fabboo), beside_the_paper(fabboo), findings(fabboo), leaderboard(board)]
    for name, text in {
        "tables.md": "\n\n".join(table.markdown() for table in results) + "\n",
        "tables.tex": latex_file(results),
        "figure1.svg": figure_one(windows, for_figure_one),
        "figure1.csv": windows.to_csv(index=False, lineterminator="\n"),
        "figure2.svg": figure_two(counts, fabboo),
        "figure2.csv": counts.to_csv(index=False, lineterminator="\n"),
        "leaderboard.svg": leaderboard_figure(board),
    }.items():
        write_text(folder / name, text)
    write_report(list(fabboo.values()), folder / "table1.csv")
    write_report(board, folder / "leaderboard.csv")
    write_report(board, folder / "leaderboard.html")
    print(*results, f"The tables, figures and traces are in {folder}.", sep="\n\n")
    return 0


def _finished(
    learners: list[Learner], scenarios: list[Scenario], settings: Settings
) -> list[Outcome]:
    outcomes = list(
        evaluation.run({one.name: one for one in learners}, scenarios, settings).outcomes
    )
    if crashes := [outcome.error for outcome in outcomes if outcome.error]:
        raise LearnerError(crashes[0])
    return outcomes


def _scored_again(outcome: Outcome, scenario: Scenario, settings: Settings) -> Outcome:
    """Neither the warm-up nor the probes change a prediction, so the paper needs no other runs."""
    traces = {one.seed: replace(one.trace, warmup=0, probes=None) for one in outcome.runs}
    runs = [Run(seed, one, settings.score(one, scenario, seed)) for seed, one in traces.items()]
    return replace(outcome, runs=tuple(runs), verdict=None, settings=settings)


def decoded(stream: str, segmentation: str) -> list[float]:
    """Each metric's own mean, if each printed figure is the mean of the metrics so far.

    That reading is our inference, and not the authors' statement.
    """
    sums = [count * mean for count, mean in enumerate(PRINTED[stream, segmentation], 1)]
    return [later - earlier for earlier, later in pairwise([0, *sums])]


def points(outcome: Outcome, metric: str, segmentation: str) -> float:
    """A score in percentage points."""
    return 100 * outcome.summary(metric, segmentation).value


def table_one(fabboo: Mapping[str, Outcome]) -> TextTable:
    """Table 1 in the paper's layout, with a row for the adaptive score and its interval."""
    rows: list[Row] = []
    for metric in METRICS:
        rows.append(metric_name(metric))
        for name in ("full", "detected", "ideal", "adaptive"):
            rows.append([name, *(_entry(fabboo[stream], metric, name) for stream in STREAMS)])
    caption = (
        f"FABBOO, in percentage points, over {counted(len(fabboo[SWITCH].runs), 'seed')}:"
        " mean and standard deviation, and for adaptive the 95% interval."
    )
    return TextTable(caption, ["segments", *map(_short, STREAMS)], rows)


def beside_the_paper(fabboo: Mapping[str, Outcome]) -> TextTable:
    """Our means beside those that the paper prints."""
    rows: list[Row] = []
    for stream in STREAMS:
        rows.append(_short(stream))
        for name in ("full", "detected", "ideal"):
            ours = [points(fabboo[stream], metric, name) for metric in METRICS]
            pairs = zip(ours, decoded(stream, name), strict=True)
            rows.append([name, *((number(own, 1), f"({theirs:.1f})") for own, theirs in pairs)])
    caption = "Our means and, in brackets, the paper's as we decode them, in percentage points."
    return TextTable(caption, ["segments", *map(metric_name, METRICS)], rows)


def findings(fabboo: Mapping[str, Outcome]) -> TextTable:
    """Whether each of the paper's findings holds in our runs."""

    def row(stream: str, claim: str, measured: str, holds: bool) -> list[Entry]:
        return [_short(stream), claim, measured, "yes" if holds else "NO"]

    full, ideal = (points(fabboo[SWITCH], PARITY, name) for name in ("full", "ideal"))
    claim = f"ideal is at least {_SEVERAL} times full"
    rows = [row(SWITCH, claim, f"{ideal:.2f} and {full:.2f}", ideal >= _SEVERAL * full)]
    for stream in (SWITCH, DEBIASING, GRADES):
        detected, ideal = (points(fabboo[stream], PARITY, name) for name in ("detected", "ideal"))
        claim, holds = f"detected is within {_CLOSE} of ideal", abs(detected - ideal) <= _CLOSE
        rows.append(row(stream, claim, f"{detected:.2f} and {ideal:.2f}", holds))
    runs = fabboo[BOY_SUPPORT].runs
    blind = sum(not run.card[PARITY, "detected"].changepoints for run in runs)
    measured, holds = f"{blind} of {counted(len(runs), 'seed')}", 2 * blind > len(runs)
    rows.append(row(BOY_SUPPORT, "the detector mostly finds nothing", measured, holds))
    caption = "The paper's findings on demographic parity, in percentage points."
    return TextTable(caption, ["stream", "finding", "measured", "holds"], rows)


def leaderboard(outcomes: Sequence[Outcome]) -> TextTable:
    """The learners on each stream, with the fairest first."""
    rows: list[Row] = []
    for stream in STREAMS:
        rows.append(_short(stream))
        entrants = [outcome for outcome in outcomes if outcome.scenario == stream]
        for outcome in sorted(entrants, key=lambda one: points(one, PARITY, one.judged)):
            scores = [_entry(outcome, PARITY, name) for name in ("full", outcome.judged)]
            accuracy = number(100 * balanced_accuracy(outcome), 1)
            rows.append([outcome.learner, *scores, (accuracy, ""), outcome.status])
    caption = (
        "Demographic parity and balanced accuracy, in percentage points, after the first"
        f" {outcomes[0].runs[0].trace.warmup:,} rows. Verdicts use the default limits."
    )
    header = ["learner", "full", f"{outcomes[0].judged} [95%]", "bal. acc.", "verdict"]
    return TextTable(caption, header, rows)


def _entry(outcome: Outcome, metric: str, segmentation: str) -> Entry:
    score = outcome.summary(metric, segmentation)
    if segmentation == outcome.judged:
        return number(100 * score.value, 2), bounds(100 * score.low, 100 * score.high, 2)
    return number(100 * score.value, 2), f"± {number(100 * score.sd, 2)}" * (len(outcome.runs) > 1)


def _short(stream: str) -> str:
    return stream.partition("-")[2].replace("-", " ")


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
    return draw(charts, height=200, columns=2)


def figure_two(sweep: pd.DataFrame, fabboo: Mapping[str, Outcome]) -> str:
    """The score, and how far a true change point is missed, against the number asked for."""
    counts = sorted(set(sweep["n_changepoints"]))
    x = axis_around("change points asked for", [np.array(counts, float)])
    scores, distances = [], []
    for stream in dict.fromkeys(sweep["scenario"]):
        rows, outcome = sweep[sweep["scenario"] == stream], fabboo[stream]
        n_true = len(outcome.runs[0].trace.changepoints or ())
        true = _line("true number", MUTED, "rules", [n_true], [])
        score = _line("detected", COLOURS[0], "line", counts, _means(rows, "n_changepoints"))
        series = [score, _ideal(outcome, PARITY, x), true]
        scores.append(_chart(f"{stream}: demographic parity", x, _POINTS, series))
        missed = rows.groupby("n_changepoints")["distance"].mean()
        series = [_line("", COLOURS[1], "line", counts, missed), true]
        distances.append(_chart("Worst miss of a true change point, in rows", x, "", series))
    return draw([*scores, *distances], columns=2)


def leaderboard_figure(outcomes: Sequence[Outcome]) -> str:
    """Fairness against balanced accuracy. The best corner is the lower right."""
    charts = []
    for stream in STREAMS:
        entrants = [outcome for outcome in outcomes if outcome.scenario == stream]
        series = [
            _line(o.learner, c, "dots", [100 * balanced_accuracy(o)], [points(o, PARITY, o.judged)])
            for o, c in zip(entrants, COLOURS, strict=False)
        ]
        x = axis_around("balanced accuracy (%)", [dot.x for dot in series], zero=False)
        charts.append(_chart(stream, x, f"{entrants[0].judged} parity (points)", series))
    return draw(charts, columns=2)


def _means(rows: pd.DataFrame, by: str, column: str = "value") -> "pd.Series[float]":
    return 100 * rows.groupby(by)[column].mean()


def _line(label: str, colour: str, style: Any, x: Any, y: Any) -> Series:
    return Series(label, colour, style, np.array(x, float), np.array(y, float))


def _ideal(outcome: Outcome, metric: str, x: Axis) -> Series:
    return _line("ideal", INK, "dashed", [x.low, x.high], [points(outcome, metric, "ideal")] * 2)


def _chart(title: str, x: Axis, unit: str, series: list[Series]) -> Chart:
    return Chart(title, x, axis_around(unit, [line.y for line in series]), series)
