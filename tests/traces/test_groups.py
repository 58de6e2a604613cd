import numpy as np
import pandas as pd
import polars as pl
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.traces.encoding import trace_from_arrays
from fairstream_eval.traces.groups import with_protected
from fairstream_eval.traces.trace import NO_GROUP

AGE = [18, 25, 24.5, 70, 60, 40]
BOTH = {"sex": list("FMFMFM"), "age": AGE}


def trace(groups, **options):
    return trace_from_arrays(None, [1, 0] * 3, groups, **options)


def names(found):
    return [found.group_names[code] for code in found.groups]


def protected_rows(found):
    return [row for row, name in enumerate(names(found)) if name == found.protected]


@pytest.mark.parametrize("container", [list, np.array, pl.Series, lambda v: list(map(str, v))])
def test_a_band_starts_at_its_number(container):
    found = trace(container(list(map(float, AGE))), bands=[60, 25])
    assert found.group_names == ("below 25", "25 to below 60", "60 or more")
    assert found.groups.tolist() == [0, 1, 0, 2, 2, 1]


@pytest.mark.parametrize(
    ("groups", "protected", "rows"),
    [
        (list("abcabc"), ["b", "a"], [0, 1, 3, 4]),
        (list("abcabc"), {"b", "c"}, [1, 2, 4, 5]),
        (AGE, {"below": 25}, [0, 2]),
        (AGE, {"at_least": 25, "below": 60}, [1, 5]),
        (AGE, [{"below": 20}, {"at_least": 70}], [0, 3]),
        (BOTH, ("F", 18), [0]),
        (BOTH, ["F", 18], [0]),
        (BOTH, [("F", 18), "M & 70"], [0, 3]),
        (BOTH, ("F", {"below": 25}), [0, 2]),
        (pl.DataFrame(BOTH, strict=False), {"age": {"at_least": 60}, "sex": "M"}, [3]),
        (pd.DataFrame(BOTH), {"sex": "M"}, [1, 3, 5]),
    ],
)
def test_all_that_is_protected_forms_one_group(groups, protected, rows):
    assert protected_rows(trace(groups, protected=protected)) == rows


def test_a_long_measurement_is_banded_and_its_gaps_are_dropped():
    age = np.random.default_rng(0).uniform(18, 80, 5_000)
    age[7] = np.nan
    found = trace_from_arrays(None, age > 30, age, bands=[25], missing_groups="drop")
    assert found.groups.tolist() == np.where(np.isnan(age), NO_GROUP, age >= 25).tolist()
    with pytest.raises(InputError, match=r"over 1,000 different values.*give bands"):
        trace_from_arrays(None, age > 30, age)


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (list("abcabc"), {"protected": ["a", "d"]}, "'d' never occurs"),
        (list("ababab"), {"protected": ["a", "b"]}, "no one to compare"),
        (list("ababab"), {"protected": []}, "is empty"),
        (list("ababab"), {"bands": [1]}, "must hold numbers, but has 'a' in row 0"),
        (list("aAbaAb"), {"protected": "a"}, "ambiguous"),
        (AGE, {"protected": {"below": 5}}, "no value is in this range|never occurs"),
        (AGE, {"bands": ["25"]}, "finite number"),
        (BOTH, {"protected": {"below": 25}}, "say whose range"),
        (BOTH, {"bands": {"aeg": [25]}}, "Did you mean 'age'"),
    ],
)
def test_groups_that_cannot_be_formed_are_refused(groups, options, message):
    with pytest.raises(InputError, match=message):
        trace(groups, **options)


def test_a_finished_trace_can_join_groups_and_keeps_its_dropped_rows():
    dropped = trace(["a", "b", "c", r"\N", "a", "c"], missing_groups="drop")
    found = with_protected(dropped, ["a", "c"])
    assert (found.group_names, found.protected) == (("a or c", "b"), "a or c")
    assert found.groups.tolist() == [0, 1, 0, NO_GROUP, 0, 0]


def test_each_merge_is_told_and_so_are_letters_that_stay_apart():
    found = trace(["Male", "male ", "Male", "F", "f", "NA"])
    assert names(found) == ["Male", "Male", "Male", "F", "f", "NA"]
    assert found.notes == (
        "in sensitive_features, 'Male' also stands for 'male '",
        "'NA' in sensitive_features is taken for a group's name, not for a missing value",
        "'F' and 'f' in sensitive_features are taken for two groups",
    )


def test_a_tuple_joins_values_where_there_are_no_intersections():
    assert trace(["a", "b", "c"] * 2, protected=("a", "c")).group_names == ("a or c", "b")


def test_a_merge_names_the_spelling_that_was_changed():
    assert trace(["a ", "a", "b"] * 2).notes[0].endswith("'a' also stands for 'a '")


def test_spellings_are_one_group_whatever_their_rates():
    found = trace_from_arrays(None, [1, 0, 1, 0] * 500, ["ab", "AB", "ab", "cd"] * 500)
    assert found.group_names == ("ab", "cd")
    assert found.notes == ("in sensitive_features, 'ab' also stands for 'AB'",)
