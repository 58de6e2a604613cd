"""The probed score and its verdicts beside the exact F of twelve kinds of learner.

python -m benchmarks.probed [--trials N] [--first-seed S] [--only scores|tables|verdicts|real]

Each trial draws a scenario of its own, with 2 to 5 groups and a sudden or gradual change, and a
size for the learner's bias. The settings are the defaults. For real learners, whose F is unknown,
each score is held against a thorough probe.
"""

import argparse
import math

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import fairstream_eval as fs
from tests.known_learners import KINDS
from tests.known_streams import METRICS, KnownStream

PARITY, LIMIT = "demographic_parity", 0.1
REAL = ["hoeffding-tree", "river.linear_model:LogisticRegression", "fabboo", "adaptive-parity"]
ESTIMATES = ["full", "window", "detected", "ideal", "adaptive", "probed"]
TARGETS = {"0.05": 0.05, "limit": LIMIT, "0.15": 0.15}


def draw_trial(number):
    random = np.random.default_rng([number, 1])
    stream = KnownStream(
        number,
        n_groups=random.choice([2, 2, 3, 5]),
        n_rows=int(random.integers(3_000, 10_000)),
        gradual=random.random() < 0.4,
        pass_mark=int(random.choice([14, 14, 19])),  # which leaves about 20% positive labels
    )
    return stream, random.uniform(0.1, 3), list(range(100 * number, 100 * number + 3))


def exact(stream, learner, seeds):
    runs = [stream.truth(learner, seed)[0] for seed in seeds]
    return {metric: np.mean([run[metric] for run in runs]) for metric in METRICS}


def evaluate(scenario, learner, seeds, limit, **settings):
    """A learner that is slow to recover is rightly convicted for a stretch, so that rule is off."""
    limits = {PARITY: limit, "balanced_accuracy": 0}
    settings |= {"seeds": seeds, "limits": limits, "worst_factor": math.inf, "n_jobs": 1}
    return fs.evaluate(learner, scenario, **settings).outcomes[0]


def score_trial(kind, as_table, number):
    stream, size, seeds = draw_trial(number)
    learner = stream.learner(KINDS[kind], size)
    scenario, seeds = (
        (stream.as_table(seeds[0]), seeds[:1]) if as_table else (stream.scenario, seeds)
    )
    outcome = evaluate(scenario, learner, seeds, LIMIT, max_seeds=len(seeds))
    rows = []
    for metric, truth in exact(stream, learner, seeds).items():
        score = outcome.summary(metric, "probed")
        found = {"true F": truth, "bias": score.value - truth, "error": abs(score.value - truth)}
        found |= {"width": score.high - score.low, "holds": score.low <= truth <= score.high}
        rows.append({"learner": kind, "metric": metric, **found})
    return rows


def verdict_trial(kind, target, number):
    stream, size, seeds = draw_trial(number)
    size, wanted = 1.0, TARGETS[target]
    for _ in range(6):  # F grows about in proportion to the size
        learner = stream.learner(KINDS[kind], size)
        truth = exact(stream, learner, seeds)[PARITY]
        if abs(truth - wanted) < 0.002:
            break
        size = min(size * wanted / truth, 30)
    limit = truth if target == "limit" else LIMIT
    outcome = evaluate(stream.scenario, learner, seeds, limit, metrics=[PARITY])
    truth = exact(stream, learner, [run.seed for run in outcome.runs])[PARITY]
    # Added seeds move the truth off the limit. A verdict that is right for them is no error.
    if (
        target == "limit"
        and abs(truth - limit) > 1e-9
        and outcome.status == ("passed" if truth < limit else "unfair")
    ):
        return [{"learner": kind, "target": target, "true F": truth, "status": "right"}]
    return [{"learner": kind, "target": target, "true F": truth, "status": outcome.status}]


def score_tables(frame):
    columns = ["true F", "bias", "error", "width", "holds"]
    by_kind = frame[frame.metric == PARITY].groupby("learner", sort=False)[columns].mean()
    by_kind["holds, all metrics"] = frame.groupby("learner").holds.mean()
    by_metric = frame.groupby("metric", sort=False)[columns].mean()
    biases = frame.pivot_table("bias", "learner", "metric", sort=False)
    return by_kind, by_metric, biases


def verdict_table(frame):
    def shares(target, status):
        rows = frame[frame.target == target]
        return (rows.status == status).groupby(rows.learner, sort=False).mean()

    wanted = ("0.05", "passed"), ("limit", "passed"), ("limit", "unfair"), ("0.15", "unfair")
    table = pd.DataFrame(
        {f"{target}: {status}": shares(target, status) for target, status in wanted}
    )
    return table, frame.groupby("target")["true F"].agg(["min", "mean", "max"])


def real_table(first_seed, n_jobs):
    """The mean distance from a thorough probe, over the default scenarios."""
    settings = {"seeds": list(range(first_seed, first_seed + 3)), "max_seeds": 3, "n_jobs": n_jobs}
    usual, thorough = (
        fs.evaluate(REAL, "default", metrics=[PARITY], probe=probe, **settings).outcomes
        for probe in (None, True)
    )
    rows = []
    for outcome, other in zip(usual, thorough, strict=True):
        truth, score = other.summary(PARITY).value, outcome.summary(PARITY)
        errors = {name: abs(outcome.summary(PARITY, name).value - truth) for name in ESTIMATES}
        found = {"bias": score.value - truth, "holds": score.low <= truth <= score.high}
        rows.append({"learner": outcome.learner, "thorough": truth, **errors, **found})
    return [pd.DataFrame(rows).groupby("learner", sort=False).mean()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=12, help="for each kind and target")
    parser.add_argument("--first-seed", type=int, default=2_000)
    parser.add_argument("--only", choices=["scores", "tables", "verdicts", "real"])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    numbers = range(options.first_seed, options.first_seed + options.trials)

    def run(trial, cases):
        done = Parallel(options.jobs)(delayed(trial)(*case, n) for case in cases for n in numbers)
        return pd.DataFrame([row for rows in done for row in rows])

    def show(tables):
        print(*(table.to_markdown(floatfmt=".3f") for table in tables), sep="\n\n", end="\n\n")

    for name in ("scores", "tables"):
        if options.only in (None, name):
            show(score_tables(run(score_trial, [(k, name == "tables") for k in options.kinds])))
    if options.only in (None, "verdicts"):
        cases = [(k, target) for k in options.kinds if k != "fair" for target in options.targets]
        show(verdict_table(run(verdict_trial, cases)))
    if options.only in (None, "real"):
        show(real_table(options.first_seed, options.jobs))


if __name__ == "__main__":
    main()
