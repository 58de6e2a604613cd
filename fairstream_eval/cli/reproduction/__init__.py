"""The paper's experiments, run again, and the leaderboard of the built-in learners."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from fairstream_eval.cli.reproduction import figures, paper, tables
from fairstream_eval.cli.reproduction.traces import collect_traces
from fairstream_eval.errors import whole_number
from fairstream_eval.files import StrPath, write_text
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.learners import BUILT_IN, load_learner
from fairstream_eval.report import write_report
from fairstream_eval.report.documents import latex_file
from fairstream_eval.scenario import load_scenario
from fairstream_eval.scores.scoring import score_trace
from fairstream_eval.scores.verdict import Limits, judge
from fairstream_eval.sweeps import sweep_changepoints, sweep_windows
from fairstream_eval.traces.trace import Trace

SEEDS = 10
LEADERBOARD_WARMUP = 1_000  # reweighting and massaging answer only after their first chunk
_FIGURE_ONE_LEARNER = "fabboo-opportunity"


def reproduce(folder: StrPath, seeds: int = SEEDS, n_jobs: int = 1) -> str:
    """Write the tables and figures to the folder, and return the tables as text.

    Traces that the folder already holds are used again if their scenario and learner are the same.
    """
    seeds, n_jobs = whole_number("seeds", seeds, 1), whole_number("jobs", n_jobs, 1)
    folder = Path(folder)
    scenarios = {name: load_scenario(name) for name in paper.STREAMS}
    learners = [load_learner(name) for name in BUILT_IN]
    opportunity = load_learner("fabboo", name=_FIGURE_ONE_LEARNER, params={"mode": "opportunity"})
    pairs = [(opportunity, scenarios[paper.GRADES])]
    pairs += [(learner, scenario) for scenario in scenarios.values() for learner in learners]
    traces = collect_traces(pairs, seeds, folder / "traces", n_jobs)

    for_figure_one = _outcome(
        _FIGURE_ONE_LEARNER, paper.GRADES, traces.pop((_FIGURE_ONE_LEARNER, paper.GRADES))
    )
    fabboo = {name: _outcome("fabboo", name, traces["fabboo", name]) for name in paper.STREAMS}
    board = [
        _outcome(*names, [replace(trace, warmup=LEADERBOARD_WARMUP) for trace in runs])
        for names, runs in tqdm(traces.items(), desc="scoring", disable=None)
    ]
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


def _outcome(learner: str, scenario: str, traces: Sequence[Trace]) -> Outcome:
    cards = [score_trace(trace, metrics=paper.METRICS) for trace in traces]
    runs = tuple(map(Run, range(len(traces)), traces, cards))
    return Outcome(learner, scenario, runs, judge(cards, Limits()))
