"""The paper's experiments, run again, and the leaderboard of the built-in learners."""

from dataclasses import replace
from pathlib import Path

from fairstream_eval.api.evaluation import run
from fairstream_eval.cli.reproduction import figures, paper, tables
from fairstream_eval.files import StrPath, write_text
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import BUILT_IN, Learner, LearnerError, load_learner
from fairstream_eval.report import write_report
from fairstream_eval.report.documents import latex_file
from fairstream_eval.scenario import Scenario, load_scenario
from fairstream_eval.sweeps import sweep_changepoints, sweep_windows

SEEDS = 10
# Reweighting and massaging answer only after their first chunk.
LEADERBOARD = Settings(warmup=1_000, probe=True, metrics=[tables.PARITY])


def reproduce(folder: StrPath, seeds: int = SEEDS, n_jobs: int | None = None) -> str:
    """Write the tables and figures, and return the tables as text.

    Args:
        folder: Where they go. Its `traces` is the cache, so a second call resumes.
        seeds: How many runs each learner makes on each stream.
        n_jobs: How many runs go on at a time. By default, one per core.
    """
    folder = Path(folder)
    ranking = replace(LEADERBOARD, seeds=seeds, n_jobs=n_jobs, cache=folder / "traces")
    as_in_paper = replace(ranking, warmup=0, probe=False, metrics=paper.METRICS)
    scenarios = {name: load_scenario(name) for name in paper.STREAMS}
    board = _finished([load_learner(name) for name in BUILT_IN], [*scenarios.values()], ranking)
    fabboo = {
        outcome.scenario: _scored_again(outcome, scenarios[outcome.scenario], as_in_paper)
        for outcome in board
        if outcome.learner == "fabboo"
    }
    opportunity = load_learner("fabboo", name="fabboo-opportunity", params={"mode": "opportunity"})
    [for_figure_one] = _finished([opportunity], [scenarios[paper.GRADES]], as_in_paper)
    windows = sweep_windows(for_figure_one, metrics=[tables.PARITY, "equal_opportunity"])
    counts = sweep_changepoints([fabboo[paper.SWITCH], fabboo[paper.GRADES]], range(21))
    results = [
        tables.table_one(fabboo),
        tables.beside_the_paper(fabboo),
        tables.findings(fabboo),
        tables.leaderboard(board),
    ]
    for name, text in {
        "tables.md": "\n\n".join(table.markdown() for table in results) + "\n",
        "tables.tex": latex_file(results),
        "figure1.svg": figures.figure_one(windows, for_figure_one),
        "figure1.csv": windows.to_csv(index=False, lineterminator="\n"),
        "figure2.svg": figures.figure_two(counts, fabboo),
        "figure2.csv": counts.to_csv(index=False, lineterminator="\n"),
        "leaderboard.svg": figures.leaderboard_figure(board),
    }.items():
        write_text(folder / name, text)
    write_report(list(fabboo.values()), folder / "table1.csv")
    write_report(board, folder / "leaderboard.csv")
    write_report(board, folder / "leaderboard.html")
    return "\n\n".join("\n".join([table.caption, *table.lines()]) for table in results)


def _finished(
    learners: list[Learner], scenarios: list[Scenario], settings: Settings
) -> list[Outcome]:
    outcomes = list(run(learners, scenarios, settings).outcomes)
    if crashes := [outcome.error for outcome in outcomes if outcome.error]:
        raise LearnerError(crashes[0])
    return outcomes


def _scored_again(outcome: Outcome, scenario: Scenario, settings: Settings) -> Outcome:
    """Neither the warm-up nor the probes change a prediction, so the paper needs no other runs."""
    traces = {one.seed: replace(one.trace, warmup=0, probes=None) for one in outcome.runs}
    runs = [Run(seed, one, settings.score(one, scenario, seed)) for seed, one in traces.items()]
    return replace(outcome, runs=tuple(runs), verdict=None, settings=settings)
