import numpy as np
import pytest
from river import base, linear_model, stream
from sklearn.linear_model import SGDClassifier

from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.learners import load_learner
from tests.learners.small import SHORT, Rule


def fed(source, **options):
    feeder = Feeder(load_learner(source).build(SHORT.schema, 0), SHORT.generate(0), **options)
    feeder.feed_until(300)
    return feeder


@pytest.mark.parametrize("source", [linear_model.LogisticRegression, SGDClassifier("log_loss")])
def test_probabilities_belong_to_the_predictions_and_do_not_change_them(source):
    plain, kept = fed(source), fed(source, keep_probabilities=True)
    assert plain.probabilities is None
    assert kept.predictions.tolist() == plain.predictions.tolist()
    assert (kept.probabilities[100:] > 0.5).tolist() == kept.predictions[100:].tolist()


class RiverRule(Rule, base.Classifier):
    pass


@pytest.mark.parametrize("source", [Rule, RiverRule, SGDClassifier])
def test_a_model_without_probabilities_has_nan_for_each_row(source):
    assert np.isnan(fed(source, keep_probabilities=True).probabilities).sum() == 300


def test_answering_takes_one_call_for_a_table_and_stops_with_the_rows():
    class Counting:
        calls = 0

        def predict(self, X):
            self.calls += 1
            return X["training"] > 5

    model = load_learner(Counting).build(SHORT.schema, 0)
    feeder = Feeder(model, SHORT.generate(0))
    feeder.feed_until(1_000, learn=False)
    assert feeder.predictions.tolist() == fed(Rule).predictions.tolist()
    assert model.model.calls == 1


def test_a_pause_does_not_change_a_model_that_answers_by_the_whole_chunk():
    class BetterHalf:
        def predict(self, X):
            return X["experience"].rank(method="first") > len(X) / 2

    paused = Feeder(load_learner(BetterHalf).build(SHORT.schema, 0), SHORT.generate(0))
    for row in (7, 130, 131, 300):
        paused.feed_until(row)
        assert len(paused.predictions) == row
    assert paused.predictions.tolist() == fed(BetterHalf).predictions.tolist()


def test_a_label_delay_of_three_is_rivers_delay_of_four():
    class Counting:
        def __init__(self):
            self.calls = []

        def predict_one(self, x):
            self.calls.append("predict")

        def learn_one(self, x, y):
            self.calls.append("learn")

    calls = fed(Counting, label_delay=3).model.model.calls
    steps = stream.simulate_qa(SHORT.generate(0), moment=None, delay=4)
    assert calls == ["predict" if y is None else "learn" for _, _, y in steps][: len(calls)]


class Steering(Rule):
    def __init__(self):
        self.bars = {"A": 4.0, "B": 4.0}

    def predict_proba_one(self, x):
        accepted = x["experience"] > self.bars[x["group"]]
        self.bars[x["group"]] += 0.3 * (accepted - 0.5)
        return {True: 0.9 * accepted, False: 1 - 0.9 * accepted}

    def predict_one(self, x):
        return self.predict_proba_one(x)[True] > 0.5


@pytest.mark.parametrize("on_class", [False, True])
def test_asking_for_a_probability_does_not_steer_the_learner(on_class):
    def learner():
        shared = {"bars": Steering().bars, "__init__": object.__init__} if on_class else {}
        return type("Own", (Steering,), {**shared, "__module__": __name__})

    plain, kept = fed(learner()), fed(learner(), keep_probabilities=True)
    assert kept.predictions.tolist() == plain.predictions.tolist()
    assert (kept.probabilities > 0.5).tolist() == plain.predictions.tolist()
