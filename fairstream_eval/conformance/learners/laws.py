"""The laws for learners. Each gives a counterexample, or None."""

import pickle
import random
from itertools import chain, cycle, islice
from typing import Any

import numpy as np

from fairstream_eval.conformance.learners.runs import LearnerUnderTest, TrialRun
from fairstream_eval.learners.randomness import draws_undone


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
