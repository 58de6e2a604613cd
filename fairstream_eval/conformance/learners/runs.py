"""Short runs of a learner through the harness's loop, which its laws compare with one another."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Any, TypeVar

from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.harness.processes.watchdog import CRASHES, account, supervise
from fairstream_eval.learners import Learner, LearnerError
from fairstream_eval.learners.adapters import Adapter
from fairstream_eval.learners.inputs import Row
from fairstream_eval.learners.isolation import importable
from fairstream_eval.learners.randomness import private_randomness
from fairstream_eval.scenario import Scenario, load_scenario
from fairstream_eval.scenario.catalogue import Source

T = TypeVar("T")
Rows = list[tuple[Row, bool]]
Observer = Callable[[str, Any, Any], None]  # of a method's name, and its input before and after
N_ROWS = 4_000
# Most laws take 1,200 rows, which is past the first chunk of learners that take 1,000 at a time.
_SHORT_SHARE = 0.3
_BATCH_STOPS = 4  # each costs a call on a whole table
_PREDICTIONS = {0: False, 1: True}


@dataclass
class LearnerUnderTest:
    """A learner, and the rows that it is tried on."""

    learner: Learner
    source: Source
    seed: int
    n_rows: int
    time_limit: float | None
    active: "TrialRun | None" = None  # for the watchdog and the crash report

    @cached_property
    def scenario(self) -> Scenario:
        return load_scenario(self.source)

    @cached_property
    def rows(self) -> Rows:
        """The labels flip early on, so that any learner's predictions depend on its past."""
        endless = (row for seed in count(self.seed) for row in self.scenario.generate(seed))
        rows, flip = islice(endless, self.n_rows), _SHORT_SHARE * self.n_rows / 2
        return [(x, y != (number >= flip)) for number, (x, y) in enumerate(rows)]

    @cached_property
    def short_rows(self) -> Rows:
        return self.rows[: round(_SHORT_SHARE * self.n_rows)]

    def predictions(self) -> bytes:
        """Those of a plain run on all the rows. If it fails, it does so once, for every law."""
        if isinstance(self._plain_run, LearnerError):
            raise self._plain_run
        return self._plain_run

    def first_difference(self, predictions: bytes) -> str | None:
        """The first row at which these differ from the plain run's."""
        for number, codes in enumerate(zip(self.predictions(), predictions, strict=False)):
            expected, actual = map(_PREDICTIONS.get, codes)
            if expected != actual:
                row = f"row {number}: x = {self.rows[number][0]}"
                return f"{row}\n\nexpected: {expected}\nactual:   {actual}"
        return None

    def attempt(
        self, job: Callable[["TrialRun"], bytes], rows: Rows | None = None, global_seed: int = 0
    ) -> bytes:
        """Do the job with a fresh model, on the short rows unless others are given."""
        chosen = rows or self.short_rows
        return self.guarded(lambda: job(self.start(chosen, self.seed)), global_seed)

    def start(self, rows: Rows, seed: int) -> "TrialRun":
        """A fresh model in front of these rows."""
        self.active = None
        return TrialRun(self, self.learner.build(self.scenario.schema, seed), rows)

    def guarded(self, job: Callable[[], T], global_seed: int = 0) -> T:
        """Run the learner's code. A crash or a hang becomes a LearnerError that tells of it."""

        def progress() -> object:
            run = self.active
            return run and (run, len(run.codes))

        try:
            with importable(self.learner.folder), private_randomness(self.seed + global_seed):
                return supervise(job, progress, self.time_limit)
        except CRASHES as error:
            verb, cause = account(error, self.time_limit)
            lines = [f"It {verb} while being built."]
            if run := self.active:
                action, number = run.position()
                x, y = run.rows[min(number, len(run.rows) - 1)]
                lines = [f"It {verb} while {action} row {number}.", f"x = {x}", f"y = {y}"]
                lines += run.model.remedy(error)
            raise LearnerError("\n".join([*lines, cause])) from error

    @cached_property
    def _plain_run(self) -> bytes | LearnerError:
        try:
            return self.attempt(TrialRun.finish, self.rows)
        except LearnerError as error:
            return error


class TrialRun(Feeder):
    """The harness's loop over rows that outlast it."""

    def __init__(self, learner: LearnerUnderTest, model: Adapter, rows: Rows) -> None:
        super().__init__(model, ((x.copy(), y) for x, y in rows))
        self._learner, self.rows = learner, rows

    def feed_until(self, row: int, *, learn: bool = True) -> None:
        self._learner.active = self
        super().feed_until(row, learn=learn)

    def stops(self, every: int) -> range:
        """The rows at which to interrupt the run."""
        step = len(self.rows) // _BATCH_STOPS if self.model.in_batches else every
        return range((step + 1) // 2, len(self.rows), step)

    def finish(self) -> bytes:
        """Feed the remaining rows, and give the codes of all predictions."""
        self.feed_until(len(self.rows))
        return bytes(self.codes)

    def finish_observed(self, observer: Observer) -> bytes:
        """Finish, and show the observer every input as the model got it: encoded, or as a table."""
        self.model.model = _Observed(self.model.model, observer)
        self.feed_until(self.model.rows_before_first_fit)
        if not isinstance(self.model.model, _Observed):  # Refit has made a new one
            self.model.model = _Observed(self.model.model, observer)
        return self.finish()


class _Observed:
    def __init__(self, model: Any, observer: Observer) -> None:
        self._model, self._observer = model, observer

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._model, name)

        def call(*inputs: Any, **options: Any) -> Any:
            originals = [x.copy() if isinstance(x, dict) else copy.deepcopy(x) for x in inputs]
            result = attribute(*inputs, **options)
            for original, given in zip(originals, inputs, strict=True):
                self._observer(name, original, given)
            return result

        return call if name in ("predict_one", "learn_one", "predict", "partial_fit") else attribute
