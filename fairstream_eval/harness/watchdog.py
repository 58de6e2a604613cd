"""Stopping a learner that has ceased to make progress, at no cost to one that has not."""

import ctypes
import faulthandler
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from typing import TypeVar

from fairstream_eval.errors import InputError
from fairstream_eval.learners.failure import own_traceback

T = TypeVar("T")
NO_PROGRESS = "It made no progress for"
_CHECKS_PER_LIMIT = 10
_LIMITS_BEFORE_EXIT = 3
_LONGEST_LIMIT = 1e6  # seconds; the timers of some systems overflow beyond this

# A worker sets this to a file descriptor. If its learner does not heed Stalled, the worker then
# writes its traceback there and exits. The calling process is never ended.
LAST_WORDS = ContextVar[int]("last_words")


class Stalled(BaseException):
    """Raised inside the job. It is no Exception, so that `except Exception` lets it through."""


class Aborted(Exception):
    """Its cause is something that is no Exception, such as SystemExit or CancelledError."""


CRASHES = (Exception, Stalled)


def account(error: BaseException, limit: float | None) -> tuple[str, str]:
    """The verb for what a learner did, and the evidence, whose last line is the cause."""
    if isinstance(error, Stalled):
        return "hung", "\n".join([*own_traceback(error).splitlines()[:-1], no_progress(limit)])
    if isinstance(error, Aborted) and error.__cause__:
        error = error.__cause__
    return "crashed", str(error) if isinstance(error, InputError) else own_traceback(error)


def no_progress(limit: float | None) -> str:
    """The last line of the report on a learner that hung."""
    return f"{NO_PROGRESS} {limit:g} s. If it is only slow, raise the time limit."


def supervise(job: Callable[[], T], progress: Callable[[], object], limit: float | None) -> T:
    """Run the job in this thread, and raise Stalled in it if `progress()` stays the same.

    Args:
        job: The work, which may use objects that belong to this thread.
        progress: Gives a value that changes while the job gets on. Another thread calls it.
        limit: How many seconds that value may stay the same. None or 0 is no limit.

    Raises:
        BaseException: One of CRASHES, or KeyboardInterrupt.
    """
    with ExitStack() as cleanup:
        if limit:
            _start_watching(progress, min(limit, _LONGEST_LIMIT), cleanup)
        try:
            return job()
        except (*CRASHES, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise Aborted from error


def _start_watching(progress: Callable[[], object], limit: float, cleanup: ExitStack) -> None:
    thread, done, last_words = threading.get_ident(), threading.Event(), LAST_WORDS.get(None)
    # A thread that sleeps or waits sees the exception only once a signal has woken it.
    can_wake = hasattr(signal, "SIGURG") and thread == threading.main_thread().ident
    if can_wake and (handler := signal.getsignal(signal.SIGURG)) is not None:
        cleanup.callback(signal.signal, signal.SIGURG, handler)
        signal.signal(signal.SIGURG, lambda *_: None)

    def postpone_exit() -> None:
        # This timer also works while compiled code holds the interpreter's lock.
        if last_words is not None:
            seconds = _LIMITS_BEFORE_EXIT * limit + 1
            faulthandler.dump_traceback_later(seconds, file=last_words, exit=True)

    def watch() -> None:
        # Counting checks, and not reading a clock, forgives a machine that was suspended.
        last, idle_checks = progress(), 0
        while not done.wait(limit / _CHECKS_PER_LIMIT):
            now = progress()
            last, idle_checks = now, idle_checks + 1 if now == last else 0
            if not idle_checks:
                postpone_exit()
            elif idle_checks % _CHECKS_PER_LIMIT == 0:
                raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in_thread(ctypes.c_ulong(thread), ctypes.py_object(Stalled))
                if can_wake:
                    signal.pthread_kill(thread, signal.SIGURG)

    postpone_exit()
    if last_words is not None:
        cleanup.callback(faulthandler.cancel_dump_traceback_later)
    watcher = threading.Thread(target=watch, name="fairstream-watchdog", daemon=True)
    watcher.start()
    cleanup.callback(watcher.join)
    cleanup.callback(done.set)
