import re
from copy import deepcopy

import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import load_scenario, parse_scenario
from tests.scenario.support import declared

BASE = {"concept": "base", "rows": 10}
WIDE = {name: {"values": list(range(200))} for name in "abc"}


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        (declared(sensitve="group"), "unknown key 'sensitve'. Did you mean 'sensitive'?"),
        (declared(format=2, new_key=1), "it has format 2, and this release reads up to format 1"),
        (
            declared(population="adlt"),
            "population: unknown population 'adlt'. Did you mean 'adult'",
        ),
        (declared(target="marks"), "target: unknown column 'marks'. Did you mean 'mark'?"),
        (declared(protected="C"), "protected: unknown value 'C'. Choose from 'A', 'B'."),
        (declared(hide=["group"]), "sensitive: it cannot also be the target, or hidden"),
        (declared(positive={"at_least": 99}), "positive: no value is in this range"),
        (declared(positive={"at_least": 0}), "positive: it leaves no value of 'mark' negative"),
        (declared(data="rows.csv"), "give either 'population'"),
        (declared(concepts={"hide": ["town"]}), "Move it above the line [concepts]"),
        (declared({"change": "threshold", "positive": {}}), "a range needs 'at_least' or 'below'"),
        (
            declared({"change": "shares", "shares": {"A": 1, "a": 2, "B": 1}}),
            "give each of 'A', 'B' one share",
        ),
        (declared(order="file"), "'order' goes with 'data'"),
        (declared({"change": "swop"}), "concepts.changed[0]: unknown change 'swop'. Did you mean"),
        (declared({"change": "set", "column": "town"}), "changed[0]: the key 'value' is missing"),
        (declared({"change": "swap", "groups": ["A"]}), "[0].groups: name the two groups"),
        (
            declared({"change": "shares", "shares": {"A": 1}}),
            "[0].shares: give each of 'A', 'B' one share",
        ),
        (
            declared({"change": "threshold", "positive": 10, "where": {"town": "nort"}}),
            "concepts.changed[0].where.town: unknown value 'nort'. Did you mean 'north'?",
        ),
        (
            declared({"change": "set", "column": "skill", "value": 0, "where": {"mark": 0}}),
            "a column cannot depend on itself",
        ),
        (declared(timeline=[BASE | {"concept": "chnged"}]), "timeline[0]: unknown concept"),
        (declared(timeline=[BASE | {"transition": 2}]), "nothing to make a transition from"),
        (declared(timeline=[BASE, BASE | {"transition": 22}]), "timeline[1]: a transition of 22"),
        (declared(timeline=[BASE | {"rows": 6_000_000}] * 2), "12,000,000 rows are past the limit"),
        (
            declared(columns={"town": {"values": [1, 2], "parents": ["group"], "shares": [1, 1]}}),
            "population.columns.town.shares: expected 2 lists",
        ),
        (declared(columns={"town": {"values": [1, 2], "shares": [2, -1]}}), "shares of 0 or more"),
        (declared(columns={"town": {"values": [1, "2"]}}), "town.values: expected a finite number"),
        (
            declared(columns={"mark": {"sum": {"town": 1}}}),
            "mark.sum.town: only columns of numbers",
        ),
        (declared(columns=WIDE | {"d": {"sum": dict.fromkeys(WIDE, 1)}}), "table cells are past"),
        (
            declared(columns={"many": {"values": list(range(251))}}, sensitive="many"),
            "251 groups are past the limit of 250",
        ),
    ],
)
def test_a_fault_is_named_with_its_key(declaration, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_scenario(declaration)


def places(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from places(node[key], (*path, key))


@pytest.mark.parametrize(
    "junk", [None, True, -1, float("nan"), 10**400, "", [], [[]], {}, {"x": 1}], ids=range(10)
)
def test_junk_in_any_place_is_refused_or_works_but_never_crashes(junk):
    whole = declared(
        {"change": "swap", "groups": ["A", "B"]},
        {"change": "rescale", "column": "skill", "values": [2], "by": 2, "where": {"group": "B"}},
        {"change": "shares", "shares": {"A": 1, "B": 1}},
        {"change": "set", "column": "town", "value": "north"},
        timeline=[BASE, {"concept": "changed", "rows": 10, "transition": 4}],
        protected="B",
        hide=["town"],
        format=1,
    )
    refused = 0
    for *path, last in places(whole):
        holder = broken = deepcopy(whole)
        for key in path:
            holder = holder[key]
        holder[last] = junk
        try:
            assert len(list(parse_scenario(broken).generate())) == 20
        except InputError:
            refused += 1
    assert refused > 50


def test_groups_declared_as_numbers_become_names():
    scenario = parse_scenario(declared(columns={"group": {"values": [0, 1]}}, protected=1))
    assert (scenario.schema.groups, scenario.schema.protected) == (("0", "1"), "1")


def test_changing_the_dict_later_leaves_the_scenario_alone():
    given = declared()
    scenario = parse_scenario(given)
    given["timeline"].clear()
    assert "rows = 40000" in scenario.to_toml()


def test_a_file_saved_on_windows_loads_and_bad_syntax_names_the_line(tmp_path):
    scenario, path = parse_scenario(declared()), tmp_path / "mine.toml"
    path.write_text(f"# a comment\n{scenario.to_toml()}", encoding="utf-8-sig", newline="\r\n")
    loaded = load_scenario(path)
    assert (loaded.name, loaded.source) == ("mine", str(path))
    assert loaded.fingerprint == scenario.fingerprint
    path.write_text("format = 1\nsensitive = group\n")
    with pytest.raises(InputError, match=r"mine.toml: bad syntax: .*line 2"):
        load_scenario(path)
