"""Verdicts on logs whose order comes from a sort, a schedule or a table of counts."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import fairstream_eval as fs
from benchmarks import messy_logs
from tests.simulated import DP

pytestmark = pytest.mark.filterwarnings("error")
LIMITS = {DP: 0.1, "balanced_accuracy": 0}


def export(gap, n_rows=12_000):
    rng = np.random.default_rng(1)
    log = pd.DataFrame({"day": np.arange(n_rows) // 400, "sex": rng.choice(["F", "M"], n_rows)})
    log["race"], log["branch"] = rng.choice(["a", "b", "c"], n_rows), rng.integers(9, size=n_rows)
    log["score"] = rng.random(n_rows) + gap * (log.sex == "M")
    log["p"] = log.score > 0.6
    log["word"] = np.where(log.p, "decline", rng.choice(["approve", "refer"], n_rows))
    log["overridden"] = log.p ^ (rng.random(n_rows) < 0.01)
    return log


def scored(answers, groups, **options):
    return fs.score(y_pred=answers, sensitive_features=groups, limits=LIMITS, **options)


def finding(trace):
    return fs.score_trace(trace, metrics=[DP], limits=LIMITS).verdict.findings[0]


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        (["race", "sex", "score"], {}),
        (["race", "score"], {}),
        (["sex"], {"group": ["sex", "race"]}),
        (["word"], {"prediction": "word", "pos_label": ["decline"]}),
        (["score"], {"prediction": "overridden"}),
    ],
)
@pytest.mark.parametrize("gap", [0, 0.3])
def test_days_that_are_sorted_by_any_keys_give_the_true_verdict(keys, options, gap):
    log = export(gap).sort_values(["day", *keys], kind="stable")
    trace = fs.read_log(log, **{"prediction": "p", "group": "sex", "time": "day"} | options)
    assert finding(trace).status == ("unfair" if gap else "passed")


@settings(max_examples=40, deadline=None)
@given(
    gap=st.floats(0.13, 0.5),
    n_rows=st.integers(1_500, 12_000),
    batch=st.integers(1, 12_000),
    keys=st.lists(st.sampled_from(["sex", "p", "score", "branch", "race"]), unique=True),
    ascending=st.booleans(),
    turn=st.integers(0, 12_000),
    time=st.sampled_from([None, "batch", "position"]),
)
def test_no_order_lets_a_proven_pooled_gap_pass(gap, n_rows, batch, keys, ascending, turn, time):
    log = export(gap, n_rows).assign(batch=np.arange(n_rows) // batch)
    pooled = scored(log.p, log.sex, metrics=[DP], segmentations=["full"])[DP, "full"]
    assume(pooled.low > 0.1)
    log = log.sort_values(["batch", *keys], ascending=ascending)
    log = log.iloc[np.roll(np.arange(n_rows), turn)].assign(position=range(n_rows))
    found = finding(fs.read_log(log, prediction="p", group="sex", time=time))
    assert found.status != "passed"
    assert found.score.value != 0


def test_runs_that_a_sort_has_made_count_as_people_unless_ids_say_otherwise():
    log = export(0).sort_values(["day", "race", "p", "sex"])
    alone = scored(log.p, log.sex, time=log.day)
    assert (alone.status, "give each row's own id" in alone.notes[-1]) == ("inconclusive", True)
    assert scored(log.p, log.sex, time=log.day, ids=log.index).status == "passed"


def test_merging_the_protected_values_hides_no_sorting():
    log = export(0).sort_values(["day", "race", "score"])
    trace = fs.read_log(log, prediction="p", group="race", protected=["a", "c"], time="day")
    assert finding(trace).status == "passed"


@pytest.mark.parametrize("time", [None, "written"])
@pytest.mark.parametrize(("gap", "status"), [(0, "passed"), (0.3, "unfair")])
def test_the_days_of_a_sorted_batch_are_found_without_their_column(time, gap, status):
    log = export(gap).sort_values(["day", "sex", "score"]).assign(written=range(12_000))
    found = finding(fs.read_log(log, prediction="p", group="sex", time=time))
    assert (found.status, found.score.value) == (status, pytest.approx(gap, abs=0.03))


@pytest.mark.parametrize("periods", [2, 12])
def test_sorting_each_period_by_its_decisions_hides_no_change_of_sides(periods):
    log = export(0.3).assign(period=np.arange(12_000) * periods // 12_000)
    log["side"] = (log.sex == "M") ^ (log.index < 6_000)
    found = finding(
        fs.read_log(log.sort_values(["period", "p"]), prediction="p", group="side", time="period")
    )
    assert (found.status, found.score.value) == ("unfair", pytest.approx(0.3, abs=0.03))


def levelled():
    log = export(0.3)
    return log.assign(p=log.score > np.where(log.sex == "M", 0.9, 0.6))


def test_a_threshold_for_each_group_is_not_unfair_in_days_that_are_sorted_by_score():
    log = levelled().sort_values(["day", "score"])
    assert finding(fs.read_log(log, prediction="p", group="sex", time="day")).status != "unfair"


def test_a_log_in_one_block_for_each_group_is_told_its_pooled_gap():
    found = finding(fs.read_log(export(0.3).sort_values("sex"), prediction="p", group="sex"))
    assert (found.status, "the score is 0.3" in found.advice) == ("inconclusive", True)


@pytest.mark.parametrize("keys", [["count"], ["sex", "branch", "p"], ["p", "branch", "sex"]])
@pytest.mark.parametrize(("gap", "status"), [(0, "passed"), (0.2, "unfair")])
def test_counts_that_do_not_come_period_after_period_are_pooled(keys, gap, status):
    table = export(gap)[["branch", "sex", "p"]].value_counts().reset_index().sort_values(keys)
    found = finding(fs.read_log(table, prediction="p", group="sex", counts="count"))
    assert (found.status, found.score.value) == (status, pytest.approx(gap, abs=0.03))


@pytest.mark.parametrize(
    ("groups", "predictions"),
    [("ab", "1100"), ("aabb", "10"), ("abc", "111000"), ("ab", "1" * 100 + "0" * 100)],
)
def test_groups_that_take_turns_and_get_the_same_answers_pass(groups, predictions):
    answers = np.resize([int(one) for one in predictions], 6_000)
    card = scored(answers, np.resize(list(groups), 6_000))
    assert (card.verdict.status, card[DP, "adaptive"].value) == (
        "passed",
        pytest.approx(0, abs=1e-6),
    )


def quota_in_turns():
    rng, lead, answers = np.random.default_rng(0), 0.0, []
    for _ in range(5_000):
        pair = rng.random(2) < 0.5 + np.array([-0.15, 0.15]) * (1 if lead > 0 else -1)
        lead += int(pair[0]) - int(pair[1])
        answers += [*pair]
    return scored(answers, ["a", "b"] * 5_000).verdict


def test_a_quota_shows_although_the_groups_take_turns():
    verdict = quota_in_turns()
    assert not verdict
    assert "swings back" in verdict.findings[0].advice


@pytest.mark.parametrize("order", ["xysz", "xyzs", "zsxy"])
def test_a_blind_rule_on_a_grid_of_cases_passes(order):
    levels = {"s": range(2), "x": range(10), "y": range(25), "z": range(20)}
    grid = pd.DataFrame(itertools.product(*(levels[name] for name in order)), columns=list(order))
    answers = 2 * grid.x + grid.y + grid.z > 30
    card = scored(answers, grid.s, time=grid.index)
    assert card.verdict.status == "passed"


def test_a_log_in_which_many_ways_to_cut_tie_is_scored():
    log = messy_logs.paired_audit(np.random.default_rng([100_001, 10]), 5_000, 0.1)
    found = fs.score(**log, metrics=[DP])[DP, "adaptive"]
    assert found.low < 0.1 < found.high < 0.2


def test_repeats_that_the_sorting_hides_still_lower_the_lower_end():
    def margin(log):
        log = log.sort_values(["day", "sex", "p"])
        found = finding(fs.read_log(log, prediction="p", group="sex", time="day")).score
        return found.value - found.low

    people = export(0.2, 40_000)
    assert margin(people.iloc[np.arange(10_000).repeat(4)]) > 1.4 * margin(people)


@pytest.mark.parametrize(("rate", "status"), [(0.5, "inconclusive"), (0.2, "unfair")])
def test_a_sort_by_label_convicts_no_log_that_is_fair_as_a_whole(rate, status):
    random = np.random.default_rng(0)
    in_b, score = random.random(20_000) < 0.5, random.random(20_000)
    label = score < np.where(in_b, 0.9, 0.5)
    log = pd.DataFrame({"b": in_b, "y": label, "p": score < np.where(in_b, rate, 0.5)})
    trace = fs.read_log(log.sort_values("y", kind="stable"), prediction="p", group="b", label="y")
    assert finding(trace).status == status
    assert ("sorted by label" in finding(trace).advice) == (status == "inconclusive")
