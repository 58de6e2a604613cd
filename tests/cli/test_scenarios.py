import re

from fairstream_eval.cli import main
from fairstream_eval.scenario import SUITES, load_scenario


def test_it_lists_every_scenario_or_one_suite(capsys):
    for arguments, suite in (([], "all"), (["paper"], "paper")):
        assert main(["scenarios", *arguments]) == 0
        lines = capsys.readouterr().out.splitlines()[1:]
        assert tuple(line.split()[0] for line in lines) == SUITES[suite]


def test_it_describes_each_phase_with_its_label_rates(capsys):
    assert main(["scenarios", "group-switch"]) == 0
    stream = load_scenario("group-switch").generate()
    rate = stream.labels[5_000:][stream.groups[5_000:] == "A"].mean()
    assert re.search(rf"5,000-9,999 +switched +A +\S+ +{rate:.3f}", capsys.readouterr().out)


def test_the_printed_file_loads(capsys, tmp_path):
    assert main(["scenarios", "three-groups", "--toml"]) == 0
    (tmp_path / "mine.toml").write_text(capsys.readouterr().out)
    original = load_scenario("three-groups")
    assert load_scenario(tmp_path / "mine.toml").fingerprint == original.fingerprint


def test_a_misspelt_name_exits_2(capsys):
    assert main(["scenarios", "stationery"]) == 2
    assert "Did you mean 'stationary'?" in capsys.readouterr().err
