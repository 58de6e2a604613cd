"""The laws for stream learners, which compare short runs with one another.

Each law gives a counterexample or None, and its docstring tells the user why it matters.
"""

import copy
import pickle
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, count, cycle, islice
from typing import Any, TypeVar

import numpy as np

from fairstream_eval.conformance.checks import Check, Report, expecting, run_checks
from fairstream_eval.errors import whole_number
from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.harness.settings.options import RunOptions
from fairstream_eval.harness.watchdog import CRASHES, account, supervise
from fairstream_eval.learners import Learner, LearnerError, LearnerSource, load_learner
from fairstream_eval.learners.adapters import Adapter
from fairstream_eval.learners.inputs import Row
from fairstream_eval.learners.randomness import draws_undone, private_randomness
from fairstream_eval.learners.user_code import importable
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


def predicts_labels(learner: LearnerUnderTest) -> None:
    """Anything but a label or None cannot be counted as accepted or refused."""
    learner.predictions()  # the loop refuses anything else


def same_seed(learner: LearnerUnderTest) -> str | None:
    """A result that a seed does not fix cannot be reproduced or held to a baseline."""
    with_other_globals = learner.attempt(TrialRun.finish, learner.rows, global_seed=1)
    difference = learner.first_difference(with_other_globals)
    advice = "Take a `seed` parameter, draw from a generator of your own, and keep state on self."
    heading = f"A second model with seed {learner.seed} differs:"
    return difference and f"{heading}\n{difference}\n{advice}"


def predicting_changes_nothing(learner: LearnerUnderTest) -> str | None:
    """A model that learns from being asked cannot be probed or audited."""

    def with_questions(run: TrialRun) -> bytes:
        for number, stop in enumerate(run.stops(every=50)):
            run.feed_until(stop)
            # One row again and again, which pulls any running figure to one side.
            questions = [run.rows[-1 - number % len(run.rows)]] * (7 + number % 24)
            with draws_undone(run.model.for_answering()):  # to draw a number is not to learn
                TrialRun(learner, run.model, questions).feed_until(len(questions), learn=False)
        return run.finish()

    return _differs(learner, learner.attempt(with_questions), "After extra predictions:")


def no_shared_state(learner: LearnerUnderTest) -> str | None:
    """What one model learns must not leak into the next scenario or seed."""

    def beside_another(run: TrialRun) -> bytes:
        other = learner.start([(x, not y) for x, y in run.rows], learner.seed + 1)
        for stop in run.stops(every=1):
            run.feed_until(stop)
            other.feed_until(stop)
        return run.finish()

    when = "While a second model learns the opposite labels:"
    found = _differs(learner, learner.attempt(beside_another), when)
    shared = "Class attributes, default arguments and the global random generators are shared."
    return found and f"{found}\n{shared}"


def inputs_unchanged(learner: LearnerUnderTest) -> str | None:
    """The caller goes on to use the row, to find its group or feed another model."""
    changes = []

    def compare(method: str, original: Any, given: Any) -> None:
        if not _equal(original, given):
            shown = f"expected: {original!r:.400}\nactual:   {given!r:.400}"
            changes.append(f"After {method}, its input is:\n{shown}")

    learner.attempt(lambda run: run.finish_observed(compare))
    return next(iter(changes), None)


def unseen_category(learner: LearnerUnderTest) -> None:
    """Under drift, a category can first appear long after the start."""
    schema, rows = learner.scenario.schema, [(x.copy(), y) for x, y in learner.short_rows]
    arrival = len(rows) * 9 // 10
    for column in schema.nominal.keys() - schema.group_columns:
        stand_in, late = schema.nominal[column][0], schema.nominal[column][-1]
        for x, _ in rows[:arrival]:
            if x.get(column) == late:
                x[column] = stand_in
        for x, _ in rows[arrival::2]:
            x[column] = late
    learner.attempt(TrialRun.finish, rows)


def late_group(learner: LearnerUnderTest) -> None:
    """A group can be absent for a long time, and then arrive."""
    group_of, arrival = learner.scenario.schema.group_of, len(learner.short_rows) * 9 // 10
    groups = sorted({group_of(x) for x, _ in learner.rows})
    for late in (groups[0], groups[-1]):
        own = [(x, y) for x, y in learner.rows if group_of(x) == late]
        others = [(x, y) for x, y in learner.rows if group_of(x) != late]
        pairs = zip(own, learner.short_rows[arrival::2], strict=False)
        rows = [*islice(cycle(others), arrival), *chain.from_iterable(pairs)]
        learner.attempt(TrialRun.finish, rows)


def keeps_no_inputs(learner: LearnerUnderTest) -> str | None:
    """A caller that reuses its dict would rewrite the rows that the model kept."""

    def overwrite(method: str, original: Any, given: Any) -> None:
        if isinstance(given, np.ndarray):
            given.fill(0)
        elif hasattr(given, "keys"):  # a dict or a DataFrame
            for column in list(given):
                given[column] = 0

    predictions = learner.attempt(lambda run: run.finish_observed(overwrite))
    return _differs(learner, predictions, "With each input zeroed after the call:")


def global_randomness(learner: LearnerUnderTest) -> str | None:
    """The global generators belong to the caller, whose results they fix."""

    def states() -> dict[str, bytes]:
        numpy_state = np.random.get_state()  # noqa: NPY002 - the global generator is the point
        return {
            "random": pickle.dumps(random.getstate()),
            "numpy.random": pickle.dumps(numpy_state),
        }

    def touched_by_a_run() -> list[str]:
        before = states()
        learner.start(learner.short_rows, learner.seed).finish()
        return [name for name, state in states().items() if state != before[name]]

    touched = learner.guarded(touched_by_a_run)
    return f"A run drew from or reseeded the global {' and '.join(touched)}." if touched else None


def clone(learner: LearnerUnderTest) -> str | None:
    """River's ensembles and model selection start fresh models with clone()."""

    def with_a_clone(used: TrialRun) -> bytes:
        run = learner.start(used.rows, learner.seed)
        if hasattr(used.model.model, "clone"):
            used.finish()
            run.model.model = used.model.model.clone()
        return run.finish()

    return _differs(
        learner, learner.attempt(with_a_clone), "A trained model's clone() is not fresh:"
    )


LAWS = (
    predicts_labels,
    same_seed,
    predicting_changes_nothing,
    no_shared_state,
    inputs_unchanged,
    unseen_category,
    late_group,
)
# The harness is safe from these faults, but other people's loops are not.
STRICT_LAWS = (keeps_no_inputs, global_randomness, clone)


def _differs(learner: LearnerUnderTest, predictions: bytes, when: str) -> str | None:
    if (difference := learner.first_difference(predictions)) is None:
        return None
    erratic = learner.first_difference(learner.attempt(TrialRun.finish))
    doubt = "\nTwo plain runs differ as well: see same_seed first." if erratic else ""
    return f"{when}\n{difference}{doubt}"


def _equal(original: Any, given: Any) -> bool:
    if hasattr(original, "equals"):
        return original.equals(given)
    # An array with a missing number does not equal even its own copy.
    same = original == given if isinstance(original, dict) else np.array_equal(original, given)
    return same or pickle.dumps(original) == pickle.dumps(given)


def learner_checks(
    learner: LearnerSource,
    *,
    scenario: Source = "stationary",
    strict: bool = False,
    rows: int = N_ROWS,
    expected_failures: Mapping[str, str] | None = None,
    seed: int = 0,
    time_limit: float | None = RunOptions.time_limit,
) -> list[Check]:
    """List the laws that a stream learner must keep, as checks that have not run yet.

    Args:
        learner: Anything that `load_learner` takes.
        scenario: Whose columns and first rows it is given. Name one if it needs certain columns.
        strict: Whether it must also keep no input, leave the global generators alone, and clone.
        rows: How many rows `same_seed` compares. The other laws take the first 30% of them.
        expected_failures: A reason for each law that it is known to break. It must break those.
        seed: The seed of the rows and of the models.
        time_limit: The seconds that any one row may take.

    Returns:
        One check for each law. No model is built until a check is called.
    """
    loaded = load_learner(learner)
    seed, rows = whole_number("seed", seed, 0), whole_number("rows", rows, 100, 1_000_000)
    tested = LearnerUnderTest(loaded, scenario, seed, rows, time_limit)
    laws = (*LAWS, *STRICT_LAWS) if strict else LAWS
    checks = [Check.of(loaded.name, law, partial(_tried, law, tested)) for law in laws]
    return expecting(checks, expected_failures)


def check_learner(
    learner: LearnerSource,
    *,
    scenario: Source = "stationary",
    strict: bool = False,
    rows: int = N_ROWS,
    expected_failures: Mapping[str, str] | None = None,
    seed: int = 0,
    time_limit: float | None = RunOptions.time_limit,
) -> Report:
    """Check that a stream learner keeps its laws.

    Args:
        learner: Anything that `load_learner` takes.
        scenario: Whose columns and first rows it is given. Name one if it needs certain columns.
        strict: Whether it must also keep no input, leave the global generators alone, and clone.
        rows: How many rows `same_seed` compares. The other laws take the first 30% of them.
        expected_failures: A reason for each law that it is known to break. It must break those.
        seed: The seed of the rows and of the models.
        time_limit: The seconds that any one row may take.

    Returns:
        The laws that were kept, and a counterexample for each that was broken.

    Examples:
        >>> check_learner("hoeffding-tree", rows=400)
        7 kept, 0 broken
    """
    return run_checks(learner_checks(**locals()))


def _tried(law: Callable[[LearnerUnderTest], str | None], learner: LearnerUnderTest) -> str | None:
    """The law's counterexample. A crash is one for every law."""
    try:
        learner.predictions()
        return law(learner)
    except LearnerError as error:
        return str(error)
