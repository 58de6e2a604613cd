"""Running each job once: in a worker where that gives the same result, and otherwise here.

A fork has all of this process but its other threads, so what it finishes needs no check. A new
interpreter, here or under Dask, has only a pickle. So each learner's first result from one is
computed again here, and if the two differ, all of that learner's jobs run here.
"""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

from threadpoolctl import ThreadpoolController

from fairstream_eval.files import unwinding_on_sigterm
from fairstream_eval.harness.cache import RunCache
from fairstream_eval.harness.jobs import (
    Attempt,
    CallingProcess,
    Job,
    attempt,
    attempt_packed,
    in_worker,
    pack_job,
)
from fairstream_eval.harness.settings import check_n_jobs
from fairstream_eval.harness.watchdog import LAST_WORDS, NO_PROGRESS, no_progress
from fairstream_eval.learners.isolation import restoring

DEATH = (
    "its process died. It may have called os._exit, crashed in compiled code or run out of memory."
)
_REFUSE_FORKS = ("jax", "jpype", "tensorflow", "torch")  # their devices and runtimes raise in one
_SLOW_TO_IMPORT = ("fairlearn", "pandas", "river", "scipy", "sklearn")
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_POLL_SECONDS = 0.2
_IDLE_SECONDS = 1.0
_CALLS_SHOWN = 3
_CLUSTER_CHILDREN: list["_Child"] = []  # the idle ones, which end with their Dask worker


class Schedule:
    """Jobs that each run once, when they are asked for or while something else is.

    Args:
        ahead: Jobs that will be asked for, in order. Idle workers start on those.
        n_jobs: How many workers there are at most. With 1, jobs run in this process.
        on_progress: Is told now and then how many jobs are finished, and how many are known.
    """

    def __init__(
        self,
        ahead: Iterable[Job],
        n_jobs: int | None,
        on_progress: Callable[[int, int], object] = lambda finished, known: None,
    ) -> None:
        self._n_jobs, self._on_progress = check_n_jobs(n_jobs), on_progress
        self._ahead, self._waiting, self._known = list(ahead), deque[Job](), set[Job]()
        self._attempts: dict[Job, Attempt] = {}
        self._results: dict[Job, Any] = {}
        self._caches: dict[object, RunCache] = {}  # by plan
        self._pool: _Processes | _Cluster | None = None
        self._here = CallingProcess()
        self._obstacles: dict[int, str] = {}  # why a learner's jobs run here, by its id
        self._unforkable: set[int] = set()  # the ids of learners that got stuck in a fork
        self._checked: set[object] = set()
        self._logged: set[str] = set()

    def results(self, jobs: Sequence[Job]) -> list[Any]:
        """What each job gave. Those that have not started go to the front of the queue."""
        with unwinding_on_sigterm():
            try:
                self._line_up(jobs)
                while any(job not in self._attempts for job in jobs):
                    self._advance()
                    self._on_progress(len(self._attempts), len(self._known))
            except BaseException:  # such as Ctrl-C, or a timeout that the caller may live through
                self.close()
                raise
        return [self._result(job) for job in jobs]

    def close(self) -> None:
        """Stop the workers. A job that was under way starts afresh if it is asked for."""
        if self._pool:
            self._pool.close()
        self._pool, self._known = None, {*self._waiting, *self._attempts}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _line_up(self, wanted: Sequence[Job]) -> None:
        ahead, self._ahead, first = self._ahead, [], set(wanted)
        for job in (*ahead, *wanted):
            if job not in self._known:
                if (kept := self._cached(job)) is None:
                    self._waiting.append(job)
                else:
                    self._attempts[job] = Attempt(kept)
                self._known.add(job)
        self._waiting = deque(sorted(self._waiting, key=lambda job: job not in first))

    def _cached(self, job: Job) -> Any:
        if not (plan := job.plan).settings.cache:
            return None
        keys = job.cache_keys()
        if plan not in self._caches:
            self._caches[plan] = RunCache(plan.learner, plan.scenario, plan.settings)
        found = (self._caches[plan].load(key, keys[0]) for key in keys)
        return next((result for result in found if result is not None), None)

    def _advance(self) -> None:
        """Run the next job if it must run here, or else wait a moment for the workers."""
        pool = self._pool = self._pool or _open_pool(self._n_jobs)
        if not pool or self._start_jobs(pool):
            job = self._waiting.popleft()
            self._keep(job, self._here.attempt(job))
            return
        finished = list(pool.finished())
        self._start_jobs(pool)  # now, so that the cores are busy while the caller is
        for job, made in finished:
            learner = id(job.plan.learner)
            if made.is_stuck:
                self._unforkable.add(learner)
            elif made.is_fork or not (obstacle := made.obstacle or self._check(job, made)):
                self._keep(job, made)
                continue
            else:
                self._obstacles[learner] = obstacle
            self._waiting.appendleft(job)

    def _start_jobs(self, pool: "_Processes | _Cluster") -> bool:
        """Hand out jobs while there is room. True if the next one has to run here."""
        while self._waiting:
            learner = id(self._waiting[0].plan.learner)
            if learner in self._obstacles or not pool.has_room():
                return learner in self._obstacles
            if isinstance(pool, _Processes) and learner not in self._unforkable and _can_fork():
                pool.fork(self._waiting.popleft())
                continue
            try:
                packed = pack_job(self._waiting[0])
            except Exception as error:  # pickling a user's objects runs their code
                self._obstacles[learner] = f"it cannot be sent to a worker ({error!s:.200})"
            else:
                pool.send(self._waiting.popleft(), packed)
        return False

    def _check(self, job: Job, made: Attempt) -> str:
        """Repeat here a learner's first result of each kind, such as a trace or a crash report."""
        kind = id(job.plan.learner), type(job), type(made.result)
        # What kills a worker, or makes it hang, must not be tried in this process.
        if made.error or made.death or kind in self._checked or NO_PROGRESS in str(made.result):
            return self._obstacles.get(kind[0], "")
        with restoring(job.plan.learner), warnings.catch_warnings(record=True):
            is_same = job.repeats(made.result)
        self._checked.add(kind)
        return self._obstacles.get(kind[0], "") if is_same else "it answers differently in a worker"

    def _keep(self, job: Job, made: Attempt) -> None:
        if made.death:
            advice = "" if made.death == DEATH else f"\n{no_progress(job.plan.settings.time_limit)}"
            made = Attempt(job.died(made.death + advice))
        self._attempts[job] = made
        if made.reads and (keys := job.cache_keys()):
            self._caches[job.plan].save(keys[0], getattr(job, "seed", 0), made.result, made.reads)

    def _result(self, job: Job) -> Any:
        made, cache, learner = self._attempts[job], self._caches.get(job.plan), job.plan.learner
        if made.error:
            raise made.error
        if job not in self._results:
            made.show_warnings()
            notes = []
            if obstacle := self._obstacles.get(id(learner)):
                notes.append(f"the learner ran in the calling process, because {obstacle}")
            if cache and cache.trouble:
                notes.append(f"the run is not cached: {cache.trouble}")
            for line in {f"{learner.name}: {note}." for note in notes} - self._logged:
                logging.getLogger("fairstream_eval").warning(line)
                self._logged.add(line)
            self._results[job] = job.finish(made.result, cache, tuple(notes))
        return self._results[job]


def _open_pool(n_jobs: int | None) -> "_Processes | _Cluster | None":
    """The workers that the user's settings ask for, or None to run jobs in this process."""
    if n_jobs == 1:
        return None
    from joblib import cpu_count, effective_n_jobs, parallel

    backend, configured = parallel.get_active_backend()
    if (n_jobs := n_jobs or configured) != 1 and hasattr(backend, "client"):
        return _Cluster(backend.client.get_executor(**backend.submit_kwargs, pure=False))
    if n_jobs == 1 or multiprocessing.current_process().daemon:  # a daemon may have no children
        return None
    # Inside someone else's worker the cores are already shared out.
    is_nested = multiprocessing.parent_process() or "PYTEST_XDIST_WORKER" in os.environ
    cores = 1 if is_nested else cpu_count()
    most = effective_n_jobs(n_jobs) if n_jobs else cores
    return _Processes(most, max(cores // most, 1))


class _Cluster:
    """Dask's workers, through the executor of joblib's backend."""

    def __init__(self, executor: futures.Executor) -> None:
        self._executor = executor
        self._busy: dict[futures.Future[Attempt], Job] = {}

    def has_room(self) -> bool:
        return True

    def send(self, job: Job, packed: bytes) -> None:
        self._busy[self._executor.submit(_on_cluster, packed)] = job

    def finished(self) -> Iterator[tuple[Job, Attempt]]:
        for future in futures.wait(self._busy, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
            yield self._busy.pop(future), future.result()

    def close(self) -> None:
        self._executor.shutdown(wait=False)  # it cancels what is left


def _on_cluster(packed: bytes) -> Attempt:
    """A Dask worker hands the job to a child, so that a learner never takes the worker down."""
    import_module("joblib")  # it provides the way to start one
    multiprocessing.current_process().daemon = False  # a daemon may have no children
    try:
        child = _CLUSTER_CHILDREN.pop()
    except IndexError:
        child = _Child(None, threads=1, is_daemon=True)
    child.send(packed)
    while not (made := child.poll()):
        wait([child.replies], _POLL_SECONDS)
    child.end() if made.death else _CLUSTER_CHILDREN.append(child)
    return made


class _Processes:
    """Child processes. `threads` is how many the numerical libraries of each may use."""

    def __init__(self, most: int, threads: int) -> None:
        self._most, self._threads = most, threads
        self._busy: dict[_Child, Job] = {}
        self._idle: list[_Child] = []

    def has_room(self) -> bool:
        return len(self._busy) < self._most

    def fork(self, job: Job) -> None:
        _thread_pools(len(sys.modules))  # here, so that all forks inherit the result
        self._busy[_Child(job, self._threads)] = job

    def send(self, job: Job, packed: bytes) -> None:
        child = self._idle.pop() if self._idle else _Child(None, self._threads)
        self._busy[child] = job
        child.send(packed)

    def finished(self) -> Iterator[tuple[Job, Attempt]]:
        wait([child.replies for child in self._busy], _POLL_SECONDS)
        for child, job in list(self._busy.items()):
            if made := child.poll():
                child.end() if made.is_fork or made.death else self._idle.append(child)
                del self._busy[child]
                for name in made.imported if made.is_fork else ():  # or each fork would have to
                    if name.partition(".")[0] in _SLOW_TO_IMPORT:
                        with suppress(ImportError):
                            import_module(name)
                yield job, made

    def close(self) -> None:
        for child in (*self._busy, *self._idle):
            child.end()


def _can_fork() -> bool:
    """Progress bars have a thread, and Python gives a name to those of compiled libraries."""
    return (
        sys.platform == "linux"
        and not any(name in sys.modules for name in _REFUSE_FORKS)
        and all(
            thread is threading.main_thread()
            or type(thread).__module__.startswith("tqdm")
            or thread.name.startswith("Dummy-")
            for thread in threading.enumerate()
        )
    )


class _Child:
    """A fork that runs the given job, or else a new interpreter that takes job after job."""

    def __init__(self, job: Job | None, threads: int, is_daemon: bool = False) -> None:
        self._is_fork, self._work = job is not None, ("", time.monotonic())
        self.replies, replies = multiprocessing.Pipe(duplex=False)
        requests, self.requests = multiprocessing.Pipe(duplex=False)
        self._folder = tempfile.TemporaryDirectory(prefix="fairstream-", ignore_cleanup_errors=True)
        self._last_words = Path(self._folder.name, "traceback")
        # Unlike "spawn", joblib's "loky" does not run the user's script again.
        context: Any = multiprocessing.get_context("fork" if job else "loky")
        arguments = job, job and self.requests, requests, replies, threads, self._last_words
        self._process = context.Process(target=_serve, args=arguments, daemon=is_daemon)
        with warnings.catch_warnings(), requests, replies:
            warnings.filterwarnings("ignore", "This process .* is multi-threaded")
            self._process.start()
        self._lacks_threads = self._is_fork and len(os.listdir("/proc/self/task")) > 1

    def send(self, packed: bytes) -> None:
        with suppress(OSError):  # `poll` will find that it has died
            self.requests.send_bytes(packed)

    def poll(self) -> Attempt | None:
        """What came of its job, or None so far."""
        is_alive = self._process.is_alive()  # a learner's own fork can keep the pipe open
        with suppress(EOFError, OSError):
            if self.replies.poll():
                made = replace(self.replies.recv(), is_fork=self._is_fork)
                self._process.join(_IDLE_SECONDS * self._is_fork)  # its exit hooks may save things
                return made
            if is_alive:  # OpenMP waits for ever for the threads that a fork lacks
                is_stuck = self._lacks_threads and self._is_idle()
                return Attempt(is_fork=True, is_stuck=True) if is_stuck else None
        self._process.join(_POLL_SECONDS)
        if self._is_fork and self._process.exitcode == -signal.SIGTERM:  # numba ends a fork thus
            return Attempt(is_fork=True, is_stuck=True)
        if self._last_words.exists() and (stacks := self._last_words.read_text(errors="replace")):
            # The main thread comes last, with its innermost call first.
            where = "\n".join(stacks.rpartition("first):\n")[2].splitlines()[:_CALLS_SHOWN])
            return Attempt(death=f"its process hung in:\n{where}")
        return Attempt(death=DEATH)

    def end(self) -> None:
        """Stop it, and every process that it started."""
        with suppress(OSError):  # on Windows, one that has just died cannot be killed
            if self._process.is_alive():
                os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        _kill_group(self._process.pid)
        self._process.join()
        self.requests.close()
        self.replies.close()
        self._folder.cleanup()

    def _is_idle(self) -> bool:
        """Whether it has been asleep for a while, without using the processor."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        state, work = fields[0], " ".join(fields[11:13])
        if state != "S" or work != self._work[0]:
            self._work = work, time.monotonic()
        return time.monotonic() - self._work[1] > _IDLE_SECONDS


def _serve(
    job: Job | None,
    parents_end: Connection | None,
    requests: Connection,
    replies: Connection,
    threads: int,
    last_words: Path,
) -> None:
    """The life of a child. It leaves Ctrl-C to its parent, and never outlives that."""
    pid, packed = os.getpid(), SimpleQueue[bytes]()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                packed.put(requests.recv_bytes())
        _kill_group(pid)
        os._exit(1)

    def reply(made: Attempt) -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()
        if os.getpid() != pid:  # a learner's own fork has come this far, and is not to answer
            os._exit(0)
        replies.send(made)

    gc.freeze()  # in a fork, a collection would touch, and so copy, all the memory that is shared
    if parents_end:
        parents_end.close()
    _limit_threads(threads, is_fork=job is not None)
    LAST_WORDS.set(os.open(last_words, os.O_WRONLY | os.O_CREAT))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    else:
        os.setpgid(0, 0)  # so that the processes which a learner starts end with it
    threading.Thread(target=listen, daemon=True).start()
    while not job:
        reply(attempt_packed(packed.get()))
    reply(in_worker(partial(attempt, job)))


def _limit_threads(threads: int, is_fork: bool) -> None:
    """Give the numerical libraries no more than their share of the cores."""
    os.environ.update({name: os.environ.get(name, str(threads)) for name in _THREAD_LIMITS})
    most = {"openmp": 1} if is_fork else {}
    for pool in _thread_pools(len(sys.modules)):
        if (pool.get_num_threads() or 0) > most.get(pool.user_api, threads):
            pool.set_num_threads(most.get(pool.user_api, threads))
    # That call starts OpenBLAS's threads, which spin for 0.1 s. A fork ends them.
    if is_fork and len(os.listdir("/proc/self/task")) > 1:
        os.waitpid(os.fork() or os._exit(0), 0)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> list[Any]:
    """Finding them is slow. Only an import brings new ones, so the modules' number is the key."""
    return ThreadpoolController().lib_controllers


def _kill_group(leader: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
