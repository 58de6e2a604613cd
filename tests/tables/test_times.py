import numpy as np
import pandas as pd
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.tables import write_table
from fairstream_eval.tables.reading import Places, gather, open_table
from fairstream_eval.tables.times import Times, parse_times
from fairstream_eval.traces.columns import as_column

pytestmark = pytest.mark.usefixtures("any_size")


def read_times(path, time_format=None):
    times = Times("when", time_format)
    with open_table(path) as table:
        gather(table, [times], places := Places())
    return times.array(places)


@pytest.fixture
def read(tmp_path):
    def read(*cells, time_format=None, between="\n"):
        path = tmp_path / "log.csv"
        path.write_text(between.join(["x;when", *(f"0;{cell}" for cell in cells)]))
        return read_times(path, time_format)

    return read


@pytest.mark.parametrize(
    ("cells", "time_format"),
    [
        (["2024-02-01", " 2024-02-13 15:30 "], None),
        (["2024-02-01T05:30:00+05:30", "2024-02-13T15:30:00Z"], None),
        (["2024-02-01 02:00:00 +0200", "2024-02-13 15:30"], None),
        (["2024-02-01 00:00:00 UTC", "2024/2/13 15:30:00.000000000"], None),
        (["2024-02-01 01:00 Europe/Berlin", "2024-02-13 10:30:00 America/New_York"], None),
        (["01.02.2024", "13.02.2024 15:30"], None),
        (["2/1/2024", "2/13/2024 3:30 PM"], None),
        (["Feb 1, 2024", "13 February 2024 15:30:00"], None),
        (["01/02/24 00h00", "13/02/24 15h30"], "%d/%m/%y %Hh%M"),
        (["2024-02-01 00:00:00,000", "2024-02-13 15:30:00,000"], None),
        (["1706745600", "1707838200"], "unix"),
        (["1706745600000", "1707838200000"], "unix-ms"),
    ],
)
def test_spellings_of_the_same_dates(read, cells, time_format):
    expected = np.array(["2024-02-01", "2024-02-13T15:30"], "datetime64[us]")
    np.testing.assert_array_equal(read(*cells, time_format=time_format), expected)


def test_numbers_stay_exact(read):
    assert read("10", "9.5").tolist() == [10, 9.5]
    assert read("1012024", "1012500").tolist() == [1012024, 1012500]
    assert read("10", "9").dtype == np.int64
    assert read(2**60 + 1, 2**60).tolist() == [2**60 + 1, 2**60]


def test_empty_rows_are_skipped(read):
    assert read("2", "1", between="\n;\n \n").tolist() == [2, 1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "order of day and month is not clear, as in line 3"),
        (["13/02/24", "14/02/24"], "order of day and month"),
        (["13/01/2024", "01/13/2024"], "'01/13/2024' in line 3"),
        (["2024-01-01", "01/02/24"], "'01/02/24' in line 3"),
        (["2024-01-01", "2024-02-30"], "'2024-02-30' in line 3"),
        (["2024-01-01", "infinity"], "'infinity' in line 3"),
        (["31012024", "01022024"], "would not sort as a number"),
        (["2024-07-01 10:00 BST"], "in place of a zone's abbreviation"),
        (["2024-01-01", "now"], "'now' in line 3"),
        (["2024-01-01", ""], "no time in line 3"),
        (["1", ""], "no time in line 3"),
        (["1", "nan"], "'nan' in line 3"),
        (["soon", "1"], "'soon' in line 2"),
    ],
)
def test_doubtful_times_are_refused(read, cells, message):
    with pytest.raises(InputError, match=f"column 'when'.*{message}"):
        read(*cells)


@pytest.mark.parametrize(("time_format", "message"), [("%Q", "not valid"), ("unix", "too far")])
def test_a_wrong_format_is_refused(read, time_format, message):
    with pytest.raises(InputError, match=message):
        read("1706745600000", time_format=time_format)


def test_parquet_times_with_a_zone(tmp_path):
    when = pd.to_datetime(["2024-02-01T01:00+01:00"])
    write_table(pd.DataFrame({"when": when}), tmp_path / "log.parquet")
    assert read_times(tmp_path / "log.parquet") == np.datetime64("2024-02")


def test_a_later_row_settles_the_order_of_day_and_month(read):
    times = read("01/02/2024", "02/02/2024", "02/13/2024")
    assert times.astype("datetime64[D]").astype(str).tolist() == [
        "2024-01-02",
        "2024-02-02",
        "2024-02-13",
    ]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_column_of_dates_needs_no_format(zone):
    dates = pd.Series(pd.date_range("2024-02-01", periods=2, tz=zone))
    times = parse_times(as_column("when", dates), "%d/%m/%Y")
    np.testing.assert_array_equal(times, np.array(["2024-02-01", "2024-02-02"], "datetime64[us]"))
