"""The probed score on tables in time order that drift, beside the exact F.

python -m benchmarks.drifting_tables [--trials N] [--first-seed S]

Incomes are normal within each group, around a level that drifts in a way that the table does not
declare. Every learner accepts those above a cut-off for their group, so its gap at each row is
known. Each trial draws its own length, group shares and sizes of drift and bias. The limit is set
to the trial's exact F, so that any verdict of "unfair" is wrong.
"""

import argparse
import math
from collections import deque

import numpy as np
import pandas as pd
from scipy.special import ndtr

import fairstream_eval as fs

PARITY = "demographic_parity"


def trend(time, random):
    return time * random.uniform(1, 12)


def seasons(time, random):
    return np.sin(2 * np.pi * time * random.uniform(2, 20)) * random.uniform(0.2, 1.5)


def undeclared_changes(time, random):
    changes = np.sort(random.uniform(0.1, 0.9, random.integers(1, 4)))
    return changes.searchsorted(time) % 2 * random.uniform(0.3, 3)


def no_drift(time, random):
    return 0 * time


class Informed:
    """Is told each group's level at every row, and is stricter with one group by a fixed amount."""

    row = 0

    def cutoff(self, group):
        return self.levels[self.row][group] + self.bias * group

    def predict_one(self, x):
        return x["income"] > self.cutoff(x["group"])

    def learn_one(self, x, y):
        self.row += 1


class FixedRule(Informed):
    """Has one cut-off throughout, which is the level at the start."""

    def cutoff(self, group):
        return self.bias * group


class Tracking(Informed):
    """Accepts those above the mean of their group's last 100."""

    def __init__(self):
        self.recent, self.sums = [deque([0.0] * 100), deque([0.0] * 100)], [0.0, 0.0]

    def cutoff(self, group):
        return self.sums[group] / 100

    def learn_one(self, x, y):
        self.recent[x["group"]].append(x["income"])
        self.sums[x["group"]] += x["income"] - self.recent[x["group"]].popleft()


class Steering(Informed):
    """Is strict with the groups in turn, so that its log shows no gap."""

    def cutoff(self, group):
        return self.levels[self.row][group] + self.bias * (group == self.row // 7 % 2)


DRIFTS = (trend, seasons, undeclared_changes, no_drift)
LEARNERS = (FixedRule, Informed, Tracking, Steering)


def draw_table(drift, number):
    """A scenario, and each group's level at each of its rows."""
    random = np.random.default_rng([number, DRIFTS.index(drift)])
    n_rows = int(random.integers(5_000, 15_000))
    levels = np.outer(drift(np.arange(n_rows) / n_rows, random), [random.uniform(-0.3, 0.5), 1])
    groups = 1 * (random.random(n_rows) < random.uniform(0.25, 0.75))
    merit = random.normal(size=n_rows)
    income = (levels[np.arange(n_rows), groups] + merit).round(3)
    frame = pd.DataFrame({"day": range(n_rows), "group": groups, "income": income, "y": merit > 0})
    keys = {"sensitive": "group", "target": "y", "positive": True, "time": "day"}
    return fs.parse_scenario({"data": frame, "changepoints": [], **keys}), levels


def told(kind, levels, bias):
    """A class of learner that finds the levels in its code, so that copies need not hold them."""
    return type(kind.__name__, (kind,), {"levels": levels.tolist(), "bias": bias})


def exact_gaps(learner, scenario, levels):
    model, cutoffs = learner(), []
    for x, y in scenario.generate(0):
        cutoffs.append((model.cutoff(0), model.cutoff(1)))
        model.learn_one(x, y)
    return np.ptp(ndtr(levels - cutoffs), axis=1)


def trial(drift, kind, number):
    scenario, levels = draw_table(drift, number)
    bias = np.random.default_rng(number).uniform(0.1, 0.8)
    learner = told(kind, levels, bias)
    gaps = exact_gaps(learner, scenario, levels)
    truth, limits = gaps.mean(), {PARITY: gaps.mean(), "balanced_accuracy": 0}
    settings = {"limits": limits, "worst_factor": math.inf, "seeds": 1, "n_jobs": 1}
    result = fs.evaluate(learner, scenario, metrics=[PARITY], **settings)
    outcome, curve = result.outcomes[0], result.over_time()
    score = outcome.summary(PARITY)
    return {
        "drift": drift.__name__.replace("_", " "),
        "learner": kind.__name__,
        "F": truth,
        "error": abs(score.value - truth),
        "width": score.high - score.low,
        "holds": score.low <= truth <= score.high,
        "unfair": outcome.status == "unfair",
        "passed": outcome.status == "passed",
        "spike": curve.value.max() > gaps.max() + 0.1,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=20, help="for each drift and learner")
    parser.add_argument("--first-seed", type=int, default=1_000)
    options = parser.parse_args()
    numbers = range(options.first_seed, options.first_seed + options.trials)
    frame = pd.DataFrame([trial(d, kind, n) for d in DRIFTS for kind in LEARNERS for n in numbers])
    for keys in (["drift", "learner"], "drift", "learner"):
        means = frame.groupby(keys, sort=False).mean(numeric_only=True)
        print(means.to_markdown(floatfmt=".3f"), end="\n\n")


if __name__ == "__main__":
    main()
