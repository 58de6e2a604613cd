"""Stopping a learner that has ceased to make progress, at no cost to one that has not."""

import contextvars
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from itertools import takewhile
from traceback import walk_stack
from types import FrameType, TracebackType
from typing import NoReturn, TypeVar

from fairstream_eval.errors import InputError
from fairstream_eval.learners.failure import own_traceback

T = TypeVar("T")
_CHECKS_PER_LIMIT = 10

# A worker sets this. It is told the time limit at each sign of progress, and None at the end.
HEARTBEAT = contextvars.ContextVar[Callable[[float | None], object]](
    "heartbeat", default=lambda limit: None
)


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
    return f"It made no progress for {limit:g} s. If it is only slow, raise the time limit."


def supervise(job: Callable[[], T], progress: Callable[[], object], limit: float | None) -> T:
    """Run the job, and raise Stalled if `progress()` stays the same for `limit` seconds.

    Whatever else it raises is one of CRASHES, or Ctrl-C.
    """
    if not limit:
        return _contained(job)
    done, heartbeat = threading.Event(), HEARTBEAT.get()

    def stalls() -> bool:
        # Counting checks, not reading a clock, forgives a machine that was suspended.
        last, idle_checks = progress(), 0
        while not done.wait(min(limit / _CHECKS_PER_LIMIT, threading.TIMEOUT_MAX)):
            if (now := progress()) != last:
                heartbeat(limit)
            last, idle_checks = now, idle_checks + 1 if now == last else 0
            if idle_checks == _CHECKS_PER_LIMIT:
                return True
        return False

    on_main_thread = threading.current_thread() is threading.main_thread()
    has_signal = hasattr(signal, "SIGURG") and signal.getsignal(signal.SIGURG) is not None
    heartbeat(limit)
    try:
        return (_interrupt if on_main_thread and has_signal else _abandon)(job, stalls, done)
    finally:
        heartbeat(None)


def _contained(job: Callable[[], T]) -> T:
    try:
        return job()
    except (*CRASHES, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise Aborted from error


def _interrupt(job: Callable[[], T], stalls: Callable[[], bool], done: threading.Event) -> T:
    """A signal also ends a sleep or a wait. SIGURG is harmless if late, and nobody's timer."""
    job_thread, stalled, tracer = threading.get_ident(), threading.Event(), sys.gettrace()
    interruptions = 0

    def stop(*_: object) -> NoReturn:
        raise Stalled

    def handle(_: int, frame: FrameType | None) -> None:
        nonlocal interruptions
        if not stalled.is_set() or not (frames := _inside_job(frame)):
            return
        stalled.clear()
        interruptions += 1
        if interruptions > 1:
            # A bare `except:` swallowed the first. Stop on that very line, as a debugger quits.
            for inner in frames:
                inner.f_trace = lambda at, event, _: stop() if event == "line" else at.f_trace
            sys.settrace(lambda *_: None)
        stop()

    def watch() -> None:
        while stalls():
            stalled.set()
            signal.pthread_kill(job_thread, signal.SIGURG)

    watcher = threading.Thread(target=watch, name="fairstream-watchdog", daemon=True)
    previous = signal.signal(signal.SIGURG, handle)
    watcher.start()
    try:
        return _contained(job)
    finally:
        done.set()
        signal.signal(signal.SIGURG, previous)
        watcher.join()
        if interruptions > 1:
            sys.settrace(tracer)


def _abandon(job: Callable[[], T], stalls: Callable[[], bool], done: threading.Event) -> T:
    """Without a signal a thread cannot be stopped, so the job gets one that can be left behind."""
    outcome: Future[T] = Future()
    sklearn = sys.modules.get("sklearn")
    config = sklearn.get_config() if sklearn else {}  # each thread has its own

    def work() -> None:
        if sklearn:
            sklearn.set_config(**config)
        try:
            outcome.set_result(_contained(job))
        except BaseException as error:
            outcome.set_exception(error)
        done.set()

    context = contextvars.copy_context()
    thread = threading.Thread(target=context.run, args=[work], name="fairstream-run", daemon=True)
    thread.start()
    if stalls():
        where = None
        for frame in _inside_job(sys._current_frames().get(thread.ident or 0)):
            where = TracebackType(where, frame, frame.f_lasti, frame.f_lineno)
        raise Stalled().with_traceback(where)
    thread.join()
    if error := outcome.exception():
        raise error  # result() would add its own frames to the traceback
    return outcome.result()


def _inside_job(innermost: FrameType | None) -> list[FrameType]:
    """The frames from this one out to the job's own, or none if the job is not running."""
    frames = [frame for frame, _ in walk_stack(innermost)] if innermost else []
    inside = list(takewhile(lambda frame: frame.f_code is not _contained.__code__, frames))
    return inside if len(inside) < len(frames) else []
