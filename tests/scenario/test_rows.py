import numpy as np
import pandas as pd
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import load_scenario, parse_scenario
from fairstream_eval.tables import write_table
from tests.scenario.support import ROLES, declared, from_file, label_rates, write_people


@pytest.fixture
def people(tmp_path):
    write_people(tmp_path / "people.csv")
    return tmp_path / "people.csv"


def as_they_stand(folder, names=None, **contents):
    for name, content in contents.items():
        (folder / f"{name}.csv").write_text(content)
    given = {"data": [f"{name}.csv" for name in contents], "changepoints": [], "positive": "yes"}
    return parse_scenario(ROLES | given | ({"names": names} if names else {}), folder=folder)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".arff"])
def test_rows_as_they_stand_keep_their_order_at_every_seed(tmp_path, suffix):
    frame = write_people(tmp_path / "plain.csv", 200)
    write_table(frame, tmp_path / f"rows{suffix}")
    given = ROLES | {"data": f"rows{suffix}", "changepoints": [50]}
    scenario = parse_scenario(given, folder=tmp_path)
    stream = scenario.generate(seed=7)
    assert [row for row, _ in stream] == frame.drop(columns="mark").to_dict("records")
    assert stream.labels.tolist() == list(frame.mark == 20)
    assert stream.changepoints == [50]
    assert not scenario.independent_seeds
    assert set(scenario.sample(49, 2_000).features.id) == set(range(50))


def test_concepts_of_one_table_share_its_rows_without_repeating_any(people):
    timeline = [{"concept": "base", "rows": 1_000}, {"concept": "changed", "rows": 1_000}]
    scenario = from_file(people, {"change": "swap"}, timeline=timeline)
    stream = scenario.generate()
    assert sorted(stream.features.id) == list(range(2_000))
    assert list(stream.features.id) != list(scenario.generate(1).features.id)
    assert label_rates(stream, 0, 1_000) == pytest.approx([0.5, 0.1], abs=0.06)
    assert label_rates(stream, 1_000) == pytest.approx([0.1, 0.5], abs=0.06)


@pytest.mark.parametrize("order", ["shuffled", "resampled"])
def test_a_generated_file_is_mixed_well_at_the_seed_that_made_it(tmp_path, order):
    made = parse_scenario(declared(timeline=[{"concept": "base", "rows": 4_000}])).generate(0)
    made.features.assign(mark=20 * made.labels).to_csv(tmp_path / "made.csv", index=False)
    stream = from_file(tmp_path / "made.csv", order=order).generate(0)
    assert (stream.groups == "B").mean() == pytest.approx(0.25, abs=0.03)


def test_each_concept_can_have_its_own_file(tmp_path):
    early = write_people(tmp_path / "early.csv", 200)
    late = early.assign(id=early.id + 1_000, group=early.group.str.lower())
    late.rename(columns=str.upper).iloc[:, ::-1].to_csv(tmp_path / "late.csv", index=False)
    timeline = [{"concept": name, "rows": 100} for name in ("early", "late", "early")]
    given = {"data": {"early": "early.csv", "late": "late.csv"}, "timeline": timeline}
    stream = parse_scenario(ROLES | given | {"order": "file"}, folder=tmp_path).generate()
    assert list(stream.features.id) == [*range(100), *range(1_000, 1_100), *range(100, 200)]
    assert stream.schema.groups == ("A", "B")


def test_files_without_a_header_join_up_although_one_adds_a_dot_to_its_labels(tmp_path):
    first, second = "A, 1, yes\nB, 2, no\n", "|a title\nA, 3, no.\nB, 4, yes.\n"
    scenario = as_they_stand(tmp_path, ["group", "age", "mark"], first=first, second=second)
    assert scenario.generate().labels.tolist() == [True, False, False, True]


def test_a_missing_number_has_no_key_and_missing_text_is_a_category(tmp_path):
    stream = as_they_stand(tmp_path, rows="group,age,town,mark\nA,,x,yes\nB,2.5,,no\n").generate()
    rows = [{"group": "A", "town": "x"}, {"group": "B", "age": 2.5, "town": "?"}]
    assert [row for row, _ in stream] == rows
    assert np.isnan(stream.features.age[0])
    assert stream.schema.filled == ("town",)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("group,age,mark\nA,1,no\nB,2,\n", r"target: .*second.csv has no 'mark' in row 1"),
        ("group,age,mark\nA,1,?\nB,2,no\n", "has no 'mark' in row 0"),
        ("group,age,mark\n,1,no\nB,2,no\n", "sensitive: .* has no 'group' in row 0"),
        ("group,age,mark\nA,old,no\n", "'age' has numbers in one file and text in another"),
        ("group,mark\nA,no\n", "its columns differ from .* in 'age'"),
    ],
)
def test_faulty_files_are_refused(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        as_they_stand(tmp_path, first="group,age,mark\nA,1,yes\nB,2,no\n", second=second)


def test_one_stray_word_does_not_turn_a_measurement_into_categories(tmp_path):
    rows = "group,code,mark\n" + "".join(f"A,{i},yes\nB,{i},no\n" for i in range(30))
    with pytest.raises(InputError, match="'code' looks like numbers, but holds 'ask'"):
        as_they_stand(tmp_path, rows=f"{rows}A,ask,no\n")
    assert "code" in as_they_stand(tmp_path, rows=f"{rows}A,#DIV/0!,no\n").schema.numeric
    assert "code" in as_they_stand(tmp_path, rows=f"{rows}A,007,no\n").schema.nominal


def test_rows_repeat_only_on_request(people):
    with pytest.raises(InputError, match=r"needs 2,001 rows .* has 2,000. Set order = 'resampled'"):
        from_file(people, rows=2_001)
    with pytest.raises(InputError, match="makes some rows more common"):
        from_file(people, {"change": "shares", "shares": [1, 1]})
    assert len(from_file(people, rows=2_001, order="resampled").generate()) == 2_001


def test_a_transition_between_files_needs_spare_rows_in_both(people, tmp_path):
    write_people(tmp_path / "other.csv")
    data = {"base": str(people), "changed": str(tmp_path / "other.csv")}
    second = {"concept": "changed", "rows": 1_900, "transition": 200}
    first = {"concept": "base", "rows": 1_900}
    assert len(from_file(people, data=data, timeline=[first, second]).generate()) == 3_800
    with pytest.raises(InputError, match="needs 2,001 rows"):
        from_file(people, data=data, timeline=[first | {"rows": 1_901}, second])


def test_the_fingerprint_follows_the_rows_and_not_the_file(people, tmp_path):
    scenario, copy = from_file(people), tmp_path / "elsewhere" / "copy.toml"
    copy.parent.mkdir()
    copy.write_text(scenario.to_toml())
    people.write_text(people.read_text().replace(",", ";"))
    assert load_scenario(copy).fingerprint == scenario.fingerprint
    people.write_text(people.read_text().replace("A", "B", 1))
    assert load_scenario(copy).fingerprint != scenario.fingerprint


def test_a_target_of_na_is_missing_and_not_negative(tmp_path):
    with pytest.raises(InputError, match="has no 'mark' in row 2"):
        as_they_stand(tmp_path, rows="group,mark\nA,yes\nNA,no\nA,NA\n")


def test_booleans_may_be_spelt_in_several_ways(tmp_path):
    (tmp_path / "rows.csv").write_text("group,mark\nA,True\nB,1\nA,false\nB,0\n")
    given = ROLES | {"data": "rows.csv", "changepoints": [], "positive": True}
    assert parse_scenario(given, folder=tmp_path).generate().labels.tolist() == [1, 1, 0, 0]


def test_a_parquet_column_of_lists_is_text(tmp_path):
    frame = pd.DataFrame({"group": ["A", "B"], "mark": [0, 20], "tags": [[1, 2], [3]]})
    write_table(frame, tmp_path / "rows.parquet")
    schema = from_file(tmp_path / "rows.parquet", rows=2).schema
    assert schema.nominal["tags"] == ("[1, 2]", "[3]")
