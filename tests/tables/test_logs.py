import io
import sys

import numpy as np
import pandas as pd
import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.tables import write_table
from fairstream_eval.tables.logs import read_log

CLEAN = "sex,y,p\nF,1,0\nM,0,1\nM,1,\nF,0,0\nF,1,1\n"
ROWS = [("F", True, 0), ("M", False, 1), ("M", True, -1), ("F", False, 0), ("F", True, 1)]
COLUMNS = {"label": "y", "prediction": "p", "group": "sex"}


def rows(trace):
    groups = [trace.group_names[code] for code in trace.groups]
    return list(zip(groups, trace.labels.tolist(), trace.predictions.tolist(), strict=True))


@pytest.fixture
def read(tmp_path, any_size):
    def read(content, **options):
        (tmp_path / "log.csv").write_bytes(content.encode())
        return read_log(tmp_path / "log.csv", **COLUMNS | options)

    return read


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "byte-order mark": "\ufeff" + CLEAN,
    "title": "Run 3, tree, seed 0, Monday\n\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\nM", "\n\n,,\nM") + "\n\n",
    "spaces": CLEAN.replace(",", ", "),
    "floats": CLEAN.replace("1", "1.0").replace(",0", ",0.0"),
    "decimal commas": CLEAN.replace(",", ";").replace("1", "1,0"),
    "booleans": CLEAN.replace("1", "True").replace("0", "FALSE"),
    "minus one": CLEAN.replace("0", "\N{MINUS SIGN}1"),
    "letter case": CLEAN.replace("sex,y", " Sex ,Y"),
    "final dot and padding": CLEAN.replace("F,0", "F.,0").replace("F,1,1", "F\0,1,1"),
    "no last line end": "y,p,sex\n1,0,F \n0,1,M\n1,,M\n0,0,F \n1,1,F",
    "numpy header": "# " + CLEAN,
    "numpy spaces": "# " + CLEAN.replace(",\n", ",nan\n").replace(",", " "),
    "aligned with spaces": "Run 3, seed 0\n" + CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    **{f"prediction {word}": CLEAN.replace(",\n", f",{word}\n") for word in ["None", "NA", "nan"]},
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_log_as_users_save_it_gives_the_clean_trace(read, content):
    assert rows(read(content)) == ROWS


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".arff", ".jsonl", ".xlsx"])
def test_each_format_from_a_file_or_a_pipe(tmp_path, monkeypatch, suffix, piped):
    frame, path = pd.read_csv(io.StringIO(CLEAN)), tmp_path / f"log{suffix}"
    if suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif suffix == ".xlsx":
        frame.to_excel(path)
    else:
        write_table(frame, path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert rows(read_log("-" if piped else path, **COLUMNS)) == ROWS


@pytest.mark.parametrize("names", [("F", "T"), ("01", "1"), ("EU", "NA"), ("None", "Some")])
def test_group_names_stay_as_they_are_spelt(read, names):
    assert read(f"sex,y,p\n{names[0]},1,1\n{names[1]},0,0\n").group_names == names


def test_a_group_that_may_mean_missing_is_pointed_out(read):
    [note] = read(CLEAN + "NA,1,1\n").notes
    assert "'NA' in column 'sex'" in note


def test_none_can_be_one_of_two_classes(read):
    trace = read("sex,y,p\nF,fraud,none\nM,none,fraud\n", pos_label="Fraud")
    assert rows(trace) == [("F", True, 0), ("M", False, 1)]


def test_several_groups_give_intersections(read):
    trace = read("sex,age,y,p\nF,old,1,1\nM,old,0,0\nF,Old ,1,0\n", group=["sex", "age"])
    assert [row[0] for row in rows(trace)] == ["F & old", "M & old", "F & old"]


def test_rows_without_a_group_can_be_left_out(read):
    trace = read(CLEAN + ",1,1\n", missing_groups="drop")
    assert trace.predictions[-1] == -1
    assert "without a group" in trace.notes[0]


def test_a_file_without_a_header(read):
    assert rows(read(CLEAN.partition("\n")[2], names=["sex", "y", "p"])) == ROWS


def test_time_orders_the_rows_and_ties_keep_their_place(read):
    lines = [f"g{row:02},1,1,{10 - row % 2}\n" for row in range(40)]
    trace = read("sex,y,p,t\n" + "".join(lines), time="t")
    assert trace.groups.tolist() == [*range(1, 40, 2), *range(0, 40, 2)]
    assert trace.times.tolist() == [9] * 20 + [10] * 20


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN + "\\N,1,1\n", {}, "column 'sex' has a missing value in line 7"),
        ("sex,y,p,y\nF,1,1,1\nM,0,0,1\n", {}, "2 columns are named 'y', and differ"),
        ("Title\n\n" + CLEAN + "\n,1,1\n", {}, "column 'sex' has a missing value in line 10"),
        (CLEAN + "M,1,0.7\n", {}, "column 'p' has '0.7' in line 7.*threshold"),
        (CLEAN + "M,2,1\n", {}, "column 'y' has a third value, '2', in line 7"),
        ('sex,y,p,n\nF,1,1,"a\nb"\n,1,1,c\n', {}, "missing value in line 4"),
        ("sex,y,p,t\nF,1,1,3\nM,0,0,2\n,1,1,1\n", {"time": "t"}, "missing value in line 4"),
        ("sex,a,y,p\nF,x,1,1\nM,,0,0\n", {"group": ["sex", "a"]}, "missing value in line 3"),
        (CLEAN + "M,1", {}, "line 7 should have 3 values, not 2"),
        ("y,p,sex\n1,1,Female\n0,0,Male\n1,1,Fem", {}, "'Fem' only in line 4.*cut off"),
        ("sex,y,p\n", {}, "no rows"),
        (CLEAN + "M,1,high\n", {"threshold": 1}, "must hold numbers, but has 'high' in line 7"),
        (CLEAN, {"weights": "p"}, "the weight in line 4 is missing"),
        (CLEAN, {"group": "sx"}, "unknown column 'sx'. Did you mean 'sex'"),
        (CLEAN, {"protected": "Female"}, "never occurs.*'F', 'M'"),
        ("sex,y,p\nF,yes,no\nM,no,no\n", {}, "--positive"),
    ],
)
def test_a_fault_is_named_where_the_user_finds_it(read, content, options, message):
    with pytest.raises(InputError, match=rf"log\.csv: .*{message}"):
        read(content, **options)


def test_a_file_without_a_header_or_with_whole_columns_on_a_line_is_explained(read):
    with pytest.raises(InputError, match="no header"):
        read(CLEAN.partition("\n")[2])
    with pytest.raises(InputError, match="orient='records'"):
        read(pd.read_csv(io.StringIO(CLEAN)).to_json())


def test_a_continuous_column_is_refused(read):
    with pytest.raises(InputError, match="column 'p' has over 1,000 different values"):
        read("sex,y,p\n" + "".join(f"F,1,{n / 2000}\n" for n in range(1_100)))


def test_labels_are_optional(read):
    assert read(CLEAN + "M,,1\nF,NA,0\n").labelled.tolist() == [True] * 5 + [False] * 2
    assert not read(CLEAN, label=None).labelled.any()


@pytest.mark.parametrize(
    "scores", [["0.3", " .7", "NA", "7e-1", ""], ["0,3", "0,7", "\\N", "1", " "]]
)
def test_scores_meet_a_threshold(read, scores):
    trace = read("sex;y;p\n" + "".join(f"F;1;{score}\n" for score in scores), threshold=0.7)
    assert trace.predictions.tolist() == [0, 1, -1, 1, -1]


def test_a_score_of_32_bits_reaches_the_threshold_that_it_stands_for():
    frame = pd.DataFrame({"sex": "F", "y": 1, "p": np.array([0.7, 0.6, np.nan], np.float32)})
    assert read_log(frame, **COLUMNS, threshold=0.7).predictions.tolist() == [1, 0, -1]


def test_ids_weights_and_counts(read):
    content = "sex,y,p,who,w,n\nF,1,0,aB,1.5,2\nM,0,1,Ab,2,1\nF,1,1,aB,3,1\n"
    trace = read(content, ids="who", weights="w")
    assert (trace.ids.tolist(), trace.weights.tolist()) == ([0, 1, 0], [1.5, 2, 3])
    assert sorted(rows(read(content, counts="n"))) == [
        ("F", True, 0),
        ("F", True, 0),
        ("F", True, 1),
        ("M", False, 1),
    ]


def test_a_measurement_can_be_put_into_bands():
    frame = pd.DataFrame({"sex": np.arange(2_000) / 20, "y": 1, "p": 1})
    trace = read_log(frame, **COLUMNS, protected={"below": 25})
    assert np.bincount(trace.groups).tolist() == [500, 1_500]
    assert trace.protected == "below 25"


@pytest.mark.parametrize("library", ["pandas", "categories", "index", "polars"])
def test_a_frame_is_read_as_its_file_is(library):
    frame = pd.read_csv(io.StringIO(CLEAN)).assign(
        t=pd.date_range("2024-01-01 01:00", periods=5, tz="Europe/Berlin"), other=[[], 1, *"abc"]
    )
    if library == "polars":
        frame = pytest.importorskip("polars").from_pandas(frame.drop(columns="other"))
    elif library != "pandas":
        frame = frame.set_index("t") if library == "index" else frame.astype({"sex": "category"})
    trace = read_log(frame, **COLUMNS, time="t")
    assert (rows(trace), trace.times[0]) == (ROWS, np.datetime64("2024-01-01"))


def test_what_is_neither_a_path_nor_a_frame_is_refused():
    with pytest.raises(InputError, match="or a frame, not a dict"):
        read_log([{"sex": "F"}], **COLUMNS)


@pytest.mark.parametrize("ending", [b"", b"M", b"M,1,0", b'M,1,"', "Zoë".encode()[:-1]])
def test_a_growing_log_is_read_up_to_its_last_whole_line(tmp_path, any_size, ending):
    (tmp_path / "log.csv").write_bytes(CLEAN.encode() + ending)
    trace = read_log(tmp_path / "log.csv", **COLUMNS, growing=True)
    assert rows(trace) == ROWS
    assert ["unfinished" in note for note in trace.notes] == [True] * bool(ending)


def test_ids_are_one_person_across_formats_and_missing_ones_are_not(tmp_path):
    log = pd.DataFrame({"sex": ["F", "M"], "p": [1, 0], "who": [7.0, np.nan]})
    (tmp_path / "later.csv").write_text("sex,p,who\nF,1, 7\nM,0,NA\nM,1,NA\nF,0,07\n")
    sources = [log, tmp_path / "later.csv"]
    trace = read_log(sources, group="sex", prediction="p", ids="who")
    assert pd.factorize(trace.ids)[0].tolist() == [0, 1, 0, 2, 3, 4]
    assert "3 rows have no value in column 'who', and count as one person each" in trace.notes


def test_a_byte_order_mark_is_ignored_when_utf_8_is_named(read):
    content = '\ufeff{"sex":"F","y":1,"p":0}\n'
    assert rows(read(content, encoding="UTF8")) == [("F", True, 0)]


def test_a_file_without_a_header_may_start_with_a_value_of_several_lines(read):
    trace = read('"a\nb",F,1,1\nc,M,0,0\n', names=["note", "sex", "y", "p"])
    assert rows(trace) == [("F", True, 1), ("M", False, 0)]


@pytest.mark.parametrize("source", [{"p": [1]}, io.StringIO("p\n1\n")])
def test_columns_and_open_files_are_not_taken_for_lists_of_paths(source):
    with pytest.raises(InputError, match="expected a path"):
        read_log(source, **COLUMNS)


@pytest.mark.parametrize("mark", ["", "\N{ZERO WIDTH NO-BREAK SPACE}"])
def test_the_header_of_a_second_file_is_no_row(tmp_path, mark):
    (path := tmp_path / "joined.csv").write_text(f"{mark}p,g\n1,a\n0,b\n" * 2, "utf-8")
    with pytest.raises(InputError, match="line 4 repeats the header"):
        read_log(path, prediction="p", group="g", pos_label=1)


def test_a_month_and_its_year_are_no_decimal(tmp_path):
    (path := tmp_path / "months.csv").write_text("p,g,t\n1,a,12.2023\n0,b,01.2024\n")
    with pytest.raises(InputError, match="such as --time-format %m"):
        read_log(path, prediction="p", group="g", time="t")
    trace = read_log(path, prediction="p", group="g", time="t", time_format="%m.%Y")
    assert trace.predictions.tolist() == [1, 0]


def test_a_threshold_for_probabilities_is_refused_on_percentages(tmp_path):
    (path := tmp_path / "scores.csv").write_text("s,g\n" + "".join(f"{s},a\n" for s in range(101)))
    with pytest.raises(InputError, match="on their scale"):
        read_log(path, prediction="s", group="g", threshold=0.5)


@pytest.mark.parametrize("spelling", ["{y}.{m}", "{y}{m}", "{m:02}{y}", "01{m:02}{short}"])
def test_dates_that_would_not_sort_as_numbers_are_refused(tmp_path, spelling):
    months = [spelling.format(y=y, m=m, short=y % 100) for y in (2023, 2024) for m in range(1, 13)]
    (path := tmp_path / "months.csv").write_text("p,g,t\n" + "".join(f"1,a,{m}\n" for m in months))
    with pytest.raises(InputError, match="would not sort as a number") as refusal:
        read_log(path, prediction="p", group="g", time="t")
    time_format = str(refusal.value).split()[-1].removesuffix(".")
    trace = read_log(path, prediction="p", group="g", time="t", time_format=time_format)
    assert (trace.source_rows, len(set(trace.times))) == (None, 24)


def test_a_time_format_is_for_the_files_that_need_it(tmp_path):
    day = pd.to_datetime(["2024-01-31"])
    pd.DataFrame({"p": 1, "g": "a", "t": day}).to_parquet(tmp_path / "1.parquet")
    (tmp_path / "2.csv").write_text("p,g,t\n0,b,01/02/2024\n")
    trace = read_log(tmp_path, prediction="p", group="g", time="t", time_format="%d/%m/%Y")
    assert trace.times.astype("datetime64[D]").astype(str).tolist() == ["2024-01-31", "2024-02-01"]


def test_a_group_that_one_file_has_as_a_truth_value_and_the_next_as_a_number(tmp_path):
    pd.DataFrame({"p": 1, "g": [True, False]}).to_parquet(tmp_path / "1.parquet")
    (tmp_path / "2.csv").write_text("p,g\n0,0\n1,1\n")
    groups = read_log(tmp_path, prediction="p", group="g").groups.tolist()
    assert groups == groups[::-1] != [groups[0]] * 4


@pytest.mark.parametrize("numbers", [range(41_974, 42_095), range(240_331, 240_300, -1)])
def test_numbers_that_only_look_like_such_dates_are_read_as_numbers(numbers):
    log = pd.DataFrame({"p": 1, "g": "a", "t": numbers})
    assert read_log(log, prediction="p", group="g", time="t").times.tolist() == sorted(numbers)


DATED = "sex,y,p,t,month\nF,1,0,2024-02-01,x\nM,0,1,2024-01-31,y\nX,1,1,2024-04-02,x\n"


@pytest.mark.parametrize(
    ("heading", "within", "strata"),
    [
        ("shop", "shop", ["y", "x", "x"]),
        ("shop", "month", ["2024-01", "2024-02", "2024-04"]),
        ("Month", "month", ["y", "x", "x"]),
        ("shop", ["quarter", "shop"], ["2024-Q1 & y", "2024-Q1 & x", "2024-Q2 & x"]),
    ],
)
def test_within_takes_a_column_or_else_a_period(read, heading, within, strata):
    found = read(DATED.replace("month", heading), time="t", within=within).strata
    assert [found.levels[code] for code in found.codes] == strata


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": "week"}, "give time"),
        ({"within": "mnth"}, "Did you mean 'month'"),
        ({"subgroups": ["y", "tt"]}, "unknown column 'tt'"),
        ({"within": pd.Series([1, 2, 3])}, "names of columns"),
        ({"reference": "Z"}, "reference group 'Z' never occurs"),
    ],
)
def test_a_comparison_that_the_log_cannot_give_is_refused(read, options, message):
    with pytest.raises(InputError, match=message):
        read(DATED, **options)


def test_subgroup_columns_of_a_file_are_those_of_its_arrays(tmp_path):
    random = np.random.default_rng(0)
    log = pd.DataFrame({"pay": random.random(3_000), "age": random.integers(18, 80, 3_000)})
    log = log.assign(town=random.choice(["01", "x"], 3_000), g=log["age"] % 3, p=log["age"] % 2)
    log.loc[5, "pay"] = np.nan
    write_table(log, tmp_path / "log.csv")
    names = ["pay", "age", "town"]
    trace = read_log(tmp_path / "log.csv", group="g", prediction="p", subgroups=names, reference=1)
    assert trace.reference == "1"
    assert [one.ordered for one in trace.subgroup_columns] == [True, True, False]
    for name, one in zip(names, trace.subgroup_columns, strict=True):
        assert one.name == name
        np.testing.assert_array_equal(pd.Series([*one.levels, np.nan]).iloc[one.codes], log[name])


def test_a_trace_tells_where_it_came_from_and_names_no_folder(read):
    assert read(DATED, threshold=0.5, harmful=True, within="month").provenance == {
        "files": "log.csv",
        "columns": "prediction = p; group = sex; label = y; within = month",
        "options": "threshold = 0.5; harmful = True",
        "positive": "p of 0.5 or more",
    }
    words = read("sex,y,p\nF,repaid,grant\nM,lost,deny\n", pos_label=["repaid", "grant"])
    assert words.provenance["positive"] == "p = grant"
    assert read("sex,y,p\nF,1,True\nM,0,False\n").provenance["positive"] == "p = True"


def test_ids_that_were_written_as_floats(read):
    assert read("sex,y,p,id\nF,1,1,7.0\nM,0,0,7.01\nF,0,0,7\n", ids="id").ids.tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="id in line 3 that is too long for a float"):
        read("sex,y,p,id\nF,1,1,7\nM,0,0,1.23457E+18\n", ids="id")
