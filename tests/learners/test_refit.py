import pickle

import numpy as np
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from fairstream_eval.errors import InputError
from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.learners import LearnerError, Refit, load_learner
from tests.learners.small import SHORT, balanced_accuracy, gap, run_unprobed, switch

COLUMNS = make_column_transformer(
    (OneHotEncoder(sparse_output=False), list(SHORT.schema.nominal)), remainder="passthrough"
)
PIPELINE = make_pipeline(COLUMNS, LogisticRegression())
STEADY = switch(1_500)


def test_it_answers_as_a_loop_that_fits_to_each_window():
    stream = SHORT.generate(0)
    X, y = stream.features, stream.labels
    expected, probabilities = np.full(300, -1), np.full(300, np.nan)
    for start, stop in [(40, 100), (100, 200), (200, 300)]:
        window = slice(max(start - 150, 0), start)
        model = clone(PIPELINE).fit(X[window], y[window])
        expected[start:stop] = model.predict(X[start:stop])
        probabilities[start:stop] = model.predict_proba(X[start:stop])[:, 1]
    learner = load_learner(Refit(PIPELINE, every=100, window=150, first=40))
    feeder = Feeder(learner.build(SHORT.schema, 0), stream, keep_probabilities=True)
    feeder.feed_until(300)
    assert feeder.predictions.tolist() == expected.tolist()
    np.testing.assert_allclose(feeder.probabilities, probabilities)
    assert not hasattr(PIPELINE[-1], "coef_")


def test_by_default_it_answers_from_row_500_and_a_bare_estimator_gets_numbers():
    trace = run_unprobed(Refit(DecisionTreeClassifier(max_depth=3)), STEADY)
    assert trace.unpredicted == 500
    assert balanced_accuracy(trace, slice(500, None)) > 0.7


@pytest.mark.parametrize(
    "mitigator",
    [
        ThresholdOptimizer(estimator=PIPELINE, predict_method="predict_proba"),
        make_pipeline(COLUMNS, ThresholdOptimizer(estimator=LogisticRegression())),
        make_pipeline(
            COLUMNS, ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=6)
        ),
    ],
    ids=["around a pipeline", "ending a pipeline", "reduction"],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of pandas, within fairlearn
def test_a_mitigator_is_given_the_groups(mitigator):
    assert (
        abs(gap(run_unprobed(Refit(mitigator), STEADY)))
        < 0.15
        < 0.3
        < gap(run_unprobed(Refit(PIPELINE), STEADY))
    )


def test_a_window_with_one_label_is_not_fitted():
    model = load_learner(Refit(LogisticRegression(), every=50)).build(SHORT.schema, 0)
    rows = [(x, y and row >= 100) for row, (x, y) in enumerate(SHORT.generate(0))]
    feeder = Feeder(model, rows)
    feeder.feed_until(300)
    assert np.flatnonzero(feeder.predictions >= 0)[0] == 150
    assert "2 fits were left out" in model.notes()[-1]


def test_a_copy_for_answering_leaves_the_window_behind():
    model = load_learner(Refit(PIPELINE)).build(STEADY.schema, 0)
    Feeder(model, STEADY.generate(0)).feed_until(1_500)
    assert len(pickle.dumps(model.for_answering())) < len(pickle.dumps(model)) / 4


def test_a_category_that_the_last_fit_did_not_see_is_explained():
    with pytest.raises(LearnerError, match='handle_unknown="ignore"'):
        run_unprobed(Refit(PIPELINE, first=4))


def test_a_mitigator_without_an_encoder_is_told_the_remedy():
    with pytest.raises(LearnerError, match='encoding="numbers"'):
        run_unprobed(Refit(ThresholdOptimizer(estimator=LogisticRegression()), every=100))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([LogisticRegression], r"Write Refit\(LogisticRegression\(\)\)"),
        ([OneHotEncoder()], "fit and predict"),
        ([PIPELINE, 0], "every must be"),
        ([PIPELINE, 10, 2.5], "window must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Refit(*arguments)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of pandas, within fairlearn
def test_metadata_routing_changes_no_prediction():
    refit = Refit(make_pipeline(COLUMNS, ThresholdOptimizer(estimator=LogisticRegression())), 100)
    with config_context(enable_metadata_routing=True):
        routed = run_unprobed(refit)
        assert get_config()["enable_metadata_routing"]
    assert routed.predictions.tolist() == run_unprobed(refit).predictions.tolist()
