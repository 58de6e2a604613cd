from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.traces.encoding import trace_from_arrays

DAYS = pd.to_datetime(["2024-03-03", "2024-03-01", "2024-03-02", "2024-03-01"])
ZONED = DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")


def trace(**options):
    return trace_from_arrays([1, None, 0, 1], [1, 0, 0, 1], list("abcd"), **options)


def rows(found, part=slice(None)):
    return list(zip(found.groups[part], found.labels[part], found.predictions[part], strict=True))


@pytest.mark.parametrize(
    "time",
    [DAYS, pd.Series(ZONED), pl.Series(ZONED), list(ZONED), list(map(str, ZONED)), DAYS.date],
)
def test_rows_are_sorted_by_time_in_utc_and_ties_keep_their_order(time):
    found = trace(time=time, ids=["x", "y", "x", "z"], weights=[1, 2, 3, 4])
    assert found.times.tolist() == sorted(DAYS)
    assert found.groups.tolist() == found.source_rows.tolist() == [1, 3, 2, 0]
    assert (found.weights.tolist(), found.labelled.tolist()) == ([2, 4, 3, 1], [0, 1, 1, 1])
    assert found.ids[2] == found.ids[3]


def test_a_trace_shares_no_array_with_its_input():
    given = np.arange(4.0)
    found = trace_from_arrays(None, given, list("abab"), threshold=2, time=given, weights=given)
    given[:] = 9
    for kept in (found.times, found.weights, found.probabilities):
        assert kept.tolist() == [0, 1, 2, 3]


def test_rows_without_an_id_are_not_one_person():
    assert len(set(trace(ids=["", "", None, "x"]).ids)) == 4
    assert len(set(trace(ids=["aB", "Ab", "aB", "ab"]).ids)) == 3


@pytest.mark.parametrize("timed", [False, True])
def test_copies_are_mixed_within_their_period_and_never_across_a_change_point(timed):
    table = pd.DataFrame(product(range(3), [0, 1], [0, 1], [0, 1]), columns=list("tgyp"))
    counts = np.random.default_rng(0).integers(100, 400, len(table))
    plain = table.loc[table.index.repeat(counts)]
    options = {"counts": counts, "changepoints": [500], "time": table.t if timed else None}
    found = trace_from_arrays(table.y, table.p, table.g, **options)
    expected = trace_from_arrays(plain.y, plain.p, plain.g)
    for stop in (500, *counts.cumsum()[7::8]):
        assert Counter(rows(found, slice(stop))) == Counter(rows(expected, slice(stop)))
    assert np.mean(np.diff(found.source_rows[counts[:8].sum() :]) == 0) < 0.2
    assert rows(found) == rows(trace_from_arrays(table.y, table.p, table.g, **options))


def test_a_count_of_nought_adds_no_group():
    found = trace(counts=[2, 0, 1, 0], time=[5, 4, 3, 2])
    assert (found.group_names, found.source_rows.tolist()) == (("a", "c"), [2, 0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": [1, None, 2, 3]}, "time in row 1 is missing"),
        ({"time": [*DAYS[:3], None]}, "time in row 3 is missing"),
        ({"time": ["01/02/2024"] * 4}, "'01/02/2024' in row 0"),
        ({"time": [1, 2]}, "time has 2"),
        ({"weights": [1, -1, 1, 1]}, "weight in row 1 is -1"),
        ({"weights": [0] * 4}, "every weight is 0"),
        ({"counts": [1, 1, 1.5, 1]}, "count in row 2 is 1.5"),
        ({"counts": [1, 1, 10**12, 1]}, "from 1 to 20,000,000"),
        ({"harmful": "no"}, "harmful must be"),
    ],
)
def test_a_bad_time_weight_or_count_is_named(options, message):
    with pytest.raises(InputError, match=message):
        trace(**options)
