import math

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.traces.encoding import trace_from_arrays
from tests.simulated import cell

Y, P, S = [1, 0, 1, 0, 1, 1], [1, 1, 1, 0, 0, 1], list("aaabbb")


def parity(y=Y, p=P, s=S, **options):
    log = {"y_true": y, "y_pred": p, "sensitive_features": s}
    return cell(log, segmentation="full", **options)


def spelt(values, no, yes):
    return [yes if value else no for value in values]


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pd.Categorical])
@pytest.mark.parametrize(
    ("no", "yes", "pos_label"),
    [
        (0, 1, None),
        (-1, 1, None),
        (False, True, None),
        ("0", "1", None),
        (b"0", b"1", None),
        (0.0, 1.0, 1),
        ("no", "yes", "yes"),
        ("<=50K", ">50K", ">50k"),
        (1, 0, 0),
        (1, 2, 2),
    ],
)
def test_any_spelling_of_the_labels_gives_the_same_score(container, no, yes, pos_label):
    y, p = (container(spelt(values, no, yes)) for values in (Y, P))
    found = parity(y, p, container(S), pos_label=pos_label)
    assert found.segments[0].rates == pytest.approx({"a": 1, "b": 1 / 3})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y": spelt(Y, "no", "yes"), "p": spelt(P, "no", "yes")}, "which is the positive label"),
        ({"y": spelt(Y, "n", "y"), "p": spelt(P, "n", "y"), "pos_label": "yes"}, "never occurs"),
        ({"y": spelt(Y, "n", "y"), "pos_label": "y"}, "third value"),
        ({"p": [0.9, 0.8, 0.7, 0.2, 0.1, 0.6]}, "probabilities"),
        ({"y": [1, 0, 1, 0, 2, 1]}, "third value, 2, in row 4"),
        ({"s": ["a", "a", None, "b", "b", "b"]}, "missing value in row 2"),
        ({"s": np.array([0, 0, 0, 1, np.nan, 1])}, "missing value in row 4"),
        ({"s": ["a", "a", " ", "b", "b", "b"]}, "missing value in row 2"),
        ({"s": np.array(["a", "a", np.nan, "b", "b", "b"])}, "missing value in row 2"),
        ({"s": list(zip(S, [0, 0, None, 1, 1, 1], strict=True))}, "missing value in row 2"),
        ({"s": {"sex": S, "age": [0, 0, None, 1, 1, 1]}}, r"\['age'\] has a missing value"),
        ({"s": np.ma.masked_equal(np.c_[Y], 0)}, "missing value in row 1"),
        ({"s": {"sex": S, "age": [0]}}, "differ in length"),
        ({"s": np.array("a")}, "must be a list"),
        ({"p": [{0: 0.2, 1: 0.8}] * 6}, "one plain value per row"),
        ({"protected": "Female"}, "'a', 'b'"),
        ({"y": pd.Series(Y), "p": pd.Series(P)[::-1]}, "different indexes"),
        ({"p": P[:-1]}, "differ in length"),
        ({"y": [], "p": [], "s": []}, "no rows"),
        ({"p": np.ones((6, 2))}, "one value per row"),
        ({"s": "aaabbb"}, "must be a list"),
        ({"y": [0] * 300, "p": [0] * 300, "s": range(300)}, "300 groups"),
        ({"changepoints": [0]}, "from 1 to 5"),
        ({"changepoints": [6]}, "from 1 to 5"),
        ({"changepoints": [3, 3]}, "must increase"),
        ({"window": 0}, "window must be"),
        ({"window": 3, "overlap": 3}, "overlap"),
        ({"metric": "demographic_party"}, "Did you mean 'demographic_parity'"),
    ],
)
def test_bad_input_names_its_cause(given, message):
    with pytest.raises(fs.InputError, match=message):
        parity(**given)


def test_rows_without_a_group_are_left_out_and_counted_on_request():
    found = parity(s=["a", "a", None, "b", "b", "b"], missing_groups="drop")
    assert (found.value, found.coverage) == pytest.approx((2 / 3, 5 / 6))


def test_rows_without_a_prediction_lower_the_coverage():
    found = parity(p=[None, 1, 1, 0, 0, np.nan])
    assert (found.value, found.coverage) == pytest.approx((1, 4 / 6))


def test_a_log_without_any_prediction_is_undefined_everywhere():
    card = fs.score(y_true=Y, y_pred=[None] * 6, sensitive_features=S)
    assert card.unpredicted == 6
    assert all(math.isnan(each.value) and each.coverage == 0 for each in card)


def test_a_table_of_sensitive_features_gives_their_intersections():
    table = pd.DataFrame({"sex": S, "age": [1, 2, 1, 1, 1, 1]})
    assert list(parity(s=table).segments[0].rates) == ["a & 1", "a & 2", "b & 1"]


@pytest.mark.parametrize(
    "container", [pd.DataFrame, dict, lambda table: list(zip(*table.values(), strict=True))]
)
def test_an_intersection_keeps_each_columns_type_and_can_be_protected(container):
    table = container({"sex": [0, 0, 0, 1, 1, 1], "age": [0.5, 0.5, 0.5, 0.5, 1.5, 1.5]})
    rates = parity(s=table, protected=(1, 1.5)).segments[0].rates
    assert rates == {"1 & 1.5": 0.5, "everyone else": 0.75}


@pytest.mark.parametrize("protected", [None, "female"])
def test_text_is_read_as_in_a_file(protected):
    found = parity(
        y=[">50K", "<=50K", ">50K.", "<=50K.", " >50K", ">50K"],
        p=[">50K", ">50K", ">50k", "<=50K", "NA", ">50K"],
        s=["Female", "female ", "Female", "b", b"b", " b"],
        pos_label=">50K.",
        protected=protected,
    )
    assert found.segments[0].rates == {"Female": 1, "b": 0.5}


def test_predictions_may_be_arrays_of_one_as_scikit_learn_gives_them():
    assert parity(p=[None, *(np.array([value]) for value in P[1:])]).value == pytest.approx(2 / 3)


def test_single_letters_are_codes_that_keep_their_case():
    assert parity(s=list("aaaAAA")).value == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "values", [np.int8([-128, 127, 5]), np.uint8([200, 255, 0]), np.array([70_000, 70_002, 70_001])]
)
def test_whole_numbers_keep_their_groups_even_if_one_first_occurs_late(values):
    groups = np.append(np.tile(values[:2], 10_000), values[2:])
    found = trace_from_arrays(None, np.ones(len(groups), bool), groups)
    assert np.array_equal(np.array(found.group_names)[found.groups], groups.astype(str))
