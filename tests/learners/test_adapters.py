from dataclasses import replace

import numpy as np
import pytest
from river import compose, linear_model, preprocessing, tree
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fairstream_eval.learners import LearnerError, load_learner
from fairstream_eval.learners.inputs import NumberEncoder
from tests.learners.small import SHORT, Rule, balanced_accuracy, run_unprobed, switch

LONGER = switch(1_000, 200)
RAW, NUMBERS = False, True


def was_encoded(trace):
    return any("encoded and scaled numbers" in note for note in trace.notes)


def own_pipeline():
    text = compose.SelectType(str) | preprocessing.OneHotEncoder()
    numbers = compose.SelectType(int, float) | preprocessing.StandardScaler()
    return (text + numbers) | linear_model.LogisticRegression()


@pytest.mark.parametrize(
    ("source", "form"),
    [
        ("hoeffding-tree", RAW),
        ("river.tree:HoeffdingAdaptiveTreeClassifier", RAW),
        ("river.linear_model:LogisticRegression", NUMBERS),
        ("river.naive_bayes:GaussianNB", NUMBERS),
        ("sklearn.linear_model:SGDClassifier", NUMBERS),
        (tree.HoeffdingTreeClassifier(), NUMBERS),
        (preprocessing.StandardScaler() | linear_model.LogisticRegression(), NUMBERS),
        (own_pipeline, RAW),
    ],
)
def test_stock_learners_learn_and_the_trace_says_on_what(source, form):
    trace = run_unprobed(source, LONGER)
    assert balanced_accuracy(trace, slice(400, 1_000)) > 0.68
    assert was_encoded(trace) is form


@pytest.mark.parametrize("delay", [0, 3, 45])
@pytest.mark.parametrize("source", [linear_model.LogisticRegression, SGDClassifier])
def test_a_built_model_in_a_plain_loop_predicts_as_in_the_harness(source, delay):
    learner = load_learner(source, chunk_size=20, encoding="numbers")
    model, rows, predictions = learner.build(SHORT.schema, 0), list(SHORT.generate(0)), []
    for row, (x, _) in enumerate(rows):
        prediction = model.predict_one(x)
        predictions.append(-1 if prediction is None else prediction)
        if row >= delay:
            model.learn_one(*rows[row - delay])
    assert run_unprobed(learner, label_delay=delay).predictions.tolist() == predictions


@pytest.mark.parametrize("chunk_size", [1, 50])
def test_an_estimator_has_no_prediction_until_its_first_chunk(chunk_size):
    trace = run_unprobed(load_learner(SGDClassifier, chunk_size=chunk_size), switch(40, 40))
    assert trace.unpredicted == chunk_size


def test_the_encoding_can_be_forced_either_way():
    assert was_encoded(run_unprobed(load_learner("hoeffding-tree", encoding="numbers")))
    with pytest.raises(LearnerError, match="crashed"):
        run_unprobed(load_learner(linear_model.LogisticRegression, encoding="raw"))


def test_a_crash_on_text_is_reported_once_with_its_remedy():
    built = []

    class Typo(Rule):
        def __init__(self):
            built.append(self)

        def learn_one(self, x, y):
            self.log = "refused " + len(x) if x["group"] == "B" else ""

    with pytest.raises(LearnerError, match=r'(?s)encoding="numbers".*TypeError'):
        run_unprobed(Typo)
    assert len(built) == 1


def test_another_crash_gets_no_advice_on_encoding():
    class Picky(Rule):
        def learn_one(self, x, y):
            raise ValueError("unlucky")

    with pytest.raises(LearnerError, match="unlucky") as caught:
        run_unprobed(Picky)
    assert "encoding" not in str(caught.value)


def test_a_crash_in_predict_is_not_taken_for_an_unfitted_model():
    class Faulty:
        n_features_in_ = 5

        def predict(self, X):
            raise AttributeError("a typo")

        def partial_fit(self, X, y):
            self.predict = lambda X: np.ones(len(X))

    with pytest.raises(LearnerError, match=r"(?s)predicting the chunk from row 0.*a typo"):
        run_unprobed(Faulty)


def test_scaling_uses_only_rows_that_were_learnt():
    columns = {"nominal": {"sex": ("F", "M"), "job": ("a", "b")}, "numeric": ("age",)}
    encoder = NumberEncoder(replace(SHORT.schema, sensitive="sex", groups=("F", "M"), **columns))
    for age in (10, 30, None, float("nan")):
        encoder.update({"age": age})
    for _ in range(2):
        row = encoder({"age": 50, "sex": "M", "job": "b"})
        assert list(row.items()) == [("sex", 1), ("age", 3), ("job=a", 0), ("job=b", 1)]
    assert not any(encoder({"sex": "F", "job": "unseen"}).values())


class ByArgument:
    def __init__(self, favoured):
        self.favoured = favoured

    def predict(self, X, *, sensitive_features):
        return sensitive_features == self.favoured

    def partial_fit(self, X, y, *, sensitive_features):
        assert len(X) == len(y) == len(sensitive_features)


class ByThirdArgument:
    def __init__(self, favoured):
        self.favoured = favoured

    def predict_one(self, x, s):
        return s == self.favoured

    def learn_one(self, x, y, s):
        assert s in "AB"


class ByColumn:
    def __init__(self, favoured, sensitive):
        self.favoured, self.column = favoured, sensitive

    def predict(self, X):
        return X[:, self.column] == self.favoured


class ByKey(ByColumn):
    def predict_one(self, x):
        sum(x.values())
        return x[self.column] == self.favoured


class BySecondArgument(ByThirdArgument):
    def learn_one(self, x, a, y):
        assert a in "AB"
        assert y in (True, False)


class BySecondArray(ByArgument):
    def partial_fit(self, X, group, target, classes):
        assert set(group) <= {"A", "B"}
        assert set(target) <= set(classes)


class BySchema(ByKey):
    def __init__(self, favoured, schema):
        super().__init__(schema.protected, schema.sensitive)
        self.columns = {*schema.nominal, *schema.numeric}

    def learn_one(self, x, y):
        assert x.keys() == self.columns


@pytest.mark.parametrize(
    "source",
    [ByArgument, BySecondArgument, BySecondArray, ByThirdArgument, ByColumn, ByKey, BySchema],
)
def test_a_learner_finds_the_protected_group_however_it_is_fed(source):
    trace = run_unprobed(
        load_learner(source, params={"favoured": "{protected}"}, encoding="numbers")
    )
    assert trace.predictions[100:].tolist() == trace.groups[100:].tolist()


def test_the_report_says_which_number_each_group_became():
    assert "'group' as 0 for A, 1 for B" in run_unprobed(linear_model.LogisticRegression).notes[0]


def test_a_group_passed_apart_outlives_hiding_its_column():
    trace = run_unprobed(ByArgument("B"), hide_sensitive=True)
    assert trace.predictions[100:].tolist() == trace.groups[100:].tolist()
    assert "the group was passed apart, as sensitive_features=" in trace.notes


def test_a_frozen_pipeline_gets_the_columns_that_it_was_fitted_on():
    past = SHORT.generate(1)
    columns = make_column_transformer((OneHotEncoder(), ["contract"]), remainder="passthrough")
    kept = ["experience", "contract", "training"]
    model = make_pipeline(columns, LogisticRegression()).fit(past.features[kept], past.labels)
    trace = run_unprobed(model)
    assert trace.predictions.tolist() == model.predict(SHORT.generate(0).features[kept]).tolist()
    assert any("did not learn" in note for note in trace.notes)


def test_a_fitted_instance_keeps_its_training_and_is_left_as_it_was():
    class Counting(Rule):
        seen = 0

        def predict_one(self, x):
            return self.seen % 7 == 0

        def learn_one(self, x, y):
            self.seen += 1

        def clone(self):
            raise TypeError

    model = Counting()
    model.seen = 5
    assert np.flatnonzero(run_unprobed(model).predictions)[:2].tolist() == [2, 9]
    assert model.seen == 5


def test_an_estimator_that_can_neither_learn_nor_predict_is_a_crash():
    with pytest.raises(LearnerError, match=r"(?s)no learn_one or partial_fit.*NotFittedError"):
        run_unprobed(LogisticRegression)


def test_two_columns_of_probabilities_are_an_error():
    class Both:
        def predict(self, X):
            return np.full((len(X), 2), 0.5)

    with pytest.raises(LearnerError, match="one label per row"):
        run_unprobed(Both)
