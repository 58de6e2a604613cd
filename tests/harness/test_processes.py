import asyncio
import multiprocessing
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import fairstream_eval as fs
from fairstream_eval.harness import schedule
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.settings import Settings
from tests.learners.small import switch
from tests.plugin.models import Fair, Killer, Logged, Sleeper, logged_runs

SHORT = switch(100, 100)
ROOT = Path(__file__).parents[2]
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


@pytest.fixture
def beside_a_thread():
    """Linux then takes the path of macOS, Windows and Jupyter."""
    done = threading.Event()
    (thread := threading.Thread(target=done.wait)).start()
    yield
    done.set()
    thread.join()


@pytest.fixture(params=[pytest.param("forking", marks=on_linux), "beside_a_thread"])
def either_child(request):
    request.getfixturevalue(request.param)


@pytest.fixture
def forking(monkeypatch):
    """Whatever threads earlier tests have left."""
    monkeypatch.setattr(schedule, "_can_fork", lambda: sys.platform == "linux")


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


def notes_on_processes(result):
    return [note for note in result.outcomes[0].runs[0].trace.notes if "calling process" in note]


def test_children_give_the_same_result_outlive_a_death_and_leave(frame, log, either_child):
    serial = frame(n_jobs=1)
    assert not processes(log)
    with pytest.warns(RuntimeWarning, match="Killer crashed.*its process died"):
        assert frame(Killer).equals(serial)
    assert processes(log)
    assert not any(map(psutil.pid_exists, processes(log)))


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


def sleep():
    time.sleep(60)


def spin():
    while True:
        pass


def retry_for_ever():
    while True:
        try:  # noqa: SIM105
            time.sleep(10)
        except:  # noqa: E722
            pass


@pytest.mark.parametrize(
    ("action", "options", "report"),
    [
        (lambda: os._exit(0), {}, "its process died"),
        (cancel, {}, r"learning row 0.*in cancel.*CancelledError"),
        (cancel, {"n_jobs": 1}, r"learning row 0.*in cancel.*CancelledError"),
        (sleep, {"time_limit": 0.2}, "hung.*learning row 0.*in sleep.*no progress for 0.2 s"),
        (sleep, {"time_limit": 0.2, "n_jobs": 1}, "hung.*learning row 0.*in sleep"),
        (spin, {"time_limit": 0.2, "n_jobs": 1}, "hung.*learning row 0.*in spin"),
        (retry_for_ever, {"time_limit": 0.1}, "process hung.*in retry_for_ever.*for 0.1 s"),
    ],
)
def test_every_way_to_fail_is_a_crash(forking, action, options, report):
    with pytest.raises(fs.LearnerError, match=re.compile(report, re.DOTALL)):
        evaluate(action, **options)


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


def test_a_new_interpreter_has_the_callers_configuration_and_filters(beside_a_thread):
    import sklearn

    def look():
        assert sklearn.get_config()["working_memory"] == 7
        assert np.geterr()["under"] == "raise"
        with pytest.raises(FutureWarning):
            warnings.warn("soon", FutureWarning, stacklevel=1)

    with (
        sklearn.config_context(working_memory=7),
        np.errstate(under="raise"),
        warnings.catch_warnings(action="error", category=FutureWarning),
    ):
        assert not notes_on_processes(evaluate(look))


def test_a_learner_that_cannot_be_pickled_runs_here_with_a_note(beside_a_thread):
    numbers = (number for number in range(999))
    (note,) = notes_on_processes(evaluate(lambda: next(numbers)))
    assert "cannot pickle 'generator'" in note


@pytest.mark.parametrize("n_jobs", [None, 1])
def test_a_hang_is_found_when_called_from_another_thread(n_jobs):
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(evaluate, spin, time_limit=0.2, n_jobs=n_jobs).exception()
    assert re.search(r"(?s)hung.*in spin", str(error))


def test_a_worker_that_dies_just_before_it_is_killed_is_no_error(forking, monkeypatch):
    def kill_as_on_windows(pid, number, kill=os.kill):
        kill(pid, number)
        raise PermissionError

    monkeypatch.setattr(os, "kill", kill_as_on_windows)
    plan = Plan(fs.load_learner(Sleeper, params={"log": os.devnull}), SHORT, Settings())
    with (
        pytest.raises(KeyboardInterrupt),
        schedule.Schedule((), 2, lambda *_: signal.raise_signal(signal.SIGINT)) as work,
    ):
        work.results(plan.jobs())
    assert not multiprocessing.active_children()


def test_an_installed_learner_gets_its_module_back_after_each_run(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "published.py").write_text(
        "built = []\n"
        "class Model:\n"
        "    def __init__(self): built.append(None)\n"
        "    def predict_one(self, x): return len(built) == 1\n"
    )
    monkeypatch.syspath_prepend(folder)
    runs = fs.evaluate("published:Model", SHORT, seeds=2, n_jobs=1, **QUICK).outcomes[0].runs
    assert [run.trace.predictions.all() for run in runs] == [True, True]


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
def test_forks_inherit_late_imports_and_one_that_waits_for_polars_is_replaced(tmp_path):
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


ON_DASK = """
import os, sys, joblib, psutil, pytest, fairstream_eval as fs
from distributed import Client, LocalCluster
from tests.learners.small import switch
from tests.plugin.models import Killer, Logged, Sleeper, logged_runs

def frame(*others, **options):
    learners = [*others, fs.load_learner(Logged, params={"log": sys.argv[1]})]
    options |= {"seeds": 1, "probe": False, "time_limit": 1}
    return fs.evaluate(learners, switch(100, 100), **options).to_frame()

local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health pages
with (
    LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
    Client(cluster) as client,
    joblib.parallel_config(backend="dask"),
):
    on_cluster = frame()
    workers = list(client.run(os.getpid).values())
    assert [psutil.Process(logged_runs(sys.argv[1])[0][1]).ppid()] == workers
    with pytest.warns(RuntimeWarning, match="Killer crashed.*its process died"):
        assert frame(Killer).equals(on_cluster)
    with pytest.warns(RuntimeWarning, match="Sleeper hung"):
        assert frame(fs.load_learner(Sleeper, params={"log": os.devnull})).equals(on_cluster)
    assert list(client.run(os.getpid).values()) == workers
assert frame(n_jobs=1).equals(on_cluster)
"""


def test_a_dask_cluster_gives_the_same_result_and_outlives_a_death_and_a_hang(log):
    # In a process of its own, because Dask leaves threads that would keep later tests from forking.
    subprocess.run([sys.executable, "-c", ON_DASK, log], cwd=ROOT, check=True)
