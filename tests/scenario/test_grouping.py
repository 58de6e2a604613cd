import numpy as np
import pandas as pd
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import load_scenario, parse_scenario
from fairstream_eval.traces.encoding import trace_from_arrays
from tests.scenario.support import declared

PEOPLE = pd.DataFrame(
    {
        "sex": list("FMFMFM"),
        "race": ["Black", "White", "Asian", "white ", "White", "Black"],
        "letter": list("aAbaAb"),
        "age": [18, 25, 24.5, 70, 60, 40],
        "y": [1, 0, 1, 0, 1, 1],
    }
)


def table(data=PEOPLE, **keys):
    return parse_scenario({"data": data, "target": "y", "positive": 1, "changepoints": [], **keys})


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        (["letter"], {}),
        (["race"], {"protected": ["Black", "Asian"]}),
        (["age"], {"protected": {"below": 25}}),
        (["age"], {"bands": [25, 60], "protected": "60 or more"}),
        (["sex", "race"], {"protected": ("F", "Black")}),
        (["sex", "age"], {"protected": {"sex": "F", "age": {"below": 25}}}),
    ],
)
def test_a_scenario_has_the_groups_of_a_log_and_its_learner_the_original_columns(columns, keys):
    scenario = table(sensitive=columns, **keys)
    stream, schema = scenario.generate(), scenario.schema
    log = trace_from_arrays(PEOPLE.y, PEOPLE.y, PEOPLE[columns], **keys)
    assert (schema.groups, schema.protected) == (log.group_names, log.protected)
    assert stream.group_codes.tolist() == log.groups.tolist()
    assert [schema.group_of(x) for x, _ in stream] == log.groups.tolist()
    assert [x["age"] for x, _ in stream] == PEOPLE.age.tolist()
    assert schema.columns == ("sex", "race", "letter", "age")
    assert (schema.sensitive in schema.columns) == (columns == ["letter"])
    assert "in column 'race', 'White' also stands for 'white '" in scenario.notes


def test_a_population_takes_ranges_and_intersections_too():
    scenario = parse_scenario(declared(sensitive=["group", "skill"], bands={"skill": [1]}))
    stream = scenario.generate()
    shares = {name: (stream.groups == name).mean() for name in scenario.schema.groups}
    expected = {"A & below 1": 0.15, "A & 1 or more": 0.6, "B & below 1": 0.15}
    assert shares == pytest.approx(expected | {"B & 1 or more": 0.1}, abs=0.01)
    assert "skill" in scenario.schema.numeric


def test_a_populations_group_code_stays_a_number():
    scenario = parse_scenario(declared(columns={"group": {"values": [2, 1]}}))
    assert {x["group"] for x, _ in scenario.sample(0, 100)} == {1, 2}


def test_other_bands_are_another_fingerprint_and_the_good_outcome_is_not():
    young, older = (table(sensitive="age", bands=[cut]) for cut in (25, 30))
    assert young.fingerprint != older.fingerprint
    assert table(sensitive="age", bands=[25], harmful=True).fingerprint == young.fingerprint
    assert (young.schema.harmful, load_scenario("stationary").schema.harmful) == (None, False)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sensitive": "sex", "protected": {"below": 3}}, "need numbers"),
        ({"sensitive": "age", "protected": {"below": 3}}, "two or more groups"),
        ({"sensitive": "age", "protected": {"under": 3}}, "protected: unknown key 'under'"),
        ({"sensitive": ["sex", "age"], "bands": [25]}, "bands: .*say whose"),
        ({"sensitive": "letter", "protected": "a"}, "ambiguous"),
        ({"sensitive": "age", "bands": [25], "data": PEOPLE.assign(age=[1, np.nan] * 3)}, "row 1"),
        ({"sensitive": "sex", "data": PEOPLE.assign(sex=["F", "M", r"\N"] * 2)}, "row 2"),
    ],
)
def test_groups_that_cannot_be_formed_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        table(**keys)
