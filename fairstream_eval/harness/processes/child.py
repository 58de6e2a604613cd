"""A child process that runs jobs. Whatever a learner does to it, it can be ended."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue

from fairstream_eval.harness.jobs import Job
from fairstream_eval.harness.processes.attempts import Attempt, attempt, attempt_packed, pack
from fairstream_eval.harness.processes.forking import can_fork, import_ahead, limit_threads
from fairstream_eval.harness.processes.private_joblib import interpreter_process
from fairstream_eval.harness.processes.watchdog import HEARTBEAT, no_progress

DEATH = (
    "its process died. It may have called os._exit, crashed in compiled code or run out of memory."
)
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_LIMITS_BEFORE_KILL = 3  # the child's own watchdog has two tries, and writes the better report
_GRACE_SECONDS = 1


class Child:
    """A fork runs its one job. A new interpreter is slow to start, so it may be given more.

    `threads` is how many its numerical libraries may use.
    """

    def __init__(self, job: Job, threads: int) -> None:
        self.job, self.reusable = job, False
        self._limit: float | None = None
        self._silence = 0.0
        self.replies, replies = multiprocessing.Pipe(duplex=False)
        requests, self._requests = multiprocessing.Pipe(duplex=False)
        if forking := can_fork(job.plan.learner):
            import_ahead(job.plan.learner)
            arguments = job, threads, requests, replies, self._requests
            self._process = multiprocessing.get_context("fork").Process(None, _fork, args=arguments)
        else:
            env = {name: os.environ.get(name, str(threads)) for name in _THREAD_LIMITS}
            self._process = interpreter_process()(target=_serve, args=(requests, replies), env=env)
        with warnings.catch_warnings(), requests, replies:
            warnings.filterwarnings("ignore", "This process .* is multi-threaded")
            self._process.start()
        if not forking:
            self.give(job)

    def give(self, job: Job) -> None:
        self.job, self.reusable = job, False
        with suppress(OSError):  # `poll` will find that it has died
            self._requests.send_bytes(pack(job))

    def poll(self, waited: float) -> Attempt | None:
        """What came of its job, or None so far. `waited` is the seconds since the last call."""
        alive = self._process.is_alive()  # a learner's own fork can keep the pipe open
        self._silence += waited
        try:
            while self.replies.poll():
                message = self.replies.recv()
                if isinstance(message, tuple):
                    made, self.reusable = message
                    if not self.reusable:  # its exit hooks may have things to save
                        self._process.join(_GRACE_SECONDS)
                    return made or attempt(self.job)
                self._limit, self._silence = message, 0
        except (EOFError, OSError):
            alive = False
        if not alive:
            return Attempt(self.job.died(DEATH))
        if self._limit and self._silence > _LIMITS_BEFORE_KILL * self._limit + _GRACE_SECONDS:
            return Attempt(self.job.died(f"its process hung. {no_progress(self._limit)}"))
        return None

    def end(self) -> None:
        """Stop it, and every process that it started."""
        if self._process.is_alive() and self._process.pid:
            os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        _kill_group(self._process.pid)
        self._process.join()
        self._requests.close()
        self.replies.close()


def _fork(
    job: Job, threads: int, requests: Connection, replies: Connection, parents_end: Connection
) -> None:
    gc.freeze()  # a collection would touch, and so copy, all the memory that is shared
    parents_end.close()
    os.environ.update({name: os.environ.get(name, str(threads)) for name in _THREAD_LIMITS})
    limit_threads(threads)
    _detach(requests)
    _reply(partial(attempt, job), replies, reusable=False)


def _serve(requests: Connection, replies: Connection) -> None:
    jobs = _detach(requests)
    while _reply(partial(attempt_packed, jobs.get()), replies, reusable=True):
        pass


def _detach(requests: Connection) -> SimpleQueue[bytes]:
    """Leave Ctrl-C to the parent, and never outlive it. Gives the jobs that it sends."""
    jobs: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                jobs.put(requests.recv_bytes())
        _kill_group(os.getpid())
        os._exit(1)

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    else:
        os.setpgid(0, 0)  # so that the processes which a learner starts end with it
    threading.Thread(target=listen, daemon=True).start()
    return jobs


def _reply(work: Callable[[], Attempt | None], replies: Connection, reusable: bool) -> bool:
    """Send what came of the work. True if this process can take more."""
    pid, threads = os.getpid(), threading.active_count()

    def send(message: object) -> None:
        if os.getpid() != pid:  # a learner's own fork has come this far, and is not to answer
            os._exit(0)
        replies.send(message)

    HEARTBEAT.set(send)
    with warnings.catch_warnings(record=True) as caught:
        try:
            made = work()
        except BaseException as error:
            error.add_note(traceback.format_exc())
            made = Attempt(error=error)
    if made:
        made.warned = [
            (str(w.message), w.category.__module__, w.category.__name__, w.filename, w.lineno)
            for w in caught
        ]
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
    reusable = reusable and threading.active_count() == threads  # else a hung learner is left
    send((made, reusable))
    return reusable


def _kill_group(leader: int | None) -> None:
    if leader and sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)
