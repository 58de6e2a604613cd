import math

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.comparison.frames import recovery
from tests.learners.small import Rule, switch


class Shaken(Rule):
    """Shuts out group B for a while after the first change, and for good after the third."""

    row = 0

    def predict_one(self, x):
        shaken = 200 <= self.row < 260 or self.row >= 600
        return x["experience"] > 3 and not (shaken and x["group"] == "B")

    def learn_one(self, x, y):
        self.row += 1


def outcomes(**settings):
    settings |= {"seeds": 1, "metrics": ["demographic_parity", "impact_ratio"], "n_jobs": 1}
    return fs.evaluate(Shaken, switch(200, 200, 200, 200), **settings).outcomes


def test_each_change_has_its_peak_and_the_rows_until_it_is_over():
    found = outcomes()
    frame = recovery(found)
    assert frame.change.tolist() == [200, 400, 600]
    assert frame.rows.tolist() == [60, 0, math.inf]
    assert frame.recovered.tolist() == [True, True, False]
    assert frame.peak.tolist() == pytest.approx([0.58, 0, 0.58], abs=0.05)
    assert recovery(found, limit=0.7).rows.tolist() == [0, 0, 0]
    assert recovery(found, "impact_ratio", 0.8).peak.tolist() == pytest.approx([0, 1, 0], abs=0.01)
    with pytest.raises(fs.InputError, match="no limit"):
        recovery(found, "impact_ratio")


@pytest.mark.parametrize(("lead", "rows"), [(0, 0), (0.2, math.inf)])
def test_the_noise_of_a_small_table_is_no_peak_and_no_recovery(lead, rows):
    class Steady(Rule):
        def predict_one(self, x):
            return x["test"] < 0.4 + lead * x["group"]

    keys = {"sensitive": "group", "target": "y", "positive": 1, "changepoints": [1_000]}
    for seed in range(3):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(random.integers(0, 2, (2_500, 2)), columns=["group", "y"])
        scenario = fs.parse_scenario({"data": frame.assign(test=random.random(2_500)), **keys})
        found = fs.evaluate(Steady, scenario, metrics=["demographic_parity"], n_jobs=1).recovery()
        assert found.rows.tolist() == [rows]
        assert found.peak[0] == pytest.approx(lead, abs=0.08)


def test_it_needs_probes():
    with pytest.raises(fs.InputError, match="probe=False"):
        recovery(outcomes(probe=False))


def test_a_spell_within_the_limit_before_a_relapse_is_no_recovery():
    class Relapsing(Shaken):
        def predict_one(self, x):
            bar = 9 if 200 <= self.row < 300 else 5 if self.row >= 900 else 3
            return x["experience"] > (bar if x["group"] == "B" else 3)

    assert fs.evaluate(Relapsing, switch(200, 800), seeds=1).recovery().rows.tolist() == [math.inf]


def test_a_gradual_change_counts_from_its_first_row():
    class Early(Shaken):
        def predict_one(self, x):
            return x["experience"] > 3 and not (3_000 <= self.row < 4_500 and x["group"] == "B")

    outcome = fs.evaluate(Early, "gradual-switch", seeds=1).outcomes
    ((change, rows),) = recovery(outcome)[["change", "rows"]].to_numpy()
    assert (change, rows) == (3_000, pytest.approx(1_500, abs=250))
    assert outcome[0].summary("balanced_accuracy").value > 0.5
