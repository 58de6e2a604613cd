import json
import os
import shutil
import subprocess
import sys
import threading
from array import array
from pathlib import Path

import pytest

import fairstream_eval as fs
from tests.cli.test_reproduce import shortened

SCRIPT = """
import json, threading
import joblib, numpy as np
from distributed import Client, LocalCluster
from river import dummy
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits
import awkward, fairstream_eval as fs

declared = fs.load_scenario("stationary").declaration
short = fs.parse_scenario(declared | {"timeline": [declared["timeline"][0] | {"rows": 200}]})
awkward.setting = dummy.setting = awkward.LATE
learners = [one for one in vars(awkward).values() if hasattr(one, "predict_one")]
learners = [one for one in learners if one not in (awkward.Counting, awkward.Patched)]
learners.append(awkward.closure())
answers = {}

def run(way, **options):
    options |= {"seeds": 2, "probe": False, "segmentations": ["full"], "time_limit": 30}
    outcomes = list(fs.evaluate(learners, short, **options).outcomes)
    # A patch of river keeps every learner out of new interpreters, so it is made for one alone.
    original = dummy.PriorClassifier.predict_one
    dummy.PriorClassifier.predict_one = lambda self, x: self.n < awkward.LATE
    outcomes += fs.evaluate(awkward.Patched, short, **options).outcomes
    dummy.PriorClassifier.predict_one = original
    answers[way] = {
        one.learner: {
            "accepted": [int(run.trace.predictions.sum()) for run in one.runs],
            "here": any("calling process" in note for note in one.runs[0].trace.notes),
        }
        for one in outcomes
    }

def fit(threads):
    with threadpool_limits(threads, "openmp"):
        rows = np.random.default_rng(0).normal(size=(2_000, 2))
        awkward.Compiled.clusters = KMeans(2, n_init=1, random_state=0).fit(rows)

fit(1)
run("by default")
run("in one process", n_jobs=1)
fit(2)
run("after OpenMP")
threading.Thread(target=threading.Event().wait, daemon=True).start()
run("beside a thread", n_jobs=2)
local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health pages
with (
    LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
    Client(cluster),
    joblib.parallel_config(backend="dask"),
):
    run("on Dask")
print(json.dumps(answers))
"""


def test_each_awkward_learner_gives_one_answer_however_it_is_run(tmp_path):
    shutil.copy(Path(__file__).with_name("awkward_learners.py"), tmp_path / "awkward.py")
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)
    assert [len(learners) for learners in answers.values()] == [13] * 5
    wrong = {
        (way, name): found["accepted"]
        for way, learners in answers.items()
        for name, found in learners.items()
        if found["accepted"] != [180, 180]
    }
    assert not wrong
    for way in ("beside a thread", "on Dask"):
        assert {name for name, found in answers[way].items() if found["here"]} == {
            "SettingByComputedName",
            "SettingImportedLate",
            "SettingOfALibrary",
            "BoundToItsThread",
            "Remembering",
            "InAClosure",  # a pickle gives each method a variable of its own
            "Patched",
            *["InContainers"] * (sys.version_info >= (3, 14)),  # which pickles no counter
        }
    assert "Patched: the learner ran in the calling process, because" in done.stderr


SEEN = []


class Spy:
    def predict_one(self, x):
        return x["experience"] >= 4

    def learn_one(self, x, y):
        SEEN.append(y)


def test_in_ones_own_process_a_learner_may_append_to_a_list():
    scenario = fs.load_scenario("stationary")
    fs.evaluate(Spy, scenario, seeds=2, n_jobs=1, probe=False, segmentations=["full"])
    assert [y for seed in (0, 1) for _, y in scenario.generate(seed)] == SEEN


RUNS = array("i", [0])


class Marking:
    def __init__(self):
        self.is_first = not (RUNS[0] or os.environ.get("MARKED"))
        RUNS[0], os.environ["MARKED"] = 1, "yes"

    def predict_one(self, x):
        return self.is_first


def test_the_environment_and_arrays_are_put_back_too():
    options = {"seeds": 2, "n_jobs": 1, "probe": False, "segmentations": ["full"]}
    (outcome,) = fs.evaluate(Marking, "stationary", **options).outcomes
    assert all(run.trace.predictions.all() for run in outcome.runs)
    assert (RUNS[0], os.environ.get("MARKED")) == (0, None)


FIRST_ROWS = []


class Comparing:
    """An earlier run alters its answers only if that run was on another stream."""

    def __init__(self):
        self.first = None

    def predict_one(self, x):
        if self.first is None:
            self.first = dict(x)
            FIRST_ROWS.append(self.first)
        return self.first == FIRST_ROWS[0]


def test_a_change_that_only_alters_another_seed_is_put_back():
    options = {"seeds": 3, "n_jobs": 1, "probe": False, "segmentations": ["full"]}
    (outcome,) = fs.evaluate(Comparing, "stationary", **options).outcomes
    assert all(run.trace.predictions.all() for run in outcome.runs)
    assert not FIRST_ROWS


class TakingTurns:
    """It favours each group for five rows, by a count that no new model resets."""

    rows = 0

    def predict_one(self, x):
        is_favoured = (TakingTurns.rows // 5 % 2 == 0) == (x["group"] == "A")
        return x["experience"] >= (2 if is_favoured else 6)

    def predict_proba_one(self, x):
        return {True: float(self.predict_one(x))}

    def learn_one(self, x, y):
        TakingTurns.rows += 1


@pytest.mark.parametrize("n_jobs", [None, 1])
def test_state_that_outlives_a_model_is_put_back_for_the_runs_that_follow_the_first(n_jobs):
    short = shortened("stationary", rows=1_003)
    options = {"seeds": 1, "n_jobs": n_jobs, "metrics": ["demographic_parity", "roc_auc"]}
    (outcome,) = fs.evaluate(TakingTurns, short, **options).outcomes
    assert outcome.status == "unfair"
    assert outcome.summary("demographic_parity").low > 0.4
    assert outcome.summary("roc_auc").value > 0.5
    assert TakingTurns.rows == 0


class Locked:
    def __init__(self):
        self.lock = threading.Lock()

    def predict_one(self, x):
        return x["experience"] >= 4


def test_a_pass_on_the_log_alone_is_not_silent(caplog):
    fs.assert_fair(Locked, "stationary", seeds=2, n_jobs=1)
    (line,) = caplog.messages
    assert line.startswith("Locked: The learner cannot be probed")
