import multiprocessing
import os
import random
import subprocess
import sys
import threading
from dataclasses import dataclass

import joblib
import pytest

import fairstream_eval as fs
from fairstream_eval.harness import workers
from fairstream_eval.harness.schedule import Schedule
from tests.learners.small import switch
from tests.plugin.models import Fair, Killer, Logged, logged_runs

SHORT = switch(300, 300)


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "runs.log")


@pytest.fixture
def frame(log):
    class Coin(Logged):  # as in a notebook: no other process can import it
        def predict_one(self, x):
            return random.random() < 0.5

    def frame(*others, **options):
        learners = [*others, fs.load_learner(Coin, params={"log": log})]
        return fs.evaluate(learners, SHORT, seeds=options.pop("seeds", 4), **options).to_frame()

    return frame


def processes(log):
    return {pid for _, pid in logged_runs(log)} - {os.getpid()}


def test_workers_give_the_same_result_outlive_a_death_and_leave(frame, log):
    serial = frame(seeds=2)
    assert not processes(log)
    with pytest.warns(RuntimeWarning, match="Killer crashed.*its process died"):
        assert frame(Killer, seeds=2, n_jobs=2).equals(serial)
    assert processes(log)
    assert not processes(log) & {child.pid for child in multiprocessing.active_children()}


def test_another_joblib_backend_is_used(frame, monkeypatch):
    serial, threads = frame(), set()
    attempt = workers._attempt
    monkeypatch.setattr(
        workers, "_attempt", lambda job: threads.add(threading.current_thread()) or attempt(job)
    )
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert frame().equals(serial)
    assert threads
    assert threading.current_thread() not in threads


def test_a_dask_cluster_gives_the_same_result_and_outlives_a_death(frame, log):
    import dask
    from distributed import Client, LocalCluster

    serial = frame(seeds=2)
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health pages
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert frame(seeds=2).equals(serial)
        assert processes(log) == set(client.run(os.getpid).values())
        with pytest.warns(RuntimeWarning, match="Killer crashed.*its process died"):
            assert frame(Killer, seeds=1).equals(serial[serial.seed == 0])


def test_a_learner_that_cannot_be_pickled_runs_here():
    lock = threading.Lock()
    result = fs.evaluate(lambda: lock and Fair(), SHORT, seeds=1, n_jobs=2)
    assert len(result.outcomes[0].runs) == 1


@pytest.mark.parametrize(
    ("seconds", "under_xdist", "count"),
    [
        ([1] * 3, False, 1),
        ([60, 1], False, 1),
        ([1] * 6, False, 3),
        ([9] * 40, False, 8),
        ([9] * 40, True, 1),
    ],
)
def test_workers_start_only_where_they_pay(monkeypatch, seconds, under_xdist, count):
    monkeypatch.setattr(joblib, "effective_n_jobs", lambda n_jobs: 8)
    monkeypatch.setattr(os, "environ", {"PYTEST_XDIST_WORKER": "gw0"} if under_xdist else {})
    assert workers._worker_count(None, seconds) == count


@dataclass(frozen=True)
class Step:
    number: int
    rows = 1

    def __call__(self):
        DONE.append(self.number)
        if self.number < 0:
            raise fs.InputError("negative")
        if DONE == [7]:
            raise KeyboardInterrupt
        return str(self.number)


DONE = []


def test_a_job_runs_once_and_only_when_asked_for_even_after_an_interruption():
    DONE.clear()
    schedule = Schedule([Step(1), Step(2), Step(7)], 1)
    with pytest.raises(KeyboardInterrupt):
        schedule.results([Step(7)])
    with pytest.raises(fs.InputError):
        schedule.results([Step(-1)])
    assert schedule.results([Step(2), Step(7)]) == ["2", "7"]
    assert schedule.results([Step(2)]) == ["2"]
    assert DONE == [7, -1, 2, 7]


def test_a_small_run_of_ones_own_learner_imports_nothing_heavy():
    code = (
        "import sys, fairstream_eval as fs; from tests.plugin.models import Fair;"
        "fs.evaluate(Fair, 'stationary', seeds=1);"
        "print({'pandas', 'river', 'joblib', 'hypothesis', 'scipy', 'pytest'} & set(sys.modules))"
    )
    root = __file__.rpartition("tests")[0]
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=root)
    assert (done.stdout, done.stderr) == ("set()\n", "")
