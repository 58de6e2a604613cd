import pytest

from fairstream_eval.learners import load_learner
from tests.learners.small import balanced_accuracy, gap, run, switch


class Steps:
    """Three scores only, all far from one half."""

    def predict_proba_one(self, x):
        return {True: x["training"] // 4 * 1e-6}

    def learn_one(self, x, y):
        pass


@pytest.mark.parametrize("params", [{}, {"classifier": Steps()}], ids=["default", "tied scores"])
def test_it_is_fair_and_useful_on_both_sides_of_a_switch(params):
    trace = run(load_learner("adaptive-parity", params=params), switch(4_000, 4_000))
    assert abs(gap(trace, slice(4_000))) < 0.03
    assert abs(gap(trace, slice(4_000, None))) < 0.03
    assert balanced_accuracy(trace) > 0.65
