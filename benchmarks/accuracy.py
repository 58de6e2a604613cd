"""How close the score of a log comes to a known truth, and how often its verdict is right.

python -m benchmarks.accuracy [--draws N] [error] [intervals] [limit] [messy] [finer] [stretches]
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import fairstream_eval as fs
from benchmarks import known_logs, messy_logs
from fairstream_eval.scores.metrics import FAIRNESS
from fairstream_eval.scores.metrics.counts import Sides, tally_trace
from fairstream_eval.scores.search import grid
from fairstream_eval.text_table import TextTable

DP = "demographic_parity"
FIRST_SEED = 100_000  # the estimator was chosen on seeds below 2,000
SIZES = (5_000, 50_000)
WINDOW_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)
ONLY_JUDGED = {"metrics": [DP], "segmentations": ["adaptive"]}
# Each test for a hidden gap, by the words of its advice.
FINER_TESTS = {"cycle": "came together", "quota": "swings back", "reversals": "changing sides"}


def trials(function, draws, *choices):
    """A frame of what the function gives for each seed and each combination of choices."""
    cases = product(range(FIRST_SEED, FIRST_SEED + draws), *choices)
    return pd.DataFrame([record for case in cases for record in function(*case)])


def percent(share):
    return f"{share:.1%}"


def status(card, metric=DP):
    return fs.judge([card], fs.Limits({metric: 0.1}, balanced_accuracy=0)).status


def errors_of(seed, kind, n_rows):
    log = known_logs.draw(kind, n_rows, seed)
    card = fs.score_trace(log.trace, metrics=[DP], segmentations=["full", "detected", "adaptive"])
    found = {cell.segmentation: cell.value for cell in card}
    tally = tally_trace(log.trace, Sides.of(log.trace.group_names, None))
    for count in WINDOW_COUNTS:
        counts = np.diff(tally.before(grid(0, n_rows, count)))
        found[count] = np.nanmean(FAIRNESS[DP].plain(counts))
    # Told each row's true sign and group shares, an estimate has nothing left but sampling noise.
    rates = log.acceptance[:, 0] + np.diff(log.acceptance, axis=1)[:, 0] * log.label_rates
    own, truth = (log.trace.groups, np.arange(n_rows)), log.truth(DP)
    noise = (log.trace.predictions - rates[own]) / log.shares[own] * (1 - 2.0 * log.trace.groups)
    found["told the true signs"] = truth + np.mean(np.sign((rates[0] - rates[1]).round(12)) * noise)
    errors = {name: abs(value - truth) for name, value in found.items()}
    return [
        {"rows": n_rows, "width": card[DP, "adaptive"].high - card[DP, "adaptive"].low} | errors
    ]


def error(draws=200):
    """The mean absolute error of each estimate, and the mean width of the adaptive interval."""
    errors = trials(errors_of, draws, known_logs.KINDS, SIZES).groupby("rows").mean()
    errors["best window count"] = errors[list(WINDOW_COUNTS)].min(axis=1)
    shown = ["full", "detected", "best window count", "adaptive", "told the true signs", "width"]
    return errors[shown].map("{:.4f}".format).rename(index="{:,}".format)


def intervals_of(seed, kind, shape):
    groups, n_rows = shape
    log = known_logs.draw(kind, n_rows, seed, groups=groups)
    return [
        {
            "log": f"{groups} groups, {n_rows:,} rows",
            "metric": cell.metric,
            "held": cell.low - 1e-12 <= log.truth(cell.metric) <= cell.high + 1e-12,
            "width": cell.high - cell.low,
        }
        for cell in fs.score_trace(log.trace, metrics=FAIRNESS, segmentations=["adaptive"])
    ]


def intervals(draws=30):
    """How often the interval holds the truth, and its median width."""
    few = trials(intervals_of, draws, known_logs.KINDS, [(2, 5_000), (2, 50_000)])
    many = trials(intervals_of, draws // 5, known_logs.KINDS, [(10, 50_000), (50, 50_000)])
    by_log = pd.concat([few, many]).groupby(["log", "metric"], sort=False)
    cells = by_log.held.mean().map(percent) + by_log.width.median().map(" ({:.3f})".format)
    return cells.unstack("log", sort=False)


def known_status(seed, case):
    name, kind, size = case
    trace = known_logs.draw(kind, 5_000, seed, size=size).trace
    return [{"log": name, "status": status(fs.score_trace(trace, **ONLY_JUDGED))}]


def limit(draws=1_000):
    """The verdicts on 5,000 rows."""
    cases = [("fair", "fair", None)] + [
        (f"{kind} of {size:.2f}", kind, size)
        for size, kind in product((0.1, 0.15), ("steady gap", "model flip"))
    ]
    found = trials(known_status, draws, cases)
    return pd.crosstab(found.log, found.status, normalize="index").map(percent)


def messy_card(seed, kind, n_rows, gap):
    log = messy_logs.KINDS[kind](np.random.default_rng([seed, round(100 * gap)]), n_rows, gap)
    return fs.score(**log, **ONLY_JUDGED)


def messy_status(seed, kind, n_rows, gap):
    found = status(messy_card(seed, kind, n_rows, gap))
    return [{"kind": kind, "log": f"gap {gap:g}, {n_rows:,} rows", "status": found}]


def messy(draws=50):
    """Percentages that passed and that were unfair. The others were inconclusive."""
    found = trials(messy_status, draws, messy_logs.KINDS, SIZES, (0, 0.15))
    by_log = found.groupby(["kind", "log"], sort=False).status
    both = by_log.agg(
        lambda s: " / ".join(f"{100 * (s == x).mean():.3g}" for x in ("passed", "unfair"))
    )
    return both.unstack("log", sort=False)


def passes_without(seed, kind, n_rows, gap):
    card = messy_card(seed, kind, n_rows, gap)
    cell, passed = card[DP, "adaptive"], {"all tests": status(card) == "passed"}
    hidden = list(cell.hidden_gaps())
    for name, words in FINER_TESTS.items():
        kept = [one for one in hidden if words not in one.cause]
        without = replace(card, cells={(DP, "adaptive"): replace(cell, hidden_gaps=kept.copy)})
        passed[f"without {name}"] = status(without) == "passed"
    return [{"log": f"{kind}, gap {gap:g}"} | passed]


def finer(draws=100):
    """The share of logs that pass when each test for a hidden gap is switched off."""
    kinds = ("cycle that hides a gap", "quota", "rapid flips")
    found = trials(passes_without, draws, kinds, SIZES, (0, 0.15))
    return found.groupby("log", sort=False).mean().map(percent)


def stretches_of(seed):
    rng = np.random.default_rng(seed)
    bad = fs.score(**messy_logs.bad_stretch(rng, 12_000, 0.4), **ONLY_JUDGED)
    steady = fs.score(**messy_logs.steady(rng, 12_000, 0.1), **ONLY_JUDGED)
    groups = rng.integers(50, size=50_000)
    fifty = fs.score(**messy_logs.decide(rng, groups, 0.4 + 0.2 * (groups == 0)), **ONLY_JUDGED)
    return [
        {
            "unfair: a gap of 0.4 for 1,000 rows in 12,000": status(bad) == "unfair",
            "convicted by worst: a steady gap of 0.1": steady[DP, "adaptive"].worst.low > 0.2,
            "value: one of 50 groups of 1,000 rows ahead by 0.2": fifty[DP, "adaptive"].value,
        }
    ]


def stretches(draws=400):
    return (
        trials(stretches_of, draws).mean().map("{:.3f}".format).rename_axis("log").to_frame("mean")
    )


def main():
    tables = {one.__name__: one for one in (error, intervals, limit, messy, finer, stretches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="by default, all")
    parser.add_argument("--draws", type=int, nargs=1, default=[], help="logs of each kind")
    options = parser.parse_args()
    for name in options.tables or tables:
        frame = tables[name](*options.draws).reset_index()
        print(TextTable.of(frame.columns, frame.to_numpy()).markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
