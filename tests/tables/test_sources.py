import numpy as np
import pandas as pd
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.tables import write_table
from fairstream_eval.tables.logs import read_log


def read(source, **options):
    trace = read_log(source, prediction="p", group="g", **options)
    return [trace.group_names[code] for code in trace.groups]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "day-10").mkdir()
    pd.DataFrame({"g": ["c"], "p": [True]}).to_parquet(tmp_path / "day-10" / "part.parquet")
    files = {"day-1.csv": "g,p\na,1", "day-2.csv": "P;x;G\n0;;b\n", "day-3.csv": ""}
    for name, content in (files | {"_SUCCESS": "done", ".notes": "mine"}).items():
        (tmp_path / name).write_text(content)
    return tmp_path


def test_a_folder_is_read_in_the_order_of_its_names(folder):
    assert read(folder) == read(folder, growing=True) == ["a", "b", "c"]


def test_files_are_read_in_the_order_given(folder):
    assert read([folder / "day-2.csv", folder / "day-1.csv"]) == ["b", "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("g,p\na,1\n,0\n", r"missing value in line 3 of .*day-3\.csv"),
        ("Read me first\n", r"day-3\.csv: unknown column"),
    ],
)
def test_a_fault_is_named_with_its_file(folder, content, message):
    (folder / "day-3.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read(folder)


def test_no_file_counts_twice(folder):
    with pytest.raises(InputError, match="named twice"):
        read([folder, folder / "day-1.csv"])


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no file"):
        read(tmp_path)


@pytest.mark.parametrize("given", ["", "table", "table/day-1"])
def test_a_table_that_keeps_its_deleted_rows_is_refused(tmp_path, given):
    (tmp_path / "table" / "_delta_log").mkdir(parents=True)
    write_table(pd.DataFrame({"g": ["a"], "p": 1}), tmp_path / "table" / "day-1" / "0.parquet")
    with pytest.raises(InputError, match=r"Delta Lake.*DeltaTable"):
        read(tmp_path / given)


def test_partitions_are_columns(tmp_path):
    log = pd.DataFrame({"g": ["a/b", "c d", "a/b"], "month": [1, 1, 2], "p": [1, 0, 0]})
    log.to_parquet(tmp_path, partition_cols=["g", "month"])
    trace = read_log(tmp_path, prediction="p", group="g", within="month")
    assert read(tmp_path) == ["a/b", "a/b", "c d"]
    assert (trace.predictions.tolist(), trace.strata.codes.tolist()) == ([1, 0, 0], [0, 1, 0])
    write_table(log[["p"]], tmp_path / "g=__HIVE_DEFAULT_PARTITION__" / "0.csv")
    with pytest.raises(InputError, match="column 'g' has a missing value in line 2"):
        read(tmp_path)


def test_scores_of_32_bits_keep_their_side_of_the_threshold_beside_other_files(tmp_path):
    scores = [0.7, 0.6999999, None]
    write_table(pd.DataFrame({"g": "a", "p": scores}), tmp_path / "1.csv")
    write_table(pd.DataFrame({"g": "b", "p": np.array(scores, "f4")}), tmp_path / "2.parquet")
    trace = read_log(tmp_path, prediction="p", group="g", threshold=0.7)
    assert trace.predictions.tolist() == [1, 0, -1] * 2
