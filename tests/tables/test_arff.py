import pytest

from fairstream_eval.errors import InputError

HEADER = "@relation r\n@attribute n numeric % in {kg}\n@attribute g {a, b, 'c d'} % {x}\n@data\n"
pytestmark = pytest.mark.usefixtures("any_size")


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("01,b", ("1", "b")),
        ("1\tb", ("1", "b")),
        ("1 \t 'c d'", ("1", "c d")),
        ("1, 'c d' ,", ("1", "c d")),
        ('? ,"c d"', (None, "c d")),
        ("1 'c d'", ("1", "c d")),
        ("1,\tc d,", ("1", "c d")),
        ("?,? % it's 5, {or} 6", (None, None)),
        ("{0 1,1 b} % a {note}", ("1", "b")),
        ("{1 'c d'}", ("0", "c d")),
        ("{}", ("0", "a")),
    ],
)
def test_rows_as_weka_allows_them(cells, line, row):
    assert cells(f"{HEADER}% why?\n\n{line}\n", "n", "g") == [("line 7", *row)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,a {5}", "ends with a row's weight"),
        ("1,a,{5}", "ends with a row's weight"),
        ("{0 1}, {5}", "ends with a row's weight"),
        ("1,z", "has 'z' for 'g', declared as 'a', 'b', 'c d'"),
        ("x,a", "has 'x' for 'n', declared as numeric"),
        ("1", "should have 2 values, not 1"),
    ],
)
def test_a_row_that_breaks_the_header_is_refused(cells, line, message):
    with pytest.raises(InputError, match=f"line 6 {message}"):
        cells(f"{HEADER}1,a\n{line}\n", "n", "g")


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("Thursday 1 Feb 2024 UTC", "00:00:00+00:00"),
        ("Thursday 1 Feb 2024 GMT+02:00", "00:00:00+02:00"),
    ],
)
def test_dates_with_a_weekday_and_a_zone(cells, cell, time):
    content = f"@relation r\n@attribute t date 'EEEE d MMM yyyy zzz'\n@data\n'{cell}'\n"
    assert cells(content, "t") == [("line 4", f"2024-02-01 {time}")]


@pytest.mark.parametrize(
    ("declared", "cell", "cause"),
    [("yyyy zzz", "2024 CST", "several zones"), ("yyyy ww", "2024 05", "field 'ww'")],
)
def test_dates_that_cannot_be_read_are_refused_with_the_cause(cells, declared, cell, cause):
    with pytest.raises(InputError, match=f"line 4 has '{cell}' .*{cause}"):
        cells(f"@relation r\n@attribute t date '{declared}'\n@data\n'{cell}'\n", "t")


@pytest.mark.parametrize(
    ("declared", "cell"),
    [('"MMyyyy"', "022024"), ("\"d MMM yy 'at' HH:mm\"", "'1 Feb 24 at 00:00'")],
)
def test_dates_are_read_as_they_are_declared(cells, declared, cell):
    rows = cells(f"@relation r\n@attribute t date {declared}\n@data\n{cell}\n", "t")
    assert rows == [("line 4", "2024-02-01 00:00:00")]
