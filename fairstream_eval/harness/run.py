"""One run, from a fresh model to its trace or its crash report."""

import threading
import time
from collections.abc import Iterable
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import whole_number
from fairstream_eval.harness.checkpoints import THOROUGH
from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.harness.freezing import Freezer
from fairstream_eval.harness.probing import Prober
from fairstream_eval.harness.processes.watchdog import CRASHES, account, supervise
from fairstream_eval.harness.repetition import SAME_AT_EVERY_SEED, global_draws, is_deterministic
from fairstream_eval.harness.settings.options import RunOptions
from fairstream_eval.learners import Learner, LearnerError
from fairstream_eval.learners.adapters import Adapter
from fairstream_eval.learners.copying import pickled_size
from fairstream_eval.learners.inputs import Row
from fairstream_eval.learners.isolation import class_state, importable
from fairstream_eval.learners.randomness import private_randomness
from fairstream_eval.scenario import Scenario
from fairstream_eval.traces.probes import Probes
from fairstream_eval.traces.trace import Trace

# Threads share the global random generators, so runs in one process take turns.
_ONE_RUN_AT_A_TIME = threading.RLock()
_UNPROBED = (
    "probing is off, so only the log of predictions is judged. A log can hide the bias of a learner"
    " that steers its answers"
)
_UNPROBEABLE = "the learner could not be probed, so its probed score is only what its log shows"


def run_learner(
    learner: Learner,
    scenario: Scenario,
    seed: int,
    options: RunOptions = RunOptions(),  # noqa: B008 - it is frozen
    effort: int = 0,
) -> Trace:
    """Test, then train, a fresh model on the scenario's stream, and probe it on the way.

    Args:
        learner: What `load_learner` gives.
        scenario: The stream's recipe.
        seed: Of the stream, the model and the probes.
        options: The conditions of the run.
        effort: How far to probe, from 0 to 2. `options.probe` overrides it if it is set.

    Raises:
        LearnerError: If the learner crashes or hangs.
    """
    seed = whole_number("seed", seed, 0)
    effort = THOROUGH if options.probe else whole_number("effort", effort, 0, THOROUGH)
    options.check(scenario)
    run = _Run(learner, scenario, seed, options, effort)
    try:
        with _ONE_RUN_AT_A_TIME, importable(learner.folder), private_randomness(seed):
            return supervise(run.trace, run.progress, options.time_limit)
    except CRASHES as error:
        raise LearnerError(run.report(error)) from None


def first_predictions(
    learner: Learner, scenario: Scenario, seed: int, options: RunOptions, n_rows: int
) -> NDArray[np.int8]:
    """What a fresh model predicts for the first rows of a run, which is not probed.

    Raises:
        LearnerError: If the learner crashes or hangs.
    """
    run = _Run(learner, scenario, seed, options, 0)
    try:
        with _ONE_RUN_AT_A_TIME, importable(learner.folder), private_randomness(seed):
            return supervise(lambda: run.start(n_rows), run.progress, options.time_limit)
    except CRASHES as error:
        raise LearnerError(run.report(error)) from None


class _Run:
    def __init__(
        self, learner: Learner, scenario: Scenario, seed: int, options: RunOptions, effort: int
    ) -> None:
        self._learner, self._scenario, self._seed, self._options = learner, scenario, seed, options
        self._effort, self._stream, self._seconds = effort, scenario.generate(seed), 0.0
        # What is under way, for the watchdog and the crash report.
        self._task = "being built"
        self._feeding: tuple[Feeder, Iterable[tuple[Row, bool]]] | None = None

    def report(self, error: BaseException) -> str:
        where, details = f"while {self._task}", []
        if self._feeding:
            feeder, rows = self._feeding
            action, row = feeder.position()
            where = f"while {action} row {row}{self._task}"
            for x, y in islice(rows, row, row + 1):  # afresh: the learner may have changed its own
                details += [f"  x = {x!r}", f"  y = {y!r}"]
            details += [f"  {note}" for note in feeder.model.notes() + feeder.model.remedy(error)]
        verb, cause = account(error, self._options.time_limit)
        headline = (
            f"{self._learner.name} {verb} on {self._scenario.name}, seed {self._seed}, {where}"
        )
        return "\n".join([headline, *details, cause])

    def progress(self) -> object:
        feeding = self._feeding
        return self._task, feeding and len(feeding[0].codes)

    def start(self, n_rows: int) -> NDArray[np.int8]:
        stream, delay = self._stream, self._options.label_delay
        feeder = Feeder(self._build(self._seed), stream, delay, delays=stream.delays)
        self._task, self._feeding = "", (feeder, stream)
        feeder.feed_until(n_rows)
        return feeder.predictions

    def trace(self) -> Trace:
        scenario, stream, options = self._scenario, self._stream, self._options
        draws = global_draws()
        model = self._build(self._seed)
        on_classes = class_state(model.model)
        feeder = Feeder(
            model, stream, options.label_delay, options.keep_probabilities, stream.delays
        )
        probes = self._feed_and_probe(feeder)
        self._task, self._feeding = "being examined after its run", None
        notes = [*scenario.notes, *model.notes()]
        if options.label_delay:
            notes.append(f"each label arrived {options.label_delay:,} rows late")
        if changed := dict(class_state(model.model).items() - on_classes.items()):
            notes.append(
                f"the learner changed {', '.join(sorted(changed))}, which later runs inherit"
            )
        elif scenario.same_stream_at_every_seed and draws == global_draws():
            notes += [SAME_AT_EVERY_SEED] * is_deterministic(model, self._build)
        if probes is None or probes.obstacle:
            notes.append(_UNPROBEABLE if probes else _UNPROBED)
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
            probabilities=feeder.probabilities,
            seconds=self._seconds,
            model_bytes=pickled_size(model.model),
        )

    def _build(self, seed: int) -> Adapter:
        schema, hide_sensitive = self._stream.schema, self._options.hide_sensitive
        return self._learner.build(schema, seed, hide_sensitive=hide_sensitive)

    def _feed_and_probe(self, feeder: Feeder) -> Probes | None:
        def feed_until(row: int) -> None:
            self._task, self._feeding = "", (feeder, self._stream)
            start = time.perf_counter()
            feeder.feed_until(row)
            self._seconds += time.perf_counter() - start
            self._task, self._feeding = f"being copied for a probe at row {row}", None

        def watch(asking: Feeder, questions: Iterable[tuple[Row, bool]]) -> None:
            self._task = f" of a probe at row {len(feeder.codes)}"
            self._feeding = asking, questions

        if self._options.probe is False:
            feed_until(len(self._stream))
            return None
        prober = Prober(self._scenario, self._stream, self._seed, self._options, self._effort)
        return prober.probe(feeder, feed_until, Freezer(feeder.model, watch))
