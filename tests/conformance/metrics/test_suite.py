import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference

from fairstream_eval.conformance import check_metric, metric_checks
from fairstream_eval.conformance.definition import RATES
from fairstream_eval.errors import InputError
from tests.conformance.metrics import broken_metrics as broken
from tests.conformance.metrics import right_metrics as right


def check(metric, law, **convention):
    [found] = (check for check in metric_checks(metric, **convention) if check.name == law)
    return found


@pytest.mark.parametrize("notion", [notion for notion in RATES if notion != "predictive_parity"])
@pytest.mark.parametrize("metric", [right.with_numpy, right.with_pandas, right.in_plain_python])
def test_right_implementations_pass(metric, notion):
    report = check_metric(partial(metric, notion=notion), notion=notion)
    assert report.ok, report
    assert report.failures == []
    assert len(report.passed) >= 13


@pytest.mark.parametrize("notion", ["disparate_impact", "equalized_odds"])
def test_a_function_with_change_points_is_held_to_the_laws_of_drift(notion):
    report = check_metric(partial(right.over_segments, notion=notion), notion)
    assert report.ok, report
    assert "no_cancellation" in report.passed


@pytest.mark.parametrize(
    "metric", [right.RunningParity, right.RunningParity(), lambda: right.RunningParity()]
)
def test_a_streaming_metric_may_be_a_class_an_instance_or_a_factory(metric):
    for law in ("tiny_logs", "row_by_row", "revert"):
        check(metric, law)()


def test_a_function_may_call_the_groups_by_another_name():
    check(lambda y, p, a: right.with_numpy(y, p, a), "tiny_logs")()
    check(lambda y, p, a, changepoints: right.over_segments(y, p, a, changepoints), "tiny_logs")()


def test_a_metric_may_be_named():
    check(f"{right.__name__}:with_numpy", "tiny_logs")()


def signed_gap(y_true, y_pred, sensitive_features):
    return y_pred[sensitive_features == 1].mean() - y_pred[sensitive_features != 1].mean()


def lowest_over_highest(y_true, y_pred, sensitive_features):
    return 1 - right.with_numpy(y_true, y_pred, sensitive_features, "disparate_impact")


def only_two_groups(y_true, y_pred, sensitive_features):
    a, b = (y_pred[sensitive_features == group] for group in np.unique(sensitive_features))
    return abs(a.mean() - b.mean())


@pytest.mark.parametrize(
    ("metric", "convention", "law"),
    [
        (signed_gap, {"protected": 1, "signed": True}, "setup"),
        (lowest_over_highest, {"ratio": True}, "tiny_logs"),
        (only_two_groups, {"two_groups": True}, "many_groups"),
        (broken.float32, {"tolerance": 1e-6}, "tiny_logs"),
    ],
)
def test_a_convention_holds_only_if_it_is_declared(metric, convention, law):
    assert check_metric(metric, **convention)
    assert check(metric, law).run()


@pytest.mark.parametrize(
    ("metric", "laws", "convention"), broken.BROKEN, ids=[m.__name__ for m, *_ in broken.BROKEN]
)
def test_a_broken_metric_is_caught_without_any_drawn_log(metric, laws, convention, monkeypatch):
    monkeypatch.setattr("fairstream_eval.conformance.metric_laws.drawn", lambda *_, **__: [])
    for law in laws:
        with pytest.raises(AssertionError, match=f"breaks {law}: "):
            check(metric, law, **convention)()


def test_every_law_catches_a_broken_metric():
    suites = (
        metric_checks(right.over_segments, "equal_fpr", validates=True),
        metric_checks(right.RunningParity),
    )
    laws = {check.name for suite in suites for check in suite}
    assert len(laws) == 24
    assert {law for _, catchers, _ in broken.BROKEN for law in catchers} == {*laws, "setup"}


def test_drawn_logs_find_what_the_fixed_ones_miss():
    def wrong_on_few_lengths(y_true, y_pred, sensitive_features):
        rare = len(y_true) > 5 and len(y_true) % 2
        return right.with_numpy(y_true, y_pred, sensitive_features) + rare

    first, again = (check(wrong_on_few_lengths, "tiny_logs").run() for _ in range(2))
    assert first is not None
    assert first == again


def test_a_counterexample_is_shrunk_to_a_small_table():
    failure = check(broken.adds_one_to_denominators, "long_logs").run()
    table, values = failure.counterexample.split("\n\n")
    header, *rows = table.splitlines()
    assert header.split() == ["group", "y_true", "y_pred"]
    assert len(rows) == 2
    assert values == "expected: 1\nactual:   0.5"


def test_a_long_counterexample_is_shown_as_counts():
    table, _ = check(broken.counts_in_8_bits, "long_logs").run().counterexample.split("\n\n")
    header, *rows = table.splitlines()
    assert header.split()[-1] == "rows"
    assert 256 < sum(int(row.split()[-1]) for row in rows) < 300


def test_a_fault_that_needs_an_update_after_a_revert_is_found():
    class DoublesAfterRevert(right.RunningParity):
        weight = 1

        def update(self, *row):
            for _ in range(self.weight):
                super().update(*row)

        def revert(self, *row):
            super().revert(*row)
            self.weight = 2

    calls = check(DoublesAfterRevert, "revert").run().counterexample
    assert calls.rindex("update") > calls.index("revert")


def test_fairlearn_agrees_with_the_oracle_but_sees_no_gap_in_one_group():
    check(demographic_parity_difference, "many_groups")()
    with pytest.raises(AssertionError, match=r"expected: undefined .*\n.*actual:   0"):
        check(demographic_parity_difference, "one_group")()


@pytest.mark.filterwarnings("error")
def test_a_warning_is_not_a_failure():
    def warns(y_true, y_pred, sensitive_features):
        np.mean([])
        return right.with_numpy(y_true, y_pred, sensitive_features)

    check(warns, "tiny_logs")()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"notion": "demographic_party"}, "Did you mean 'demographic_parity'"),
        ({"signed": True}, "signed needs protected"),
        ({"signed": True, "ratio": True, "protected": "F"}, "not both"),
        ({"ratio": True, "drift_aware": True}, "averages sizes"),
        ({"estimate": True, "drift_aware": True}, "its own change points"),
        ({"notion": "equalized_odds", "protected": "F", "signed": True}, "no signed value"),
        ({"tolerance": 5}, "tolerance must be"),
        ({"seed": -1}, "seed must be"),
        ({"expected_failures": {"one_grup": "why"}}, "Did you mean 'one_group'"),
        ({"expected_failures": ["one_group"]}, "to a reason"),
        ({"metric": 3}, "neither a function nor"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        metric_checks(**{"metric": right.with_numpy, **options})


def test_a_check_leaves_nothing_behind(tmp_path):
    (tmp_path / "mine.py").write_text("SOME_CONSTANT = 123\n")
    script = """
import random, sys
import mine
from fairstream_eval.conformance import learner_checks, metric_checks

class Model:
    predict_one = learn_one = update = revert = lambda *_: None
    get = lambda _: 0

learner_checks(Model)[0]()
assert "hypothesis" not in sys.modules
from hypothesis import settings
before = settings.default, random.getstate()
for check in metric_checks(Model):
    if check.name in ("range", "revert"):
        check()
assert (settings.default, random.getstate()) == before
"""
    subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


def predictions_first(y_pred, group, y_true):
    return right.with_numpy(y_true, y_pred, group, "equal_opportunity")


def without_labels(y_pred, group):
    return right.with_numpy(y_pred, y_pred, group)


@pytest.mark.parametrize(
    ("metric", "notion", "order"),
    [
        (predictions_first, "equal_opportunity", ["y_pred", "group", "y_true"]),
        (without_labels, "demographic_parity", ["y_pred", "group"]),
    ],
)
def test_another_order_of_arguments_is_one_failure_until_it_is_declared(metric, notion, order):
    (failure,) = check_metric(metric, notion).failures
    assert failure.name == "setup"
    assert f"update={order}" in failure.counterexample
    assert check_metric(metric, notion, update=order)


def test_a_function_may_take_a_mask_for_each_side():
    def gap(ours, theirs, y_pred):
        return y_pred[ours == 1].mean() - y_pred[theirs == 1].mean()

    order = ["is_protected", "is_other", "y_pred"]
    assert check_metric(gap, update=order, protected="F", signed=True)


def test_a_scorer_whose_groups_must_be_0_and_1():
    def scorer(estimator, X, y_true):
        if not X["z"].isin([0, 1]).all():
            raise ValueError("0 or 1")
        return right.with_numpy(y_true, estimator.predict(X), X["z"].to_numpy())

    form = {"update": ["estimator", "x", "y_true"], "sensitive": "z"}
    assert [failure.name for failure in check_metric(scorer, **form).failures] == ["setup"]
    assert check_metric(scorer, groups=[0, 1], **form)


def test_a_result_may_be_an_array_of_one_number():
    assert check_metric(lambda y, p, s: np.array([right.with_numpy(y, p, s)]))


def test_a_ratio_may_refuse_to_divide_by_zero_but_not_call_it_zero():
    def ratio(y_true, y_pred, groups, or_else=None):
        ours, theirs = y_pred[groups == "F"].mean(), y_pred[groups != "F"].mean()
        if theirs == 0 and or_else is None:
            raise ValueError("division by zero")
        return ours / theirs if theirs else or_else

    assert check_metric(ratio, protected="F", ratio=True)
    assert check(partial(ratio, or_else=0), "tiny_logs", protected="F", ratio=True).run()
