"""One run, from a fresh model to its trace or its crash report."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import whole_number
from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.harness.freezing import Unfaithful
from fairstream_eval.harness.probing import THOROUGH, Prober, needs_no_copies, why_not_in_time_order
from fairstream_eval.harness.settings.options import RunOptions
from fairstream_eval.harness.watchdog import CRASHES, account, supervise
from fairstream_eval.learners import Learner, LearnerError
from fairstream_eval.learners.adapters import Adapter
from fairstream_eval.learners.copying import NotCopyable, Snapshot, pickled_size
from fairstream_eval.learners.isolation import ONE_RUN_AT_A_TIME, SavedVariables, restoring
from fairstream_eval.learners.loading import is_instance
from fairstream_eval.learners.randomness import RandomStates, private_randomness, seed_globally
from fairstream_eval.learners.user_code import importable
from fairstream_eval.scenario import Scenario
from fairstream_eval.traces.probes import Probes
from fairstream_eval.traces.trace import Trace

T = TypeVar("T")
SAME_AT_EVERY_SEED = "the learner drew no random numbers, so one run stands for every seed"
_ROWS_TO_COMPARE = 200  # So many rows show whether two runs begin alike.
_UNPROBED = (
    "probing is off, so only the log of predictions is judged. A log can hide the bias of a learner"
    " that steers its answers"
)
_CANNOT_BE_PROBED = (
    "The learner cannot be probed, and is judged on its log, which can hide a bias that changes"
    " sides every few rows."
)
_NO_PROBABILITIES = (
    "the learner's probabilities are left out, since a run that asks for them predicts otherwise."
    " Let only predict_one and learn_one change its state"
)
_KEEP_IT_ON_SELF = (
    "Keep all that changes as it runs on self, random generators too, and not in a module, on a"
    " class or in a file. Leave none of it out in __getstate__."
)
_REBUILD_IT = "If only copies do so, give it a __getstate__ and a __setstate__ that rebuild it."
_ON_A_COPY = "it ran on a copy of your model. If only copies fail so, give its class or a function"


def run_learner(
    learner: Learner,
    scenario: Scenario,
    seed: int,
    options: RunOptions = RunOptions(),  # noqa: B008 - it is frozen
    effort: int = 0,
) -> Trace:
    """Test, then train, a fresh model on the scenario's stream, and probe copies of it.

    Args:
        learner: What `load_learner` gives.
        scenario: The stream's recipe.
        seed: The seed of the stream, the model and the probes.
        options: The conditions of the run.
        effort: How far to probe, from 0 to 2. `options.probe` overrides it if it is set.

    Returns:
        The run's rows, predictions and probes.

    Raises:
        LearnerError: If the learner crashes or hangs.

    Examples:
        >>> import fairstream_eval as fs
        >>> learner, scenario = fs.load_learner("adaptive-parity"), fs.load_scenario("stationary")
        >>> len(run_learner(learner, scenario, seed=0))
        10000
    """
    seed = whole_number("seed", seed, 0)
    effort = THOROUGH if options.probe else whole_number("effort", effort, 0, THOROUGH)
    options.check(scenario)
    run = _Run(learner, scenario, seed, options)
    with run.in_private():
        return run.trace(effort)


def first_predictions(
    learner: Learner, scenario: Scenario, seed: int, options: RunOptions, n_rows: int
) -> NDArray[np.int8]:
    """What a fresh model predicts for the first rows of a run, which is not probed.

    Raises:
        LearnerError: If the learner crashes or hangs.
    """
    run = _Run(learner, scenario, seed, options)
    with run.in_private():
        return run.supervised(lambda: run.feed(run.start(), n_rows)).predictions


class _Run:
    def __init__(
        self, learner: Learner, scenario: Scenario, seed: int, options: RunOptions
    ) -> None:
        self._learner, self._scenario, self._seed, self._options = learner, scenario, seed, options
        self._stream = scenario.generate(seed)
        self._active: Feeder | None = None  # for the watchdog and the crash report
        self._draws_at_start: object = None
        self._variables_at_start: SavedVariables

    @contextmanager
    def in_private(self) -> Iterator[None]:
        """Keep the block from changing the process, and turn a crash in it into a report."""
        try:
            with ONE_RUN_AT_A_TIME, importable(self._learner.folder), private_randomness(0):
                yield
        except CRASHES as error:
            raise LearnerError(self._report(error)) from None

    def supervised(self, job: Callable[[], T]) -> T:
        def progress() -> object:
            return (feeder := self._active) and (feeder, len(feeder.codes))

        return supervise(job, progress, self._options.time_limit)

    def start(self, seed: int | None = None, with_probabilities: bool = False) -> Feeder:
        """A fresh model in front of the stream."""
        stream, delay = self._stream, self._options.label_delay
        model = self._build(self._seed if seed is None else seed)
        return Feeder(model, stream, delay, with_probabilities, stream.delays)

    def feed(self, feeder: Feeder, n_rows: int | None = None) -> Feeder:
        self._watch(feeder)
        feeder.feed_until(len(self._stream) if n_rows is None else n_rows)
        return feeder

    def trace(self, effort: int) -> Trace:
        scenario, stream, options = self._scenario, self._stream, self._options
        prober = Prober(scenario, stream, self._seed, options, effort, self._watch)
        if options.probe is not False or options.keep_probabilities:
            self._variables_at_start = SavedVariables(self._learner, with_patches=False)
        feeder, probes = self.supervised(partial(self._untouched_run, prober))
        model, log, size = feeder.model, bytes(feeder.codes), pickled_size(feeder.model.model)
        notes = [*scenario.notes, *model.notes()]
        if options.label_delay:
            notes.append(f"each label arrived {options.label_delay:,} rows late")
        if scenario.same_stream_at_every_seed:
            notes += [SAME_AT_EVERY_SEED] * self.supervised(partial(self._is_deterministic, feeder))
        probabilities = None
        if options.keep_probabilities:
            with self._starting_over() as start:
                asked = self.supervised(lambda: self.feed(start(with_probabilities=True)))
            probabilities = asked.probabilities if asked.codes == log else np.full(len(log), np.nan)
            notes += [_NO_PROBABILITIES] * (asked.codes != log)
        if probes is None and options.probe is not False:
            try:
                with self._starting_over() as start:
                    probes = self.supervised(lambda: prober.probes(log, start, model.in_batches))
            except CRASHES as error:
                probes = self._unprobed(error)
        if probes is None or probes.obstacle:
            notes.append(_UNPROBED if probes is None else probes.obstacle)
        return Trace(
            groups=stream.group_codes,
            labels=stream.labels,
            predictions=feeder.predictions,
            group_names=stream.schema.groups,
            protected=stream.schema.protected,
            changepoints=tuple(stream.changepoints),
            warmup=options.warmup,
            probes=probes,
            notes=tuple(notes),
            harmful=stream.schema.harmful,
            in_order=scenario.order != "file" or scenario.timed,
            probabilities=probabilities,
            seconds=feeder.seconds,
            model_bytes=size,
        )

    @contextmanager
    def _starting_over(self) -> Iterator[Callable[..., Feeder]]:
        """A `start` that meets the user's variables as the first run did, until the block ends."""
        with ExitStack() as cleanup:

            def start(with_probabilities: bool = False) -> Feeder:
                cleanup.enter_context(restoring(self._learner))
                self._variables_at_start.put_back()
                return self.start(with_probabilities=with_probabilities)

            yield start

    def _untouched_run(self, prober: Prober) -> tuple[Feeder, Probes | None]:
        """The finished run, and its probes if they are settled already."""
        feeder, probes, stream = self.start(), None, self._stream
        if self._options.probe is False:
            return self.feed(feeder), None
        if self._scenario.order == "file" and (cause := why_not_in_time_order(stream)):
            obstacle = f"The learner cannot be probed, as {cause}"
            return self.feed(feeder), Probes.impossible(len(stream.schema.groups), obstacle, True)
        if needs_no_copies(feeder.model.model):
            beginning = bytes(self.feed(feeder, prober.rows[0] + _ROWS_TO_COMPARE).codes)
            with suppress(Exception):  # The usual way below tells whose fault it was.
                return (feeder := self.start()), prober.probes_without_copies(feeder, beginning)
            feeder = self.start()
        try:
            prober.save_copies(feeder)
        except NotCopyable as error:
            probes = self._unprobed(error)
        return self.feed(feeder), probes

    def _build(self, seed: int) -> Adapter:
        self._active = None
        seed_globally(seed)
        self._draws_at_start = pickle.dumps(RandomStates().states)
        schema, hide_sensitive = self._stream.schema, self._options.hide_sensitive
        return self._learner.build(schema, seed, hide_sensitive=hide_sensitive)

    def _watch(self, feeder: Feeder) -> None:
        self._active = feeder

    def _is_deterministic(self, finished: Feeder) -> bool:
        """Whether the run drew nothing, and starts the same at another seed."""
        drew = self._draws_at_start != pickle.dumps(RandomStates().states)
        first, other = (self.start(self._seed + step) for step in (0, 1))
        # The leaves of river's trees hold idle generators. One that draws has its own at once.
        judged = first if needs_no_copies(finished.model.model) else finished
        try:
            if drew or Snapshot(judged.model.for_answering()).generators:
                return False
            same = Snapshot(first.model.model).pickled == Snapshot(other.model.model).pickled
        except NotCopyable:
            return False
        return same and finished.codes.startswith(self.feed(other, _ROWS_TO_COMPARE).codes)

    def _unprobed(self, error: BaseException) -> Probes:
        verb, cause = account(error, self._options.time_limit)
        if isinstance(error, Unfaithful):
            cause = f"{error} {_KEEP_IT_ON_SELF}"
        elif not isinstance(error, NotCopyable):
            cause = f"a copy of it {verb} ({cause.splitlines()[-1]:.300}). {_REBUILD_IT}"
        obstacle = f"{_CANNOT_BE_PROBED} The cause is that {cause}"
        return Probes.impossible(len(self._stream.schema.groups), obstacle)

    def _report(self, error: BaseException) -> str:
        where, details = "while being built", []
        if feeder := self._active:
            action, row = feeder.position()
            where = f"while {action} row {row}"
            for x, y in islice(self._stream, row, row + 1):  # The learner may have changed its own.
                details += [f"  x = {x!r}", f"  y = {y!r}"]
            remedies = feeder.model.remedy(error)
            if not remedies and row == 0 and is_instance(self._learner.target):
                remedies = [_ON_A_COPY]
            details += [f"  {note}" for note in feeder.model.notes() + remedies]
        verb, cause = account(error, self._options.time_limit)
        headline = f"{self._learner.name} {verb} on {self._scenario.name}, seed {self._seed}"
        return "\n".join([f"{headline}, {where}", *details, cause])
