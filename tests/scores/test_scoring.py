import gc
import math
import weakref
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from scipy.stats import binomtest

import fairstream_eval as fs
from tests.simulated import DP, cell, simulate

ORACLES = {
    DP: fairlearn.demographic_parity_difference,
    "disparate_impact": lambda *log, **groups: (
        1 - fairlearn.demographic_parity_ratio(*log, **groups)
    ),
    "equal_opportunity": fairlearn.true_positive_rate_difference,
    "equal_fpr": fairlearn.false_positive_rate_difference,
    "equalized_odds": fairlearn.equalized_odds_difference,
}


def tiny(y, p, s, **options):
    return fs.score(y_true=y, y_pred=p, sensitive_features=list(s), **options)


@pytest.mark.parametrize("groups", [2, 4])
@pytest.mark.parametrize("metric", ORACLES)
def test_segmented_scores_agree_with_fairlearn(metric, groups):
    rng = np.random.default_rng(groups)
    y, p, s = rng.integers(2, size=900), rng.integers(2, size=900), rng.integers(groups, size=900)
    expected = sum(
        (b - a) / 900 * ORACLES[metric](y[a:b], p[a:b], sensitive_features=s[a:b])
        for a, b in pairwise([0, 130, 640, 900])
    )
    assert tiny(y, p, s, changepoints=[130, 640])[metric, "ideal"].value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "p", "s", "expected"),
    [
        ([1, 0, 0, 0], [1, 0, 0, 0], "aabb", {"equal_opportunity": math.nan, "equal_fpr": 0}),
        ([1, 0, 0, 0], [1, 0, 0, 0], "aabb", {"equalized_odds": math.nan}),
        ([1, 0, 1, 0], [1, 0, 0, 1], "aaaa", dict.fromkeys(ORACLES, math.nan)),
        ([1, 0, 1, 0], [0, 0, 0, 0], "aabb", {DP: 0, "disparate_impact": math.nan}),
        ([1, 0, 1, 0], [1, 0, 0, 1], "aabb", {"equalized_odds": 1}),
        ([1, 1, 1, 0], [1, 1, 0, 0], "aabb", {"accuracy": 0.75, "balanced_accuracy": 5 / 6}),
    ],
)
def test_edge_cases(y, p, s, expected):
    card = tiny(y, p, s)
    found = {metric: card[metric, "full"].value for metric in expected}
    assert found == pytest.approx(expected, nan_ok=True)


def test_a_protected_group_stands_against_everyone_else():
    card = tiny([1] * 6, [1, 1, 1, 0, 0, 0], "aabbcc", protected="a")
    assert card[DP, "full"].segments[0].rates == {"a": 1, "everyone else": 0.25}
    assert card["disparate_impact", "full"].value == 3


def test_a_zero_reference_rate_is_infinite_and_not_left_out():
    found = tiny([1] * 4, [1, 0, 1, 1], "abab", protected="a", changepoints=[2])
    assert found["disparate_impact", "ideal"].value == math.inf
    assert found["disparate_impact", "ideal"].coverage == 1


def test_an_undefined_segment_is_left_out_and_lowers_the_coverage():
    found = tiny([1] * 5, [1, 0, 1, 1, 0], "abaaa", changepoints=[2])[DP, "ideal"]
    assert (found.value, found.coverage) == (1, 0.4)


def test_a_segment_tells_its_rows_counts_rates_and_signed_gap():
    first, second = tiny([1, 0, 1, 0], [1, 0, 0, 1], "abab", changepoints=[2])[DP, "ideal"].segments
    assert (first.start, first.stop, first.gap, first.lower) == (0, 2, 1, "b")
    assert (second.rows, second.gap, second.higher) == (2, -1, "b")
    assert second.counts["b"] == {"tn": 0, "fp": 1, "fn": 0, "tp": 0}


@pytest.mark.parametrize(
    ("window", "overlap", "expected"),
    [
        (3, 0, [(0, 3), (3, 6), (6, 10)]),
        (4, 2, [(0, 4), (2, 6), (4, 8), (6, 10)]),
        (4, 0.25, [(0, 4), (3, 7), (6, 10)]),
        (50, 0, [(0, 10)]),
    ],
)
def test_leftover_rows_join_the_last_window(window, overlap, expected):
    found = cell(simulate(np.zeros(10)), segmentation="window", window=window, overlap=overlap)
    assert [(segment.start, segment.stop) for segment in found.segments] == expected


def test_ambiguous_input_is_refused():
    with pytest.raises(fs.InputError, match="ambiguous"):
        tiny([1] * 3, [1] * 3, "FfM", protected="F")
    with pytest.raises(fs.InputError, match="y_true and watch have different indexes"):
        tiny(pd.Series([1, 0]), [1, 1], "ab", watch=pd.Series([1, 0])[::-1])


def test_ideal_needs_the_true_change_points():
    log = simulate(np.zeros(100))
    frame = fs.score(**log).to_frame()
    assert list(frame) == ["metric", "segmentation", "value", "low", "high", "coverage"]
    assert set(frame.segmentation) == {"full", "window", "detected", "adaptive", "worst"}
    with pytest.raises(fs.InputError, match="needs the true changepoints"):
        cell(log, segmentation="ideal")
    with pytest.raises(KeyError, match="was not scored"):
        fs.score(**log)[DP, "ideal"]


def test_the_detector_watches_what_it_is_told_to():
    log = simulate(np.repeat([0.6, -0.6], 2000))
    assert cell(log, segmentation="detected").changepoints == []
    (found,) = cell(log, segmentation="detected", watch=["group", "prediction"]).changepoints
    assert abs(found - 2000) < 30
    assert cell(log, segmentation="detected", watch=np.arange(4000) >= 77).changepoints == [77]


@pytest.mark.parametrize("metric", ORACLES)
def test_the_noise_floor_is_what_fair_models_score(metric):
    cells = [cell(simulate(np.zeros(5000), s), metric, "window", window=500) for s in range(40)]
    assert cells[0].noise_floor == pytest.approx(np.mean([c.value for c in cells]), rel=0.12)


def test_the_full_interval_is_the_usual_one_for_two_rates():
    found = cell(simulate(np.full(5000, 0.2)), segmentation="full")
    (segment,) = found.segments
    variance = sum(r * (1 - r) / sum(segment.counts[g].values()) for g, r in segment.rates.items())
    margin = 1.96 * math.sqrt(variance)
    assert found.high == pytest.approx(found.value + margin, abs=1e-4)
    # The lower end is Newcombe's, which also holds for a group of a few rows.
    own, other = (
        binomtest(round(segment.rates[g] * n), n).proportion_ci(method="wilson")
        for g, n in segment.sizes.items()
    )
    margin = math.hypot(segment.rates["a"] - own.low, other.high - segment.rates["b"])
    assert found.low == pytest.approx(found.value - margin, abs=1e-6)


def test_weighted_values_agree_with_fairlearn():
    rng = np.random.default_rng(0)
    y, p, s, w = *rng.integers(2, size=(2, 900)), rng.integers(3, size=900), rng.lognormal(size=900)
    card = tiny(y, p, s, weights=w)
    for metric, oracle in ORACLES.items():
        expected = oracle(y, p, sensitive_features=s, sample_weight=w)
        assert card[metric, "full"].value == pytest.approx(expected)


@pytest.mark.parametrize("segmentation", ["full", "adaptive", "worst"])
def test_only_the_weights_proportions_matter_and_uneven_ones_widen_the_interval(segmentation):
    log, uneven = simulate(np.full(4000, 0.2)), np.random.default_rng(1).lognormal(size=4000)

    def width(**weights):
        found = cell(log, segmentation=segmentation, **weights)
        return found.high - found.low

    assert width(weights=np.full(4000, 1e3)) == pytest.approx(width(), rel=0.01)
    assert width(weights=uneven) == pytest.approx(width(weights=uneven / 1e3), rel=1e-6)
    assert width(weights=uneven) > 1.3 * width()


def test_parity_uses_all_rows_and_error_rates_the_labelled_ones():
    card = tiny([1, None, 1, None, 1, 1], [1, 0, 1, 0, 1, 0], "aaaabb")
    assert (card[DP, "full"].value, card[DP, "full"].coverage) == (0, 1)
    found = card["equal_opportunity", "full"]
    assert (found.value, found.coverage) == pytest.approx((0.5, 4 / 6))


@pytest.mark.parametrize(
    ("period", "lengths"),
    [("week", [3, 7, 7, 7, 7, 7, 2]), ("month", [3, 31, 6]), ("quarter", [3, 37])],
)
def test_windows_follow_the_calendar(period, lengths):
    days = pd.date_range("2023-12-29", periods=40)  # from a Friday
    found = cell(simulate(np.zeros(40)), segmentation="window", window=period, time=days)
    assert [segment.rows for segment in found.segments] == lengths


def test_windows_that_cannot_be_made_are_refused():
    log = simulate(np.zeros(100_000)) | {"sensitive_features": np.arange(100_000) % 50}
    with pytest.raises(fs.InputError, match="limit for 50 groups is 80,000"):
        cell(log, segmentation="window", window=1)
    with pytest.raises(fs.InputError, match="needs each row's date"):
        cell(log, segmentation="window", window="month")


@pytest.mark.parametrize(("harmful", "harmed"), [(None, None), (False, "b"), (True, "a")])
def test_harm_is_named_only_when_the_good_outcome_is_known(harmful, harmed):
    card = tiny(
        [1, 0, 1, 1], [1, 1, 1, 0], "aabb", harmful=harmful, metrics=[DP, "predictive_parity"]
    )
    assert card[DP, "full"].segments[0].harmed == harmed
    assert card["predictive_parity", "full"].segments[0].harmed is None


def test_a_noise_floor_is_within_what_the_metric_can_be():
    card = tiny([1] * 40, [1] + [0] * 39, range(40), metrics=[DP, "disparate_impact"])
    assert all(0 <= each.noise_floor <= 1 for each in card if each.coverage)


def test_a_log_is_freed_with_its_scorecard_without_waiting_for_a_collection():
    columns = np.random.default_rng(0).integers(0, 2, (3, 2_000))
    gc.disable()
    try:
        card = fs.score(
            y_pred=columns[0],
            sensitive_features=columns[1],
            subgroups={"region": columns[2]},
            ids=np.arange(2_000) // 2,
        )
        trace = weakref.ref(card.trace)
        del card
        assert trace() is None
    finally:
        gc.enable()
