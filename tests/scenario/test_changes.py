import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import parse_scenario
from tests.scenario.support import declared, from_file, label_rates, write_people

SWAP = {"change": "swap"}
ONLY_B = {"where": {"group": "B"}}
LOWER_MARK = {"change": "threshold", "positive": {"at_least": 10}}


def near(expected):
    return pytest.approx(expected, abs=0.02)


@pytest.fixture(params=["network", "table"])
def changed(request, tmp_path):
    if request.param == "network":
        return lambda *changes: parse_scenario(declared(*changes)).generate()
    path = tmp_path / "people.csv"
    write_people(path, 8_000)
    return lambda *changes: from_file(path, *changes, rows=40_000, order="resampled").generate()


@pytest.mark.parametrize(
    ("changes", "share_of_b", "rates"),
    [
        ([], 0.25, [0.5, 0.1]),
        ([SWAP], 0.75, [0.1, 0.5]),
        ([{"change": "cut"}], 0.25, [0.4, 0.4]),
        ([{"change": "shares", "shares": {"B": 0.6, "A": 0.4}}], 0.6, [0.5, 0.1]),
        ([LOWER_MARK], 0.25, [0.8, 0.4]),
        ([LOWER_MARK | ONLY_B], 0.25, [0.5, 0.4]),
        ([LOWER_MARK | ONLY_B, SWAP], 0.75, [0.4, 0.5]),
        ([SWAP, LOWER_MARK | ONLY_B], 0.75, [0.1, 0.8]),
        ([{"change": "set", "column": "mark", "value": 20} | ONLY_B], 0.25, [0.5, 1]),
        (
            [{"change": "rescale", "column": "skill", "values": 2, "by": 9} | ONLY_B],
            0.25,
            [0.5, 0.5],
        ),
        (
            [{"change": "shares", "column": "skill", "shares": [1, 0, 3]} | ONLY_B],
            0.25,
            [0.5, 0.75],
        ),
    ],
)
def test_changes_give_the_rates_worked_out_by_hand(changed, changes, share_of_b, rates):
    stream = changed(*changes)
    assert (stream.groups == "B").mean() == near(share_of_b)
    assert label_rates(stream) == near(rates)


def test_a_change_that_leaves_no_value_is_refused(changed):
    with pytest.raises(InputError, match="no possible value"):
        changed({"change": "rescale", "column": "skill", "values": [0, 1, 2], "by": 0})


def test_a_set_value_flows_on_in_a_network_but_not_in_a_table(tmp_path):
    change = {"change": "set", "column": "skill", "value": 2} | ONLY_B
    assert label_rates(parse_scenario(declared(change)).generate()) == near([0.5, 1])
    write_people(tmp_path / "people.csv")
    stream = from_file(tmp_path / "people.csv", change).generate()
    assert set(stream.features.skill[stream.groups == "B"]) == {2}
    assert label_rates(stream) == [0.5, 0.1]


def test_a_subgroup_can_use_columns_that_were_not_parents():
    where = {"town": "south", "group": "B"}
    change = {"change": "set", "column": "skill", "value": 2, "where": where}
    stream = parse_scenario(declared(change)).generate()
    cells = stream.features.assign(y=stream.labels).groupby(["group", "town"], observed=True)
    assert list(cells.y.mean()) == near([0.5, 0.5, 0.1, 1])


def test_cutting_a_column_with_parents_keeps_it_and_the_overall_rate():
    stream = parse_scenario(declared({"change": "cut", "column": "skill"})).generate()
    assert label_rates(stream) == near([0.4, 0.4])
    assert (stream.features.skill[stream.groups == "B"] == 2).mean() == near(0.1)
