"""Where jobs run: in child processes, in this process, or on the joblib backend in force."""

import os
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from multiprocessing import connection, current_process, parent_process
from typing import Any

from fairstream_eval.errors import whole_number
from fairstream_eval.harness.jobs import Job
from fairstream_eval.harness.processes.attempts import Attempt, attempt, attempt_packed, pack
from fairstream_eval.harness.processes.child import DEATH, Child
from fairstream_eval.harness.processes.private_joblib import DASK, active_backend, dask_executor

_POLL_SECONDS = 0.2

Finished = Generator[tuple[Job, Attempt], None, None]


def check_n_jobs(n_jobs: int | None) -> int | None:
    if n_jobs is None or n_jobs == -1:
        return n_jobs
    return whole_number("the number of jobs (or -1 for every core)", n_jobs, 1, 10_000)


def work_through(waiting: deque[Job], n_jobs: int | None) -> Finished:
    """Take jobs from the front, and yield each with what came of it. The caller may add more.

    It never ends by itself: ask only while a job is unfinished, and close it to stop the workers.
    """
    backend, configured = active_backend()
    n_jobs = n_jobs or configured
    if type(backend).__name__ == DASK and n_jobs != 1:
        yield from _on_dask(waiting, dask_executor(backend))
    elif backend and n_jobs != 1 and not parent_process():
        yield from _on_backend(waiting, backend, n_jobs or -1)
    while n_jobs == 1 or current_process().daemon:  # a daemon may have no children
        job = waiting.popleft()
        yield job, attempt(job)
    yield from _in_children(waiting, n_jobs)


def _in_children(waiting: deque[Job], n_jobs: int | None) -> Finished:
    from joblib import cpu_count, effective_n_jobs

    # Inside someone else's worker the cores are already shared out.
    cores = 1 if parent_process() or "PYTEST_XDIST_WORKER" in os.environ else cpu_count()
    most, busy, idle = effective_n_jobs(n_jobs) if n_jobs else cores, list[Child](), list[Child]()
    finished: list[tuple[Job, Attempt]] = []
    try:
        while True:
            while waiting and len(busy) < most:
                if idle:
                    busy.append(idle.pop())
                    busy[-1].give(waiting.popleft())
                else:
                    busy.append(Child(waiting.popleft(), max(cores // most, 1)))
            if finished:  # only now, so that the cores are busy while the caller is
                yield finished.pop()
                continue
            start = time.monotonic()
            connection.wait([child.replies for child in busy], _POLL_SECONDS)
            waited = min(time.monotonic() - start, _POLL_SECONDS)  # a suspension does not count
            for child in list(busy):
                if made := child.poll(waited):
                    finished.append((child.job, made))
                    idle.append(child) if child.reusable else child.end()
                    busy.remove(child)
    finally:
        for child in {*busy, *idle}:
            child.end()


def _on_dask(waiting: deque[Job], pool: Any) -> Finished:
    """Through the backend's client, since joblib waits for ever for a job that kills workers."""
    from distributed import KilledWorker

    busy: dict[Future[Any], Job] = {}
    suspects: list[Job] = []  # Dask blames every job on a dead worker, so each runs again alone
    try:
        while True:
            alone = not (waiting or busy)
            for job in [suspects.pop(0)] if alone else _take_all(waiting):
                busy[pool.submit(attempt_packed, pack(job))] = job
            future = wait(busy, return_when=FIRST_COMPLETED).done.pop()
            job = busy.pop(future)
            if not isinstance(future.exception(), KilledWorker):
                yield job, future.result() or attempt(job)
            elif alone:
                yield job, Attempt(job.died(DEATH))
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
        attempts = parallel(delayed(attempt_packed)(pack(job)) for job in jobs)
        for job, made in zip(jobs, attempts, strict=True):
            yield job, made or attempt(job)


def _take_all(waiting: deque[Job]) -> list[Job]:
    return [waiting.popleft() for _ in range(len(waiting))]
