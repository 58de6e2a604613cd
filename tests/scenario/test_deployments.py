"""Late and missing labels, strengths, shifts, label rules and label noise."""

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.errors import InputError
from tests.scenario.support import ROLES, declared, from_file, label_rates, write_people

B = {"group": "B"}


@pytest.fixture(params=["population", "table"])
def changed(request, tmp_path):
    """Makes a stream of the same people, from a network or from a file."""
    if request.param == "population":
        return lambda *changes, **keys: fs.parse_scenario(declared(*changes, **keys)).generate()
    write_people(tmp_path / "people.csv", 20_000)
    return lambda *changes, **keys: from_file(
        tmp_path / "people.csv", *changes, rows=20_000, **keys
    ).generate()


def table(feedback, keys=None, **columns):
    frame = pd.DataFrame({"group": list("ABAB"), "mark": [0, 0, 20, 20], **columns})
    given = {"data": frame, "changepoints": [], "feedback": feedback}
    return fs.parse_scenario(ROLES | given | (keys or {}))


def test_delays_follow_the_label_group_decision_and_row_and_later_rules_win():
    rules = [
        {"delay": 1},
        {"label": True, "delay": 20},
        {"where": B, "decision": "accepted", "delay": 300},
        {"rows": {"at_least": 3}, "decision": "refused", "share": 0},
    ]
    assert table(rules).generate().delays.tolist() == [[1, 1], [1, 300], [20, 20], [-1, 300]]
    assert table([]).generate().delays is None


def test_a_share_of_labels_arrives_and_the_rows_stay_the_same(changed):
    stream = changed(feedback=[{"share": 0.3, "where": {"skill": 2}}], hide=["skill"])
    never = stream.delays == -1
    assert (never[:, 0] == never[:, 1]).all()
    assert never[stream.labels].mean() == pytest.approx(0.7, abs=0.02)
    assert not never[~stream.labels].any()
    assert list(stream) == list(changed(hide=["skill"]))


def test_a_delay_column_is_hidden_unless_asked_for_and_a_gap_in_it_is_never():
    scenario = table([{"delay": "wait"}], wait=[3, None, 0, 7])
    assert scenario.generate().delays[:, 1].tolist() == [3, -1, 0, 7]
    assert scenario.schema.columns == ("group",)
    shown = table([{"delay": "wait"}], {"columns": ["wait"]}, wait=[3, None, 0, 7])
    assert "wait" in shown.schema.columns


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"label": True}, "give a 'delay'"),
        ({"delay": -1}, "whole number"),
        ({"delay": "half"}, "'half' holds 0.5"),
        ({"delay": "group"}, "'group' holds 'A'"),
        ({"delay": "wiat"}, "unknown column"),
        ({"share": 30}, r"feedback\[0\].share: expected a number from 0 to 1"),
        ({"share": 0, "decision": "rejected"}, "unknown decision"),
        ({"share": 0, "label": "yes"}, "true or false"),
    ],
)
def test_faulty_feedback_is_refused(rule, message):
    with pytest.raises(InputError, match=message):
        table([rule], half=[0.5] * 4)


def test_probes_give_the_true_equal_opportunity_under_selective_labels():
    class NeverB:
        def predict_one(self, x):
            return x["group"] == "A" and x["skill"] == 2

        def learn_one(self, x, y):
            assert self.predict_one(x)

    timeline = [{"concept": "base", "rows": 2_000}]
    selective = declared(feedback=[{"decision": "refused", "share": 0}], timeline=timeline)
    result = fs.evaluate(NeverB, fs.parse_scenario(selective), seeds=1, metrics="equal_opportunity")
    assert result.outcomes[0].cards[0]["equal_opportunity", "probed"].value == pytest.approx(1)


def test_feedback_and_strength_enter_the_fingerprint_and_a_floor_does_not(tmp_path):
    base = dict(fs.load_scenario("group-switch").declaration)
    rules = [{"delay": 5}, {"delay": 6}, {"delay": 5, "label": True}, {"share": 0.5}]
    keys = [{}, {"strength": 0}, {"strength": 0.4}, {"strength": 0.5}]
    scenarios = [fs.parse_scenario(base | k) for k in keys + [{"feedback": [r]} for r in rules]]
    assert len({one.fingerprint for one in scenarios}) == len(scenarios)
    for one in scenarios:
        (tmp_path / "copy.toml").write_text(one.to_toml())
        assert fs.load_scenario(tmp_path / "copy.toml").fingerprint == one.fingerprint
    same = fs.parse_scenario(base | {"strength": 1, "feedback": [], "accuracy_share": 0.7})
    assert (same.fingerprint, same.accuracy_share) == (scenarios[0].fingerprint, 0.7)


@pytest.mark.parametrize("strength", [0, 0.25, 1])
def test_a_strength_is_the_share_of_rows_that_a_change_reaches(changed, strength):
    stream = changed({"change": "set", "column": "mark", "value": 20}, strength=strength)
    expected = [rate + strength * (1 - rate) for rate in (0.5, 0.1)]
    assert label_rates(stream) == pytest.approx(expected, abs=0.02)


def test_a_strength_of_zero_continues_the_first_phase():
    still = fs.load_scenario("rare-group", strength=0)
    assert (still.name, still.strength, still.source) == ("rare-group", 0, None)
    late = still.sample(15_000, 100_000)
    assert (late.groups == "B").mean() == pytest.approx(0.05, abs=0.005)
    assert label_rates(late) == pytest.approx(label_rates(still.sample(0, 100_000)), abs=0.03)


def test_probes_see_the_weakened_concept():
    class Trained:
        def predict_one(self, x):
            return x["training"] > 5

    # Half the rows have the groups swapped, which levels them in the second of two equal phases.
    result = fs.evaluate(Trained, fs.load_scenario("group-switch", strength=0.5), seeds=1)
    gap = result.outcomes[0].cards[0]["demographic_parity", "probed"].value
    assert gap == pytest.approx((0.62 - 0.21) / 2, abs=0.03)


@pytest.mark.parametrize(
    ("strength", "message"),
    [(1.5, "from 0 to 1"), ({"swiched": 0.5}, "Did you mean"), ({"base": 0.5}, "no change")],
)
def test_a_faulty_strength_is_refused(strength, message):
    with pytest.raises(InputError, match=message):
        fs.load_scenario("group-switch", strength=strength)


def test_shifts_add_up_and_reach_values_that_the_column_never_had(changed):
    shift = {"change": "shift", "column": "skill"}
    stream = changed(shift | {"by": 0.7}, shift | {"by": 0.1, "where": B})
    seen = {(x["group"], x["skill"]) for x, _ in stream}
    assert seen == {("A", 0.7), ("A", 1.7), ("A", 2.7), ("B", 0.8), ("B", 1.8), ("B", 2.8)}


def test_a_shift_of_the_target_moves_the_labels(changed):
    stream = changed({"change": "shift", "column": "mark", "by": 10, "where": B})
    assert label_rates(stream) == pytest.approx([0.5, 0.4], abs=0.02)


def test_in_a_population_a_shift_flows_into_sums_and_by_the_nearest_value_into_tables():
    prize = {"values": ["no", "yes"], "parents": ["skill"], "shares": [[1, 0], [1, 0], [0, 1]]}
    shift = {"change": "shift", "column": "skill", "by": 0.75}
    given = declared(shift, columns={"prize": prize}, positive={"at_least": 25})
    rows = {(x["skill"], x["prize"], y) for x, y in fs.parse_scenario(given).generate()}
    assert rows == {(0.75, "no", False), (1.75, "yes", False), (2.75, "yes", True)}


def test_a_shift_leaves_gaps_and_other_phases_as_they_are():
    frame = pd.DataFrame({"group": list("ABAB"), "mark": [0, 20] * 2, "pay": [1, None, None, 4]})
    keys = {
        "timeline": [{"concept": "base", "rows": 2}, {"concept": "raise", "rows": 2}],
        "concepts": {"raise": [{"change": "shift", "column": "pay", "by": 10}]},
    }
    stream = fs.parse_scenario({"data": frame, "order": "file", **ROLES, **keys}).generate()
    assert [x.get("pay") for x, _ in stream] == [1, None, None, 14]


@pytest.mark.parametrize("where", [{}, B])
def test_a_rule_makes_the_label_depend_on_other_columns(changed, where):
    rule = {"sum": {"skill": -1, "group": {"B": 1}}, "positive": {"at_least": 0}}
    stream = changed({"change": "rule", "where": where, **rule})
    skill, in_b = stream.features.skill.to_numpy(), stream.groups == "B"
    expected = np.where(in_b, skill <= 1, skill == (2 if where else 0))
    assert (stream.labels == expected).all()


@pytest.mark.parametrize(
    ("keys", "flipped"),
    [({}, [0.2, 0.2]), ({"label": True}, [0, 0.2]), ({"label": False}, [0.2, 0])],
)
def test_noise_flips_the_labels_of_one_group(changed, keys, flipped):
    stream = changed({"change": "noise", "rate": 0.2, "where": B, **keys})
    true, in_b = stream.features.skill.to_numpy() == 2, stream.groups == "B"
    wrong = stream.labels != true
    assert not wrong[~in_b].any()
    found = [wrong[in_b & (true == label)].mean() for label in (False, True)]
    assert found == pytest.approx(flipped, abs=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"change": "shift", "column": "group", "by": 1}, r"changed\[0\]: a shift needs numbers"),
        ({"change": "shift", "column": "skill", "by": "1"}, "by: expected a finite number"),
        ({"change": "noise", "rate": 2}, "rate: expected a number from 0 to 1"),
        ({"change": "rule", "sum": {"group": 1}, "positive": {"below": 1}}, "points for its"),
        ({"change": "rule", "sum": {}, "positive": {"below": 1}}, "at least one column"),
        ({"change": "rule", "sum": {"skill": 1}, "positive": {"at_least": 9}}, "from 0 to 2"),
    ],
)
def test_a_faulty_change_is_refused(changed, change, message):
    with pytest.raises(InputError, match=message):
        changed(change)
