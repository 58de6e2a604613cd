import pandas as pd
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.tables import read_table, write_table
from fairstream_eval.tables.frames import SUFFIXES
from fairstream_eval.traces.columns import unescaped


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip(tmp_path, suffix):
    columns = {
        "it's text": ["=1+1", 'a, "b" \\ 50%', "{two\nlines}", "?", "Zoë"],
        "code": ["01", "02", "01", "01", "02"],
        "=number": [0.1 + 0.2, -1e-9, 3.0, 4.0, 5.0],
        "count": [1, 2, 3, 4, -5],
    }
    last = dict(zip(columns, [None, "01", None, 6], strict=True))
    frame = pd.DataFrame({name: [*columns[name], last[name]] for name in columns})
    path = tmp_path / f"it's [a] *{suffix}"
    write_table(frame.astype({"code": "category"}), path)
    back = read_table(path)
    back["it's text"] = back["it's text"].map(unescaped, na_action="ignore")
    assert back[:5].to_dict("list") == columns
    assert back.loc[5].isna().tolist() == [True, False, True, False]
    assert list(tmp_path.iterdir()) == [path]


def test_text_is_no_formula_in_a_spreadsheet(tmp_path):
    write_table(pd.DataFrame({"@a": ["=1+1", "-1", "-x"]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'@a\n'=1+1\n-1\n'-x\n"


def test_arff_declares_every_category_in_order(tmp_path):
    frame = pd.DataFrame({"y": pd.Categorical(["b"], ["b", "a c"]), "x": [1]})
    write_table(frame, tmp_path / "s.arff", comment="changes at 5")
    assert (tmp_path / "s.arff").read_text() == (
        "% changes at 5\n@relation s\n\n@attribute y {b,'a c'}\n@attribute x numeric\n"
        "\n@data\nb,1\n"
    )


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Did you mean '\.parquet'"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "a.parqet")


@pytest.mark.parametrize("text", ["a\r=1+1", "a\n=1+1", "a;=1+1", "a\t=1+1"])
def test_no_cell_can_be_split_so_that_a_formula_starts(tmp_path, text):
    write_table(pd.DataFrame({text: [text, "\t=1+1"]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes().decode() == f'"{text}"\n"{text}"\n"\'\t=1+1"\n'
