import sys
import zipfile
from datetime import datetime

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
