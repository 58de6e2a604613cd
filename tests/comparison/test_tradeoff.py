import math
from dataclasses import replace

import pytest

from fairstream_eval.comparison.frames import tradeoff
from tests.report.outcomes import crashed, make_trace, outcome_of


def timed(learner, gap, seconds, scenario="switch"):
    trace = make_trace([gap], rows=1_000, seconds=seconds)
    metrics = ["demographic_parity", "impact_ratio", "run_time"]
    return outcome_of([trace], learner, scenario, metrics=metrics, segmentations=["adaptive"])


@pytest.mark.parametrize("metric", ["demographic_parity", "impact_ratio"])
def test_the_front_holds_those_that_none_beats_in_both(metric):
    outcomes = [timed("fair", 0, 9), timed("fast", 0.4, 1), timed("neither", 0.4, 2)]
    frame = tradeoff([*outcomes, replace(crashed(), scenario="switch")], metric, "run_time")
    assert list(frame.columns) == ["learner", metric, "run_time", "pareto"]
    assert frame["pareto"].tolist() == [True, True, False, False]
    assert math.isnan(frame[metric][3])


def test_scenarios_are_averaged_unless_one_is_named():
    outcomes = [timed("a", 0, 1), timed("a", 0, 3, "other")]
    assert tradeoff(outcomes, performance="run_time")["run_time"].tolist() == [2]
    assert tradeoff(outcomes, performance="run_time", scenario="other")["run_time"].tolist() == [3]
