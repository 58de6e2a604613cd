from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from fairstream_eval import InputError, read_log
from fairstream_eval.tables import read_table


@pytest.mark.parametrize("name", [None, "id"])
def test_the_index_of_a_shuffled_frame_is_no_column(tmp_path, name):
    frame = pd.DataFrame({"x": [1, 2, 3]}, index=pd.Index([2, 0, 5], name=name))
    frame.to_parquet(tmp_path / "a.parquet")
    assert list(read_table(tmp_path / "a.parquet")) == ["x"]
    assert ("id" in read_table(tmp_path / "a.parquet", keep=["id"])) == bool(name)


def test_names_that_differ_in_case_are_told_apart(tmp_path, cells):
    parquet.write_table(pa.table({"Y": [1], "y": [0]}), tmp_path / "log")
    assert cells(None, "y", "Y") == [("row 0 (counting from 0)", "0", "1")]


def test_zoned_times_are_in_utc(tmp_path):
    when = pd.to_datetime(["2024-07-01 02:00"]).tz_localize("Europe/Berlin")
    pd.DataFrame({"when": when}).to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet")["when"].tolist() == [pd.Timestamp("2024-07-01")]


@pytest.mark.parametrize(
    ("array", "value"),
    [
        (pa.array([1.5, np.copysign(np.nan, -1)]), "1.5"),
        (pa.array(["é".encode(), None]), "é"),
        (pa.array(["a", None]).dictionary_encode(), "a"),
        (pa.array([Decimal("0.7"), None]), "0.7"),
        (pa.array([True, None]), "True"),
        (pa.array([[1, 2], None]), "[1, 2]"),
    ],
)
def test_values_of_each_type_and_their_nulls(tmp_path, cells, array, value):
    parquet.write_table(pa.table({"g": array, "none": pa.nulls(2)}), tmp_path / "log")
    assert [row[1:] for row in cells(None, "g", "none")] == [(value, None), (None, None)]


def test_a_path_is_neither_a_pattern_nor_a_column(tmp_path, cells):
    (tmp_path / "g=z").mkdir()
    for name, value in [("it's1", "other"), ("it's[1]", "a")]:
        parquet.write_table(pa.table({"g": [value]}), tmp_path / "g=z" / name)
    assert cells(None, "g", name="g=z/it's[1]")[0][1:] == ("a",)


def test_a_frame_s_columns_keep_their_kinds_of_value():
    frame = pd.DataFrame({"code": pd.Categorical([1, 2, 1]), "mixed": [1, "a", None]})
    frame = frame.assign(flag=[True, False, None], number=pd.Series([1, 2.5, None], dtype=object))
    first = read_table(frame).iloc[0].tolist()
    assert list(map(str, first)) == ["1", "1", "True", "1.0"]
    assert [isinstance(value, str) for value in first] == [False, True, False, False]


IDS = {
    "decimals": pa.array([Decimal(10**18 + n) for n in range(300)], pa.decimal128(19, 0)),
    "decimals with places": pa.array(
        [Decimal(10**19 + n) for n in range(300)], pa.decimal128(38, 9)
    ),
    "bytes": pa.array([n.to_bytes(8, "little") for n in range(300)]),
    "bytes of one length": pa.array([(n * 219).to_bytes(2) for n in range(300)], pa.binary(2)),
    "leading zeros": pa.array([f"{n % 100:0{3 + n // 100}}" for n in range(300)]),
    "beyond 64 bits": pa.array([str(10**19 + n) for n in range(300)]),
}


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
@pytest.mark.parametrize("as_frame", [False, True])
def test_people_with_different_ids_stay_apart(tmp_path, ids, as_frame):
    table = pa.table({"g": ["a"] * 600, "p": [1] * 600, "id": pa.concat_arrays([ids, ids])})
    parquet.write_table(table, tmp_path / "log")
    source = table.to_pandas() if as_frame else tmp_path / "log"
    assert read_log(source, group="g", prediction="p", ids="id").ids.tolist() == [*range(300)] * 2


def test_an_id_is_the_same_person_in_every_type(tmp_path):
    number = 12_345_678_901_234
    for name, value in enumerate([number, float(number), Decimal(f"{number}.00"), f" {number}"]):
        parquet.write_table(pa.table({"g": ["a"], "p": [1], "id": [value]}), tmp_path / str(name))
    trace = read_log(tmp_path, group="g", prediction="p", ids="id", growing=True)
    assert (trace.ids.tolist(), trace.id_values) == ([0] * 4, (str(number),))


def test_ids_that_a_float_has_rounded_are_refused():
    log = pd.DataFrame({"g": "a", "p": 1, "id": [10**18 + 1, 10**18 + 2, np.nan]})
    with pytest.raises(InputError, match="too long for a float"):
        read_log(log, group="g", prediction="p", ids="id")


def test_decimals_and_bytes_in_a_whole_table(tmp_path):
    parquet.write_table(pa.table({"n": [Decimal("0.70")], "b": ["é".encode()]}), tmp_path / "log")
    assert read_table(tmp_path / "log").to_dict("list") == {"n": [0.7], "b": ["é"]}
