"""DuckDB's short cut must give what the rows themselves do, or stand aside."""

import pandas as pd
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.tables import coding, write_table
from fairstream_eval.tables.opening import open_table

CSV = "g,x,y\n" + "a,0,1\nb,0,0\n" * 3
JSON = '{"g":"a","x":0,"y":1}\n{"g":"b","x":0,"y":0}\n' * 3
ARFF = "@relation r\n@attribute g {a,b}\n@attribute x real\n@attribute y {0,1}\n@data\n" + CSV[6:]


def cells(path):
    try:
        table = open_table(path, wanted=["g", "y"])
        columns = coding.read_categories(table, [table.position("g"), table.position("y")])
    except InputError as error:
        return str(error)
    return [[[*column.values, None][code] for code in column.codes] for column in columns]


REGULAR = {
    "csv": CSV,
    "title": "\ufeffTitle\n\n" + CSV,
    "windows": CSV.replace("\n", "\r\n"),
    "late value": CSV + "it's,0,\n",
    "many values": CSV + "".join(f"{number},0,1\n" for number in range(300)) + ",0,1\n",
    "quoted": CSV + '"a,""b""",0,1\n',
    "spaces": CSV.replace(",", ", "),
    "json": JSON + '{"y":null,"g":"c","z":1}\n{"g":"c"}\n',
    "arff": ARFF + "'a b',0,?\n",
}
IRREGULAR = {
    "empty row": CSV + ",,\n \na,0,1\n",
    "short row": CSV + "a,0\na,0,1\n",
    "long row": CSV + "a,0,1,1\n",
    "cut off": CSV + "a,0",
    "open quote": CSV + 'a,0,"1\nb,0,1\n',
    "open quote elsewhere": CSV + 'a,"0,1\nb,0,1\n',
    "spaced quote": CSV + '   "a",0,1\n',
    "quote in title": '"Title\n"\n' + CSV,
    "mixed line ends": CSV + "a,0,1\r\nb,0,1\rb,0,0\n",
    "hash": CSV + "#a,0,1\n",
    "json cut off": JSON + '{"g":"a","y',
    "json empty": JSON + "{}\n",
    "json respelt": JSON + '{"g":"a","Y":1}\n',
    "json two in a line": JSON + '{"g":"a","y":1} {"g":"a","y":1}\n',
    "arff comment": ARFF + "%a,0,1\n",
    "arff sparse": ARFF + "{0 b,1 0,2 1}\n",
    "arff quoted mark": ARFF + "'?',0,1\n",
}


@pytest.mark.parametrize("name", [*REGULAR, *IRREGULAR])
def test_large_files_read_like_small_ones(tmp_path, request, monkeypatch, name):
    path = tmp_path / "log"
    path.write_bytes((REGULAR | IRREGULAR)[name].encode())
    expected = cells(path)
    request.getfixturevalue("as_large")
    if name in REGULAR:
        assert isinstance(expected, list)
        monkeypatch.delattr(coding, "code_records")
    assert cells(path) == expected


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_path_is_neither_a_pattern_nor_a_column(tmp_path, as_large, monkeypatch, suffix):
    monkeypatch.delattr(coding, "code_records")
    folder = tmp_path / "g=z"
    write_table(pd.DataFrame({"g": ["other"], "y": [0]}), folder / f"it's1{suffix}")
    write_table(pd.DataFrame({"g": ["a"], "y": [1]}), folder / f"it's[1]{suffix}")
    assert cells(folder / f"it's[1]{suffix}") == [["a"], ["1"]]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_continuous_column_is_refused(tmp_path, suffix):
    path = tmp_path / f"log{suffix}"
    write_table(pd.DataFrame({"g": "a", "y": [n / 2000 for n in range(2000)]}), path)
    assert "column 'y' has over 1,000 different values" in cells(path)
