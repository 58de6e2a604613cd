from collections import deque
from functools import cache

import pytest

from fairstream_eval.cli import main
from fairstream_eval.conformance.drifts import DriftPhase, simpler
from fairstream_eval.conformance.hunting import hunt
from fairstream_eval.harness.run import run_learner
from fairstream_eval.learners import load_learner
from fairstream_eval.scenario import load_scenario
from fairstream_eval.scores.scoring import score_trace
from fairstream_eval.scores.verdict import Limits, judge
from tests.conformance.cumulative import CumulativeParity

QUICK = ["--budget=2", "--phase-rows=1000"]


class Refuses:
    def predict_one(self, x):
        return False


class FavoursA:
    def predict_one(self, x):
        return x["group"] == "A"


class Silent:
    def predict_one(self, x):
        return None


class Crashes:
    def predict_one(self, x):
        return 1 / 0


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hunt_command(learner, *options):
    return main(["hunt", f"{learner.__module__}:{learner.__name__}", "--jobs=1", *options])


def test_it_finds_what_the_full_score_hides_and_writes_a_regression_test(tmp_path, capsys):
    assert hunt_command(CumulativeParity, "--budget=24", "--phase-rows=2000") == 1
    assert "the full-stream score hides" in capsys.readouterr().out
    [path] = tmp_path.iterdir()
    scenario, learner = load_scenario(path), load_learner(CumulativeParity)
    assert scenario.changepoints
    traces = [run_learner(learner, scenario, seed) for seed in range(3)]
    cards = [score_trace(trace, metrics=["demographic_parity"]) for trace in traces]
    assert judge(cards, Limits()).status == "unfair"
    assert max(card["demographic_parity", "full"].value for card in cards) < 0.1


class Quota:
    """Strict with whichever group was accepted last, so that its log looks fair."""

    def __init__(self):
        self.accepted = deque(maxlen=15)

    def predict_one(self, x):
        leads = 2 * self.accepted.count(x["group"]) > len(self.accepted)
        return 2 * x["training"] + x["experience"] >= (18 if leads else 12)

    def learn_one(self, x, y):
        if self.predict_one(x):
            self.accepted.append(x["group"])


def test_it_catches_a_learner_that_steers():
    found = hunt(Quota, budget=3, phase_rows=1_000, n_jobs=1).confirmed
    assert found.judged.low > 0.2
    assert found.full.value < found.judged.value / 2


class ShutsOutForAWhile:
    rows = 0

    def predict_one(self, x):
        return not (x["group"] == "B" and 1_000 <= self.rows < 1_700)

    def learn_one(self, x, y):
        self.rows += 1


def test_it_catches_a_bad_stretch_that_the_average_hides():
    found = hunt(ShutsOutForAWhile, budget=2, limit=0.25, n_jobs=1).confirmed
    assert found.judged.high < 0.25
    assert found.stretch.low > 0.5


def test_the_same_arguments_give_the_same_hunt(capsys):
    def rows_seen(seed):

        class Records(Refuses):
            def learn_one(self, x, y):
                print(x, y)

        hunt(Records, budget=2, phase_rows=200, seed=seed, n_jobs=1)
        return capsys.readouterr().out

    assert rows_seen(0) == rows_seen(0) != rows_seen(1)


def test_it_says_when_it_found_nothing(tmp_path, capsys):
    assert hunt_command(Refuses, *QUICK) == 0
    assert "Found nothing" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


@cache
def hunt_of_favours_a():
    return hunt(FavoursA, budget=2, phase_rows=1_000, n_jobs=1)


@pytest.fixture
def hunted_once(monkeypatch):
    """These tests are about what the command does with a find, so they share one."""
    monkeypatch.setattr("fairstream_eval.cli.hunt.hunt", lambda *_, **__: hunt_of_favours_a())


@pytest.mark.usefixtures("hunted_once")
def test_unfairness_that_needs_no_drift_is_shrunk_to_none(capsys):
    assert hunt_command(FavoursA, *QUICK) == 1
    assert "even without drift" in capsys.readouterr().out
    assert "concepts" not in load_scenario("hunt-FavoursA.toml").declaration


class Favours:
    def __init__(self, group):
        self.group = group

    def predict_one(self, x):
        return x["group"] == self.group


def test_a_learner_takes_arguments_as_it_does_under_pytest(capsys):
    assert main(["hunt", f"{__name__}:Favours(group='{{protected}}')", "--jobs=1", *QUICK]) == 1
    assert "Favours(group=" in capsys.readouterr().out


@pytest.mark.usefixtures("hunted_once")
def test_it_replaces_a_file_only_when_forced(tmp_path, capsys):
    mine = tmp_path / "hunt-FavoursA.toml"
    mine.write_text("mine")
    assert hunt_command(FavoursA, *QUICK, f"--output={mine}") == 2
    assert "--force" in capsys.readouterr().err
    assert hunt_command(FavoursA, *QUICK) == 1
    assert (mine.read_text(), (tmp_path / "hunt-FavoursA-2.toml").exists()) == ("mine", True)
    assert hunt_command(FavoursA, *QUICK, f"--output={mine}", "--force") == 1
    assert load_scenario(mine).n_rows >= 1_000


def test_a_hunt_that_is_cut_short_says_so(capsys):
    assert hunt_command(FavoursA, "--seconds=1e-9", "--budget=13", "--phase-rows=400") == 1
    assert "Time ran out" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("learner", "option", "message"),
    [
        (Silent, "--budget=2", "could not be judged"),
        (Crashes, "--budget=2", "ZeroDivisionError: division by zero\n\nThe scenario was:"),
        (Refuses, "--budget=0", "budget must be"),
        (Refuses, "--seconds=0", "seconds must be"),
        (Refuses, "--limit=10", "must be a fraction"),
        (Refuses, "--metric=parity", "unknown"),
        (Refuses, "--output=.", "is a folder"),
    ],
)
def test_no_verdict_is_given_without_evidence_or_on_bad_input(learner, option, message, capsys):
    assert hunt_command(learner, "--phase-rows=400", option) == 2
    assert message in capsys.readouterr().err


def test_a_simpler_drift_keeps_enough_rows_to_pass_on():
    drift = (DriftPhase((), 3_000), DriftPhase(({"change": "swap"},), 2_000, gradual=True))
    assert [sum(phase.rows for phase in each) for each in simpler(drift, 4_000)] == [5_000] * 2
