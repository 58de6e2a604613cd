import pytest

from fairstream_eval.cli import main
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
    assert "--protected=B --changepoints=3100,5400,8100" in capsys.readouterr().out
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
