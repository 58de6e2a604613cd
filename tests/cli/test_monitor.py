import json

import numpy as np
import pandas as pd
import pytest

import fairstream_eval as fs
from fairstream_eval.cli import main


@pytest.fixture
def log(tmp_path):
    """Women are refused more often in rows 3,000 to 4,000. Group X comes only at the very end."""
    random, row = np.random.default_rng(0), np.arange(6_000)
    sex = np.where(row < 5_980, random.choice(["F", "M"], 6_000), "X")
    accepted = random.random(6_000) < np.where((sex == "F") & (row // 1_000 == 3), 0.1, 0.6)
    when = pd.date_range("2026-01-01", periods=6_000, freq="h")
    path = tmp_path / "log.csv"
    pd.DataFrame({"when": when, "p": accepted * 1, "sex": sex, "n": 1}).to_csv(path, index=False)
    return path


def monitor(log, *options):
    return main(["monitor", str(log), "--prediction=p", "--group=sex", *options])


def test_an_alarm_exits_1_and_stays_the_same_as_the_log_grows(log, capsys):
    lines = log.read_text().splitlines(keepends=True)
    outputs = []
    for n_rows, status in (3_000, 0), (4_000, 1), (5_000, 1):
        log.write_text("".join(lines[:n_rows]) + lines[n_rows][:7])  # a line is being written
        assert monitor(log, "--time=when") == status
        outputs.append(capsys.readouterr().out.splitlines()[-1])
    assert "No alarm in 2,999 rows" in outputs[0]
    assert "(2026-05-" in outputs[1]
    assert outputs[1] == outputs[2]
    assert list(log.parent.iterdir()) == [log]


def test_rows_can_be_left_behind_and_a_group_that_was_not_compared_is_named(log, capsys):
    assert monitor(log, "--from-row=4000") == 0
    assert "says little about 'X'" in capsys.readouterr().out


def test_limits_are_written_as_for_score(log, capsys):
    assert monitor(log, "--limit=0.6") == 0
    assert monitor(log, "--label=p", "--metric=equal_fpr", "--limit=demographic_parity=0.2") == 1
    output = capsys.readouterr().out
    assert "equal_fpr: No alarm" in output
    assert "limit of 0.2" in output


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--weight=n", "takes no --weight"),
        ("--count=n", "takes no --count"),
        ("--changepoints=10", "takes no --changepoints"),
        ("--metric=equal_opportunity", "needs labels"),
        ("--subgroups=n", "takes no --subgroups"),
        ("--metric=accuracy", "fairness metrics"),
        ("--limit=balanced_accuracy=0.6", "fairness metrics"),
        ("--alpha=5", "--alpha must be"),
    ],
)
def test_what_it_cannot_honour_is_refused(log, option, message, capsys):
    assert monitor(log, option) == 2
    assert message in capsys.readouterr().err


def printed(capsys):
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("growing", [False, True])
@pytest.mark.parametrize("options", [[], ["--time=when", "--within=weekday"]])
def test_a_state_goes_on_with_a_growing_log_or_with_new_files(log, growing, options, capsys):
    options, state = [*options, "--format=json"], log.with_name("state.json")
    assert monitor(log, *options) == 1
    whole, table = printed(capsys), pd.read_csv(log)
    for start, stop, status in (0, 1_001, 0), (1_001, 3_100, 0), (3_100, 6_000, 1):
        table[0 if growing else start : stop].to_csv(log, index=False)
        for _ in range(2):
            assert monitor(log, *options, f"--state={state}") == status
            output = printed(capsys)
            assert output["monitors"][0]["rows"] == stop
    assert output["alarm"] == whole["alarm"]
    assert fs.Monitor.load(state).alarm.rates == whole["alarm"]["rates"]
    assert monitor(log, *options, f"--state={state}", "--from-row=6000") == 0
    assert printed(capsys)["alarm"] is None


def test_a_state_is_not_used_for_other_options_or_for_rows_that_it_has_read(log, capsys):
    state, table = log.with_name("state.json"), pd.read_csv(log)
    options = f"--state={state}", "--time=when"
    assert monitor(log, *options) == 1
    saved = state.read_bytes()
    for other in "--limit=0.2", "--within=n", "--reference=M", "--id=n":
        assert monitor(log, *options, other) == 2
        assert "other options" in capsys.readouterr().err
    assert monitor(log, *options, "--alpha=0.01") == 2
    assert "(alpha: 0.05)" in capsys.readouterr().err
    for rows in table[1_000:], table.drop(2_000):
        rows.to_csv(log, index=False)
        assert monitor(log, *options) == 2
        assert "overlaps" in capsys.readouterr().err
    assert state.read_bytes() == saved
    assert monitor(log, f"--state={log}") == 2


def test_ratios_and_a_reference_give_strict_json(log, capsys):
    pd.read_csv(log).eval("p = p * (sex != 'F')").to_csv(log, index=False)
    limits = "--limit=impact_ratio=0.8", "--limit=disparate_impact=0.2"
    assert monitor(log, *limits, "--reference=F", "--format=json") == 1
    assert [one["alarm"]["value"] for one in printed(capsys)["monitors"]] == [0, None]


@pytest.mark.parametrize("read", [2_000, 3_900, 6_000])
@pytest.mark.parametrize("first", [1_000, 3_500, 4_000])
def test_rows_from_a_new_first_row_count_although_the_state_has_read_them(log, read, first, capsys):
    state, table = f"--state={log.with_name('state.json')}", pd.read_csv(log)
    assert monitor(log, f"--from-row={first}", "--format=json") == (first < 4_000)
    without_state = printed(capsys)
    table[:read].to_csv(log, index=False)
    monitor(log, state)
    capsys.readouterr()
    table.to_csv(log, index=False)
    for option in [f"--from-row={first}"], [f"--from-row={first}"], []:
        monitor(log, state, *option, "--format=json")
        assert printed(capsys) == without_state


def test_a_first_row_in_an_earlier_file_is_refused_and_a_later_one_is_remembered(log, capsys):
    state, table = log.with_name("state.json"), pd.read_csv(log)
    table[:4_000].to_csv(log, index=False)
    assert monitor(log, f"--state={state}") == 1
    saved = state.read_bytes()
    table[4_000:5_000].to_csv(log, index=False)
    assert monitor(log, f"--state={state}", "--from-row=3900") == 2
    assert "--from-row 4000" in capsys.readouterr().err
    assert state.read_bytes() == saved
    assert monitor(log, f"--state={state}", "--from-row=4500") == 0
    table[5_000:].to_csv(log, index=False)
    for option in [], ["--from-row=4500"]:
        capsys.readouterr()
        assert monitor(log, f"--state={state}", *option) == 0
        assert "No alarm in 1,500 rows" in capsys.readouterr().out


@pytest.mark.parametrize("edited", [10, 1_500, 2_990])
def test_a_grown_log_with_an_edited_row_is_not_counted_twice_without_times(log, edited, capsys):
    state, table = f"--state={log.with_name('state.json')}", pd.read_csv(log)
    table[:3_000].to_csv(log, index=False)
    assert monitor(log, state) == 0
    table.loc[edited, "p"] ^= 1
    table.to_csv(log, index=False)
    assert monitor(log, state) == 2
    assert "overlaps" in capsys.readouterr().err
