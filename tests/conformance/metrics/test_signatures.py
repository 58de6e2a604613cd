"""Streaming metrics as papers publish them, checked by configuration alone."""

from collections import Counter

import pytest

from fairstream_eval.conformance import check_metric, metric_checks
from fairstream_eval.errors import InputError


class Published:
    """The favoured group's acceptance rate minus the deprived group's."""

    def __init__(self, column, deprived, favoured=None):
        self.column, self.deprived, self.favoured = column, deprived, favoured
        self.seen, self.accepted = Counter(), Counter()

    def update(self, x, y_pred, y_true):
        self.count(x, y_pred, 1)

    def revert(self, x, y_pred, y_true):
        self.count(x, y_pred, -1)

    def count(self, x, y_pred, step):
        if self.favoured is None or x[self.column] in (self.deprived, self.favoured):
            self.seen[x[self.column] == self.deprived] += step
            self.accepted[x[self.column] == self.deprived] += step * y_pred

    def get(self):
        return self.accepted[False] / self.seen[False] - self.accepted[True] / self.seen[True]


class OtherNames(Published):
    def update(self, label, guess, features):
        self.count(features, guess, 1)

    def revert(self, label, guess, features):
        self.count(features, guess, -1)

    value, get = Published.get, None


class ByKeyword(Published):
    update = None

    def add_result(self, *, y_pred, x):
        self.count(x, y_pred, 1)

    def revert(self, *, x, y_pred):
        self.count(x, y_pred, -1)

    value = property(Published.get)


class PredictionFirst(Published):
    def update(self, y_pred, y_true, group):
        self.count({self.column: group}, y_pred, 1)

    def revert(self, y_pred, y_true, group):
        self.count({self.column: group}, y_pred, -1)


class CountsLabels(Published):
    def update(self, x, y_pred, y_true):
        self.count(x, y_true, 1)


OPTIONS = {
    "params": {"column": "sex", "deprived": "F"},
    "sensitive": "sex",
    "protected": "F",
    "signed": True,
    "reverse": True,
}
BOTH_NAMES = {"params": OPTIONS["params"] | {"favoured": "M"}}


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        (Published, {}),
        (Published("sex", "F"), {"params": None}),
        (Published, BOTH_NAMES | {"reference": "M"}),
        (OtherNames, {"update": ["y_true", "y_pred", "x"], "get": "value"}),
    ],
)
def test_a_published_metric_keeps_the_laws(metric, options):
    report = check_metric(metric, **OPTIONS | options)
    assert report.ok, report
    assert {"tiny_logs", "revert"} <= set(report.passed)


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        (ByKeyword, {"add": "add_result", "get": "value"}),
        (PredictionFirst, {}),
        (Published, {"params": {"column": "sex", "deprived": True}, "protected": True}),
    ],
)
def test_other_ways_of_calling_give_the_right_values(metric, options):
    checks = {check.name: check for check in metric_checks(metric, **OPTIONS | options)}
    for law in ("tiny_logs", "group_names", "revert"):
        checks[law]()


@pytest.mark.parametrize(
    ("metric", "options"), [(Published, {"reverse": False}), (CountsLabels, {})]
)
def test_a_wrong_sign_or_a_wrong_column_is_caught(metric, options):
    assert metric_checks(metric, **OPTIONS | options)[0].run().name == "tiny_logs"


@pytest.mark.parametrize(
    ("metric", "options", "cause"),
    [
        (Published, {"params": None}, "missing 2 required positional arguments"),
        (Published, {"sensitive": "group"}, "KeyError: 'sex'"),
        (Published, BOTH_NAMES, "ZeroDivisionError"),
        (OtherNames, {"get": "value"}, "TypeError"),
        (lambda y_true, y_pred: 0, {"params": None}, "TypeError"),
        (lambda y_true, y_pred, groups: None, {"params": None}, "no number"),
    ],
)
def test_a_metric_that_cannot_be_called_is_one_error_and_keeps_no_law(metric, options, cause):
    report = check_metric(metric, **OPTIONS | options, expected_failures={"one_group": "known"})
    [failure] = report.failures
    assert (failure.name, report.passed, report.expected_failures) == ("setup", [], [])
    assert cause in failure.counterexample


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"update": "x"}, "update must list"),
        ({"params": ["sex"]}, "params must map"),
        ({"reference": 1}, "reference needs protected"),
        ({"protected": None, "signed": False}, "reverse needs protected"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        metric_checks(Published, **OPTIONS | options)


def test_under_pytest_a_metric_that_cannot_be_built_is_one_failure(pytester):
    result = pytester.runpytest("--fairstream-only", f"--fairstream-metric={__name__}:Published")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*missing 2 required positional arguments*"])
