import numpy as np
import pytest
from river import base, linear_model, stream
from sklearn.linear_model import SGDClassifier

from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.learners import load_learner
from fairstream_eval.scenario import parse_scenario
from fairstream_eval.scores.scoring import score_trace
from tests.learners.small import SHORT, Rule, run, run_unprobed, switch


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


def test_asking_for_a_probability_does_not_steer_the_learner():
    plain, kept = run_unprobed(Steering), run_unprobed(Steering, keep_probabilities=True)
    assert kept.predictions.tolist() == plain.predictions.tolist()
    assert np.isnan(kept.probabilities).all()
    assert any("probabilities are left out" in note for note in kept.notes)


def with_feedback(*rules, n_rows=300):
    return parse_scenario({**switch(n_rows).declaration, "feedback": list(rules)})


class Diary(Rule):
    """Notes after which row each label came."""

    def __init__(self):
        self.rows, self.lessons = 0, []

    def predict_one(self, x):
        self.rows += 1
        return super().predict_one(x)

    def learn_one(self, x, y):
        self.lessons.append((self.rows - 1, x, y))


@pytest.mark.parametrize("label_delay", [0, 4])
def test_a_label_arrives_as_the_decision_on_its_row_allows(label_delay):
    scenario = with_feedback({"decision": "refused", "share": 0}, {"label": False, "delay": 20})
    stream, model = scenario.generate(0), load_learner(Diary).build(scenario.schema, 0)
    Feeder(model, stream, label_delay, delays=stream.delays).feed_until(300)
    due = [(row + label_delay + 20 * (not y), x, y) for row, (x, y) in enumerate(stream)]
    expected = [lesson for lesson in due if lesson[1]["training"] > 5 and lesson[0] < 300]
    assert model.model.lessons == sorted(expected, key=lambda lesson: lesson[0])


def test_uneven_delays_give_the_same_predictions_in_batches_as_row_by_row():
    class RowByRow:
        def __init__(self):
            self.bar, self.chunk = 5, []

        def predict_one(self, x):
            return x["training"] > self.bar

        def learn_one(self, x, y):
            self.chunk.append(x["experience"])
            if len(self.chunk) == 20:
                self.bar, self.chunk = sum(self.chunk) % 8, []

    class InBatches:
        bar, n_features_in_, feature_names_in_ = 5, 2, ("training", "experience")

        def predict(self, X):
            return X["training"] > self.bar

        def partial_fit(self, X, y):
            self.bar = X["experience"].sum() % 8

    rules = {"decision": "refused", "share": 0.3}, {"label": False, "delay": 30}
    scenario = with_feedback(*rules, n_rows=600)
    batched = run(load_learner(InBatches, chunk_size=20), scenario)
    single = run(RowByRow, scenario)
    assert batched.predictions.tolist() == single.predictions.tolist()
    assert batched.probes
    assert single.probes


def test_probes_give_the_true_equal_opportunity_under_selective_labels():
    hidden = with_feedback({"decision": "refused", "share": 0}, n_rows=2_000)
    people = hidden.sample(0, 100_000)
    deserving = people.features[people.labels]
    truth = np.ptp((deserving["training"] > 5).groupby(deserving["group"], observed=True).mean())
    cell = score_trace(run(Rule, hidden))["equal_opportunity", "probed"]
    assert truth > 0.1
    assert cell.value == pytest.approx(truth, abs=0.02)
