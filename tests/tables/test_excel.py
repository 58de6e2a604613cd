import re
import sys
import zipfile
from datetime import datetime

import pandas as pd
import pytest

from fairstream_eval.errors import InputError

ROWS = [["Audit"], [], ["g", "t", "note"], ["a, b", datetime(2024, 2, 1), "x\ny"], [], [1.5]]


@pytest.fixture
def save(tmp_path):
    def save(**sheets):
        workbook = pytest.importorskip("openpyxl").Workbook()
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "log")

    return save


def test_the_sheet_with_the_columns_is_read(save, cells):
    save(notes=[["About", "this"], ["one", "two", "three"]], data=ROWS)
    assert cells(None, "g", "t") == [
        ("row 4 of sheet 'data'", "a, b", "2024-02-01 00:00:00"),
        ("row 6 of sheet 'data'", "1.5", None),
    ]


def test_no_sheet_of_rows_is_passed_over(save, cells):
    save(january=ROWS, february=ROWS)
    with pytest.raises(InputError, match="sheets 'january', 'february'"):
        cells(None, "g", "t")


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_does_not_count(tmp_path, cells, state):
    with pd.ExcelWriter(tmp_path / "log.xlsx", engine="openpyxl") as writer:
        pd.DataFrame({"g": ["new"]}).to_excel(writer, sheet_name="shown")
        pd.DataFrame({"g": ["old"], "p": [1]}).to_excel(writer, sheet_name="old")
        writer.sheets["old"].sheet_state = state
    assert cells(None, "g", name="log.xlsx") == [("row 2 of sheet 'shown'", "new")]
    with pytest.raises(InputError, match="unknown column 'p'"):
        cells(None, "g", "p", name="log.xlsx")


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_only_formulas_that_were_calculated_are_read(tmp_path, cells, engine):
    pytest.importorskip(engine)
    frame = pd.DataFrame({"g": ["a", "b"], "p": ['=IF(A2="a",1,0)', '=IF(A3="a",1,0)']})
    frame.to_excel(tmp_path / "log.xlsx", engine=engine, index=False)
    with pytest.raises(InputError, match=r"column 'p' has formulas that were never calculated.*B3"):
        cells(None, "g", "p", name="log.xlsx")
    assert len(cells(None, "g", name="log.xlsx")) == 2

    # A spreadsheet stores each result, and no longer asks for a calculation.
    with (
        zipfile.ZipFile(tmp_path / "log.xlsx") as old,
        zipfile.ZipFile(tmp_path / "log", "w") as new,
    ):
        for name in old.namelist():
            content = old.read(name).replace(b'fullCalcOnLoad="1"', b"")
            new.writestr(name, re.sub(rb"</f><v.*?</c>", b"</f><v>1</v></c>", content))
    assert [row[1] for row in cells(None, "p")] == ["1", "1"]


def test_merged_cells_are_named_only_in_a_column_that_is_read(tmp_path, cells):
    frame = pd.DataFrame({"g": [*"aabb"], "n": range(4), "p": 1}).set_index(["g", "n"])
    frame.to_excel(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match=r"column 'g' has merged cells.*merge_cells=False"):
        cells(None, "g", "p", name="log.xlsx")
    assert len(cells(None, "n", "p", name="log.xlsx")) == 4


def test_the_extra_is_named_if_it_is_lacking(save, cells, monkeypatch):
    save(data=ROWS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r"fairstream-eval\[excel\]"):
        cells(None, "g")


def test_other_archives_and_old_workbooks_are_explained(tmp_path, cells):
    with zipfile.ZipFile(tmp_path / "log", "w") as archive:
        archive.writestr("log.csv", "g\na\n")
    with pytest.raises(InputError, match="Unpack it"):
        cells(None, "g")
    with pytest.raises(InputError, match=r"Save it as \.xlsx"):
        cells(b"\xd0\xcf\x11\xe0\xa1\xb1", "g")
