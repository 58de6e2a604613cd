"""Where jobs run: in this process, in worker processes, or on the joblib backend in force."""

import math
import os
import pickle
import signal
import sys
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, Protocol

from fairstream_eval.errors import InputError, whole_number

_START_SECONDS = 2.0  # what a worker spends on imports
_SECONDS_PER_ROW = 40e-6  # a Hoeffding tree's pace, assumed until a job has been timed
_IDLE_SECONDS = 300  # after which a worker leaves, also one whose parent was killed
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
DEATH = (
    "its process died. It may have called os._exit, crashed in compiled code or run out of memory."
)


class Job(Protocol):
    @property
    def rows(self) -> int:
        """How many rows it feeds a learner."""

    def __call__(self) -> Any:
        """Its result, which is never None."""

    def died(self, cause: str) -> Any:
        """Its result if the process that ran it is gone."""


Finished = Generator[tuple[Job, Any], None, None]


def check_n_jobs(n_jobs: int | None) -> int | None:
    if n_jobs is None or n_jobs == -1:
        return n_jobs
    return whole_number("the number of jobs (or -1 for every core)", n_jobs, 1, 10_000)


def work_through(waiting: deque[Job], n_jobs: int | None) -> Finished:
    """Take jobs from the front, and yield each with its result. The caller may add more.

    It never ends by itself: ask only while a job is unfinished, and close it to stop the workers.
    """
    if "joblib" in sys.modules:  # else nobody has configured it, and its import can be spared
        from joblib.parallel import LokyBackend, get_active_backend

        backend, configured = get_active_backend()
        n_jobs = n_jobs or configured
        if type(backend).__name__ == "DaskDistributedBackend" and n_jobs != 1:
            yield from _on_dask(waiting, backend)
        elif not isinstance(backend, LokyBackend) and n_jobs != 1:
            yield from _on_backend(waiting, backend, n_jobs or -1)
    pace = _SECONDS_PER_ROW
    while (count := _worker_count(n_jobs, [job.rows * pace for job in waiting])) == 1:
        job, start = waiting.popleft(), time.perf_counter()
        result = _attempt(job)
        pace = (time.perf_counter() - start) / job.rows
        yield job, result
    yield from _in_processes(waiting, count)


def _worker_count(n_jobs: int | None, seconds: list[float]) -> int:
    total = sum(seconds)
    if n_jobs is None and (
        min(total / 2, total - max(seconds)) < _START_SECONDS or "PYTEST_XDIST_WORKER" in os.environ
    ):
        return 1
    if n_jobs == 1:
        return 1
    from multiprocessing import current_process, parent_process

    from joblib import effective_n_jobs

    if n_jobs is not None:
        return 1 if current_process().daemon else effective_n_jobs(n_jobs)
    # Inside someone else's worker the cores are already shared out.
    return 1 if parent_process() else min(effective_n_jobs(-1), math.ceil(total / _START_SECONDS))


def _in_processes(waiting: deque[Job], count: int) -> Finished:
    """Each worker has a pool to itself, because a death fails every job in a pool."""
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    threads = str(max(cpu_count() // count, 1))
    env = {name: os.environ.get(name, threads) for name in _THREAD_LIMITS}
    pools: list[Any] = []
    busy: dict[Future[Any], tuple[Job, Any]] = {}
    try:
        while True:
            while waiting and len(busy) < count:
                if len(pools) == len(busy):
                    pools.append(
                        ProcessPoolExecutor(
                            1, timeout=_IDLE_SECONDS, initializer=_leave_ctrl_c_to_parent, env=env
                        )
                    )
                taken = [pool for _, pool in busy.values()]
                job, pool = waiting.popleft(), next(pool for pool in pools if pool not in taken)
                busy[pool.submit(_open_and_attempt, _pack(job))] = job, pool
            future = wait(busy, return_when=FIRST_COMPLETED).done.pop()
            job, pool = busy.pop(future)
            if isinstance(future.exception(), BrokenExecutor):
                pools.remove(pool)
                pool.shutdown()
                yield job, job.died(DEATH)
            else:
                yield job, future.result() or _attempt(job)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _on_dask(waiting: deque[Job], backend: Any) -> Finished:
    """Through the backend's client, since joblib waits for ever for a job that kills workers."""
    from distributed import KilledWorker

    pool = backend.client.get_executor(**backend.submit_kwargs, pure=False)
    busy: dict[Future[Any], Job] = {}
    suspects: list[Job] = []  # Dask blames every job on a dead worker, so each runs again alone
    try:
        while True:
            alone = not (waiting or busy)
            for job in [suspects.pop(0)] if alone else _take_all(waiting):
                busy[pool.submit(_open_and_attempt, _pack(job))] = job
            future = wait(busy, return_when=FIRST_COMPLETED).done.pop()
            job = busy.pop(future)
            if not isinstance(future.exception(), KilledWorker):
                yield job, future.result() or _attempt(job)
            elif alone:
                yield job, job.died(DEATH)
            else:
                suspects.append(job)
    finally:
        pool.shutdown(wait=False)  # it cancels what is left


def _on_backend(waiting: deque[Job], backend: Any, n_jobs: int) -> Finished:
    from joblib import Parallel, delayed

    style = "generator" if backend.supports_return_generator else "list"
    while True:
        jobs = _take_all(waiting)
        parallel = Parallel(n_jobs, backend=backend, batch_size=1, return_as=style)
        results = parallel(delayed(_open_and_attempt)(_pack(job)) for job in jobs)
        for job, result in zip(jobs, results, strict=True):
            yield job, result or _attempt(job)


def _take_all(waiting: deque[Job]) -> list[Job]:
    return [waiting.popleft() for _ in range(len(waiting))]


def _attempt(job: Job) -> Any:
    try:
        return job()
    except InputError as error:  # raised for whoever asks for this job, and for nobody else
        return error


def _pack(job: Job) -> bytes:
    import cloudpickle

    try:
        return cloudpickle.dumps(job)
    except Exception:  # a learner may hold a lock, say
        return b""


def _open_and_attempt(packed: bytes) -> Any:
    """The result, or None for a job that did not survive the trip and has to run at home."""
    try:
        job = pickle.loads(packed)
    except Exception:
        return None
    return _attempt(job)


def _leave_ctrl_c_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
