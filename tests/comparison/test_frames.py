import math
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from tests.learners.small import Rule, switch
from tests.report import outcomes as made
from tests.report.outcomes import crashed, make_trace, outcome_of


class Shaken(Rule):
    """Shuts out group B for a while after the first change, and for good after the third."""

    row = 0

    def predict_one(self, x):
        shaken = 200 <= self.row < 260 or self.row >= 600
        return x["experience"] > 3 and not (shaken and x["group"] == "B")

    def learn_one(self, x, y):
        self.row += 1


def shaken(**settings):
    settings |= {"seeds": 1, "metrics": ["demographic_parity", "impact_ratio"], "n_jobs": 1}
    return fs.evaluate(Shaken, switch(200, 200, 200, 200), **settings)


def test_each_change_has_its_peak_and_the_rows_until_it_is_over():
    found = shaken()
    frame = found.recovery()
    assert frame.change.tolist() == [200, 400, 600]
    assert frame.rows.tolist() == [60, 0, math.inf]
    assert frame.recovered.tolist() == [True, True, False]
    assert frame.peak.tolist() == pytest.approx([0.58, 0, 0.58], abs=0.05)
    assert found.recovery(limit=0.7).rows.tolist() == [0, 0, 0]
    assert found.recovery("impact_ratio", 0.8).peak.tolist() == pytest.approx([0, 1, 0], abs=0.01)
    with pytest.raises(fs.InputError, match="no limit"):
        found.recovery("impact_ratio")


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
        shaken(probe=False).recovery()


def test_a_spell_within_the_limit_before_a_relapse_is_no_recovery():
    class Relapsing(Shaken):
        def predict_one(self, x):
            bar = 9 if 200 <= self.row < 300 else 5 if self.row >= 900 else 3
            return x["experience"] > (bar if x["group"] == "B" else 3)

    result = fs.evaluate(Relapsing, switch(200, 800), seeds=1, n_jobs=1)
    assert result.recovery().rows.tolist() == [math.inf]


def test_a_gradual_change_counts_from_its_first_row():
    class Early(Shaken):
        def predict_one(self, x):
            return x["experience"] > 3 and not (3_000 <= self.row < 4_500 and x["group"] == "B")

    result = fs.evaluate(Early, "gradual-switch", seeds=1, n_jobs=1)
    ((change, rows),) = result.recovery()[["change", "rows"]].to_numpy()
    assert (change, rows) == (3_000, pytest.approx(1_500, abs=250))
    assert result.outcomes[0].summary("balanced_accuracy").value > 0.5


def test_the_true_recovery_is_within_the_resolution():
    def measured(learner=Shaken, **settings):
        options = {"seeds": 1, "metrics": ["demographic_parity"], "n_jobs": 1}
        return fs.evaluate(learner, switch(200, 390), **options, **settings).recovery().iloc[0]

    coarse, fine = measured(limits={"demographic_parity": 0.2}), measured(probe=True)
    assert abs(coarse.rows - 60) <= coarse.resolution
    assert abs(fine.rows - 60) <= fine.resolution < coarse.resolution
    assert 0 < measured(Rule, probe=True).noise < measured(Rule).noise


def test_the_curve_shows_when_the_gap_opens():
    late = outcome_of([make_trace([0, 0.4])], "Late", metrics=["demographic_parity"])
    frame = fs.Result([late, crashed()]).over_time(points=4)
    assert frame["start"].tolist() == [0, 1_000, 2_000, 3_000]
    assert frame["value"].tolist() == pytest.approx([0, 0, 0.4, 0.4], abs=0.05)


def test_opposite_gaps_within_a_stretch_do_not_cancel():
    assert fs.Result([made.switch()]).over_time(points=1)["value"].item() == pytest.approx(
        0.3, abs=0.03
    )


def test_accuracy_is_measured_in_each_stretch():
    traces = [run.trace for run in made.switch().runs]
    right = [(trace.predictions == trace.labels)[2_000:].mean() for trace in traces]
    assert fs.Result([made.switch()]).over_time("accuracy", points=2)["value"][1] == pytest.approx(
        sum(right) / 3
    )


def timed(learner, gap, seconds, scenario="switch"):
    trace = make_trace([gap], rows=1_000, seconds=seconds)
    metrics = ["demographic_parity", "impact_ratio", "run_time"]
    return outcome_of([trace], learner, scenario, metrics=metrics, segmentations=["adaptive"])


@pytest.mark.parametrize("metric", ["demographic_parity", "impact_ratio"])
def test_the_front_holds_those_that_none_beats_in_both(metric):
    outcomes = [timed("fair", 0, 9), timed("fast", 0.4, 1), timed("neither", 0.4, 2)]
    frame = fs.Result([*outcomes, replace(crashed(), scenario="switch")]).tradeoff(
        metric, "run_time"
    )
    assert list(frame.columns) == ["learner", metric, "run_time", "pareto"]
    assert frame["pareto"].tolist() == [True, True, False, False]
    assert math.isnan(frame[metric][3])


def test_scenarios_are_averaged_unless_one_is_named():
    outcomes = [timed("a", 0, 1), timed("a", 0, 3, "other")]
    assert fs.Result(outcomes).tradeoff(performance="run_time")["run_time"].tolist() == [2]
    assert fs.Result(outcomes).tradeoff(performance="run_time", scenario="other")[
        "run_time"
    ].tolist() == [3]


def test_a_learner_that_cannot_be_probed_is_marked_and_leaves_the_others_their_probes():
    class Locked(Rule):
        def __init__(self):
            self.lock = threading.Lock()

    result = fs.evaluate([Locked, Rule], switch(300, 300), seeds=1, n_jobs=1)
    assert result.table().header == ["scenario", "Locked (not probed)", "Rule"]
    assert result.ranks().segmentation == "probed"
    assert result.recovery()["rows"].isna().tolist() == [True, False]
