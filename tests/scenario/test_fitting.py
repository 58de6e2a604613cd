from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import parse_scenario
from fairstream_eval.scenario.fitting import fit_declared, fit_found, to_json
from tests.scenario.support import ROLES, declared, label_rates, write_people

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def saved(tmp_path):
    def save(frame):
        frame.to_csv(tmp_path / "table.csv", index=False)
        return [tmp_path / "table.csv"]

    return save


@pytest.fixture
def people(tmp_path):
    return write_people(tmp_path / "people.csv")


def test_fitting_recovers_the_network_that_made_the_table(saved):
    stream = parse_scenario(declared()).sample(0, 8_000)
    population, _ = fit_found(
        saved(stream.features.assign(mark=20 * stream.labels)), "group", "mark"
    )
    parents = {name: column["parents"] for name, column in population["columns"].items()}
    assert parents == {"group": [], "skill": ["group"], "town": [], "mark": ["group", "skill"]}
    refitted = parse_scenario(declared(population=population)).generate()
    assert label_rates(refitted) == pytest.approx(label_rates(stream), abs=0.015)


def test_nothing_of_a_single_row_is_kept(people, saved):
    people = people.assign(name=[f"Person {i}" for i in people.id], pay=people.id * 1.234567)
    people["town"] = ["Hamlet", *["City"] * 1_999]
    population, _ = fit_found(saved(people), "group", "mark", drop=["id"])
    assert list(population["columns"]) == ["group", "skill", "pay", "town", "mark"]
    assert population["columns"]["town"]["values"] == ["City", "other"]
    pay = population["columns"]["pay"]["values"]
    assert len(pay) == 10
    assert not set(pay) & set(people.pay)
    assert "Person" not in to_json(population)


def test_a_rare_combination_does_not_give_away_its_rows(saved, tmp_path):
    common = [(a, b, y) for a, b in ("xx", "xy", "yx") for y in "ny"] * 50
    structure = tmp_path / "structure.toml"
    structure.write_text("[columns]\na = {}\nb = {}\ny = { parents = ['a', 'b'] }")
    table = saved(pd.DataFrame([*common, *[("y", "y", "y")] * 4], columns=list("aby")))
    assert fit_declared(table, structure)[0]["columns"]["y"]["shares"][3][1] < 5_600  # of 10,000


def test_a_mostly_zero_column_keeps_bands_for_the_rest_and_gaps_are_skipped(people, saved):
    people["gain"] = np.where(people.id < 1_800, 0, people.id)
    people["skill"] = people.skill.where(people.id % 7 > 0)
    columns = fit_found(saved(people), "group", "mark", drop=["id"])[0]["columns"]
    assert (columns["gain"]["values"][0], len(columns["gain"]["values"])) == (0, 10)
    assert columns["skill"]["values"] == [0, 1, 2]


def test_a_format_1_structure_file_fits(people, saved):
    population, _ = fit_declared(saved(people), STORED / "structure-v1.toml")
    assert population["credit"] == "Invented."
    assert population["columns"]["id"]["values"] == [249, 1250]
    stream = parse_scenario(declared(population=population) | ROLES).generate()
    assert label_rates(stream) == pytest.approx([0.5, 0.1], abs=0.02)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("skil = {}", "columns: unknown column 'skil'. Did you mean 'skill'"),
        ("skill = { parent = [] }", "columns.skill: unknown key 'parent'. Did you mean 'parents'"),
        ("skill = { parents = ['skill'] }", "cannot depend on itself"),
        ("id = { cuts = [2] }", "columns.id: 'cuts' leaves a band with fewer than 5 rows"),
        ("group = { cuts = [2] }", "'cuts' needs a column of numbers"),
    ],
)
def test_a_faulty_structure_is_named(people, saved, tmp_path, columns, message):
    (tmp_path / "structure.toml").write_text(f"[columns]\n{columns}")
    with pytest.raises(InputError, match=message):
        fit_declared(saved(people), tmp_path / "structure.toml")


def test_codes_and_booleans_keep_their_type_and_merges_are_told(people, saved):
    people = people.assign(group=np.where(people.group == "A", 2, 10), owner=people.id % 3 == 0)
    people.loc[0, "group"] = 9  # too rare to keep
    people["town"] = ["north", "North", "North", "South"] * 500
    population, notes = fit_found(saved(people), "group", "mark", drop=["id"])
    assert notes == ["in column 'town', 'North' also stands for 'north'"]
    scenario = parse_scenario(declared(population=population))
    assert scenario.schema.group_values == (10, 2)
    x, _ = next(iter(scenario.generate()))
    assert (type(x["group"]), type(x["owner"])) == (int, bool)
