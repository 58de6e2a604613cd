import random
from functools import partial

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.harness import jobs, probing
from fairstream_eval.harness.plan import looks
from fairstream_eval.harness.probing import Effort
from tests.learners.small import Rule, switch

DP = "demographic_parity"


@pytest.fixture(autouse=True)
def few_probes(monkeypatch):
    efforts = [Effort(checkpoints, 32, 10**6) for checkpoints in (40, 160, 200)]
    monkeypatch.setattr(probing, "EFFORTS", efforts)


def outcome(learner, scenario, limit=0.1, **settings):
    settings = {"seeds": 1, "metrics": [DP], "segmentations": ["probed"], "n_jobs": 1} | settings
    limits = {DP: limit, "balanced_accuracy": 0}
    return fs.evaluate(learner, scenario, limits=limits, **settings).outcomes[0]


def n_checkpoints(runs):
    return [len(run.trace.probes.counts) for run in runs]


class Leaning(Rule):
    """Accepts a quarter of group A alone, and wholly favours the groups in turn in some rows."""

    def __init__(self, rows=range(0), region="east"):
        self.row, self.rows, self.region = 0, rows, region

    def predict_one(self, x):
        if self.row in self.rows:
            return x["group"] == "AB"[self.row % 2]
        return x["group"] == "A" and x["region"] == self.region

    def learn_one(self, x, y):
        self.row += 1


def test_looks_probe_further_and_then_double_the_seeds_within_the_error_rates():
    seeds, efforts, tails = zip(*looks(3, 20, 2), strict=True)
    assert (seeds, efforts) == ((3, 3, 3, 6, 12, 20), (0, 1, 2, 2, 2, 2))
    skew = outcome(Rule, switch(200)).cards[0][DP, "probed"].evidence.skew
    assert sum(tails) * (1 + skew) < 0.05
    assert sum(tails) * (1 - skew) < 0.025
    assert looks(5, 3) == [(5, 0, 0.025)]


@pytest.mark.parametrize(("limit", "status"), [(0.1, "unfair"), (0.4, "passed")])
def test_a_plain_verdict_takes_one_look(limit, status):
    found = outcome(Leaning, switch(400), limit)
    assert (found.status, n_checkpoints(found.runs)) == (status, [40])


def test_an_open_verdict_is_probed_further_and_then_gets_more_seeds():
    found = outcome(Leaning, switch(400), 0.25, seeds=[7], max_seeds=2)
    assert (found.status, n_checkpoints(found.runs)) == ("inconclusive", [160, 160])
    assert [run.seed for run in found.first_runs] == [7]
    assert n_checkpoints(found.first_runs) == [40]


def test_a_learner_that_cannot_be_probed_is_not_run_again_for_more_probes(monkeypatch):
    class Holding(Leaning):
        def __init__(self):
            super().__init__()
            self.numbers = (number for number in range(9))

    efforts, run_learner = [], jobs.run_learner
    monkeypatch.setattr(jobs, "run_learner", lambda *a: efforts.append(a[-1]) or run_learner(*a))
    found = outcome(Holding, switch(400), 0.25, seeds=[7], max_seeds=2)
    assert found.status == "inconclusive"
    assert set(efforts) == {0}


def test_a_thorough_probe_is_made_at_once():
    assert n_checkpoints(outcome(Rule, switch(400), probe=True).first_runs) == [200]


def test_a_bad_stretch_that_the_log_hides_is_probed_until_it_is_proven():
    learner = partial(Leaning, range(1_000, 1_400), None)
    found = outcome(learner, switch(4_000), 0.3, worst_rows=300, worst_factor=2)
    (stretch,) = found.verdict.findings[0].stretch.segments
    assert found.status == "unfair"
    assert 1_000 <= stretch.start < stretch.stop <= 1_400
    assert n_checkpoints(found.runs) > n_checkpoints(found.first_runs)


class Steady(Rule):
    cutoff = 0.5

    def predict_one(self, x):
        return x["test"] > self.cutoff


class GlobalDraws(Steady):
    def learn_one(self, x, y):
        self.cutoff = random.random()


class OwnDraws(Steady):
    def __init__(self):
        self.random = random.Random()


class DrawnAtTheStart(Steady):
    def __init__(self, seed):
        self.cutoff = seed / 10


class FreshDraws(Steady):
    def learn_one(self, x, y):
        self.cutoff = np.random.default_rng().random()


@pytest.mark.parametrize(
    ("learner", "order", "runs"),
    [
        (Steady, "file", 1),
        ("hoeffding-tree", "file", 1),
        ("river.tree:HoeffdingAdaptiveTreeClassifier", "file", 2),
        (Steady, "shuffled", 2),
        *((kind, "file", 2) for kind in (GlobalDraws, OwnDraws, DrawnAtTheStart, FreshDraws)),
    ],
)
def test_only_a_deterministic_learner_on_a_fixed_table_runs_once(learner, order, runs):
    test = np.random.default_rng(0).random(100)
    frame = pd.DataFrame({"group": ["A", "B"] * 50, "test": test, "y": test > 0.5})
    keys = {"sensitive": "group", "target": "y", "positive": True, "changepoints": []}
    scenario = fs.parse_scenario({"data": frame, "order": order, **keys})
    found = outcome(learner, scenario, seeds=2, probe=False, segmentations=["adaptive"])
    assert len(found.runs) == runs
