import json
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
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
from fairstream_eval.scores.metrics import Metric
from tests.learners.small import switch
from tests.plugin.models import Biased, Fair

STORED = Path(__file__).parents[1] / "stored"
SHORT = switch(2_000, 2_000)
OWN = Metric("own", rate=lambda tp, fp, fn, tn: (tn + fn, tp + fp + fn + tn))


class Changing(Fair):
    """Fair, but for the answers that `fault(x, seed, row)` gives in place of Ellipsis."""

    def __init__(self, seed, fault=lambda x, seed, row: ...):
        self.seed, self.fault, self.row = seed, fault, 0

    def predict_one(self, x):
        answer = self.fault(x, self.seed, self.row)
        return super().predict_one(x) if answer is ... else answer

    def learn_one(self, x, y):
        self.row += 1


def run(learner=Changing, scenario=SHORT, fault=None, **options):
    params = {"fault": fault} if fault else {}
    options = {"seeds": [7, 3], "metrics": ["demographic_parity"]} | options
    plan = Plan(load_learner(learner, params=params), scenario, Settings(**options))
    return plan, plan.outcome(Schedule((), 1))


def record(path, *arguments, **options):
    baseline = Baseline(path)
    baseline.update(dict([run(*arguments, **options)]))
    return baseline


def complaint(baseline, plan, outcome):
    return baseline.compare(baseline.recorded(plan), plan, outcome) or ""


@pytest.fixture(scope="module")
def fair():
    return run()


@pytest.fixture
def baseline(tmp_path, fair):
    baseline = Baseline(tmp_path / "b.json")
    baseline.update(dict([fair]))
    return baseline


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda x, seed, row: x["group"] == "A" if seed == 3 else ..., "demographic_parity probed"),
        (lambda x, seed, row: x["group"] == "A" if 900 < row < 1_200 else ..., "parity worst"),
        (lambda x, seed, row: None if x["group"] == "B" and row % 8 < 1 else ..., "share of 'B'"),
        (lambda x, seed, row: None, "demographic_parity probed, seed 7"),
        (lambda x, seed, row: x["experience"] >= 1, "balanced_accuracy full"),
    ],
    ids=["one seed", "one stretch", "withheld from a group", "undefined", "inaccurate"],
)
def test_each_kind_of_regression_fails(baseline, fault, named):
    assert named in complaint(baseline, *run(fault=fault, limits={"demographic_parity": 1}))


def test_other_limits_and_more_seeds_leave_the_scores_exactly_as_they_were(baseline, fair):
    limit = fair[1].summary("demographic_parity").value + 1e-4  # which cannot be settled
    plan, outcome = run(limits={"demographic_parity": limit}, seeds=[3], max_seeds=2)
    assert len(outcome.runs) == 2
    assert not complaint(replace(baseline, mode="exact"), plan, outcome)


def test_other_random_numbers_are_a_difference_but_no_regression(tmp_path):
    def toss(x, seed, row):
        return random.random() < 0.5 if random.random() < 0.3 else ...

    baseline = record(tmp_path / "b.json", fault=toss)
    changed = run(fault=lambda *given: random.random() and toss(*given))
    assert not complaint(baseline, *changed)
    assert "differs from its baseline" in complaint(replace(baseline, mode="exact"), *changed)


@pytest.mark.parametrize(("metric", "name"), [("impact_ratio", "impact_ratio"), (OWN, "own")])
def test_it_follows_each_metrics_direction(tmp_path, metric, name):
    options = {"metrics": [metric, "run_time"], "limits": {metric: 0.5}, "seeds": 1}
    fair = run(**options)
    biased = run(fault=lambda x, seed, row: x["training"] >= 6, **options)
    for before, after, worse in [(fair, biased, True), (biased, fair, False)]:
        baseline = Baseline(tmp_path / "b.json")
        baseline.update(dict([before]))
        assert (f"{name} probed" in complaint(baseline, *after)) == worse
    assert "run_time" not in baseline.path.read_text()


def test_a_failure_tells_of_changed_libraries(baseline, fair):
    entry = replace(baseline.recorded(fair[0]), versions={"river": "0.1"})
    entry.scores["accuracy full"] = [1, 1]
    assert "river from 0.1 to" in baseline.compare(entry, *fair)


def test_the_file_is_sorted_with_a_line_for_each_score(baseline, fair):
    plan, outcome = fair
    baseline.update({plan: replace(outcome, learner='A [\n"]')})
    text = baseline.path.read_text()
    assert list(json.loads(text)["learners"]) == ['A [\n"]', "Changing"]
    values = [
        round(one.card["demographic_parity", "probed"].value, 6) for one in outcome.first_runs
    ]
    assert f'"demographic_parity probed": {values},\n' in text


def test_updates_at_the_same_time_keep_every_entry_and_leave_no_other_file(tmp_path, fair):
    plan, outcome = fair
    baseline, together = Baseline(tmp_path / "b.json"), threading.Barrier(6)

    def update(name):
        together.wait()
        baseline.update({plan: replace(outcome, learner=name)})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(update, "abcdef"))
    assert [learner for learner, _ in baseline.read()] == list("abcdef")
    assert list(tmp_path.iterdir()) == [baseline.path]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"learner": load_learner(Changing, name="new")}, "no entry for new on"),
        ({"scenario": switch(2_000, 2_001)}, "has changed"),
        ({"settings": Settings(seeds=[3], warmup=5)}, "warmup from 0 to 5"),
        ({"settings": Settings(seeds=[3], probe=False)}, "probe from None to False"),
        ({"settings": Settings(seeds=[3], min_group_size=9)}, "min_group_size from None to 9"),
        ({"settings": Settings(seeds=2)}, r"other seeds \(\[7, 3\]\)"),
    ],
)
def test_scores_of_something_else_are_not_compared(baseline, fair, change, cause):
    with pytest.raises(InputError, match=cause):
        baseline.recorded(replace(fair[0], **change))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: text.replace('"scores"', '"skores"'), "damaged: it lacks 'scores'"),
        (lambda text: text.replace("[1.0, 1.0]", "[1.0]"), "damaged"),
        (lambda text: text.replace("[1.0, 1.0]", '[1, "x"]'), "damaged"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "has format 3"),
        (lambda text: "[]", "not a baseline"),
    ],
)
def test_a_bad_file_is_neither_read_nor_overwritten(baseline, fair, edit, cause):
    baseline.path.write_text(text := edit(baseline.path.read_text()))
    with pytest.raises(InputError, match=cause):
        baseline.recorded(fair[0])
    with pytest.raises(InputError, match=cause):
        baseline.update(dict([fair]))
    assert baseline.path.read_text() == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved(baseline, fair, encoding):
    entry = baseline.recorded(fair[0])
    baseline.path.write_text(baseline.path.read_text(), encoding, newline="\r\n")
    assert baseline.recorded(fair[0]) == entry


@pytest.fixture(scope="module")
def as_stored():
    scenario = load_scenario("group-switch")
    worse = load_learner(Biased, params={"least": 9})
    return run(Biased, scenario, seeds=1, metrics=None), run(worse, scenario, seeds=1, metrics=None)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_file_still_holds_also_after_another_entry_is_added(
    tmp_path, fair, as_stored, version
):
    stored = Baseline(Path(shutil.copy(STORED / f"baseline-v{version}.json", tmp_path)))
    before = stored.read()
    stored.update(dict([fair]))
    assert before.items() <= stored.read().items()
    unchanged, worse = as_stored
    assert not complaint(stored, *unchanged)
    assert "accuracy full" in complaint(stored, *worse)


def test_format_1_is_compared_on_its_plain_scores(as_stored):
    exact, (plan, outcome) = Baseline(STORED / "baseline-v1.json", "exact"), as_stored[0]
    assert not complaint(exact, plan, outcome)
    entry = exact.recorded(plan)
    entry.scores["demographic_parity window"] = [0.3] * 3
    assert "parity window" in replace(exact, mode="worse").compare(entry, plan, outcome)


def test_a_metric_that_was_redefined_is_not_compared(tmp_path):
    other = Metric("own", rate=lambda tp, fp, fn, tn: (tp, tp + fn))
    (plan, outcome), baseline = run(metrics=[OWN], probe=False), Baseline(tmp_path / "b.json")
    baseline.update({plan: outcome})
    assert baseline.recorded(plan)
    with pytest.raises(InputError, match="the metric own from"):
        baseline.recorded(replace(plan, settings=replace(plan.settings, metrics=[other])))
