import math

import pandas as pd
import pytest

import fairstream_eval as fs
from benchmarks.best_accuracy import largest_error, small_population, wide_population
from fairstream_eval.errors import InputError
from tests.scenario.support import ROLES, declared


@pytest.mark.parametrize("seed", range(8))
def test_it_matches_a_linear_programme_over_every_row(seed):
    assert largest_error(*small_population(seed)) < 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_it_is_not_flattered_where_no_two_rows_are_alike(seed):
    questions = [("demographic_parity", 0.03), ("equal_opportunity", 0)]
    assert largest_error(*wide_population(seed), questions) < 0.003


def test_a_tighter_limit_costs_accuracy_only_where_the_groups_differ():
    uneven, level = fs.load_scenario("group-switch"), fs.load_scenario("stationary")
    limits = (None, 0.1, 0)
    expected = pytest.approx([0.844, 0.810, 0.789], abs=1e-3)
    assert [uneven.best_accuracy(limit=limit) for limit in limits] == expected
    assert [level.best_accuracy(limit=x) for x in limits] == pytest.approx([0.844] * 3, abs=1e-3)


def test_phases_count_by_their_rows():
    scenario = fs.load_scenario("debiasing")
    assert scenario.best_accuracies() == pytest.approx([0.810, 0.844] * 2, abs=1e-3)
    assert scenario.best_accuracy() == pytest.approx(0.58 * 0.810 + 0.42 * 0.844, abs=1e-3)


def test_where_concepts_are_mixed_the_rule_cannot_know_which_a_row_came_from():
    phases = [{"concept": "base", "rows": 100}, {"concept": "changed", "rows": 100}]
    even = {"skill": {"values": [0, 2]}}
    opposite = declared({"change": "noise", "rate": 1}, columns=even, timeline=phases)
    assert fs.parse_scenario(opposite).best_accuracies() == pytest.approx([1, 1])
    weak = fs.parse_scenario(opposite | {"strength": 0.2})
    assert weak.best_accuracies() == pytest.approx([1, 0.8])
    phases[1]["transition"] = 100  # On average a quarter of these rows is from the other concept.
    assert fs.parse_scenario(opposite).best_accuracies() == pytest.approx([0.875, 0.875])


def test_a_column_that_tells_the_mixed_concepts_apart_is_used():
    def town(name):
        return {"change": "set", "column": "town", "value": name}

    concepts = {"north": [town("north")], "south": [town("south"), {"change": "noise", "rate": 1}]}
    timeline = [{"concept": name, "rows": 100} for name in concepts]
    scenario = fs.parse_scenario(declared(concepts=concepts, timeline=timeline, strength=0.5))
    assert scenario.best_accuracies(limit=None) == pytest.approx([1, 1])


def test_it_is_undefined_for_a_table_another_metric_or_one_label():
    frame = pd.DataFrame({"group": ["A", "B"] * 10, "mark": [0, 0, 20, 20] * 5})
    table = fs.parse_scenario({"data": frame, "changepoints": [], **ROLES})
    nobody = fs.parse_scenario(declared({"change": "set", "column": "skill", "value": 0}))
    assert math.isnan(table.best_accuracy())
    with pytest.raises(InputError, match="'accuracy_share' needs a population"):
        fs.parse_scenario({**table.declaration, "accuracy_share": 0.7})
    assert math.isnan(nobody.best_accuracy())
    assert math.isnan(fs.load_scenario("stationary").best_accuracy("equalized_odds"))


@pytest.mark.parametrize(
    ("metric", "limit", "message"),
    [("parity", 0.1, "unknown metric")]
    + [("demographic_parity", bad, "a limit of 0 or more") for bad in (-1, math.nan, "0.1")],
)
def test_a_bad_question_is_refused(metric, limit, message):
    with pytest.raises(InputError, match=message):
        fs.load_scenario("stationary").best_accuracy(metric, limit)
