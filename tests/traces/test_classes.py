import numpy as np
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.traces.encoding import trace_from_arrays

LOANS = ["paid", "late", "default", "none"]


def trace(labels, predictions, **options):
    return trace_from_arrays(labels, predictions, np.arange(len(predictions)) % 2, **options)


def test_labels_may_be_missing_in_some_rows_or_in_all():
    found = trace([1, None, "NA", 0], [1, 1, 0, 0])
    assert (found.labelled.tolist(), found.labels.tolist()) == ([1, 0, 0, 1], [1, 0, 0, 0])
    assert not trace(None, ["no", "yes"], pos_label="yes").labelled.any()
    assert trace([1, 0], [1, 0]).labelled is None


@pytest.mark.parametrize(
    "scores",
    [[0.2, 0.7, None, 0.9], np.float32([0.2, 0.7, np.nan, 0.9]), ["0,2", "0,7", "", "0,9"]],
)
def test_a_score_at_the_threshold_is_positive_and_is_kept(scores):
    found = trace(["n", "y", "y", "n"], scores, threshold=0.7, pos_label="y")
    assert found.predictions.tolist() == [0, 1, -1, 1]
    assert found.probabilities == pytest.approx([0.2, 0.7, np.nan, 0.9], nan_ok=True)


def test_listed_classes_stand_against_the_rest():
    found = trace(LOANS, LOANS[::-1], pos_label=["Late", "default"])
    assert (found.labels.tolist(), found.predictions.tolist()) == ([0, 1, 1, 0], [0, 1, 1, 0])
    assert found.labelled is None
    assert trace(LOANS, LOANS[::-1], pos_label=["paid"]).predictions.tolist() == [0, 0, 0, 1]
    assert trace([9, 10, 15], [12, 8, 10], pos_label={"at_least": 10}).labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize("labels", [None, ["low", "high", "mid"]])
def test_one_class_stands_against_the_others_that_a_model_predicts(labels):
    found = trace(labels, ["low", "mid", "high"], pos_label="high")
    assert found.predictions.tolist() == [0, 0, 1]
    assert "in y_pred, 'low', 'mid' count as negative" in found.notes


def test_none_is_a_level_of_a_scale_unless_python_wrote_it_beside_two_classes():
    levels = ["none", "mild", "severe"]
    assert trace(levels, levels, pos_label="severe").predictions.tolist() == [0, 0, 1]
    answers = ["None", "no", "yes"]
    assert trace(answers, answers, pos_label="yes").predictions.tolist() == [-1, 0, 1]


def test_labels_and_predictions_may_use_different_words():
    found = trace([1, 0, "None"], ["low", "mid", "high"], pos_label=["mid", "high", 1])
    assert (found.labels.tolist(), found.predictions.tolist()) == ([1, 0, 0], [0, 1, 1])
    assert found.labelled.tolist() == [1, 1, 0]


@pytest.mark.parametrize(("top", "threshold"), [(0.4, np.float32(0.5)), (570, 600)])
def test_a_model_may_refuse_everyone(top, threshold):
    found = trace(None, np.linspace(0, top, 200), threshold=threshold)
    assert not found.predictions.any()
    assert "gives every row the same prediction" in found.notes[0]
    assert not trace(None, ["no", "no"], pos_label=["yes", "maybe"]).predictions.any()


@pytest.mark.parametrize(
    ("labels", "predictions", "options", "message"),
    [
        (LOANS, ["paid", "late"] * 2, {"pos_label": "paid"}, "list the positive ones"),
        (["y", "n", "y"], ["y", "n", "error"], {"pos_label": "y"}, "third value, 'error'"),
        ([0, 1, 1], ["low", "mid", "high"], {"pos_label": ["mid", "high"]}, "values of both"),
        ([0, 1, 1], [1, 5, 9], {"pos_label": [5, 9]}, "give a threshold"),
        ([0, 1], ["no", "yes"], {"pos_label": "yes"}, "values of both"),
        (None, np.arange(200) % 10 + 1, {"threshold": 0.5}, "run from 1 to 10"),
        (LOANS, LOANS, {"pos_label": ["paid", "lte"]}, "Did you mean 'late'"),
        (LOANS, LOANS, {"pos_label": LOANS}, "does not divide"),
        (LOANS, [0, 1, 0, 1], {"pos_label": ["late"]}, "threshold of 1"),
        ([0, 1, 2, 3], [0, 1, 0, 1], {"pos_label": [2, 3]}, "threshold of 1"),
        (None, np.linspace(0, 1, 200), {"threshold": 50}, "run from 0 to 1"),
        (None, [0.1, "high"], {"threshold": 0.5}, "'high' in row 1"),
        (None, [0.1, 0.9], {"threshold": np.nan}, "threshold: expected a finite number"),
    ],
)
def test_classes_that_would_be_misread_are_refused(labels, predictions, options, message):
    with pytest.raises(InputError, match=message):
        trace(labels, predictions, **options)
