import asyncio
import importlib
import os
import random
import re
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest

import fairstream_eval as fs
from fairstream_eval.harness.processes import child, private_joblib, workers
from tests.learners.small import switch
from tests.plugin.models import Fair, Killer, Logged, logged_runs

SHORT = switch(100, 100)
ROOT = Path(__file__).parents[3]
QUICK = {"probe": False, "segmentations": ["full"]}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it forks")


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
        return fs.evaluate(learners, SHORT, seeds=[5], **QUICK, **options).to_frame()

    return frame


@pytest.fixture(params=[pytest.param(True, marks=on_linux), False], ids=["fork", "interpreter"])
def either_child(request, monkeypatch):
    monkeypatch.setattr(child, "can_fork", lambda learner: request.param)


@pytest.fixture
def forking(monkeypatch):
    monkeypatch.setattr(child, "can_fork", lambda learner: sys.platform == "linux")


def processes(log):
    return {pid for _, pid in logged_runs(log)} - {os.getpid()}


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def all_end(pids):
    for _ in range(1_000):
        if not any(map(running, pids)):
            return True
        time.sleep(0.01)
    return False


def evaluate(action, **options):
    class Acting(Fair):
        def learn_one(self, x, y):
            action()

    return fs.evaluate(Acting, SHORT, seeds=1, **QUICK, **options)


def test_children_give_the_same_result_outlive_a_death_and_leave(frame, log, either_child):
    serial = frame(n_jobs=1)
    assert not processes(log)
    with pytest.warns(RuntimeWarning, match="Killer crashed.*its process died"):
        assert frame(Killer).equals(serial)
    assert processes(log)
    assert not any(map(psutil.pid_exists, processes(log)))


def test_a_child_has_the_callers_configuration_and_filters(either_child, tmp_path, monkeypatch):
    import sklearn

    (tmp_path / "late_settings.py").write_text("BAR = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(importlib.import_module("late_settings"), "BAR", 2)

    def look():
        from late_settings import BAR

        assert BAR == 2
        assert sklearn.get_config()["working_memory"] == 7
        assert np.geterr()["under"] == "raise"
        warnings.warn("last", FutureWarning, stacklevel=1)

    with (
        sklearn.config_context(working_memory=7),
        np.errstate(under="raise"),
        warnings.catch_warnings(action="error", category=FutureWarning),
        pytest.raises(fs.LearnerError, match="FutureWarning: last"),
    ):
        evaluate(look)


def test_a_learners_warning_reaches_the_caller(forking):
    with pytest.warns(FutureWarning, match="soon"):
        evaluate(lambda: warnings.warn("soon", FutureWarning, stacklevel=1))


@on_linux
def test_state_on_a_class_reaches_neither_the_next_run_nor_the_caller(forking):
    class Tiring(Fair):
        built = 0

        def __init__(self):
            Tiring.built += 1

        def predict_one(self, x):
            return Tiring.built == 1

    runs = fs.evaluate(Tiring, SHORT, seeds=3, **QUICK).outcomes[0].runs
    assert all(run.trace.predictions.all() for run in runs)
    assert Tiring.built == 0


def cancel():
    raise asyncio.CancelledError


def retry_for_ever():
    while True:
        try:  # noqa: SIM105
            time.sleep(10)
        except:  # noqa: E722
            pass


def retry_the_retries():
    while True:
        try:  # noqa: SIM105
            retry_for_ever()
        except:  # noqa: E722
            pass


@pytest.mark.parametrize(
    ("action", "options", "report"),
    [
        (lambda: os._exit(0), {}, "its process died"),
        (cancel, {}, r"learning row 0.*in cancel.*CancelledError"),
        (cancel, {"n_jobs": 1}, r"learning row 0.*in cancel.*CancelledError"),
        (retry_for_ever, {"time_limit": 0.2}, "hung.*no progress for 0.2 s"),
        (retry_for_ever, {"time_limit": 0.2, "n_jobs": 1}, "hung.*in retry_for_ever"),
        (retry_the_retries, {"time_limit": 0.1}, "its process hung"),
    ],
)
def test_every_way_to_fail_is_a_crash(forking, action, options, report):
    tracer = sys.gettrace()
    with pytest.raises(fs.LearnerError, match=re.compile(report, re.DOTALL)):
        evaluate(action, **options)
    assert sys.gettrace() is tracer


@pytest.mark.parametrize("n_jobs", [None, 1])
def test_a_hang_is_found_when_called_from_another_thread(n_jobs, tmp_path):
    def wait_for_release():
        while not (tmp_path / "release").exists():
            time.sleep(0.01)

    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(evaluate, wait_for_release, time_limit=0.3, n_jobs=n_jobs).exception()
    (tmp_path / "release").touch()
    assert re.search(r"(?s)hung.*in wait_for_release", str(error))


@on_linux
def test_a_learner_that_forks_and_dies_fails_and_its_fork_is_ended(forking, log):
    def fork_and_die():
        if pid := os.fork():
            Path(log).write_text(f"0 {pid}")
            os._exit(0)
        time.sleep(60)

    with pytest.raises(fs.LearnerError, match="its process died"):
        evaluate(fork_and_die, time_limit=0)
    assert all_end(processes(log))


def test_the_private_names_of_joblib_are_still_there():
    from joblib._dask import DaskDistributedBackend
    from joblib.externals.loky.backend.process import LokyProcess

    assert private_joblib.interpreter_process() is LokyProcess
    assert private_joblib.active_backend()[0] is None
    assert DaskDistributedBackend.__name__ == private_joblib.DASK
    with joblib.parallel_config(backend="threading", n_jobs=3):
        backend, n_jobs = private_joblib.active_backend()
    assert (backend.supports_return_generator, n_jobs) == (True, 3)


def test_a_learner_that_cannot_be_pickled_still_runs(either_child):
    lock = threading.Lock()
    assert evaluate(lock.locked).outcomes[0].runs


def test_a_learner_can_use_a_thread_that_the_caller_started():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert evaluate(lambda: pool.submit(int).result(), time_limit=5).outcomes[0].runs


LATE = """
import sys, fairstream_eval as fs, polars
from tests.learners.small import switch
from tests.plugin.models import Fair

def total():
    return polars.DataFrame({"a": range(9_999)}).group_by("a").len()["len"].sum()

class Model:
    def __init__(self):
        import scipy.fft

    def predict_one(self, x):
        return True

total()
learners = {"late": Model, "polars": lambda: total() and Fair()}
fs.evaluate(learners, switch(9, 9), seeds=1, probe=False, time_limit=5)
assert "scipy.fft" in sys.modules
"""


@on_linux
def test_forks_inherit_late_imports_and_are_not_used_for_polars(tmp_path):
    pytest.importorskip("polars")
    (tmp_path / "late.py").write_text(LATE)
    command = [sys.executable, "-W", "error::RuntimeWarning", tmp_path / "late.py"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
def test_children_do_not_outlive_a_killed_caller(log):
    code = (
        "import fairstream_eval as fs; from tests.plugin.models import Sleeper;"
        f"fs.evaluate(fs.load_learner(Sleeper, params={{'log': {log!r}}}), 'stationary', n_jobs=2)"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as caller:
        while len(processes(log)) < 2 and caller.poll() is None:
            time.sleep(0.05)
        caller.kill()
    assert len(processes(log)) == 2
    assert all_end(processes(log))


def test_another_joblib_backend_is_used(frame, monkeypatch):
    serial, threads, attempt_packed = frame(n_jobs=1), set(), workers.attempt_packed

    def spy(packed):
        threads.add(threading.current_thread())
        return attempt_packed(packed)

    monkeypatch.setattr(workers, "attempt_packed", spy)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert frame().equals(serial)
    assert threads
    assert threading.current_thread() not in threads


ON_DASK = """
import os, sys, dask, joblib, pytest, fairstream_eval as fs
from distributed import Client, LocalCluster
from tests.learners.small import switch
from tests.plugin.models import Killer, Logged, logged_runs

def frame(*others, **options):
    learners = [*others, fs.load_learner(Logged, params={"log": sys.argv[1]})]
    return fs.evaluate(learners, switch(100, 100), seeds=1, probe=False, **options).to_frame()

local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health pages
with (
    dask.config.set({"distributed.scheduler.allowed-failures": 0}),
    LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
    Client(cluster) as client,
    joblib.parallel_config(backend="dask"),
):
    on_cluster = frame()
    assert logged_runs(sys.argv[1])[0][1] in client.run(os.getpid).values()
    with pytest.warns(RuntimeWarning, match="Killer crashed.*its process died"):
        assert frame(Killer).equals(on_cluster)
assert frame(n_jobs=1).equals(on_cluster)
"""


def test_a_dask_cluster_gives_the_same_result_and_outlives_a_death(log):
    # In a process of its own, because Dask leaves threads that would keep later tests from forking.
    subprocess.run([sys.executable, "-c", ON_DASK, log], cwd=ROOT, check=True)
