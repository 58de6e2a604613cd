import numpy as np
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.traces.arrays import trace_from_arrays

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


@pytest.mark.parametrize(
    ("labels", "predictions", "options", "message"),
    [
        (LOANS, LOANS, {"pos_label": "paid"}, "list the positive ones"),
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
