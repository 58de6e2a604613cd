import csv
import io
import random

import pytest

from fairstream_eval.errors import InputError

START = "g,x,y\na,0,1\nb,0,0\n"
ROWS = [("line 2", "a", "1"), ("line 3", "b", "0")]

ENDINGS = {
    "empty rows": (",,\n \n\n,,,,\nc,0,1\n", [("line 8", "c", "1")]),
    "only an unused cell": (",0,\n", [("line 4", None, None)]),
    "mixed line ends": (
        "c,0,1\r\nd,0,1\re,0,0",
        [(f"line {n}", *r) for n, r in [(4, "c1"), (5, "d1"), (6, "e0")]],
    ),
    "empty cells after the last": ("c,0,,,\n", [("line 4", "c", None)]),
    "quotes": ('"c,""d""",0,1\n', [("line 4", 'c,"d"', "1")]),
    "a quote within a value": ("5\" 1,it's,1\n", [("line 4", '5" 1', "1")]),
    "spaces around quotes": ('  "c, d" , "0" ,"1" \n', [("line 4", "c, d", "1")]),
    "a value of several lines": (
        'c,"x\n\ny, z, w",1\nd,0,0\n',
        [("line 4", "c", "1"), ("line 7", "d", "0")],
    ),
    "a hash": ("#c,0,1\n", [("line 4", "#c", "1")]),
}


@pytest.mark.parametrize(("ending", "rows"), ENDINGS.values(), ids=ENDINGS)
def test_every_row_is_read_with_its_line(cells, any_size, ending, rows):
    assert cells(START + ending, "g", "y") == ROWS + rows


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("c,0\nc,0,1\n", "line 4 should have 3 values, not 2"),
        ("\nc,0,1,1\n", "line 5 should have 3 values, not 4"),
        ('c,0,"1\nb,0,1\n', "line 4 has a quote"),
        (',,,\nc,0,"1\n', "line 5 has a quote"),
        ('c,"0,1\nb,0,1\n', "line 4 has a quote"),
        ('c,"0, 1\nb,"0,1\n', "line 4 has a quote"),
    ],
)
@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_faulty_row_is_never_skipped(cells, any_size, ending, message, separator):
    with pytest.raises(InputError, match=message):
        cells((START + ending).replace(",", separator), "g", "y")


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_stray_quotes_do_not_join_rows(cells, any_size, separator, end):
    content = START + 'a,"Big,1\nb,x,0\nb,x,0\na,12",1\n'
    with pytest.raises(InputError, match=r"line 4 has a quote .* join"):
        cells(content.replace("\n", end).replace(",", separator), "g", "y")


@pytest.mark.parametrize("position", range(4))
def test_an_address_with_as_many_commas_as_a_row_is_one_value(cells, any_size, position):
    lines = [["g", "x", "y"], ["a", "0", "1"], ["b", "0", "0"]]
    address = '"1 Main St,Apt 2,Springfield,IL\nUSA"'
    for line, cell in zip(lines, ["address", address, address], strict=True):
        line.insert(position, cell)
    content = "".join(",".join(line) + "\n" for line in lines)
    assert cells(content, "g", "y") == [("line 2", "a", "1"), ("line 4", "b", "0")]


def test_ditto_marks_do_not_join_two_rows(cells, any_size):
    with pytest.raises(InputError, match=r"line 4 has a quote .* join"):
        cells(START + 'a,",1\nb,",0\n', "g", "y")


def test_cells_of_one_character_beside_empty_and_longer_ones(cells):
    rows = cells("g,y\nab,1\n,0\nz,1\n", "g", "y")
    assert [row[1:] for row in rows] == [("ab", "1"), (None, "0"), ("z", "1")]


def test_rows_that_all_end_with_a_separator(cells, any_size):
    assert cells("g,x,y\na,0,1,\nb,0,0,\nc,0,,\n", "g", "y") == [*ROWS, ("line 4", "c", None)]
    assert cells("g,x,y\na,0,1,\nb,0,\n", "g", "y") == [ROWS[0], ("line 3", "b", None)]
    assert cells('g,x,y\na,"Doe, J",\n', "g", "y") == [("line 2", "a", None)]
    with pytest.raises(InputError, match="line 3 should have 3 values"):
        cells("g,x,y\na,0,1,\nb,c,0,0,\n", "g", "y")


def test_runs_of_spaces_are_one_separator(cells, any_size):
    rows = cells('g x y\na 0 1\nb  0 0 \n  "c  d" 0   1\n', "g", "y")
    assert rows == [*ROWS, ("line 4", "c  d", "1")]


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_long_cell_in_an_unused_column(cells, quote):
    assert cells(START.replace("a,0", f"a,{quote}{'x' * 140_000}{quote}"), "g", "y") == ROWS


def test_a_header_that_lacks_the_name_of_r_s_row_names_is_explained(cells):
    with pytest.raises(InputError, match="does the header lack a name"):
        cells('"g" "y"\n"1" "a" 1\n"2" "b" 0\n', "g", "y")
    with pytest.raises(InputError, match="does the header lack a name"):
        cells("g\ty\n1\ta\t1\n2\tb\t\n3\tb\t0\n", "g", "y")


@pytest.mark.parametrize("separator", ",;\t|")
def test_what_python_writes_comes_back(cells, any_size, separator):
    draw = random.Random(0)
    pieces = ["a", "b c", '"', ", ", "\n", "'", "é", ";"]
    rows = [["x" + "".join(draw.choices(pieces, k=3)) + "x" for _ in "gnmy"] for _ in range(40)]
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows(["gnmy", *rows])
    assert [row[1:] for row in cells(written.getvalue(), "g", "y")] == [(r[0], r[3]) for r in rows]
