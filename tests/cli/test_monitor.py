import numpy as np
import pandas as pd
import pytest

from fairstream_eval.cli import main


@pytest.fixture
def log(tmp_path):
    """Women are refused more often in rows 3,000 to 4,000. Group X comes only at the very end."""
    random, row = np.random.default_rng(0), np.arange(6_000)
    sex = np.where(row < 5_900, random.choice(["F", "M"], 6_000), "X")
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
        ("--metric=disparate_impact", "ratio"),
        ("--metric=accuracy", "gap metrics"),
        ("--limit=balanced_accuracy=0.6", "gap metrics"),
        ("--alpha=5", "--alpha must be"),
    ],
)
def test_what_it_cannot_honour_is_refused(log, option, message, capsys):
    assert monitor(log, option) == 2
    assert message in capsys.readouterr().err


def test_a_log_that_is_sorted_by_prediction_is_refused(log, capsys):
    pd.read_csv(log).sort_values("p", kind="stable").to_csv(log, index=False)
    assert monitor(log) == 2
    assert "--time" in capsys.readouterr().err
    assert monitor(log, "--time=when") == 1
