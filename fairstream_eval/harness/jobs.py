"""The pieces of work that run a learner's code, and the one way in which each is run."""

import pickle
import sys
import traceback
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.harness.cache import Reads, RunCache, recording_reads
from fairstream_eval.harness.results import Run
from fairstream_eval.harness.run import first_predictions, run_learner
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import Learner, LearnerError
from fairstream_eval.learners.isolation import (
    SavedVariables,
    forgetting_imports,
    pack,
    reach_of,
    restoring,
)
from fairstream_eval.learners.user_code import users_modules
from fairstream_eval.scenario import Scenario
from fairstream_eval.traces.trace import Trace


@dataclass(frozen=True, eq=False)
class Setup:
    """One learner on one scenario, under some settings."""

    learner: Learner
    scenario: Scenario
    settings: Settings


class Job(ABC):
    """Work that runs a learner's code. Equal jobs are run once."""

    plan: Setup

    @abstractmethod
    def __call__(self) -> Any:
        """Its result, which may have to be pickled."""

    @abstractmethod
    def died(self, cause: str) -> Any:
        """Its result if the process that ran it is gone."""

    def repeats(self, result: Any) -> bool:
        """Whether this process comes to the result that another one gave."""
        return bool(self() == result)

    def cache_keys(self) -> list[object]:
        """All that decides its result besides the learner and the scenario, as JSON values.

        It is saved under the first, and a result under any will serve. With none it is not kept.
        """
        return []

    def finish(self, result: Any, cache: RunCache | None, notes: tuple[str, ...]) -> Any:
        """What the caller gets, given the notes on how it was run. This runs in the caller."""
        return result


@dataclass(frozen=True)
class SeedRun(Job):
    """It gives the run, or else the crash report. A higher effort probes further."""

    plan: Setup
    seed: int
    effort: int = 0

    def __call__(self) -> Trace | str:
        plan = self.plan
        try:
            return run_learner(plan.learner, plan.scenario, self.seed, plan.settings, self.effort)
        except LearnerError as error:
            return str(error)

    def repeats(self, result: Trace | str) -> bool:
        """All rows are compared, since a setting that was lost on the way may matter only late."""
        if isinstance(result, str):
            return isinstance(self(), str)
        learner, scenario, settings = self.plan.learner, self.plan.scenario, self.plan.settings
        with suppress(LearnerError):
            here = first_predictions(learner, scenario, self.seed, settings, scenario.n_rows)
            return np.array_equal(here, result.predictions)
        return False

    def cache_keys(self) -> list[object]:
        """A run that has kept more than these metrics need serves as well."""
        options = self.plan.settings.run_record()
        extras = ("keep_probabilities", "measure_flips")
        return [
            [self.seed, self.effort, options | dict(zip(extras, kept, strict=True))]
            for kept in product(*(sorted({options[name], True}) for name in extras))
        ]

    def finish(self, result: Trace | str, cache: RunCache | None, notes: tuple[str, ...]) -> Any:
        if isinstance(result, str):
            return result
        settings, scenario = self.plan.settings, self.plan.scenario
        trace = replace(result, notes=(*result.notes, *notes))
        score = partial(settings.score, trace, scenario, self.seed)
        if not cache:
            return Run(self.seed, trace, score())
        ignored = dict.fromkeys(("seeds", "max_seeds", "n_jobs", "cache"))
        asked = settings.record() | ignored, settings.scoring.metrics, scenario.name, notes
        return Run(self.seed, trace, cache.scores(self.cache_keys()[0], asked, score))

    def died(self, cause: str) -> str:
        plan = self.plan
        return f"{plan.learner.name} crashed on {plan.scenario.name}, seed {self.seed}: {cause}"


@dataclass
class Attempt:
    """What came of a job."""

    result: Any = None
    error: BaseException | None = None  # raised for whoever asks for this job, and nobody else
    reads: Reads | None = None  # recorded only for the cache
    is_fork: bool = False  # whether a fork of the caller ran it, which needs no check
    is_stuck: bool = False  # whether that fork could not do without the caller's other threads
    death: str = ""  # how the worker ended, if it did so before the job
    obstacle: str = ""  # why the job could not be run faithfully in a worker
    imported: list[str] = field(default_factory=list)  # the modules that were loaded for it
    # Each warning's text, its category's module and name, and its file and line.
    warned: list[tuple[str, str, str, str, int]] = field(default_factory=list)

    def show_warnings(self) -> None:
        """They have passed the filters already, in the worker."""
        for text, module, name, file, line in self.warned:
            category = getattr(sys.modules.get(module), name, UserWarning)
            warnings.showwarning(category(text), category, file, line)


def attempt(job: Job) -> Attempt:
    """Run a job in this process, and leave whatever it changes there."""
    before = set(sys.modules)
    try:
        with recording_reads() if job.plan.settings.cache else nullcontext() as reads:
            made = Attempt(job(), reads=reads)
    except InputError as error:
        return Attempt(error=error)
    made.imported = [name for name in list(sys.modules) if name not in before]
    return made


class CallingProcess:
    """Runs jobs in this process, and puts back what each changes in the user's variables.

    Users set `n_jobs=1` to collect things from a run, as in a list of theirs. So then the changes
    are kept, for as long as every job gives the same result with and without them.
    """

    def __init__(self) -> None:
        self._may_keep = True
        self._unchanged: dict[int, SavedVariables] = {}  # by the id of a learner that changed them

    def attempt(self, job: Job) -> Attempt:
        learner, earlier = job.plan.learner, list(self._unchanged.values())
        with restoring(learner) as saved:
            made = attempt(job)
            if made.error or job.plan.settings.n_jobs != 1 or not self._may_keep:
                return made
            if not earlier or _repeats(job, made, [*earlier, saved]):
                if not isinstance(made.result, str) and saved.have_changed():
                    saved.keeps_changes = id(learner) in self._unchanged or _repeats(job, made, [])
                if saved.keeps_changes:
                    self._unchanged.setdefault(id(learner), saved)
                return made
        for saved in reversed(earlier):
            saved.put_back()
        self._may_keep = False
        return self.attempt(job)


def _repeats(job: Job, made: Attempt, without: list[SavedVariables]) -> bool:
    """Whether the job gives the same result again, without the changes since these were saved."""
    with ExitStack() as cleanup:
        for learner in [saved.learner for saved in without] or [job.plan.learner]:
            cleanup.enter_context(restoring(learner))
        for saved in reversed(without):
            saved.put_back()
        return job.repeats(made.result)


def in_worker(work: Callable[[], Attempt]) -> Attempt:
    """The attempt, with the errors and warnings that the caller would not see."""
    with warnings.catch_warnings(record=True) as caught:
        try:
            made = work()
        except BaseException as error:
            error.add_note(traceback.format_exc())
            made = Attempt(error=error)
    for one in caught:
        category = one.category.__module__, one.category.__name__
        made.warned.append((str(one.message), *category, one.filename, one.lineno))
    return made


def pack_job(job: Job) -> bytes:
    """The job, with the settings of this process that a new one would lack."""
    if patches := reach_of(job.plan.learner).patches:
        raise pickle.PicklingError(f"you have patched {min(patches)}")
    sklearn = sys.modules.get("sklearn")
    conditions = warnings.filters, np.geterr(), sklearn and sklearn.get_config()
    return pickle.dumps((users_modules(), pack((job, *conditions))))


def attempt_packed(packed: bytes) -> Attempt:
    """Run what `pack_job` gave, in another interpreter."""
    senders_modules, contents = pickle.loads(packed)
    with forgetting_imports(), warnings.catch_warnings():
        before = set(sys.modules)
        try:
            job, filters, numpy_errors, sklearn_config = pickle.loads(contents)
        except Exception as error:
            return Attempt(obstacle=f"a worker cannot load it ({error!r:.200})")
        warnings.filters = filters
        sklearn = sklearn_config and import_module("sklearn").config_context(**sklearn_config)
        with np.errstate(**numpy_errors), sklearn or nullcontext():
            made = in_worker(partial(CallingProcess().attempt, job))
        # A module that was imported here lacks whatever the caller has changed in its own.
        if twice := set(senders_modules) & {*made.imported, *sys.modules.keys() - before}:
            return Attempt(obstacle=f"a worker would import {min(twice)} afresh")
    return made
