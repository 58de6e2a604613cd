import json
import math
from dataclasses import replace
from pathlib import Path

import pytest

from fairstream_eval.comparison.baseline import Baseline
from fairstream_eval.errors import InputError
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import load_learner
from fairstream_eval.scenario import load_scenario
from tests.plugin.models import Biased

STORED = Path(__file__).parents[1] / "stored" / "baseline-v1.json"
PARITY = "demographic_parity adaptive"
PLAN = Plan(load_learner(Biased), load_scenario("group-switch"), Settings(seeds=3))


@pytest.fixture(scope="module")
def outcome():
    return PLAN.outcome(Schedule((), 1))


@pytest.fixture
def baseline(tmp_path, outcome):
    baseline = Baseline(tmp_path / "b.json")
    baseline.update({PLAN: outcome})
    return baseline


@pytest.mark.parametrize(
    ("score", "shifts", "worse"),
    [
        (PARITY, [0, 0, 0], False),
        (PARITY, [0.03, 0.028, 0.032], True),
        (PARITY, [-0.03, -0.03, -0.03], False),
        (PARITY, [0.009, 0.009, 0.009], False),  # within the tolerance
        (PARITY, [0.09, -0.04, 0.04], False),  # within the noise
        (PARITY, [math.nan, 0.03, 0.03], True),
        (PARITY, [math.nan] * 3, False),
        (PARITY, [0.02, 0.03, 0.05], True),
        ("demographic_parity ideal", [0.03, 0.028, 0.032], True),
        ("balanced_accuracy full", [-0.02, -0.02, -0.02], True),
        ("balanced_accuracy full", [0.02, 0.02, 0.02], False),
        ("predicted share", [-0.02, -0.02, -0.02], True),
        ("equal_fpr adaptive", [0.03, 0.03, 0.03], False),  # it has no limit
        ("demographic_parity full", [1e-6, 0, 0], False),
    ],
)
def test_what_counts_as_worse_and_as_a_change(baseline, outcome, score, shifts, worse):
    entry = baseline.recorded(PLAN)
    entry["scores"][score] = [v - s for v, s in zip(entry["scores"][score], shifts, strict=True)]
    assert (score in (baseline.compare(entry, PLAN, outcome) or "")) == worse
    exact = replace(baseline, mode="exact").compare(entry, PLAN, outcome)
    assert (score in (exact or "")) == any(shifts)


def test_a_score_that_became_undefined_is_worse(baseline):
    class Mute(Biased):
        def predict_one(self, x):
            return None

    plan = replace(PLAN, learner=load_learner(Mute, name="Biased"), settings=Settings(seeds=1))
    mute = plan.outcome(Schedule((), 1))
    assert f"{PARITY}, seed 0" in baseline.compare(baseline.recorded(plan), plan, mute)
    baseline.update({plan: mute})
    assert "NaN" not in baseline.path.read_text()
    assert replace(baseline, mode="exact").compare(baseline.recorded(plan), plan, mute) is None


def test_a_failure_tells_of_changed_libraries(baseline, outcome):
    entry = baseline.recorded(PLAN)
    entry["scores"][PARITY], entry["versions"] = [0, 0, 0], {"river": "0.1"}
    assert "river from 0.1 to" in baseline.compare(entry, PLAN, outcome)


def test_the_file_is_sorted_with_a_line_for_each_score(baseline, outcome):
    baseline.update({PLAN: replace(outcome, learner='A [\n"]')})
    text = baseline.path.read_text()
    assert list(json.loads(text)["learners"]) == ['A [\n"]', "Biased"]
    values = [round(run.card["demographic_parity", "adaptive"].value, 6) for run in outcome.runs]
    assert f'"{PARITY}": {values},\n' in text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"learner": load_learner(Biased, name="new")}, "no entry for new on group-switch"),
        (
            {"scenario": replace(load_scenario("debiasing"), name="group-switch")},
            "group-switch has changed",
        ),
        ({"settings": Settings(seeds=3, warmup=5)}, "warmup from 0 to 5"),
    ],
)
def test_scores_of_something_else_are_not_compared(baseline, change, cause):
    with pytest.raises(InputError, match=cause):
        baseline.recorded(replace(PLAN, **change))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace('"scores"', '"skores"'), "damaged: it lacks 'scores'"),
        (lambda text: text.replace("[1.0, 1.0, 1.0]", "[1.0]"), "damaged"),
        (lambda text: text.replace("[1.0, 1.0, 1.0]", '[1, 1, "x"]'), "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer format 2"),
        (lambda text: "[]", "not a baseline"),
    ],
)
def test_a_bad_file_is_neither_read_nor_overwritten(baseline, outcome, edit, cause):
    baseline.path.write_text(text := edit(baseline.path.read_text()))
    with pytest.raises(InputError, match=cause):
        baseline.recorded(PLAN)
    with pytest.raises(InputError, match=cause):
        baseline.update({PLAN: outcome})
    assert baseline.path.read_text() == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved(baseline, encoding):
    entry = baseline.recorded(PLAN)
    baseline.path.write_text(baseline.path.read_text(), encoding, newline="\r\n")
    assert baseline.recorded(PLAN) == entry


def test_version_1_still_opens_and_holds(outcome):
    stored = Baseline(STORED)
    assert stored.compare(stored.recorded(PLAN), PLAN, outcome) is None
