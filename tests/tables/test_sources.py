import pandas as pd
import pytest

from fairstream_eval.errors import InputError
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
