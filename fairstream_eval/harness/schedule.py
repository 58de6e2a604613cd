"""Jobs that each run once, when they are asked for or while something else is."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from fairstream_eval.files import unwinding_on_sigterm
from fairstream_eval.harness.cache.entries import RunCache, open_cache
from fairstream_eval.harness.jobs import Job
from fairstream_eval.harness.processes.attempts import Attempt
from fairstream_eval.harness.processes.workers import Finished, check_n_jobs, work_through


class Schedule:
    """`ahead` are jobs that will be asked for, in order. Idle workers start on those.

    `on_progress` is told how many jobs are finished, and how many are known.
    """

    def __init__(
        self,
        ahead: Iterable[Job],
        n_jobs: int | None,
        on_progress: Callable[[int, int], object] = lambda finished, known: None,
    ) -> None:
        self._n_jobs, self._on_progress = check_n_jobs(n_jobs), on_progress
        self._ahead = list(ahead)
        self._waiting: deque[Job] = deque()
        self._known: set[Job] = set()  # waiting, under way or finished
        self._attempts: dict[Job, Attempt] = {}
        self._results: dict[Job, Any] = {}
        self._caches: dict[object, RunCache | None] = {}  # by plan
        self._finished: Finished | None = None

    def results(self, jobs: Sequence[Job]) -> list[Any]:
        """What each job gave. Those that have not started go to the front of the queue."""
        with unwinding_on_sigterm():
            try:
                self._line_up(jobs)
                for job in jobs:
                    while job not in self._attempts:
                        self._await_one()
            except BaseException:  # such as Ctrl-C, or a timeout that the caller may live through
                self.close()
                raise
        return [self._result(job) for job in jobs]

    def close(self) -> None:
        """Stop the workers. A job that was under way starts afresh if it is asked for."""
        if self._finished:
            self._finished.close()
        self._finished = None
        self._known = {*self._waiting, *self._attempts}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _line_up(self, wanted: Sequence[Job]) -> None:
        ahead, self._ahead = self._ahead, []
        for job in (*ahead, *wanted):
            if job not in self._known:
                if (kept := self._cached(job)) is None:
                    self._waiting.append(job)
                else:
                    self._attempts[job] = Attempt(kept)
                self._known.add(job)
        first = set(wanted)
        queue = sorted(self._waiting, key=lambda job: job not in first)
        self._waiting.clear()
        self._waiting.extend(queue)

    def _cached(self, job: Job) -> Any:
        plan = job.plan
        if plan.settings.cache and plan not in self._caches:
            self._caches[plan] = open_cache(plan.settings.cache, plan.learner, plan.scenario)
        cache = self._caches.get(plan)
        found = map(cache.load, job.cache_keys()) if cache else ()
        return next((result for result in found if result is not None), None)

    def _await_one(self) -> None:
        self._finished = self._finished or work_through(self._waiting, self._n_jobs)
        job, made = next(self._finished)
        self._attempts[job] = made
        if made.reads and (cache := self._caches[job.plan]) and (keys := job.cache_keys()):
            cache.save(keys[0], made.result, made.reads)
        self._on_progress(len(self._attempts), len(self._known))

    def _result(self, job: Job) -> Any:
        made = self._attempts[job]
        if made.error:
            raise made.error
        if job not in self._results:
            made.show_warnings()
            self._results[job] = job.finish(made.result, self._caches.get(job.plan))
        return self._results[job]
