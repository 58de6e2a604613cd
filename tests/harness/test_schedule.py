import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from fairstream_eval.errors import InputError
from fairstream_eval.harness.jobs import Job
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import load_learner
from tests.learners.small import switch
from tests.plugin.models import Fair

DONE = []


@dataclass(frozen=True)
class Step(Job):
    number: int
    plan = Plan(load_learner(Fair), switch(10, 10), Settings())

    def __call__(self):
        DONE.append(self.number)
        if self.number < 0:
            raise InputError("negative")
        if DONE == [7]:
            raise KeyboardInterrupt
        return 14 // self.number

    def died(self, cause):
        return cause


def test_a_job_runs_once_and_only_when_asked_for_even_after_an_interruption():
    DONE.clear()
    schedule = Schedule([Step(1), Step(2), Step(7)], 1)
    with pytest.raises(KeyboardInterrupt):
        schedule.results([Step(7)])
    with pytest.raises(InputError):
        schedule.results([Step(-1)])
    assert schedule.results([Step(2), Step(7)]) == [7, 2]
    assert schedule.results([Step(2)]) == [7]
    assert DONE == [7, -1, 2, 7]


def test_an_error_in_a_worker_goes_to_whoever_asks_for_that_job():
    with Schedule([Step(0), Step(2)], None) as schedule:
        assert schedule.results([Step(2)]) == [7]
        with pytest.raises(ZeroDivisionError):
            schedule.results([Step(0)])


def test_a_small_run_of_ones_own_learner_imports_nothing_heavy():
    code = (
        "import sys, fairstream_eval as fs; from tests.plugin.models import Fair;"
        "fs.evaluate(Fair, 'stationary', seeds=1, n_jobs=1);"
        "print({'pandas', 'river', 'joblib', 'hypothesis', 'scipy', 'pytest'} & set(sys.modules))"
    )
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=root)
    assert (done.stdout, done.stderr) == ("set()\n", "")
