import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairstream_eval as fs
from tests.simulated import cell, simulate

TIME = np.linspace(0, 1, 5000)
GAPS = {
    "fair": 0 * TIME,
    "steady": 0 * TIME + 0.1,
    "flip": np.where(TIME < 0.37, 0.15, -0.15),
    "burst": 0.4 * (abs(TIME - 0.6) < 0.04),
    "wave": 0.25 * np.sin(11 * TIME),
}


@pytest.mark.parametrize("kind", GAPS)
def test_the_estimate_is_close_and_its_interval_holds_the_truth(kind):
    truth = abs(GAPS[kind]).mean()
    cells = [cell(simulate(GAPS[kind], seed)) for seed in range(60)]
    assert np.mean([abs(each.value - truth) for each in cells]) < 0.018
    assert np.mean([each.low <= truth <= each.high for each in cells]) >= 0.93
    assert np.mean([each.high - each.low for each in cells]) < 0.099


def test_it_finds_a_flip_in_the_model_alone():
    found = cell(simulate(np.repeat([0.3, -0.3], [12_345, 7_655])))
    assert found.changepoints == pytest.approx([12_345], abs=50)
    assert [segment.lower for segment in found.segments] == ["b", "a"]
    assert found.resolution < 2_500


@pytest.mark.parametrize("period", [2_000, 500, 100])
def test_rapid_flips_do_not_cancel(period):
    found = cell(simulate(np.where(np.arange(60_000) // period % 2, 0.3, -0.3)))
    assert found.low > 0.15
    assert found.value == pytest.approx(0.3, abs=0.05)
    assert found.high > 0.3


def test_a_gap_that_follows_a_cycle_is_proven_although_no_turn_of_it_is():
    found = cell(simulate(np.where(np.arange(50_000) // 70 % 2, 0.15, -0.15)))
    assert 0.1 < found.low < 0.15 < found.high
    assert "cycle of about 140 rows" in found.explanation


@pytest.mark.parametrize("period", [20, 5])
def test_flips_within_the_shortest_blocks_leave_no_upper_end(period):
    assert cell(simulate(np.where(np.arange(60_000) // period % 2, 0.3, -0.3))).high == 1


def test_a_shift_in_composition_is_no_gap():
    level = np.repeat([0.2, 0.8], 5000)
    log = simulate(np.zeros(10_000), share=level, base=level)
    assert cell(log, segmentation="full").value > 0.3
    assert cell(log).value < 0.02


def test_rows_in_which_a_group_is_absent_are_not_covered():
    log = simulate(np.zeros(6000), share=np.repeat([0.1, 0], 3000))
    assert cell(log).coverage == pytest.approx(0.5, abs=0.02)


def test_a_reference_group_that_is_never_accepted_is_clearly_unfair():
    found = cell(simulate(np.full(2000, 0.4), base=0.2), "disparate_impact", protected="a")
    assert found.value == found.high == math.inf
    assert found.low > 10


def test_a_few_rows_prove_nothing():
    log = {"y_true": [0, 1] * 10, "y_pred": [1] * 20, "sensitive_features": list("aabb") * 5}
    assert cell(log).value == 0
    assert cell(log).high > 0.25


def test_the_groups_names_do_not_matter():
    log = simulate(GAPS["wave"])
    renamed = log | {"sensitive_features": log["sensitive_features"] == "a"}
    ours, theirs = cell(log), cell(renamed)
    assert (ours.value, ours.low, ours.high) == pytest.approx(
        (theirs.value, theirs.low, theirs.high)
    )


@pytest.mark.filterwarnings("error")
@given(
    st.lists(
        st.tuples(
            st.booleans(), st.sampled_from([0, 1, None]), st.integers(0, 2), st.integers(1, 40)
        ),
        min_size=1,
        max_size=25,
    ),
    st.booleans(),
)
def test_any_log_gets_ordered_bounds_or_none(runs, protect):
    y, p, s = zip(*(run[:3] for run in runs for _ in range(run[3])), strict=True)
    card = fs.score(
        y_true=y, y_pred=p, sensitive_features=s, protected=s[0] if protect else None, window=7
    )
    for each in card:
        assert 0 <= each.coverage <= 1
        if each.coverage:
            assert 0 <= each.low <= each.value <= each.high
        else:
            assert np.isnan([each.low, each.value, each.high]).all()
