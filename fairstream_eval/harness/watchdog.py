"""Stopping a job that has ceased to make progress, at no cost to one that has not."""

import contextvars
import ctypes
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from fairstream_eval.errors import InputError
from fairstream_eval.learners.failure import own_traceback

T = TypeVar("T")
_LOOKS_PER_LIMIT = 10


class Stalled(BaseException):
    """Raised inside the job. It is no Exception, so that `except Exception` lets it through."""


CRASHES = (Exception, SystemExit, Stalled)


def account(error: BaseException, limit: float | None) -> tuple[str, str]:
    """The verb for what a learner did, and the evidence, whose last line is the cause."""
    if not isinstance(error, Stalled):
        return "crashed", str(error) if isinstance(error, InputError) else own_traceback(error)
    cause = f"It made no progress for {limit:g} s. If it is only slow, raise the time limit."
    return "hung", "\n".join([*own_traceback(error).splitlines()[:-1], cause])


def supervise(job: Callable[[], T], progress: Callable[[], object], limit: float | None) -> T:
    """Run the job, and raise Stalled if `progress()` stays the same for `limit` seconds."""
    if not limit:
        return job()
    done = threading.Event()

    def stalls() -> bool:
        # Counting looks, not reading a clock, forgives a machine that was suspended.
        last, idle_looks = progress(), 0
        while not done.wait(min(limit / _LOOKS_PER_LIMIT, threading.TIMEOUT_MAX)):
            now = progress()
            last, idle_looks = now, idle_looks + 1 if now == last else 0
            if idle_looks == _LOOKS_PER_LIMIT:
                return True
        return False

    on_main_thread = threading.current_thread() is threading.main_thread()
    if on_main_thread and hasattr(signal, "SIGURG") and signal.getsignal(signal.SIGURG) is not None:
        return _stop_by_signal(job, stalls, done)
    return _stop_from_outside(job, stalls, done)


def _stop_by_signal(job: Callable[[], T], stalls: Callable[[], bool], done: threading.Event) -> T:
    """A signal also ends a sleep or a wait. SIGURG is harmless if late, and nobody's timer."""
    job_thread, stalled = threading.get_ident(), threading.Event()

    def interrupt(*_: Any) -> None:
        if stalled.is_set() and not done.is_set():
            stalled.clear()
            raise Stalled

    def watch() -> None:
        while stalls():
            stalled.set()
            signal.pthread_kill(job_thread, signal.SIGURG)

    watcher = threading.Thread(target=watch, name="fairstream-watchdog", daemon=True)
    previous = signal.signal(signal.SIGURG, interrupt)
    watcher.start()
    try:
        return job()
    finally:
        done.set()
        signal.signal(signal.SIGURG, previous)
        watcher.join()


def _stop_from_outside(
    job: Callable[[], T], stalls: Callable[[], bool], done: threading.Event
) -> T:
    """Without signals a blocked thread cannot be woken, so the job gets one that can be left."""
    outcome: Future[T] = Future()

    def work() -> None:
        with suppress(Stalled):  # it may arrive just as the job ends
            try:
                outcome.set_result(job())
            except BaseException as error:
                outcome.set_exception(error)
            done.set()

    context = contextvars.copy_context()
    worker = threading.Thread(target=context.run, args=[work], name="fairstream-run", daemon=True)
    worker.start()
    try:
        stalls()
    finally:  # also on Ctrl-C
        if not done.is_set():
            thread_id = ctypes.c_ulong(worker.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(Stalled))
        worker.join(timeout=1)
    if not outcome.done():
        raise Stalled
    if error := outcome.exception():
        raise error  # result() would add its own frames to the traceback
    return outcome.result()
