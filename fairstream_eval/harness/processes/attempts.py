"""Running one job, here or in another process, under the same conditions in both."""

import pickle
import sys
import threading
import warnings
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.harness.cache.dependencies import Unknowable
from fairstream_eval.harness.cache.entries import fingerprint_of
from fairstream_eval.harness.cache.reads import Reads, recording_reads
from fairstream_eval.harness.jobs import Job
from fairstream_eval.learners import shipping

_CONDITIONS_LOCK = threading.Lock()  # the threads of a process share its warning filters


@dataclass
class Attempt:
    """What came of a job."""

    result: Any = None
    error: BaseException | None = None  # raised for whoever asks for this job, and nobody else
    reads: Reads | None = None  # recorded only for the cache
    # Each warning's text, its category's module and name, and its file and line.
    warned: list[tuple[str, str, str, str, int]] = field(default_factory=list)

    def show_warnings(self) -> None:
        """They have passed the filters already, in the worker."""
        for text, module, name, file, line in self.warned:
            category = getattr(sys.modules.get(module), name, UserWarning)
            warnings.showwarning(category(text), category, file, line)


def attempt(job: Job) -> Attempt:
    try:
        with recording_reads() if job.plan.settings.cache else nullcontext() as reads:
            return Attempt(job(), reads=reads)
    except InputError as error:
        return Attempt(error=error)


def pack(job: Job) -> bytes:
    """The job, with the settings of this process that a new one would lack."""
    import cloudpickle

    sklearn, learner, late = sys.modules.get("sklearn"), job.plan.learner, {}
    with suppress(Unknowable):
        late = fingerprint_of(learner).uses.imported_late  # its pickle lacks these modules
    try:
        modules = shipping.pack(late, learner.folder)
        filters = [cloudpickle.dumps(one) for one in warnings.filters]
        config = sklearn and sklearn.get_config()
        return cloudpickle.dumps((job, modules, filters, np.geterr(), config))
    except Exception:  # a learner may hold a lock, say
        return b""


def attempt_packed(packed: bytes) -> Attempt | None:
    """None for a job that did not survive the trip, and has to run where it came from."""
    try:
        job, pickled_modules, pickled_filters, numpy_errors, sklearn_config = pickle.loads(packed)
        modules = pickled_modules.load()
    except Exception:
        return None
    filters = []
    for one in pickled_filters:
        with suppress(ImportError, AttributeError):  # then nothing here can give that warning
            filters.append(pickle.loads(one))
    with _CONDITIONS_LOCK, np.errstate(**numpy_errors), ExitStack() as conditions:
        for name, module in modules.items():
            if sys.modules.get(name) is not module:
                sys.modules[name] = module
                conditions.callback(sys.modules.pop, name, None)
        if sklearn_config:
            from sklearn import config_context

            conditions.enter_context(config_context(**sklearn_config))
        if filters != warnings.filters:
            conditions.enter_context(warnings.catch_warnings())
            warnings.filters = filters
        return attempt(job)
