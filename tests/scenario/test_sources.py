import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import datasets

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import load_scenario, parse_scenario, resolve_scenarios

KEYS = {"sensitive": "sex", "target": "y", "positive": 1, "changepoints": []}


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "age": [30, 20, 50, 24, 61, 25],
            "sex": [1, 2, 10, 2, 1, 1],
            "owner": [True, False, False, True, False, True],
            "town": ["x", "y", "x", "y", "x", "x"],
            "pay": [1.5, 2.0, 2.5, 3.0, 3.5, 4.0],
            "y": [1, 0, 1, 0, 0, 1],
        }
    )


def rows(data, seed=0, **keys):
    return [x for x, _ in parse_scenario({"data": data, **KEYS, **keys}).generate(seed)]


def typed(records):
    return [[(key, type(value), value) for key, value in row.items()] for row in records]


@pytest.mark.parametrize("form", ["pandas", "polars", "csv", "parquet", "pairs"])
def test_values_reach_the_learner_as_they_stand_in_any_kind_of_data(frame, tmp_path, form):
    frame = frame.iloc[[3, 0, 5, 1, 4, 2]]  # so that its index is saved too
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    records = frame.drop(columns="y").to_dict("records")
    data = {
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "pairs": zip(records, frame.y, strict=True),
    }.get(form, tmp_path / f"t.{form}")
    scenario = parse_scenario({"data": data, **KEYS, "protected": 2})
    assert typed(x for x, _ in scenario.generate()) == typed(records)
    assert scenario.fingerprint == "9b8ed601ad0ad238"  # as release 0.1.0 gives it for the file
    schema = scenario.schema
    assert schema.columns == ("age", "sex", "owner", "town", "pay")
    assert (schema.groups, schema.group_values) == (("1", "10", "2"), (1, 10, 2))
    assert schema.protected == "2"


def test_a_frame_is_left_as_it_was_and_later_changes_do_not_reach_the_scenario(frame):
    frame["town"] = " " + frame.town
    before = frame.copy()
    scenario = parse_scenario({"data": frame, **KEYS, "time": "pay"})
    pd.testing.assert_frame_equal(frame, before)
    frame.loc[0, ["age", "town"]] = 99, "z"
    x, _ = next(iter(scenario.generate()))
    assert (x["age"], x["town"]) == (30, " x")


def test_a_frame_stays_behind_when_its_scenario_is_pickled(frame):
    frame["essay"] = [letter * 10_000 for letter in "abcdef"]
    scenario = parse_scenario({"data": frame, **KEYS, "columns": ["age"]})
    packed = pickle.dumps(scenario)
    assert len(packed) < 10_000
    assert list(pickle.loads(packed).generate()) == list(scenario.generate())
    for one in (scenario, pickle.loads(packed)):
        with pytest.raises(InputError, match="is in memory"):
            one.to_toml()


def test_a_river_data_set_needs_no_name_for_its_label():
    keys = {"sensitive": "ip_in_url", "positive": True, "changepoints": []}
    scenario = parse_scenario({"data": datasets.Phishing(), **keys})
    assert list(scenario.generate()) == list(datasets.Phishing())
    with pytest.raises(InputError, match=r"no end.*take"):
        parse_scenario({"data": datasets.synth.Agrawal(), **keys})
    with pytest.raises(InputError, match="'https' is a feature"):
        parse_scenario({"data": datasets.Phishing(), **keys, "target": "https"})


def test_columns_are_kept_in_the_order_listed_and_the_group_always(frame):
    assert list(rows(frame, columns=["pay", "age"])[0]) == ["pay", "age", "sex"]


def test_a_column_that_occurs_twice_can_be_left_out(tmp_path):
    (tmp_path / "t.csv").write_text("n,sex,k,n,k,y\n1,F,7,3,7,1\n2,M,8,4,8,0\n")
    expected = [{"sex": "F", "k": 7}, {"sex": "M", "k": 8}]
    assert rows(tmp_path / "t.csv", columns=["sex", "k"]) == expected
    assert rows(tmp_path / "t.csv", hide="n") == expected


@pytest.mark.parametrize(
    ("times", "keys"),
    [
        ([3, 1, 2, 1, 0, 10], {}),
        (pd.to_datetime([3, 1, 2, 1, 0, 10], unit="D", utc=True), {}),
        ([f"{day}.01.2024" for day in (4, 2, 3, 2, 1, 11)], {"time_format": "%d.%m.%Y"}),
    ],
)
def test_a_time_column_sorts_the_rows_and_is_no_feature(frame, times, keys):
    found = rows(frame.assign(at=times), time="at", **keys)
    assert [x["age"] for x in found] == [61, 20, 24, 50, 30, 25]
    assert "at" not in found[0]


def test_a_table_can_be_shuffled_anew_at_each_seed(frame):
    orders = {tuple(x["age"] for x in rows(frame, seed, order="shuffled")) for seed in range(3)}
    assert len(orders) == 3
    assert all(sorted(order) == sorted(frame.age) for order in orders)
    assert parse_scenario({"data": frame, **KEYS}).same_stream_at_every_seed
    assert not parse_scenario(
        {"data": frame, **KEYS, "order": "shuffled"}
    ).same_stream_at_every_seed


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"order": "shuffled", "changepoints": [3]}, "no time and no change points"),
        ({"order": "shuffled", "time": "pay"}, "no time and no change points"),
        ({"time": "town"}, "time: .*'x'"),
        ({"columns": ["aeg"]}, "columns: unknown column 'aeg'. Did you mean 'age'"),
        ({"harmful": "yes"}, "harmful: expected true or false"),
        ({"data": np.ones((6, 2))}, "data: expected a path, a pandas or polars DataFrame"),
    ],
)
def test_a_faulty_key_is_named(frame, keys, message):
    with pytest.raises(InputError, match=message):
        parse_scenario({"data": frame, **KEYS, **keys})


def test_a_frame_in_place_of_a_scenario_is_shown_the_way(frame):
    for given in (frame, [frame], pl.from_pandas(frame), datasets.Phishing(), KEYS):
        with pytest.raises(InputError, match=r"is not a scenario.*parse_scenario"):
            resolve_scenarios(given)


def test_new_keys_survive_a_file(frame, tmp_path):
    frame.to_csv(tmp_path / "t.csv", index=False)
    groups = {"sensitive": ["town", "age"], "protected": (["x", "y"], {"below": np.int64(25)})}
    keys = {"time": "pay", "columns": ("owner",), "bands": {"age": [60]}, "harmful": True}
    scenario = parse_scenario({"data": tmp_path / "t.csv", **KEYS, **groups, **keys})
    (tmp_path / "s.toml").write_text(scenario.to_toml())
    loaded = load_scenario(tmp_path / "s.toml")
    assert (loaded.schema, loaded.fingerprint) == (scenario.schema, scenario.fingerprint)
    assert loaded.files == (tmp_path / "t.csv",)


@pytest.mark.parametrize("n_rows", [1_002, 10_002])
def test_an_identifier_is_refused_as_a_feature_and_many_dates_sort(n_rows):
    times = pd.date_range("2024", periods=n_rows, freq="h")[::-1]
    people = pd.DataFrame({"id": [f"p{i}" for i in range(n_rows)], "n": range(n_rows), "at": times})
    people = people.assign(sex=people.n % 2, y=people.n % 2)
    with pytest.raises(InputError, match="categories in 'id' are past the limit"):
        rows(people, time="at")
    assert rows(people, time="at", hide="id")[0]["n"] == n_rows - 1


def test_a_folder_is_one_table(frame, tmp_path):
    frame[:2].to_csv(tmp_path / "part-2.csv")
    frame[2:].to_parquet(tmp_path / "part-10.parquet")
    assert rows(tmp_path) == rows(frame)


def test_a_categorical_column_of_numbers_is_nominal(frame):
    schema = parse_scenario({"data": frame.astype({"age": "category"}), **KEYS}).schema
    assert schema.nominal["age"] == (20, 24, 25, 30, 50, 61)


def test_a_partitioned_folder_does_not_lose_its_column_silently(tmp_path):
    frame = pd.DataFrame({"g": [*"abab"], "y": [0, 0, 1, 1], "state": [*"xxyy"]})
    frame.to_parquet(tmp_path / "parts", partition_cols=["state"])
    keys = {"sensitive": "g", "target": "y", "positive": 1, "changepoints": []}
    with pytest.raises(InputError, match="is partitioned"):
        parse_scenario({"data": tmp_path / "parts", **keys})
