"""Each kind of learner gets the rows that its author expects."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from river import compose, dummy, ensemble, forest, linear_model, naive_bayes, neighbors, tree
from river import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fairstream_eval.learners import LearnerError, load_learner
from fairstream_eval.scenario import parse_scenario
from tests.learners.small import SHORT, Rule, run_unprobed

NOMINAL = list(SHORT.schema.nominal)
draw = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "pause": draw.integers(0, 30, 200),
        "sex": draw.integers(1, 3, 200),
        "test": draw.normal(size=200).round(2),
    }
)
HIRED = (TABLE["test"] - TABLE["pause"] / 20 + TABLE["sex"] / 2 > 0).astype(int)


def scenario_of(table=TABLE, **keys):
    roles = {"sensitive": "sex", "target": "hired", "positive": 1, "changepoints": []}
    return parse_scenario({"data": table.assign(hired=HIRED), **roles, **keys})


CODED = scenario_of(protected=2)
BANDED = scenario_of(sensitive="pause", protected={"below": 10})


def is_encoded(model):
    return load_learner(model).build(SHORT.schema, 0).inputs.encoder is not None


class Tweaked(linear_model.LogisticRegression):
    pass


NEEDING_NUMBERS = [
    linear_model.LogisticRegression(),
    naive_bayes.GaussianNB(),
    neighbors.KNNClassifier(),
    tree.HoeffdingTreeClassifier(),
    forest.ARFClassifier(n_models=2, seed=0),
    pre.MinMaxScaler() | tree.HoeffdingAdaptiveTreeClassifier(),
    compose.Discard("group") | pre.StandardScaler() | linear_model.LogisticRegression(),
    ensemble.BaggingClassifier(linear_model.Perceptron(), n_models=2, seed=0),
    ensemble.VotingClassifier([linear_model.Perceptron(), naive_bayes.GaussianNB()]),
]


@pytest.mark.parametrize("model", NEEDING_NUMBERS, ids=lambda model: type(model).__name__)
def test_a_river_model_is_encoded_only_until_it_is_fitted(model):
    assert is_encoded(model)
    assert run_unprobed(model, CODED).unpredicted < 10
    fitted = model.clone()
    for y in (True, False):
        fitted.learn_one({"training": 3.0 + y}, y)
    assert not is_encoded(fitted)


@pytest.mark.parametrize(
    "model",
    [
        tree.HoeffdingTreeClassifier(nominal_attributes=NOMINAL),
        ensemble.BaggingClassifier(tree.HoeffdingTreeClassifier(nominal_attributes=NOMINAL)),
        tree.HoeffdingAdaptiveTreeClassifier(),
        dummy.PriorClassifier(),
        pre.OneHotEncoder() | linear_model.LogisticRegression(),
        compose.Select("training") | linear_model.LogisticRegression(),
        compose.Discard(*NOMINAL) | linear_model.LogisticRegression(),
        compose.FuncTransformer(lambda x: {"b": x["group"] == "B"}) | linear_model.Perceptron(),
        Tweaked(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_takes_text_or_has_the_users_code_gets_raw_rows(model):
    assert not is_encoded(model)


class Wrapper:
    def __init__(self, model):
        self.model = model

    def predict(self, X):
        return self.model.predict(X)


@pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "inputs", [TABLE, TABLE.to_numpy(), TABLE[["test", "sex"]]], ids=["frame", "array", "subset"]
)
def test_a_fitted_model_answers_as_on_its_own_table(inputs):
    mitigator = ExponentiatedGradient(LogisticRegression(), DemographicParity(), eps=1, max_iter=2)
    mitigator.fit(inputs, HIRED, sensitive_features=TABLE["sex"])
    plain = LogisticRegression().fit(inputs, HIRED)
    for model, draws in [(plain, {}), (mitigator, {"random_state": 0})]:
        assert (
            run_unprobed(model, CODED).predictions.tolist()
            == model.predict(inputs, **draws).tolist()
        )


def test_a_fitted_model_that_goes_on_learning_answers_from_the_first_row():
    model = SGDClassifier(random_state=0).fit(TABLE.to_numpy(), HIRED)
    expected = model.predict(TABLE.to_numpy())
    assert run_unprobed(model, CODED).predictions[:100].tolist() == expected[:100].tolist()


def test_a_wrapper_gets_a_frame_in_the_tables_order():
    model = Wrapper(LogisticRegression().fit(TABLE, HIRED))
    assert run_unprobed(model, CODED).predictions.tolist() == model.predict(TABLE).tolist()


def test_a_fitted_postprocessor_gets_the_groups_own_codes():
    model = ThresholdOptimizer(estimator=LogisticRegression(), predict_method="predict_proba")
    model.fit(TABLE, HIRED, sensitive_features=TABLE["sex"])
    expected = model.predict(TABLE, sensitive_features=TABLE["sex"], random_state=0)
    assert run_unprobed(model, CODED).predictions.tolist() == expected.tolist()


def test_an_imputer_finds_the_empty_cells():
    table = TABLE.assign(job=np.where(HIRED, "clerk", "cook"))
    table.loc[::7, "job"] = np.nan
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    model = make_pipeline(make_column_transformer((text, ["job"])), LogisticRegression())
    model.fit(table, HIRED)
    assert (
        run_unprobed(model, scenario_of(table)).predictions.tolist()
        == model.predict(table).tolist()
    )


def test_a_column_that_a_fitted_model_misses_is_named():
    with pytest.raises(LearnerError, match=r"fitted on 'sex', .* once the sensitive column is hid"):
        run_unprobed(
            load_learner(LogisticRegression().fit(TABLE, HIRED), hide_sensitive=True), CODED
        )


def test_code_for_arrays_is_told_how_to_get_them():
    class FirstColumn:
        def predict(self, X):
            return X[:, 0] > 0

    with pytest.raises(LearnerError, match='encoding="numbers"'):
        run_unprobed(FirstColumn)


class Favouring(Rule):
    def __init__(self, favoured, sensitive="group"):
        self.favoured, self.column = favoured, sensitive

    def predict_one(self, x):
        return x[self.column] == self.favoured


@pytest.mark.parametrize(
    ("source", "scenario", "encoding"),
    [
        (Favouring("B"), SHORT, "numbers"),
        (lambda: Favouring({"B": 1}), SHORT, "numbers"),
        (load_learner(Favouring, params={"favoured": "B"}), SHORT, "numbers"),
        (Favouring("2", "sex"), CODED, "auto"),
    ],
)
def test_a_group_name_that_no_row_will_hold_is_refused(source, scenario, encoding):
    with pytest.raises(LearnerError, match=r"names the group '[B2]', which reaches it as the num"):
        run_unprobed(load_learner(source, encoding=encoding), scenario)


@pytest.mark.parametrize("encoding", ["auto", "numbers"])
def test_a_groups_code_stays_as_it_is(encoding):
    trace = run_unprobed(load_learner(Favouring(2, "sex"), encoding=encoding), CODED)
    assert trace.predictions.tolist() == (TABLE["sex"] == 2).tolist()


@pytest.mark.parametrize("encoding", ["auto", "numbers"])
@pytest.mark.parametrize("scenario", [SHORT, CODED, BANDED], ids=["text", "coded", "banded"])
@pytest.mark.parametrize("placeholder", ["{protected}", "{other}"])
def test_placeholders_match_the_rows(scenario, encoding, placeholder):
    params = {"favoured": placeholder, "sensitive": "{sensitive}"}
    trace = run_unprobed(load_learner(Favouring, params=params, encoding=encoding), scenario)
    protected = trace.groups == trace.group_names.index(trace.protected)
    assert trace.predictions.tolist() == (protected == (placeholder == "{protected}")).tolist()


@pytest.mark.parametrize(
    ("hide", "columns"), [(False, ["pause", "sex", "test"]), (True, ["sex", "test"])]
)
def test_a_learner_that_does_not_ask_for_the_bands_gets_only_the_tables_columns(hide, columns):
    class Checking:
        def predict_one(self, x):
            return list(x) == columns

    assert run_unprobed(load_learner(Checking, hide_sensitive=hide), BANDED).predictions.all()
