import pickle

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, demographic_parity_ratio
from sklearn.metrics import precision_score

import fairstream_eval as fs
from tests.simulated import card, simulate

NPV = fs.Metric("equal_npv", rate=lambda tp, fp, fn, tn: (tn, tn + fn))
Y, P, S = np.random.default_rng(0).integers([[2], [2], [3]], size=(3, 600))
LOG = {"y_true": Y, "y_pred": P, "sensitive_features": S}


@pytest.mark.parametrize(("metric", "positive"), [("predictive_parity", 1), (NPV, 0)])
def test_a_rate_of_the_confusion_counts_agrees_with_fairlearn(metric, positive):
    frame = MetricFrame(metrics=lambda y, p: precision_score(y, p, pos_label=positive), **LOG)
    assert card(LOG, metric, "full")[metric, "full"].value == pytest.approx(frame.difference())


def test_a_users_metric_is_judged_by_its_value_or_its_name():
    log = simulate(np.zeros(8000))
    log["y_true"] &= log["sensitive_features"] == "a"
    scored = card(log, pickle.loads(pickle.dumps(NPV)))
    for key in (NPV, "equal_npv"):
        assert fs.judge([scored], fs.Limits({key: 0.1}, 0)).status == "unfair"
    assert "true negatives among" in NPV.description


@pytest.mark.parametrize(
    "rate",
    [
        lambda tp, fp, fn, tn: tp / (tp + fp),
        lambda tp, fp, fn, tn: (fn, fp),
        lambda tp, fp, fn, tn: (2 * tp, 2 * tp + fp + fn),
        lambda tp, fp, fn, tn: (tp * tp, tp + fp),
        lambda tp, fp: (tp, tp + fp),
        "precision",
    ],
)
def test_a_rate_that_is_no_share_of_rows_is_refused(rate):
    with pytest.raises(fs.InputError, match="a part and its whole"):
        fs.Metric("mine", rate)


def test_a_built_in_name_cannot_mean_another_metric():
    with pytest.raises(fs.InputError, match="two different metrics"):
        card(LOG, fs.Metric("accuracy", lambda tp, fp, fn, tn: (tn, tn + fn)))


@pytest.mark.parametrize("protected", [None, 0, 1])
def test_the_impact_ratio_is_the_lowest_rate_over_the_highest(protected):
    log = LOG | {"sensitive_features": S % 2}
    found = card(log, "impact_ratio", "full", protected=protected)["impact_ratio", "full"]
    assert found.value == pytest.approx(demographic_parity_ratio(**log))
    assert found.low < found.value < found.high <= 1


@pytest.mark.parametrize(("gap", "status"), [(0.02, "passed"), (0.2, "unfair")])
def test_the_impact_ratios_limit_is_a_floor(gap, status):
    scored = card(simulate(np.full(20_000, gap)), "impact_ratio")
    assert fs.judge([scored], fs.Limits({"impact_ratio": 0.8}, 0)).status == status


@pytest.mark.parametrize(
    "limits", [{"disparate_impact": 0.8}, {"disparate_impact": 1.25}, {"impact_ratio": 0.2}]
)
def test_a_limit_that_was_meant_for_the_other_ratio_is_refused(limits):
    with pytest.raises(fs.InputError, match=r"impact_ratio=0\.8"):
        fs.Limits(limits)


def test_the_counts_go_by_their_names_in_any_order():
    in_sklearns_order = fs.Metric("equal_npv", rate=lambda TN, FP, FN, TP: (TN, TN + FN))
    assert in_sklearns_order == NPV == fs.Metric("equal_npv", rate=lambda a, b, c, d: (d, d + c))
