"""A run is repeatable, and writes into nothing that the user holds."""

import threading
from types import SimpleNamespace

import pytest
from river import feature_extraction, linear_model, preprocessing, tree

from fairstream_eval.learners import AdaptiveParity, load_learner
from tests.learners.small import SHORT, Rule, run_unprobed

CONFIG = SimpleNamespace(seed=None)


class Configured(Rule):
    def __init__(self):
        self.config, self.lock = CONFIG, threading.Lock()


def test_a_shared_configuration_keeps_its_seed_of_none():
    learner = load_learner(Configured)
    assert [learner.build(SHORT.schema, seed).model.config.seed for seed in (3, 4)] == [3, 4]
    assert CONFIG.seed is None


def test_a_model_that_a_function_hands_out_is_not_trained():
    scorer = tree.HoeffdingTreeClassifier(nominal_attributes=list(SHORT.schema.nominal))
    run_unprobed(lambda: scorer)
    run_unprobed(lambda: AdaptiveParity(scorer, sensitive="group"))
    assert not scorer.classes


def test_a_lambda_in_an_instance_follows_the_copy():
    class Counting(Rule):
        def __init__(self):
            self.seen = 0
            self.predict_one = lambda x: self.seen > 100

        def learn_one(self, x, y):
            self.seen += 1

    model = Counting()
    assert run_unprobed(model).predictions.sum() == 199
    assert model.seen == 0


@pytest.mark.parametrize("as_instance", [False, True])
@pytest.mark.parametrize(
    "transformer",
    [lambda: preprocessing.FeatureHasher(4), lambda: feature_extraction.RBFSampler(n_components=2)],
    ids=["FeatureHasher", "RBFSampler"],
)
def test_a_transformer_that_draws_in_its_constructor_follows_the_seed(transformer, as_instance):
    def make():
        return transformer() | linear_model.LogisticRegression()

    first, second = (
        run_unprobed(make() if as_instance else make).predictions.tolist() for _ in range(2)
    )
    assert first == second


def test_a_fitted_pipeline_keeps_the_hashes_that_it_learnt_on():
    model = preprocessing.FeatureHasher(64) | linear_model.LogisticRegression()
    rows = list(SHORT.generate(1))
    for x, y in rows:
        model.learn_one(x, y)
    copy, x = load_learner(model).build(SHORT.schema, 0).model, rows[0][0]
    assert copy.predict_proba_one(x) == model.predict_proba_one(x)
