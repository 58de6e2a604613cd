"""What the statistics should do and do not yet. Each fails strictly, so a gain is noticed."""

import numpy as np
import pytest

import fairstream_eval as fs
from fairstream_eval.scores.metrics.intervals import interval
from tests.scores.metrics.test_intervals import runs
from tests.scores.test_ordered_logs import finding, levelled, quota_in_turns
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


@shortfall("a rate of 3.5% leaves too little room: 11 of these 200 draws are called unfair")
def test_a_few_hundred_draws_at_the_limit_stay_within_five_percent():
    statuses = [verdict(np.full(3000, 0.1), [seed]).status for seed in range(200)]
    assert statuses.count("unfair") <= 10


@shortfall("the scores between the two thresholds look like a time at which one group is shut out")
def test_a_threshold_for_each_group_makes_no_gap_in_a_log_that_is_sorted_by_score():
    trace = fs.read_log(levelled().sort_values("score"), prediction="p", group="sex")
    assert finding(trace).status == "inconclusive"


@shortfall("the last round is not consulted, so this quota only blocks a pass")
def test_a_quota_is_unfair_although_the_groups_take_turns():
    assert quota_in_turns().status == "unfair"
