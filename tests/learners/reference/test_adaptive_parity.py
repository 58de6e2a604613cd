import pickle

import numpy as np
import pytest

from fairstream_eval.learners import AdaptiveParity, load_learner
from fairstream_eval.learners.reference.adaptive_parity import LogisticScorer
from tests.learners.small import balanced_accuracy, gap, run_unprobed, switch


class Steps:
    """Three scores only, all far from one half."""

    def predict_proba_one(self, x):
        return {True: x["training"] // 4 * 1e-6}

    def learn_one(self, x, y):
        pass


class Inflating:
    """Keeps the order of rows, while its scores grow with every row that it learns."""

    def __init__(self):
        self.seen = 0

    def predict_proba_one(self, x):
        return {True: (x["training"] + x["experience"] / 2 + self.seen / 50) / 100}

    def learn_one(self, x, y):
        self.seen += 1


def true_gaps(model, scenario, checkpoints):
    """The gap of the model itself at each of these rows, on rows that it has never seen."""
    gaps = []
    for row, (x, y) in enumerate(scenario.generate(0)):
        if row in checkpoints:
            sample = scenario.sample(row, 4_000)
            accepted = np.array([model.predict_one(x) for x, _ in sample])
            gaps.append(
                abs(np.subtract(*(accepted[sample.group_codes == g].mean() for g in (0, 1))))
            )
        model.learn_one(x, y)
    return gaps


@pytest.mark.parametrize("params", [{}, {"classifier": Steps()}], ids=["default", "tied scores"])
def test_it_is_fair_and_useful_on_both_sides_of_a_switch(params):
    # It does not steer its log, so it takes 10,000 rows for 0.03 to be three standard errors.
    trace = run_unprobed(load_learner("adaptive-parity", params=params), switch(10_000, 10_000))
    assert abs(gap(trace, slice(10_000))) < 0.03
    assert abs(gap(trace, slice(10_000, None))) < 0.03
    assert balanced_accuracy(trace) > 0.65


@pytest.mark.parametrize("classifier", [None, Inflating()], ids=["default", "moving scores"])
def test_it_is_fair_at_single_rows_and_not_only_on_average(classifier):
    model = AdaptiveParity(classifier, sensitive="group")
    gaps = true_gaps(model, switch(2_000, 2_000), {1_210, 1_610, 1_990, 3_210, 3_610, 3_990})
    assert np.mean(gaps) < 0.04


def test_it_takes_up_old_rows_when_their_state_returns():
    model = AdaptiveParity(sensitive="group")
    for x, y in switch(1_500, 500, 200).generate(0):
        model.learn_one(x, y)
    assert all(700 < len(group.rows) < 1_000 for group in model._groups.values())


def test_predicting_leaves_it_as_it_was_even_on_new_values():
    model = AdaptiveParity(sensitive="group")
    for x, y in switch(100, 100).generate(0):
        model.learn_one(x, y)
    before = pickle.dumps(model)
    model.predict_one({"group": "C", "training": 1e9, "region": "abroad", "new": 0.5})
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (2_000, 1e-3), (-5e9, 1e7)])
def test_the_scorer_needs_no_scale_and_scores_one_row_as_it_does_many(origin, unit):
    numbers = np.random.default_rng(0).normal(size=600)
    scorer = LogisticScorer(ignored=None)
    xs = [{"n": origin + unit * n, "gap": float("nan")} for n in numbers.tolist()]
    rows = [scorer.encode(x, learning=True) for x in xs]
    scorer.learn(rows[:400], (numbers[:400] > 0).tolist())
    scores = scorer.scores(rows)
    assert np.mean((scores[400:] > 0) == (numbers[400:] > 0)) > 0.9
    assert scores.tolist() == [scorer.score(row) for row in rows]


def test_groups_that_do_not_differ_get_one_cut_off():
    random = np.random.default_rng(0)
    model, unequal = AdaptiveParity(sensitive="group"), []
    for row, (skill, luck) in enumerate(random.normal(size=(2_000, 2)).tolist(), 1):
        model.learn_one({"group": row % 2, "skill": skill}, skill + luck > 0)
        if row % 200 == 0:
            ranked_among = [np.median(group.ordered) for group in model._groups.values()]
            own = [np.median(model._scorer.scores(group.rows)) for group in model._groups.values()]
            unequal.append([abs(np.subtract(*each)) for each in (ranked_among, own)])
    together, apart = np.mean(unequal, axis=0)
    assert together < apart / 2
