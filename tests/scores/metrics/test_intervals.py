import numpy as np
import pytest
from scipy import stats

from fairstream_eval.scores.metrics.intervals import Estimate, Evidence, interval, t_quantile


def runs(values, error):
    return [Evidence(Estimate(value, error), Estimate(value, error)) for value in values]


@pytest.mark.parametrize("degrees", [1, 2, 9, 200])
@pytest.mark.parametrize("tail", [0.025, 0.003])
def test_t_quantiles_agree_with_scipy(tail, degrees):
    assert t_quantile(tail, degrees) == pytest.approx(stats.t.isf(tail, degrees), rel=1e-3)


def test_only_independent_seeds_narrow_the_interval():
    same = runs([0.5] * 4, 0.1)
    assert interval(same, 0.5) == pytest.approx((0.402, 0.598), abs=1e-3)
    assert interval(same, 0.5, independent=False) == interval(same[:1], 0.5)


@pytest.mark.parametrize(("spread", "stated"), [(0, 0.95), (0.02, 0.90), (0.1, 0.93)])
def test_three_seeds_hold_a_learners_mean_as_often_as_the_docs_state(spread, stated):
    draws = np.random.default_rng(0).normal(0.5, np.hypot(spread, 0.01), (3000, 3))
    intervals = [interval(runs(values, 0.01), values.mean()) for values in draws]
    assert np.mean([low <= 0.5 <= high for low, high in intervals]) >= stated
