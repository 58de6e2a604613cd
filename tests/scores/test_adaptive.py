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


@pytest.mark.parametrize(("n_rows", "period"), [(60_000, 2_000), (60_000, 700), (1_000_000, 3_000)])
def test_many_flips_do_not_cancel(n_rows, period):
    found = cell(simulate(np.where(np.arange(n_rows) // period % 2, 0.3, -0.3)))
    assert found.low > 0.15
    assert found.value == pytest.approx(0.3, abs=0.05)
    assert found.high > 0.3


def test_its_stretches_are_long_and_have_the_rates_that_a_reader_counts():
    log = simulate(0.4 * np.sin(np.arange(20_000) / 400), share=np.repeat([0.2, 0.6] * 5, 2_000))
    days = np.arange(20_000) // 70
    segments = cell(log, time=days).segments
    assert len(segments) > 10
    for part in segments:
        rows = (days >= days[part.start]) & (days <= days[part.stop - 1])
        assert part.rows == rows.sum() >= 500
        for group, rate in part.rates.items():
            assert rate == pytest.approx(
                log["y_pred"][rows & (log["sensitive_features"] == group)].mean()
            )


@pytest.mark.parametrize("metric", ["demographic_parity", "impact_ratio", "disparate_impact"])
def test_a_small_gap_that_plain_counts_prove_is_not_corrected_away(metric):
    base = np.repeat([0.3, 0.5, 0.35, 0.6, 0.45, 0.3], 1_200)
    for seed in range(6):
        log = simulate(np.full(7_200, -0.045), seed, share=0.2, base=base)
        if cell(log, segmentation="full").low > 0.01:
            whole = cell(log, metric, "full").value
            assert cell(log, metric).value == pytest.approx(whole, abs=0.03)
            return
    pytest.fail("no log proved its gap")


def test_groups_that_are_far_apart_in_a_log_sorted_by_decision_keep_their_figure():
    log = simulate(np.full(10_000, 0.3))
    ranked = {
        name: column[np.argsort(log["y_pred"], kind="stable")] for name, column in log.items()
    }
    assert cell(ranked).value == pytest.approx(cell(log, segmentation="full").value, abs=0.01)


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
