"""When a run can have a fork of this process, and how to spare it work."""

import importlib
import os
import sys
import threading
from contextlib import suppress

from threadpoolctl import threadpool_limits

from fairstream_eval.harness.cache.dependencies import Unknowable
from fairstream_eval.harness.cache.entries import fingerprint_of
from fairstream_eval.harness.cache.sources import mentions_in_file
from fairstream_eval.learners import Learner
from fairstream_eval.learners.parts import is_installed_file, module_of

# A forked copy of these would wait for threads, or a device, that only the parent has.
_BROKEN_BY_FORK = ("catboost", "jax", "jpype", "lightgbm", "tensorflow", "torch", "xgboost")
_SLOW_TO_IMPORT = ("fairlearn", "pandas", "river", "scipy", "sklearn")


def can_fork(learner: Learner) -> bool:
    """A fork is cheap and needs no pickling, but it lacks every thread but one."""
    others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    return (
        sys.platform == "linux"
        and all(map(_is_dispensable, others))
        and not any(name in sys.modules for name in _BROKEN_BY_FORK)
        and not ("polars" in sys.modules and _may_use("polars", learner))
    )


def import_ahead(learner: Learner) -> None:
    """Load the libraries that its module imports inside functions, or each fork would have to."""
    file = getattr(sys.modules.get(module_of(learner.target)), "__file__", None)
    if not file or is_installed_file(file):
        return
    for name in mentions_in_file(file).modules(package=None):
        if name.partition(".")[0] in _SLOW_TO_IMPORT and name not in sys.modules:
            with suppress(Exception):  # it names a class, or the run will report the error
                importlib.import_module(name)


def limit_threads(threads: int) -> None:
    """In a fork, give the numerical libraries no more than their share of the cores."""
    threadpool_limits({"blas": threads, "openmp": 1})  # OpenMP would wait for the parent's threads
    # That call starts OpenBLAS's threads, which each spin for 0.1 s. A fork ends them until needed.
    if not (pid := os.fork()):
        os._exit(0)
    os.waitpid(pid, 0)


def _is_dispensable(thread: threading.Thread) -> bool:
    """A progress bar's, or Python's stand-in for a compiled library's, which outlasts that."""
    return type(thread).__module__.startswith("tqdm") or thread.name.startswith("Dummy-")


def _may_use(package: str, learner: Learner) -> bool:
    """For a package that is often loaded for the data alone."""
    try:
        found = fingerprint_of(learner)
    except Unknowable:
        return True
    return package in found.uses.packages | found.uses.texts
