import shlex
from argparse import ArgumentParser

import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.cli import log_input, main
from fairstream_eval.scenario import load_scenario
from fairstream_eval.tables import read_table
from tests.scenario.support import from_file, write_people


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".arff"])
def test_the_file_holds_the_stream_with_the_label_last(tmp_path, suffix, capsys):
    path = tmp_path / f"stream{suffix}"
    assert main(["generate", "debiasing", "--seed", "2", "-o", str(path)]) == 0
    stream, table = load_scenario("debiasing").generate(2), read_table(path)
    assert table.iloc[:, :-1].to_dict("records") == [row for row, _ in stream]
    assert table.score.astype(int).tolist() == stream.labels.tolist()
    assert (tmp_path / f"stream{suffix}.changepoints").read_text() == "3100,5400,8100\n"
    assert "--protected=B --beneficial --changepoints=3100,5400,8100" in capsys.readouterr().out
    if suffix == ".arff":
        assert "@attribute score {0,1}" in path.read_text()


def test_an_unknown_format_writes_nothing(tmp_path):
    assert main(["generate", "stationary", "-o", str(tmp_path / "stream.xlsx")]) == 2
    assert not list(tmp_path.iterdir())


def test_it_will_not_overwrite_the_data_that_it_reads(tmp_path, capsys):
    data, scenario = tmp_path / "people.csv", tmp_path / "mine.toml"
    write_people(data)
    before = data.read_bytes()
    scenario.write_text(from_file(data).to_toml())
    assert main(["generate", str(scenario), "-o", str(data)]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert data.read_bytes() == before


def test_a_stream_without_change_points_still_gets_its_ideal_score(tmp_path, capsys):
    path = str(tmp_path / "stream.csv")
    main(["generate", "stationary", "-o", path])
    printed = capsys.readouterr().out.partition("score LOG")[2]
    flags = printed.replace("=prediction", "=score").split()
    assert main(["score", path, *flags, "--segmentation=ideal"]) == 0


@pytest.mark.parametrize(
    "groups",
    [
        'sensitive = "age"\nprotected = { below = 25 }\nharmful = true',
        'sensitive = "town"\nprotected = ["a", "b"]\nharmful = false',
        'sensitive = ["town", "age"]\nbands = { age = [22.5] }\nprotected = { town = "a" }',
    ],
)
def test_the_printed_command_finds_the_scenario_s_groups(tmp_path, monkeypatch, capsys, groups):
    monkeypatch.chdir(tmp_path)
    people = [("abc"[row % 3], 20 + row % 11, row % 2) for row in range(200)]
    pd.DataFrame(people, columns=["town", "age", "y"]).to_csv("people.csv", index=False)
    (tmp_path / "s.toml").write_text(
        f'data = "people.csv"\ntarget = "y"\npositive = 1\nchangepoints = []\n{groups}'
    )
    assert main(["generate", "s.toml", "-o", "stream.csv"]) == 0
    printed = capsys.readouterr().out.partition("score LOG")[2].replace("=prediction", "=y")
    log_input.add_arguments(parser := ArgumentParser())
    trace = log_input.read(parser.parse_args(["stream.csv", *shlex.split(printed)]))
    stream = load_scenario("s.toml").generate(0)
    assert [trace.group_names[code] for code in trace.groups] == stream.groups.tolist()
    assert (trace.protected, trace.harmful) == (stream.schema.protected, stream.schema.harmful)


def test_late_labels_are_written_beside_the_stream(tmp_path, capsys):
    assert main(["generate", "hard-selective-labels", "-o", str(tmp_path / "s.csv")]) == 0
    assert "s.csv.delays" in capsys.readouterr().out
    delays = pd.read_csv(tmp_path / "s.csv.delays")[["refused", "accepted"]]
    assert (delays == load_scenario("hard-selective-labels").generate(0).delays).all(axis=None)


def test_what_moa_writes_for_a_generated_stream_lines_up_as_a_recorded_learner(tmp_path):
    assert main(["generate", "stationary", "--seed", "1", "-o", str(tmp_path / "s.arff")]) == 0
    table = read_table(tmp_path / "s.arff")
    lines = zip((table["group"] == "A") * 1, table.iloc[:, -1], strict=True)
    (tmp_path / "1.out").write_text("".join(f"{guess},{true}\n" for guess, true in lines))
    result = fs.evaluate(fs.Recorded(tmp_path / "{seed}.out"), "stationary", seeds=[1])
    assert result.outcomes[0].summary("demographic_parity", "full").value == 1
