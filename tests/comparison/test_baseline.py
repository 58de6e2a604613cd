import json
import math
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fairstream_eval.comparison.baseline import Baseline, changes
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
    try:
        baseline.check(plan, outcome)
    except AssertionError as error:
        return str(error)
    return ""


def edited(baseline, folder, edit):
    """A copy of a baseline with one entry, which `edit` changes in place."""
    content = json.loads(baseline.path.read_text())
    ((entry,),) = (scenarios.values() for scenarios in content["learners"].values())
    edit(entry)
    (folder / "edited.json").write_text(json.dumps(content))
    return Baseline(folder / "edited.json")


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


def test_a_failure_tells_of_changed_libraries(baseline, fair, tmp_path):
    def edit(entry):
        entry["versions"]["river"], entry["scores"]["accuracy full"] = "0.1", [1, 1]

    assert "river from 0.1 to" in complaint(edited(baseline, tmp_path, edit), *fair)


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


def test_format_1_is_compared_on_its_plain_scores(as_stored, tmp_path):
    exact, (plan, outcome) = Baseline(STORED / "baseline-v1.json", "exact"), as_stored[0]
    assert not complaint(exact, plan, outcome)
    lower = {"demographic_parity window": [0.3] * 3}
    better = edited(exact, tmp_path, lambda entry: entry["scores"].update(lower))
    assert "parity window" in complaint(better, plan, outcome)


def test_a_metric_that_was_redefined_is_not_compared(tmp_path):
    other = Metric("own", rate=lambda tp, fp, fn, tn: (tp, tp + fn))
    (plan, outcome), baseline = run(metrics=[OWN], probe=False), Baseline(tmp_path / "b.json")
    baseline.update({plan: outcome})
    assert baseline.recorded(plan)
    with pytest.raises(InputError, match="the metric own from"):
        baseline.recorded(replace(plan, settings=replace(plan.settings, metrics=[other])))


def failing(old, new, error=0.003, higher_is_better=False):
    """The seeds that fail, with None for the mean."""
    pairs = dict(enumerate(zip(old, new, strict=True)))
    found = changes(pairs, error, 0.01, -1 if higher_is_better else 1)
    return [change.seed for change in found if change.failed]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([0.3, 0.31, 0.29], [0.3, 0.31, 0.29], []),
        ([0.3, 0.31, 0.29], [0.309, 0.319, 0.299], []),  # within the tolerance
        ([0.3, 0.31, 0.29], [0.33, 0.30, 0.32], []),  # within the noise
        ([0.3, 0.31, 0.29], [0.2, 0.2, 0.2], []),
        ([0.3, 0.35, 0.25], [0.32, 0.37, 0.27], [None]),  # small, but the same at every seed
        ([0, 0, 0], [0.02, 0.03, 0.05], [None]),
        ([0, 0, 0], [1, 1, 0], [None]),  # its own unevenness is no noise
        ([0] * 20, [0] * 19 + [0.1], [19]),
        ([0.7, 0, 0], [0, 0.7, 0], [1]),  # neither an improvement nor an uneven past excuses it
        ([0.1, 0.3, 0.5], [0.24, 0.4, 0.62], [None]),
        ([3.0, 3.3, 2.7], [3.3, 3.1, 3.0], []),  # a large ratio has large noise
        ([0.3], [0.312], []),
        ([0.3], [0.33], [None]),
        ([0.3, 0.3], [0.3, math.nan], [1]),
        ([0.3, 0.3], [math.inf, 0.3], [0]),
        ([math.nan, math.inf], [0.9, math.inf], []),
    ],
)
def test_what_counts_as_worse(old, new, expected):
    assert failing(old, new) == expected
    if max(old) <= 1 and all(map(math.isfinite, old + new)):
        assert (
            failing([1 - v for v in old], [1 - v for v in new], higher_is_better=True) == expected
        )


@pytest.mark.parametrize("seeds", [1, 3, 10])
def test_noise_alone_hardly_ever_fails(seeds):
    draws = np.random.default_rng(seeds).normal(0.2, 0.015, (500, 2, seeds)).tolist()
    assert sum(bool(failing(old, new, error=0.015)) for old, new in draws) <= 2


@pytest.mark.parametrize(("step", "differs"), [(0, False), (1e-6, True), (math.nan, True)])
def test_any_change_is_a_difference(baseline, fair, tmp_path, step, differs):
    def edit(entry):
        entry["scores"]["accuracy full"][1] += step

    exact = replace(edited(baseline, tmp_path, edit), mode="exact")
    assert ("accuracy full, seed 3" in complaint(exact, *fair)) == differs


def test_an_undefined_score_that_stays_so_is_no_difference(tmp_path):
    silent = run(fault=lambda x, seed, row: None, seeds=1, probe=False)
    exact = Baseline(tmp_path / "b.json", "exact")
    exact.update(dict([silent]))
    assert exact.check(*silent).endswith(" holds.")


def test_noise_does_not_excuse_a_broken_limit_and_a_pass_shows_its_allowance(tmp_path):
    def biased(limit):
        options = {"seeds": 1, "limits": {"demographic_parity": limit}}
        return run(fault=lambda x, seed, row: x["training"] >= 6, **options)

    def lower_and_noisy(entry):
        for name in ("demographic_parity probed", "demographic_parity ideal"):
            entry["scores"][name][0] -= 0.09
            entry["errors"][name] = 0.05

    lenient, baseline = biased(1), Baseline(tmp_path / "b.json")
    baseline.update(dict([lenient]))
    earlier = edited(baseline, tmp_path, lower_and_noisy)
    assert "could have lost up to 0.100 in demographic_parity probed" in earlier.check(*lenient)
    strict = biased(lenient[1].summary("demographic_parity").value - 0.08)
    assert strict[1].status == "unfair"
    assert "demographic_parity probed" in complaint(earlier, *strict)
    assert not complaint(baseline, *strict)
