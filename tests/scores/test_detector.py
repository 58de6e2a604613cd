import sys

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from tests.learners.small import switch


def drifting(rates, seed=0):
    rng = np.random.default_rng(seed)
    return np.c_[rng.random(len(rates)) < 0.4, rng.random(len(rates)) < rates].astype(float)


@pytest.fixture
def ruptures():
    return pytest.importorskip("ruptures")


@pytest.mark.parametrize("seed", range(4))
def test_a_given_count_costs_what_the_exact_optimum_does(ruptures, seed):
    signal = drifting(np.repeat([0.8, 0.4, 0.7, 0.3], [410, 333, 520, 237]), seed)
    exact = ruptures.KernelCPD("rbf", params={"gamma": 1.0}).fit(signal).predict(n_bkps=3)
    cost = ruptures.costs.CostRbf(gamma=1.0).fit(signal)
    found = [*fs.detect_changepoints(signal, n_changepoints=3), len(signal)]
    assert cost.sum_of_costs(found) == pytest.approx(cost.sum_of_costs(exact), abs=0.05)


@pytest.mark.parametrize("rates", [[0.8], [0.8, 0.3], [0.8, 0.3, 0.8, 0.3]])
def test_the_slope_heuristic_counts_as_it_does_on_exact_costs(ruptures, rates):
    signal = drifting(np.repeat(rates, 1600 // len(rates)))
    exact = fs.detect_changepoints(signal, exact=True)
    assert len(exact) == len(rates) - 1
    assert fs.detect_changepoints(signal) == pytest.approx(exact, abs=3)


def test_continuous_columns_are_searched_exactly(ruptures):
    signal = np.random.default_rng(0).normal(size=(900, 2)) + 3 * (np.arange(900) >= 321)[:, None]
    assert fs.detect_changepoints(signal) == [321]


def test_only_continuous_columns_need_ruptures(monkeypatch):
    monkeypatch.setitem(sys.modules, "ruptures", None)
    assert fs.detect_changepoints(np.repeat([0, 1], 50)) == [50]
    with pytest.raises(fs.InputError, match="ruptures"):
        fs.detect_changepoints(np.linspace(0, 1, 100))


def test_stationary_streams_have_no_change_points():
    found = [fs.detect_changepoints(drifting(np.full(5000, 0.3), seed)) for seed in range(100)]
    assert sum(map(bool, found)) <= 5


@pytest.mark.parametrize("length", [200, 2000])
def test_a_short_burst_in_a_long_stream_is_found(length):
    rates = np.full(1_000_000, 0.2)
    rates[:300_123], rates[654_321 : 654_321 + length] = 0.3, 0.95
    first, *burst = fs.detect_changepoints(drifting(rates))
    assert first == pytest.approx(300_123, abs=500)
    assert burst == pytest.approx([654_321, 654_321 + length], abs=10)


@pytest.mark.parametrize("signal", [np.zeros((1000, 2)), [1], [[0, 1], [1, 0], [1, 1]]])
def test_constant_and_very_short_input_has_none(signal):
    assert fs.detect_changepoints(signal) == []


@pytest.mark.parametrize("n_rows", [100, 1_000])
def test_an_alternating_signal_has_none(n_rows):
    assert fs.detect_changepoints(np.arange(n_rows) % 2) == []


def test_text_columns_are_unordered_categories():
    frame = pd.DataFrame({"place": ["x", "y"] * 100 + ["z"] * 77, "size": 3})
    assert fs.detect_changepoints(frame, n_changepoints=1) == [200]


@pytest.mark.parametrize(
    ("signal", "options", "message"),
    [
        ([], {}, "empty"),
        ([0, 1, np.nan], {}, "missing value in row 2"),
        (np.zeros((2, 100)), {}, "transposed"),
        (np.ma.masked_equal([0, 1, 2], 1), {}, "missing value in row 1"),
        ([0, np.inf, 1], {}, "infinite value in row 1"),
        (np.zeros((4, 2, 2)), {}, "rows x columns"),
        ([0, 1] * 3, {"n_changepoints": 3}, "from 0 to 2"),
        ([0, 1] * 3, {"alpha": 0}, "positive"),
        (np.zeros(200_001), {"exact": True}, "at most 200,000 rows"),
    ],
)
def test_bad_input_names_its_cause(signal, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.detect_changepoints(signal, **options)


def test_a_weak_change_among_many_categories_is_found_as_exact_search_finds_it(ruptures):
    signal = switch(1000, 1000).generate(0).features[["group", "training"]]
    assert fs.detect_changepoints(signal) == fs.detect_changepoints(signal, exact=True) != []
