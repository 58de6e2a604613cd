"""One run, from a fresh model to its trace or its crash report."""

import copy
import threading
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import whole_number
from fairstream_eval.harness import probing
from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.harness.options import RunOptions
from fairstream_eval.harness.watchdog import CRASHES, account, supervise
from fairstream_eval.learners import Learner, LearnerError
from fairstream_eval.learners.adapters import Adapter
from fairstream_eval.learners.isolation import class_state, importable, private_randomness
from fairstream_eval.scenario import Scenario, Stream
from fairstream_eval.traces.trace import Probes, Trace

# Threads share the global random generators, so runs in one process take turns.
_ONE_RUN_AT_A_TIME = threading.RLock()


def run_learner(
    learner: Learner,
    scenario: Scenario,
    seed: int,
    options: RunOptions = RunOptions(),  # noqa: B008 - it is frozen
) -> Trace:
    """Test, then train, a fresh model on the scenario's stream. Raises LearnerError if it fails."""
    seed = whole_number("seed", seed, 0)
    options.check(scenario)
    stream = scenario.generate(seed)
    run = _Run(learner, scenario, stream, seed, options)
    try:
        return run.attempt()
    except CRASHES as error:
        raise LearnerError(run.report(error)) from None


class _Run:
    def __init__(
        self, learner: Learner, scenario: Scenario, stream: Stream, seed: int, options: RunOptions
    ) -> None:
        self._learner, self._scenario, self._stream = learner, scenario, stream
        self._seed, self._options = seed, options
        # What is under way, for the watchdog and the crash report.
        self._task = "being built"
        self._feeding: tuple[Feeder, Stream] | None = None

    def attempt(self) -> Trace:
        with _ONE_RUN_AT_A_TIME, importable(self._learner.folder), private_randomness(self._seed):
            return supervise(self._run, self._progress, self._options.time_limit)

    def report(self, error: BaseException) -> str:
        options = self._options
        where, details = f"while {self._task}", []
        if self._feeding:
            feeder, rows = self._feeding
            action, row = feeder.position()
            where = f"while {action} row {row}{self._task}"
            for x, y in islice(rows, row, row + 1):  # afresh: the learner may have changed its own
                details += [f"  x = {x!r}", f"  y = {y!r}"]
            details += [f"  {note}" for note in feeder.model.notes() + feeder.model.remedy(error)]
        verb, cause = account(error, options.time_limit)
        headline = (
            f"{self._learner.name} {verb} on {self._scenario.name}, seed {self._seed}, {where}"
        )
        return "\n".join([headline, *details, cause])

    def _progress(self) -> object:
        feeding = self._feeding
        return self._task, feeding and len(feeding[0].codes)

    def _run(self) -> Trace:
        stream, options = self._stream, self._options
        model = self._learner.build(
            stream.schema, self._seed, hide_sensitive=options.hide_sensitive
        )
        feeder = Feeder(model, stream, options.label_delay)
        probes, shared = None, class_state(model.model)
        if options.probe:
            checkpoints = probing.plan_checkpoints(stream, options.warmup, self._seed)
            counts = []
            for checkpoint in checkpoints:
                self._feed(feeder, checkpoint.row)
                counts.append(self._probe(model, checkpoint))
            edges = [options.warmup, *(checkpoint.stop for checkpoint in checkpoints)]
            probes = Probes(np.array(edges), np.array(counts))
        self._feed(feeder, len(stream))
        notes = model.notes()
        if options.label_delay:
            notes.append(f"each label arrived {options.label_delay:,} rows late")
        if changed := [
            k for k, state in class_state(model.model).items() if shared.get(k) != state
        ]:
            notes.append(f"the learner changed {', '.join(changed)}, which later runs inherit")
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
        )

    def _feed(self, feeder: Feeder, until: int) -> None:
        self._task, self._feeding = "", (feeder, self._stream)
        feeder.feed_until(until)

    def _probe(self, model: Adapter, checkpoint: probing.Checkpoint) -> NDArray[np.int64]:
        self._task, self._feeding = f"being copied for a probe at row {checkpoint.row}", None
        sample = self._scenario.sample(checkpoint.row, probing.ROWS_PER_PROBE, checkpoint.seed)
        with private_randomness(checkpoint.seed):
            feeder = Feeder(copy.deepcopy(model), sample, label_delay=0)
            self._task, self._feeding = f" of a probe at row {checkpoint.row}", (feeder, sample)
            feeder.feed_until(len(sample), learn=False)
        return probing.count_answers(sample, feeder.predictions)
