import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.scenario import draws
from fairstream_eval.scenario.concepts import LABEL
from fairstream_eval.scenario.sampling import samples


def questions(scenario, rows, size=64):
    stream = scenario.generate(0)
    (sample,) = samples(scenario, stream, np.array(rows), size, draws.bits(0))
    frame = scenario.stream_of(sample.drawn).features
    known = {"at": sample.checkpoints, "code": sample.groups, "label": sample.drawn[LABEL]}
    return frame.assign(**known, fold=sample.folds, weight=sample.weights, drifted=sample.drifted)


def mean(frame, values):
    return np.average(values[frame.index], weights=frame.weight)


def network(columns, **keys):
    keys = {"sensitive": "group", "target": "y", "positive": 1} | keys
    timeline = [{"concept": "base", "rows": 2_000}]
    return fs.parse_scenario({"population": {"columns": columns}, "timeline": timeline, **keys})


def test_a_person_is_the_same_in_every_group_but_for_what_the_group_affects():
    asked = questions(fs.load_scenario("group-switch"), [0])
    first, second = (asked[asked.group == name].reset_index() for name in "AB")
    assert first.experience.equals(second.experience)
    assert (first.training >= second.training).all()
    assert first.training.mean() - second.training.mean() == pytest.approx(1.94, abs=0.05)


def test_a_group_with_parents_is_drawn_given_the_group():
    columns = {
        "town": {"values": [0, 1], "shares": [3, 1]},
        "group": {"values": ["A", "B"], "parents": ["town"], "shares": [[1, 0], [1, 4]]},
        "y": {"values": [0, 1]},
    }
    asked = questions(network(columns), [0] * 10)
    assert mean(asked, asked.group == "B") == pytest.approx(0.2, abs=0.01)
    assert mean(asked[asked.group == "A"], asked.town) == pytest.approx(1 / 16, abs=0.01)
    assert (asked.town[asked.group == "B"] == 1).all()


def test_groups_may_be_made_of_several_columns_and_values():
    columns = {
        "age": {"values": [20, 30, 40], "shares": [1, 2, 1]},
        "sex": {"values": ["f", "m"], "parents": ["age"], "shares": [[1, 1], [1, 3], [1, 1]]},
        "y": {"values": [0, 1]},
    }
    scenario = network(columns, sensitive=["sex", "age"], bands={"age": [25]})
    asked = questions(scenario, [0] * 10)
    older_women = asked[(asked.sex == "f") & (asked.age > 25)]
    assert asked.code.value_counts().nunique() == 1
    assert older_women.code.nunique() == 1
    assert older_women.weight.sum() / asked.weight.sum() == pytest.approx(0.25, abs=0.01)
    assert mean(older_women, asked.age) == pytest.approx(35, abs=0.5)


def test_rare_groups_and_labels_are_asked_about_more_and_weighed_less():
    columns = {
        "group": {"values": ["A", "B"], "shares": [99, 1]},
        "y": {"values": [0, 1], "shares": [99, 1]},
    }
    asked = questions(network(columns), [0] * 10)
    assert (asked.group == "B").mean() == 0.5
    assert asked.label.mean() > 0.04
    assert mean(asked, asked.group == "B") == pytest.approx(0.01)
    assert mean(asked, asked.label) == pytest.approx(0.01, abs=0.001)


def test_a_gradual_change_is_probed_in_its_blend():
    asked = questions(fs.load_scenario("gradual-switch"), [2_000, 4_000, 5_000, 9_000], size=500)
    training = asked.groupby(["at", "group"], observed=True).training.mean().unstack()
    lead = (training.A - training.B).to_numpy()
    assert lead / lead[0] == pytest.approx([1, 0.5, 0, -1], abs=0.08)


def test_a_table_is_probed_with_the_rows_to_come_in_the_same_phase():
    frame = pd.DataFrame({"number": range(800), "group": ["A", "B"] * 400, "y": [0, 0, 1, 1] * 200})
    keys = {"sensitive": "group", "target": "y", "positive": 1, "changepoints": [400]}
    scenario = fs.parse_scenario({"data": frame, **keys})
    asked = questions(scenario, [0, 200, 368, 400])
    spans = asked.groupby("at").number.agg(["min", "max"]).to_numpy().tolist()
    assert spans == [[0, 266], [200, 399], [368, 399], [400, 666]]
    assert (asked.groupby("number").fold.nunique() == 1).all()
    assert (asked.groupby(["at", "group"], observed=True).fold.nunique() == 4).all()


@pytest.mark.parametrize(
    ("level", "spread", "steady_rows"),
    [(0, 0, range(1_000, 9_000)), (4, 0, range(50, 200)), (0, 3, range(50, 900))],
)
def test_rows_count_as_drifted_once_a_groups_level_or_spread_has_moved(level, spread, steady_rows):
    random, time = np.random.default_rng(0), np.linspace(-0.5, 0.5, 8_000)
    groups = random.integers(2, size=8_000)
    noise = random.normal(size=8_000) * np.exp(spread * time * groups)
    frame = pd.DataFrame({"group": groups, "income": level * time * groups + noise, "y": noise > 0})
    keys = {"sensitive": "group", "target": "y", "positive": True, "changepoints": []}
    asked = questions(fs.parse_scenario({"data": frame, **keys}), [4_000], size=500)
    assert np.count_nonzero(~asked.drifted) in steady_rows
