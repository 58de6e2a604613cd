from dataclasses import replace

import numpy as np
import pytest

import fairstream_eval as fs
from tests.simulated import DP, card, simulate

ANY_ACCURACY = fs.Limits(balanced_accuracy=0)


def verdict(gaps, seeds=(0,), limits=ANY_ACCURACY, **options):
    return fs.judge([card(simulate(gaps, seed, **options)) for seed in seeds], limits)


@pytest.mark.parametrize(("gap", "status"), [(0, "passed"), (0.1, "inconclusive"), (0.2, "unfair")])
def test_three_verdicts(gap, status):
    assert verdict(np.repeat([gap, -gap], 2500)).status == status


def test_a_learner_at_the_limit_is_rarely_called_either_way():
    statuses = [verdict(np.full(3000, 0.1), [seed]).status for seed in range(200)]
    for wrong in ("passed", "unfair"):
        assert statuses.count(wrong) <= 10


def test_more_seeds_settle_what_one_cannot():
    gaps = np.full(5000, 0.12)
    assert verdict(gaps[:2000]).status == "inconclusive"
    assert "To settle it" in verdict(gaps[:2000]).findings[0].advice
    assert verdict(gaps, range(12)).status == "unfair"


@pytest.mark.parametrize("share", [0.4, 0.01])
def test_advice_leaves_the_limit_alone_and_serves_a_closed_period(share):
    (finding,) = verdict(np.full(3_000, 0.09), share=share).findings
    assert finding.status == "inconclusive"
    assert "If there can be no more rows" in finding.advice
    assert "a limit of" not in finding.advice


def test_a_learners_run_is_not_held_to_a_pooled_gap_that_it_never_had():
    level = np.repeat([0.2, 0.8], 5_000)
    trace = card(simulate(np.zeros(10_000), share=level, base=level)).trace
    for in_order, status in [(False, "inconclusive"), (True, "passed")]:
        scored = fs.score_trace(replace(trace, in_order=in_order), metrics=[DP])
        assert fs.judge([scored], ANY_ACCURACY).status == status


def test_low_coverage_never_passes():
    (finding,) = verdict(np.zeros(20_000), share=np.repeat([0.5, 0], [14_000, 6000])).findings
    assert finding.score.high < 0.1
    assert (finding.status, "covers 70%" in finding.advice) == ("inconclusive", True)


def test_refusing_everyone_fails_on_accuracy():
    assert verdict(np.zeros(5000), limits=fs.Limits(), base=0).status == "inaccurate"


@pytest.mark.parametrize(
    "limits", [{DP: 10}, {DP: -0.1}, {DP: "0.1"}, {DP: np.nan}, {"parity": 0.1}]
)
def test_bad_limits_are_refused(limits):
    with pytest.raises(fs.InputError, match="parity"):
        fs.Limits.of(limits)
