import gzip

import numpy as np
import pandas as pd
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.tables import read_table

CLEAN = "sex,age,pay\nF,39,1.5\nM,50,2\nF,38,3\n"
EXPECTED = {"sex": ["F", "M", "F"], "age": [39, 50, 38], "pay": [1.5, 2.0, 3.0]}


@pytest.fixture
def read(tmp_path, any_size):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, **options)

    return read


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "spaces": CLEAN.replace(",", " ,  "),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "title": "Staff, by age\n\n" + CLEAN,
    "padded title": "Staff,,\nExported,Monday,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nM", "\n\n,,\n  \nM"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quoted numbers": CLEAN.replace("39", '"39"').replace("F", '"F"'),
    "index column": ",sex,age,pay\n0,F,39,1.5\n1,M,50,2\n2,F,38,3\n",
    "separated by spaces": CLEAN.replace(",", " "),
    "a column twice": "sex,age,pay,age\nF,39,1.5,39\nM,50,2,50\nF,38,3,38\n",
    "JSON Lines": '{"sex":"F","age":39,"pay":1.5}\n\n{"pay":2,"Age":50,"sex":"M"}\n'
    '{"sex":" F","age":"38","pay":3}',
    "ARFF": "% note\n@RELATION r\n@ATTRIBUTE 'sex' {F, M}\n@attribute age integer\n"
    "@attribute pay real\n@DATA\n'F', 39,1.5 % note\n%\n\"M\",50,2,\n{1 38, 2 3}\n",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_users_save_it_gives_the_clean_table(read, content):
    frame = read(content)
    assert frame.assign(sex=frame["sex"].str.strip()).to_dict("list") == EXPECTED
    assert [frame[name].dtype.kind for name in frame] == ["O", "i", "f"]


def test_gzip(read):
    assert read(gzip.compress(CLEAN.encode()), "table.csv.gz").to_dict("list") == EXPECTED
    with pytest.raises(InputError, match="ended before"):
        read(gzip.compress(CLEAN.encode())[:-9], "table.csv.gz")


def test_names_are_for_a_file_without_a_header(read):
    rows = "|1x3 Cross validator\nF, 39, 1.5\nM, 50, 2\nF, 38, 3\n\n"
    assert read(rows, "adult.test", names=list(EXPECTED)).to_dict("list") == EXPECTED
    assert len(read("F,,\nM,50,2\n", names=list(EXPECTED))) == 2
    with pytest.raises(InputError, match="line 1 should have 3 values, not 2"):
        read("F,39\nM,50,2\nF,38,3\n", names=list(EXPECTED))


@pytest.mark.parametrize(
    "cells", [["T", "F"], ["yes", "no"], ["01", "02"], ["NA", "EU"], ["?", "a"], ["1,2,3", "5"]]
)
def test_text_stays_text(read, cells):
    assert read("a;b\n" + "".join(f"{cell};1\n" for cell in cells))["a"].tolist() == cells


@pytest.mark.parametrize("cell", ["8.886,98", "8 886,98", "8\xa0886,98", "8,886.98", "8'886.98"])
def test_thousands_marks(read, cell):
    assert read(f"a;b\n{cell};x\n5;x\n")["a"].tolist() == [8886.98, 5]


def test_types_and_missing_values(read):
    frame = read('a,b,c,d\n1,x,True,"1,234.5"\nNA,,FALSE,\N{MINUS SIGN}2e1\n')
    np.testing.assert_array_equal(frame["a"], [1, np.nan])
    assert pd.isna(frame["b"]).tolist() == [False, True]
    assert frame["c"].tolist() == [True, False]
    assert frame["d"].tolist() == [1234.5, -20]


def test_nominal_arff_columns_stay_text(read):
    frame = read("@relation r\n@attribute a {0,1}\n@attribute b {'?'}\n@data\n1,'?'\n0,?\n")
    assert frame["a"].tolist() == ["1", "0"]
    assert pd.isna(frame["b"]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("a,b\n", "has no rows"),
        ("a;b\n5;x\n1,234;x\n", "'1,234' in line 3, where the comma may mark"),
        (CLEAN + "M,1,2,3\n", "line 5 should have 3 values, not 4.*need quotes"),
        (CLEAN + "M,1", "line 5 should have 3 values, not 2.*cut off"),
        ('a,b\n1,"x\n2,y\n', "line 2 has a quote"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ('{"a":1}\n{"a":', "line 2 is not a whole JSON object"),
        ('[{"a":1}]', "a JSON array"),
        ('{"a":1}\n[1]', "line 2 is not a JSON object"),
        ('// note\n{"a":1}', "line 1 is not a whole JSON object"),
        ('{"a":1,"A":2}', "key 'a' in two spellings"),
        ("@relation r\n@attribute a real\n", "@data"),
        ("@relation r\n@attribute a\n@data\n", "line 2 should give"),
        ("@relation r\n@attribute a real\n@data\n{7 1}\n", "line 4 is not a sparse row"),
        ("@relation r\n@attribute a string\n@data\n'x\n", "line 4 has a quote"),
        (b"PAR1 and no more", "damaged"),
    ],
)
def test_a_fault_is_named_with_its_file(read, content, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{message}"):
        read(content)


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="cannot read"):
        read_table(tmp_path)


def test_columns_of_one_name_that_differ_are_numbered(read):
    assert read("a,b,a\n1,2,3\n").to_dict("list") == {"a (1)": [1], "b": [2], "a (2)": [3]}
