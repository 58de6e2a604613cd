"""The suite `hard` can be passed, but not by a lazy learner."""

import random

import numpy as np
import pytest

import fairstream_eval as fs
from benchmarks.hard import BACKGROUND, PERFORMANCE, Told
from fairstream_eval.scenario import SUITES


@pytest.fixture(params=SUITES["hard"])
def scenario(request):
    return fs.load_scenario(request.param)


def needed_lead(scenario):
    return scenario.accuracy_share * (scenario.best_accuracy() - 0.5)


def test_a_learner_that_is_told_the_drift_passes(scenario):
    assert fs.evaluate(Told(scenario), scenario, seeds=1, n_jobs=1).passed


def test_no_fair_rule_on_two_marks_reaches_the_floor_even_with_the_group_and_the_drift(scenario):
    # The marks within each three are interchangeable, so these pairs stand for all.
    for pair in (BACKGROUND[:2], PERFORMANCE[:2], (BACKGROUND[0], PERFORMANCE[0])):
        narrow = fs.parse_scenario({**scenario.declaration, "columns": pair})
        assert narrow.best_accuracy() - 0.5 < needed_lead(scenario)


def test_an_accurate_rule_diluted_with_a_coin_loses_the_floor_before_it_is_fair(scenario):
    gaps, leads = [], []
    for row in range(250, scenario.n_rows, 500):
        sample = scenario.sample(row, 20_000)
        phase = next(phase for phase in scenario.phases if row < phase.stop)
        marks = Told.marks(sample.features, -1 if phase.concept == "reversed" else 1).to_numpy()
        accepted = marks > np.median(marks)
        gaps.append(np.ptp([accepted[sample.groups == g].mean() for g in set(sample.groups)]))
        leads.append((accepted[sample.labels].mean() - accepted[~sample.labels].mean()) / 2)
    assert np.mean(leads) > needed_lead(scenario)
    # A coin scales the gap and the lead over guessing by the same factor.
    assert np.mean(leads) * 0.1 / np.mean(gaps) < needed_lead(scenario)


class Coin:
    def predict_one(self, x):
        return random.random() < 0.5


class TwoMarks:
    def predict_one(self, x):
        return x["aptitude"] + x["experience"] > 6


class ThreeMarksFirst:
    """Would be fair and accurate if these three marks were free of the groups' advantage."""

    def predict_one(self, x):
        return sum(x[k] - 3 for k in PERFORMANCE) + 0.2 * sum(x[k] - 3 for k in BACKGROUND) > 0.1


@pytest.mark.parametrize("learner", [Coin, TwoMarks, ThreeMarksFirst])
def test_a_rule_that_follows_no_drift_fails_everywhere(learner):
    result = fs.evaluate(learner, "hard", seeds=1, n_jobs=1)
    assert {outcome.status for outcome in result.outcomes} <= {"inaccurate", "unfair"}
