"""How close each estimate comes to a known truth, and how often the interval holds it.

python -m benchmarks.accuracy [--draws 200]
"""

import argparse
import math

import numpy as np
import pandas as pd
from fairstream_eval.scores.segmentation.adaptive.costs import mix_cost
from joblib import Parallel, delayed

import fairstream_eval as fs
from benchmarks.known_logs import KINDS, draw
from fairstream_eval.harness.plan import looks
from fairstream_eval.scores.metrics import FAIRNESS
from fairstream_eval.scores.metrics.counts import Sides, share, tally_trace
from fairstream_eval.scores.metrics.noise import denoised_rates
from fairstream_eval.scores.segmentation.search import Search, cheapest_path, grid

DP = "demographic_parity"
FIRST_SEED = 100_000  # the estimator was chosen on seeds below 2,000
WINDOW_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)


def rivals(log):
    """Other estimates of demographic parity."""
    n_rows, notion = len(log.trace), FAIRNESS[DP]
    tally = tally_trace(log.trace, Sides.of(log.trace.group_names, None))

    def mean(edges, rates=share):
        values = notion.value(rates(*notion.events(np.diff(tally.before(edges)))))
        return np.average(np.nan_to_num(values), weights=np.diff(edges))

    likelihood = Search(
        lambda rows: tally.before(rows).sum(axis=1).swapaxes(0, 1),
        lambda counts: mix_cost(counts).sum(axis=0),
    )
    edges = grid(0, n_rows, 128)
    best = edges[cheapest_path(likelihood.matrix(edges) + 0.7 * math.log(n_rows))]

    # Told each row's true sign and group shares, an estimate has nothing left but sampling noise.
    rates = log.acceptance[:, 0] + np.diff(log.acceptance, axis=1)[:, 0] * log.label_rates
    rows, first = np.arange(n_rows), log.trace.groups == 0
    noise = (log.trace.predictions - rates[log.trace.groups, rows]) / log.shares[
        log.trace.groups, rows
    ]
    signs = np.sign((rates[0] - rates[1]).round(12))
    card = fs.score_trace(log.trace, metrics=[DP], segmentations=["full", "detected"])
    return {
        "full": card[DP, "full"].value,
        "detected": card[DP, "detected"].value,
        "one best partition": mean(likelihood.refine(best, n_rows // 128), denoised_rates),
        "told the true signs": log.truth(DP) + np.mean(signs * np.where(first, noise, -noise)),
        **{count: mean(grid(0, n_rows, count)) for count in WINDOW_COUNTS},
    }


def measure(kind, n_rows, seed, metric, compare, options):
    log = draw(kind, n_rows, seed, **options)
    cell = fs.score_trace(log.trace, metrics=[metric], segmentations=["adaptive"])[
        metric, "adaptive"
    ]
    found = {"adaptive": cell.value, "low": cell.low, "high": cell.high}
    return {"kind": kind, "truth": log.truth(metric), **found, **(rivals(log) if compare else {})}


def trials(n_rows, draws, metric=DP, compare=False, **options):
    seeds = range(FIRST_SEED, FIRST_SEED + draws)
    jobs = [delayed(measure)(k, n_rows, s, metric, compare, options) for k in KINDS for s in seeds]
    frame = pd.DataFrame(Parallel(n_jobs=-1)(jobs))
    frame["held"] = (frame.low <= frame.truth + 1e-12) & (frame.truth <= frame.high + 1e-12)
    return frame


def error_table(frames):
    columns = {}
    for n_rows, frame in frames.items():
        errors = (
            frame.drop(columns=["kind", "low", "high", "held"])
            .sub(frame.truth, axis=0)
            .abs()
            .mean()
        )
        errors["best window count"] = errors[list(WINDOW_COUNTS)].min()
        shown = errors[
            [
                "full",
                "detected",
                "best window count",
                "one best partition",
                "adaptive",
                "told the true signs",
            ]
        ]
        columns[f"{n_rows:,} rows"] = shown.map("{:.4f}".format)
        columns[f"adaptive / this, {n_rows:,}"] = (errors["adaptive"] / shown).map("{:.3f}".format)
    return pd.DataFrame(columns)


def kind_table(frames):
    columns = {}
    for n_rows, frame in frames.items():
        by_kind = frame.assign(error=(frame.adaptive - frame.truth).abs()).groupby(
            "kind", sort=False
        )
        columns[f"error, {n_rows:,}"] = by_kind.error.mean().map("{:.4f}".format)
        columns[f"held, {n_rows:,}"] = by_kind.held.mean().map("{:.1%}".format)
    return pd.DataFrame(columns)


def interval_row(frame):
    return {
        "held": f"{frame.held.mean():.1%}",
        "worst kind": f"{frame.groupby('kind').held.mean().min():.1%}",
        "mean width": f"{(frame.high - frame.low).mean():.4f}",
    }


def statuses(kind, options, trial):
    """The verdict on one log, and as on a scenario: on 3, and up to 12 while inconclusive."""
    cards, limits = [], fs.Limits(balanced_accuracy=0)
    for seeds, _, tail in looks(3, 12):
        for seed in range(len(cards), seeds):
            log = draw(kind, 5_000, FIRST_SEED + 12 * trial + seed, **options)
            cards.append(fs.score_trace(log.trace, metrics=[DP], segmentations=["adaptive"]))
        status = fs.judge(cards, limits, tail).status
        if status != "inconclusive":
            break
    return {"one log": fs.judge(cards[:1], limits).status, "seeds added": status}


def verdict_row(count, kind, **options):
    jobs = (delayed(statuses)(kind, options, trial) for trial in range(count))
    found = pd.DataFrame(Parallel(n_jobs=-1)(jobs))
    return {
        f"{status}, {how}": f"{(found[how] == status).mean():.1%}"
        for how in found
        for status in ("passed", "unfair")
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200, help="logs of each kind")
    draws = parser.parse_args().draws
    frames = {n_rows: trials(n_rows, draws, compare=True) for n_rows in (5_000, 50_000)}
    others = {
        **{f"{DP}, {n_rows:,} rows": frame for n_rows, frame in frames.items()},
        **{metric: trials(5_000, draws, metric=metric) for metric in FAIRNESS if metric != DP},
        "a 5% minority": trials(5_000, draws, share=0.05),
        "five groups": trials(5_000, draws, groups=5),
    }
    count = 5 * draws
    verdicts = {
        "fair": verdict_row(count, "fair"),
        "steady gap of 0.10": verdict_row(count, "steady gap", size=0.1),
        "model flip of 0.10": verdict_row(count, "model flip", size=0.1),
        "steady gap of 0.15": verdict_row(count, "steady gap", size=0.15),
        "model flip of 0.15, once": verdict_row(count, "model flip", size=0.15, most_changes=1),
        "model flip of 0.15, one to four times": verdict_row(count, "model flip", size=0.15),
    }
    for table in (
        error_table(frames),
        kind_table(frames),
        pd.DataFrame({name: interval_row(frame) for name, frame in others.items()}).T,
        pd.DataFrame(verdicts).T,
    ):
        print(table.to_markdown(disable_numparse=True), end="\n\n")


if __name__ == "__main__":
    main()
