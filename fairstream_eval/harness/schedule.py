"""Jobs that each run once, when they are asked for or while something else is."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from fairstream_eval.harness.attempts import Attempt
from fairstream_eval.harness.jobs import Job
from fairstream_eval.harness.workers import Finished, check_n_jobs, work_through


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
        self._waiting = deque(dict.fromkeys(ahead))
        self._known = set(self._waiting)
        self._attempts: dict[Job, Attempt] = {}
        self._results: dict[Job, Any] = {}
        self._finished: Finished | None = None

    def results(self, jobs: Sequence[Job]) -> list[Any]:
        """What each job gave. Those that have not started go to the front of the queue."""
        wanted = set(jobs)
        first = [job for job in self._waiting if job in wanted]
        first += [job for job in jobs if job not in self._known]
        queue = first + [job for job in self._waiting if job not in wanted]
        self._known |= wanted
        self._waiting.clear()
        self._waiting.extend(queue)
        try:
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

    def _await_one(self) -> None:
        self._finished = self._finished or work_through(self._waiting, self._n_jobs)
        job, self._attempts[job] = next(self._finished)
        self._on_progress(len(self._attempts), len(self._known))

    def _result(self, job: Job) -> Any:
        made = self._attempts[job]
        if made.error:
            raise made.error
        if job not in self._results:
            made.show_warnings()
            self._results[job] = job.finish(made.result)
        return self._results[job]
