"""How often `compare`'s interval on one table holds the true difference.

Each trial draws a fresh table, on which fixed rules are compared. Their true scores come from two
million rows of the same population. Run it as `python -m benchmarks.paired_blocks [TRIALS]`.
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd

import fairstream_eval as fs

ROWS = 3_000
METRICS = ["demographic_parity", "equal_opportunity", "balanced_accuracy"]
# Each rule's bonus for women. The first is far from fair, and the last is exactly fair.
BONUSES = {"none": 0.0, "small": 0.15, "fair": 0.6}
# For each kind of table: the rows about each person, whether the groups swap, and the order.
TABLES = {
    "steady": (1, False, "file"),
    "groups swap": (1, True, "file"),
    "five rows a person": (5, False, "file"),
    "shuffled, two seeds": (1, False, "shuffled"),
}


class Rule:
    def __init__(self, bonus):
        self.bonus = bonus

    def predict_one(self, x):
        return x["skill"] + self.bonus * x["woman"] > 0.3

    def learn_one(self, x, y):
        pass


def draw(random, rows, repeats, swap):
    woman = random.random(rows // repeats) < 0.4
    ahead = woman == (swap & (np.arange(len(woman)) >= len(woman) // 2))
    skill = random.normal(0.6 * ahead)
    hired = random.normal(skill, 0.7) > 0.3
    columns = {"woman": woman.astype(int), "skill": skill, "hired": hired}
    return pd.DataFrame({name: column.repeat(repeats) for name, column in columns.items()})


def true_scores(bonus, swap):
    frame = draw(np.random.default_rng(0), 2_000_000, 1, swap)
    frame = frame.assign(accepted=Rule(bonus).predict_one(frame), half=frame.index >= 1_000_000)

    def gap(rows):
        rates = rows.groupby(["half", "woman"])["accepted"].mean().unstack()
        return (rates[0] - rates[1]).abs().mean()

    right = (frame["accepted"] == frame["hired"]).groupby(frame["hired"]).mean()
    return dict(zip(METRICS, [gap(frame), gap(frame[frame["hired"]]), right.mean()], strict=True))


def trials(count, repeats, swap, order):
    """Each difference's error, and its interval about the truth, by metric."""
    truth = {name: true_scores(bonus, swap) for name, bonus in BONUSES.items()}
    learners = {name: Rule(bonus) for name, bonus in BONUSES.items()}
    keys = {"sensitive": "woman", "target": "hired", "positive": True, "order": order}
    found = defaultdict(list)
    for trial in range(count):
        table = draw(np.random.default_rng(trial + 1), ROWS, repeats, swap)
        scenario = fs.parse_scenario({"data": table, "changepoints": [ROWS // 2] * swap, **keys})
        seeds = 2 if order == "shuffled" else 1
        options = {"metrics": METRICS, "segmentations": ["adaptive", "probed"], "n_jobs": 1}
        # No verdict is open at this limit, so no run is probed again.
        limits = {"demographic_parity": 1}
        result = fs.evaluate(learners, scenario, seeds=seeds, limits=limits, **options)
        for one in result.compare(against="none"):
            true = truth[one.learner][one.metric] - truth["none"][one.metric]
            found[one.metric].append(np.array([one.difference, one.low, one.high]) - true)
    return found


def main(count=100):
    rows = []
    for name, kind in TABLES.items():
        for metric, found in trials(count, *kind).items():
            error, low, high = np.transpose(found)
            covered, needed = np.mean((low <= 0) & (high >= 0)), np.quantile(abs(error), 0.95)
            rows.append([name, metric, len(found), covered, np.mean(high - low) / 2, needed])
    header = ["table", "metric", "intervals", "coverage", "half width", "95% of errors within"]
    print(fs.TextTable.of(header, rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
