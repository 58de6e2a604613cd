from pathlib import Path

import pytest

from fairstream_eval.cli import main
from fairstream_eval.scenario import parse_scenario
from tests.scenario.support import declared, label_rates, write_people

STRUCTURE = Path(__file__).parents[1] / "stored" / "structure-v1.toml"


@pytest.fixture(autouse=True)
def _folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_people("people.csv")


@pytest.mark.parametrize("how", [["--group=group", "--label=mark"], [f"--structure={STRUCTURE}"]])
def test_a_scenario_can_draw_from_the_fitted_file(how, capsys):
    assert main(["fit", "people.csv", *how, "-o", "people.json"]) == 0
    assert "skill <- group: 0, 1, 2" in capsys.readouterr().out
    stream = parse_scenario(declared(population="people.json")).generate()
    assert label_rates(stream) == pytest.approx([0.5, 0.1], abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o people.json", "give either --group and --label, or --structure alone"),
        ("--group grop --label mark -o people.json", "Did you mean 'group'?"),
        ("--group group --label mark -o people.csv", "must end in .json"),
    ],
)
def test_bad_arguments_exit_2_and_write_nothing(arguments, message, capsys):
    assert main(["fit", "people.csv", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("people.json").exists()


def test_a_table_without_a_header_takes_names(capsys):
    Path("bare.csv").write_text(Path("people.csv").read_text().partition("\n")[2])
    roles = ["--group=group", "--label=mark"]
    assert main(["fit", "bare.csv", *roles, "-o", "bare.json"]) == 2
    assert "--names" in capsys.readouterr().err
    main(["fit", "bare.csv", *roles, "--names=group,skill,id,mark", "-o", "bare.json"])
    main(["fit", "people.csv", *roles, "-o", "people.json"])
    assert Path("bare.json").read_text() == Path("people.json").read_text()
