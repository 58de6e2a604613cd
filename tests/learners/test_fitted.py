"""Fitted models, and objects that the user still holds."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from river import linear_model, optim
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from fairstream_eval import LearnerError, Refit, load_learner, parse_scenario
from tests.learners.small import Rule, balanced_accuracy, run_unprobed

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"sex": RANDOM.integers(1, 3, 300), "test": RANDOM.normal(size=300)})
HIRED = (X["test"] > 0).to_numpy()


def table(labels=HIRED, positive=True):
    keys = {"sensitive": "sex", "target": "y", "positive": positive, "changepoints": []}
    return parse_scenario({"data": X.assign(y=labels), **keys})


@pytest.mark.parametrize("model", [LogisticRegression, GaussianNB])
@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), ("low", "high"), (2, 1), (-1, 1), (1, 0)])
def test_a_model_that_was_fitted_on_the_tables_labels_is_read_by_them(model, no, yes):
    labels = np.where(HIRED, yes, no)
    trace = run_unprobed(model().fit(X, labels), table(labels, yes), keep_probabilities=True)
    assert balanced_accuracy(trace) > 0.9
    assert trace.probabilities[HIRED].mean() > 0.8
    assert any(f"{yes!r} was read as positive" in note for note in trace.notes)


def test_true_means_positive_where_the_table_has_numbers():
    trace = run_unprobed(LogisticRegression().fit(X, HIRED), table(1 - HIRED, positive=0))
    assert balanced_accuracy(trace) > 0.9


def test_thresholds_for_other_groups_are_refused():
    model = ThresholdOptimizer(estimator=LogisticRegression())
    model.fit(X, HIRED * 1, sensitive_features=X["sex"] - 1)
    with pytest.raises(LearnerError, match="no threshold for the group 2"):
        run_unprobed(model, table())


def test_an_unfitted_batch_estimator_is_pointed_to_refit():
    with pytest.raises(LearnerError, match=r"fs\.Refit"):
        run_unprobed(LogisticRegression(), table())


def test_scaled_numbers_are_no_remedy_for_a_fitted_model():
    class ByPosition:
        def __init__(self):
            self.model = LogisticRegression().fit(X[["test"]].to_numpy(), HIRED)

        def predict(self, X):
            return self.model.predict(X[:, 1:])

    with pytest.raises(LearnerError, match="X is a DataFrame") as caught:
        run_unprobed(ByPosition, table())
    assert "encoding" not in str(caught.value)


def test_an_estimator_that_names_a_column_keeps_the_names():
    model = HistGradientBoostingClassifier(max_iter=5, categorical_features=["sex"])
    trace = run_unprobed(Refit(model, every=100), table())
    assert balanced_accuracy(trace, slice(100, None)) > 0.9


def test_a_model_for_counts_is_not_given_negative_numbers():
    counts = pd.DataFrame({"sex": X["sex"], "for": 9 * HIRED, "against": 9 * ~HIRED, "y": HIRED})
    scenario = parse_scenario({**table().declaration, "data": counts})
    assert balanced_accuracy(run_unprobed(MultinomialNB(), scenario), slice(100, None)) > 0.9


class OnTheClass(Rule):
    favoured = "A"


class InTheCode(Rule):
    def predict_one(self, x):
        return x["group"] in ("A", "C")


class InASeries(Rule):
    def __init__(self):
        self.bonus = pd.Series({"A": 1.0})


class Inherited(InTheCode):
    pass


class LookedUp(Rule):
    def predict_one(self, x):
        return x["training"] > {"A": 1}.get(x["group"], 0)


class AsAColumn(Rule):
    def predict_one(self, x):
        return any(x.get("group=A") for _ in range(1))


@pytest.mark.parametrize(
    "learner", [OnTheClass, InTheCode, InASeries, Inherited, LookedUp, AsAColumn]
)
def test_code_that_names_a_group_is_not_given_numbers(learner):
    with pytest.raises(LearnerError, match="names the group 'A'"):
        run_unprobed(load_learner(learner, encoding="numbers"))


def test_neither_a_bound_argument_nor_a_default_model_is_written_into():
    history, default = [], linear_model.LogisticRegression()

    class Holder(Rule):
        def __init__(self, history, model=default):
            self.history, self.model = history, model

        def learn_one(self, x, y):
            self.history.append(y)
            self.model.learn_one({"training": x["training"]}, y)

    run_unprobed(partial(Holder, history))
    assert not history
    assert not default.weights


def test_an_optimiser_that_the_user_holds_is_not_trained():
    optimiser = optim.Adam()
    run_unprobed(lambda: linear_model.LogisticRegression(optimizer=optimiser), table())
    assert optimiser.n_iterations == 0


def test_categorical_columns_keep_their_type():
    grades = pd.Categorical(np.where(HIRED, "high", "low"), ["low", "mid", "high"], ordered=True)
    frame = X.assign(grade=grades, job=pd.Categorical(X["sex"] + 5), y=HIRED)

    class ByGrade:
        def predict(self, table):
            assert table.dtypes[["grade", "job"]].equals(frame.dtypes[["grade", "job"]])
            return table["grade"] >= "mid"

    scenario = parse_scenario({**table().declaration, "data": frame})
    assert np.array_equal(run_unprobed(ByGrade, scenario).predictions, HIRED)


def test_a_value_within_a_group_is_not_given_numbers():
    class Bonus(Rule):
        def predict_one(self, x):
            return x.get("race") == "b"

    keys = {"sensitive": "race", "protected": ["a", "b"], "data": X.assign(race=[*"abc"] * 100)}
    keys["data"]["y"] = HIRED
    scenario = parse_scenario({**table().declaration, **keys})
    with pytest.raises(LearnerError, match="Use 'race=b'"):
        run_unprobed(load_learner(Bonus, encoding="numbers"), scenario)


def test_a_default_that_a_placeholder_replaces_names_no_group():
    class Favouring(Rule):
        def __init__(self, favoured="A"):
            self.favoured = favoured

        def predict_one(self, x):
            return x["group"] == self.favoured

    learner = load_learner(Favouring, encoding="numbers", params={"favoured": "{protected}"})
    trace = run_unprobed(learner)
    assert np.array_equal(trace.predictions, trace.groups == 1)


@pytest.mark.parametrize("method", ["partial_fit", "fit_one", "learn_on"])
def test_a_model_that_would_never_be_taught_is_refused(method):
    model = type("Model", (), {"predict_one": Rule.predict_one, method: Rule.learn_one})
    with pytest.raises(LearnerError, match=f"has {method} and no learn_one"):
        run_unprobed(model)


def test_a_model_of_three_classes_is_refused():
    with pytest.raises(LearnerError, match="fitted on 3 classes"):
        run_unprobed(GaussianNB().fit(X, np.arange(300) % 3), table())


def test_probabilities_must_come_in_a_dict():
    model = type("Model", (Rule,), {"predict_proba_one": lambda self, x: [0.4, 0.6]})
    with pytest.raises(LearnerError, match="predict_proba_one must give a dict"):
        run_unprobed(model, keep_probabilities=True)
