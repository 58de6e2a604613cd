"""What the statistics should do and do not yet. Each fails strictly, so a gain is noticed."""

import numpy as np
import pytest

import fairstream_eval as fs
from fairstream_eval.scores.metrics.intervals import interval
from tests.harness.test_probing import on_a_reversing_table
from tests.scores.metrics.test_intervals import runs
from tests.scores.test_ordered_logs import export, finding, levelled
from tests.scores.test_verdict import verdict


def shortfall(reason):
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


@shortfall("three seeds that happen to agree hide how much a learner varies")
def test_the_interval_holds_when_a_learner_differs_between_seeds():
    draws = np.random.default_rng(0).normal(0.5, np.hypot(0.05, 0.01), (1000, 3))
    intervals = [interval(runs(values, 0.01), values.mean()) for values in draws]
    assert np.mean([low <= 0.5 <= high for low, high in intervals]) >= 0.93


@shortfall("the slope heuristic finds false changes in very short signals")
def test_a_short_alternating_signal_has_no_change_point():
    assert fs.detect_changepoints([0, 1] * 20) == []


@shortfall("the scores between the two thresholds look like a time at which one group is shut out")
def test_a_threshold_for_each_group_makes_no_gap_in_a_log_that_is_sorted_by_score():
    trace = fs.read_log(levelled().sort_values("score"), prediction="p", group="sex")
    assert finding(trace).status != "unfair"


@shortfall("without times, two periods that are each sorted by decision have no stretch with a gap")
def test_sorting_by_decision_hides_no_change_of_sides():
    log = export(0.3).assign(period=np.arange(12_000) // 6_000)
    log["side"] = (log.sex == "M") ^ (log.period == 0)
    trace = fs.read_log(log.sort_values(["period", "p"]), prediction="p", group="side")
    assert finding(trace).status != "passed"


@shortfall("a gap that changes sides every few rows looks like people who repeat")
def test_a_gap_that_changes_sides_every_five_rows_withholds_the_pass():
    assert not verdict(np.resize(np.repeat([0.3, -0.3], 5), 60_000))


@shortfall("a gap that reverses every 100 rows cancels in the log, and drifted rows prove nothing")
def test_a_table_whose_gap_keeps_reversing_proves_that_gap():
    found = on_a_reversing_table()
    assert 0.1 < found.low < 0.2 < found.high
