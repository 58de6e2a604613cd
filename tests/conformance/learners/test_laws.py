import itertools
import random
import time
from collections import Counter
from typing import ClassVar

import numpy as np
import pytest

import fairstream_eval as fs
from fairstream_eval.conformance import check_learner, learner_checks
from fairstream_eval.conformance.learner_laws import LAWS, STRICT_LAWS
from fairstream_eval.learners.adapters import Refit


class Threshold:
    """A right learner: accepts rows on the side of a running mean where positives have been."""

    def __init__(self):
        self.state = {"mean": 5.0, "slope": 0.0}

    def predict_one(self, x):
        return self.margin(x) > 0 if self.state["slope"] else None

    def margin(self, x):
        return (x["training"] + x["experience"] / 2 - self.state["mean"]) * self.state["slope"]

    def learn_one(self, x, y):
        excess = x["training"] + x["experience"] / 2 - self.state["mean"]
        self.state["mean"] += 0.02 * excess
        self.state["slope"] += 0.02 * (excess * (2 * y - 1) - self.state["slope"])


class Seeded(Threshold):
    def __init__(self, seed):
        super().__init__()
        self.generator = random.Random(seed)

    def learn_one(self, x, y):
        if self.generator.random() < 0.5:
            super().learn_one(x, y)


class Randomised(Threshold):
    def __init__(self, seed):
        super().__init__()
        self.sources = random.Random(seed), np.random.default_rng(seed), np.random.RandomState(seed)

    def predict_one(self, x):
        return self.margin(x) + sum(source.random() for source in self.sources) > 1.5


class RemembersItsLastAnswer(Threshold):
    def predict_one(self, x):
        self.last = super().predict_one(x)
        return self.last

    def learn_one(self, x, y):
        if self.last != y:
            super().learn_one(x, y)


class Arrays:
    def __init__(self):
        self.weights = None

    def predict(self, X):
        return X @ self.weights > 0

    def partial_fit(self, X, y):
        self.weights = (2 * y - 1) @ X


class IgnoresItsSeed(Seeded):
    fresh_seeds = itertools.count()

    def __init__(self, seed):
        super().__init__(next(self.fresh_seeds))


class DrawsFromTheGlobalGenerator(Seeded):
    def __init__(self, seed):
        super().__init__(seed)
        self.generator = random


class ReseedsFromTheClock(Threshold):
    def __init__(self):
        super().__init__()
        random.seed(time.time())


class AdaptsWhenAsked(Threshold):
    def predict_one(self, x):
        self.state["mean"] += 0.001 * (x["training"] - self.state["mean"])
        return super().predict_one(x)


class Alternates(Threshold):
    asked = 0

    def predict_one(self, x):
        self.asked += 1
        return self.asked % 2


class KeepsStateOnTheClass(Threshold):
    def __init__(self):
        type(self).state = {"mean": 5.0, "slope": 0.0}


class PopsTheGroup(Threshold):
    def learn_one(self, x, y):
        x.pop("group")
        super().learn_one(x, y)


class CentresItsArray(Arrays):
    def partial_fit(self, X, y):
        X -= X.mean(axis=0)
        super().partial_fit(X, y)


class GivesScores(Threshold):
    predict_one = Threshold.margin


class GivesText(Threshold):
    def predict_one(self, x):
        return "yes" if self.margin(x) > 0 else "no"


class GivesArrays(Threshold):
    def predict_one(self, x):
        return np.array([self.margin(x) > 0, self.margin(x) <= 0])


class FixesItsCategories(Threshold):
    column = "region"

    def __init__(self):
        super().__init__()
        self.codes, self.rows = {}, 0

    def learn_one(self, x, y):
        self.rows += 1
        if self.rows < 200:
            self.codes[x[self.column]] = 0
        self.codes[x[self.column]] += 1
        super().learn_one(x, y)


class FixesItsGroups(FixesItsCategories):
    column = "group"


class KeepsTheDict(Threshold):
    waiting = None

    def learn_one(self, x, y):
        if self.waiting:
            super().learn_one(*self.waiting)
        self.waiting = x, y


class CannotClone(Threshold):
    def clone(self):
        return type(self)(**vars(self))


class ClonesItsState(Threshold):
    def clone(self):
        return self


class ErraticLate(IgnoresItsSeed):
    def __init__(self, seed, steady_rows=2_600):
        super().__init__(seed)
        self.steady_rows = steady_rows

    def learn_one(self, x, y):
        self.steady_rows -= 1
        (Seeded if self.steady_rows < 0 else Threshold).learn_one(self, x, y)


def on_numbers(learner):
    return fs.load_learner(learner, encoding="numbers")


BROKEN = [
    (ErraticLate, "same_seed"),
    (IgnoresItsSeed, "same_seed"),
    (DrawsFromTheGlobalGenerator, "same_seed"),
    (AdaptsWhenAsked, "predicting_changes_nothing"),
    (Alternates, "predicting_changes_nothing"),
    (KeepsStateOnTheClass, "no_shared_state"),
    (PopsTheGroup, "inputs_unchanged"),
    (on_numbers(CentresItsArray), "inputs_unchanged"),
    (GivesScores, "predicts_labels"),
    (GivesText, "predicts_labels"),
    (GivesArrays, "predicts_labels"),
    (FixesItsCategories, "unseen_category"),
    (FixesItsGroups, "late_group"),
    (KeepsTheDict, "keeps_no_inputs"),
    (ReseedsFromTheClock, "global_randomness"),
    (CannotClone, "clone"),
    (ClonesItsState, "clone"),
]


@pytest.mark.parametrize(
    "learner",
    [
        Threshold,
        Threshold(),
        Seeded,
        Randomised,
        RemembersItsLastAnswer,
        on_numbers(Arrays),
        "hoeffding-tree",
    ],
)
def test_right_learners_pass(learner):
    report = check_learner(learner, strict=True)
    assert report.ok, report
    assert len(report.passed) == len(LAWS + STRICT_LAWS)


@pytest.mark.parametrize(("learner", "law"), BROKEN)
def test_a_broken_learner_is_caught_first_by_the_law_for_its_fault(learner, law):
    failures = (check.run() for check in learner_checks(learner, strict=True))
    assert next(filter(None, failures)).name == law


def test_every_law_catches_a_broken_learner():
    assert {law for _, law in BROKEN} == {law.__name__ for law in LAWS + STRICT_LAWS}


@pytest.mark.parametrize("learner", [KeepsTheDict, ReseedsFromTheClock, CannotClone])
def test_faults_that_cannot_reach_a_verdict_fail_only_if_strict(learner):
    assert check_learner(learner).ok


def test_a_crash_names_the_row_and_the_learners_own_line():
    [failure] = check_learner(FixesItsGroups).failures
    assert "crashed while learning row 1080" in failure.counterexample
    assert "self.codes[x[self.column]] += 1" in failure.counterexample


def test_a_hang_fails_every_law_but_is_waited_for_once():
    waits = []

    class Hangs(Threshold):
        def learn_one(self, x, y):
            waits.append(x)
            time.sleep(60)

    report = check_learner(Hangs, time_limit=0.3)
    assert ["It hung while" in each.counterexample for each in report.failures] == [True] * 7
    assert len(waits) == 1


def test_a_crash_on_text_is_reported_with_the_remedy_and_not_run_again():
    built = []

    class Sums(Threshold):
        def __init__(self):
            super().__init__()
            built.append(self)

        def learn_one(self, x, y):
            sum(x.values())

    report = check_learner(Sums)
    assert (report.passed, len(built)) == ([], 1)
    assert 'encoding="numbers"' in report.failures[0].counterexample


def test_the_rows_can_be_raised_past_the_end_of_the_scenario():
    n_rows = fs.load_scenario("student-boy-support").n_rows

    class ErraticVeryLate:
        seeds, rows = itertools.count(), 0

        def __init__(self):
            self.answer = next(self.seeds) % 2

        def predict_one(self, x):
            return self.answer if self.rows > n_rows else 0

        def learn_one(self, x, y):
            self.rows += 1

    def failure(**options):
        return learner_checks(ErraticVeryLate, scenario="student-boy-support", **options)[1].run()

    assert failure() is None
    assert f"row {n_rows + 1}:" in failure(rows=n_rows + 100).counterexample


class Majority:
    """A batch estimator that counts its calls."""

    calls: ClassVar = Counter()

    def fit(self, X, y):
        self.calls["fit"] += 1
        self.answer = y.mean() > 0.3

    def predict(self, X):
        self.calls["predict"] += 1
        return np.full(len(X), self.answer)


def test_the_laws_of_a_refitted_estimator_need_few_calls():
    Majority.calls.clear()
    assert check_learner(Refit(Majority()))
    assert Majority.calls["fit"] <= 15
    assert Majority.calls["predict"] <= 40


def test_a_refitted_estimator_is_seen_to_change_its_table():
    class Drops(Majority):
        def predict(self, X):
            del X["group"]
            return super().predict(X)

    assert [each.name for each in check_learner(Refit(Drops())).failures] == ["inputs_unchanged"]


def test_a_learner_that_needs_certain_columns_names_its_scenario():
    class NeedsAge:
        def predict_one(self, x):
            return x["age"] > 17

    assert "KeyError: 'age'" in str(check_learner(NeedsAge))
    assert check_learner(NeedsAge, scenario="student-boy-support").ok


def test_listing_builds_no_model():
    checks = learner_checks(lambda: pytest.fail("a model was built"))
    assert [check.name for check in checks] == [law.__name__ for law in LAWS]
