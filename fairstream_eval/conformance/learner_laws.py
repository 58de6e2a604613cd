"""The laws for learners. Each function gives a counterexample, or None."""

import copy
import pickle
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fairstream_eval.conformance.log import table
from fairstream_eval.conformance.rehearsal import Rehearsal, Row
from fairstream_eval.learners.isolation import draws_undone

_METHODS = {"predict_one", "learn_one", "predict", "partial_fit"}


class _Intercepted:
    """Stands in for a model, to see its inputs as it gets them: encoded, or as arrays."""

    def __init__(self, model: Any, after: Callable[[str, Any, Any], None]) -> None:
        self._model, self._after = model, after

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._model, name)

        def call(*inputs: Any, **options: Any) -> Any:
            originals = copy.deepcopy(inputs)
            result = attribute(*inputs, **options)
            for original, given in zip(originals, inputs, strict=True):
                self._after(name, original, given)
            return result

        return call if name in _METHODS else attribute


def _intercepted_run(run: Rehearsal, after: Callable[[str, Any, Any], None]) -> list[Any]:
    def job() -> list[Any]:
        adapter = run.build()
        adapter.model = _Intercepted(adapter.model, after)
        return list(run.steps(adapter))

    return run.guarded(job)


def _shown(run: Rehearsal, number: int, expected: object, actual: object) -> str:
    row = {"row": number, **run.rows[number][0]}
    shown = table({column: [value] for column, value in row.items()})
    return f"{shown}\n\nexpected: {expected}\nactual:   {actual!r:.200}"


def _first_difference(run: Rehearsal, predictions: list[Any]) -> str | None:
    for number, (expected, actual) in enumerate(zip(run.predictions, predictions, strict=True)):
        if repr(expected) != repr(actual):  # a faulty learner may give NaN, or arrays
            return _shown(run, number, repr(expected), actual)
    return None


def _differs(run: Rehearsal, predictions: list[Any], when: str) -> str | None:
    difference = _first_difference(run, predictions)
    if difference is None:
        return None
    doubt = "\nTwo plain runs differ as well: see same_seed first."
    return f"{when}\n{difference}{doubt if _first_difference(run, run.plain_run()) else ''}"


def same_seed(run: Rehearsal) -> str | None:
    difference = _first_difference(run, run.plain_run(global_seed=1))
    advice = "Take a `seed` parameter, draw from a generator of your own, and keep state on self."
    return difference and f"A second model with seed {run.seed} differs:\n{difference}\n{advice}"


def predicting_changes_nothing(run: Rehearsal) -> str | None:
    def job() -> list[Any]:
        model = run.build()

        def with_questions() -> Iterator[Row]:
            for number, row in enumerate(run.rows):
                if number % 50 == 25:
                    # One row again and again, which pulls any running figure to one side.
                    with draws_undone(model):  # a randomised classifier draws, and learns nothing
                        for _ in range(7 + number // 50):
                            model.predict_one(run.rows[-1 - number][0].copy())
                yield row

        return list(run.steps(model, with_questions()))

    return _differs(run, run.guarded(job), "After extra predictions on other rows:")


def no_shared_state(run: Rehearsal) -> str | None:
    def job() -> list[Any]:
        first = run.steps(run.build())
        second = run.steps(run.build(other_seed=1), [(x, not y) for x, y in run.rows])
        return [prediction for prediction, _ in zip(first, second, strict=True)]

    found = _differs(run, run.guarded(job), "While a second model learns the opposite labels:")
    shared = "Class attributes, default arguments and the global random generators are shared."
    return found and f"{found}\n{shared}"


def inputs_unchanged(run: Rehearsal) -> str | None:
    changes = []

    def compare(method: str, original: Any, given: Any) -> None:
        # A table with a missing number does not equal even its own copy.
        if not np.array_equal(original, given) and pickle.dumps(original) != pickle.dumps(given):
            shown = f"expected: {original!r:.400}\nactual:   {given!r:.400}"
            changes.append(f"After {method}, its input is:\n{shown}")

    _intercepted_run(run, compare)
    return next(iter(changes), None)


def predicts_labels(run: Rehearsal) -> str | None:
    for number, prediction in enumerate(run.predictions):
        value = prediction.item() if getattr(prediction, "shape", None) == () else prediction
        if value is not None and not (isinstance(value, int | float) and value in (0, 1)):
            return _shown(run, number, "True, False, 1, 0 or None", prediction)
    return None


def _arriving_late(run: Rehearsal, columns: list[str], position: int) -> None:
    """Run with one category of each column held back, and then in every other row."""
    arrival = len(run.rows) * 9 // 10
    rows = [(x.copy(), y) for x, y in run.rows]
    for column in columns:
        categories = run.schema.nominal[column]
        late, stand_in = categories[position], categories[-1 - position]
        for x, _ in rows[:arrival]:
            x[column] = stand_in if x[column] == late else x[column]
        for x, _ in rows[arrival::2]:
            x[column] = late
    run.plain_run(rows)


def unseen_category(run: Rehearsal) -> None:
    _arriving_late(run, [name for name in run.schema.nominal if name != run.schema.sensitive], -1)


def late_group(run: Rehearsal) -> None:
    for position in (0, -1):
        _arriving_late(run, [run.schema.sensitive], position)


def keeps_no_inputs(run: Rehearsal) -> str | None:
    def overwrite(method: str, original: Any, given: Any) -> None:
        if isinstance(given, dict):
            given.update(dict.fromkeys(given, 0))
        elif isinstance(given, np.ndarray):
            given.fill(0)

    return _differs(run, _intercepted_run(run, overwrite), "With each input zeroed after the call:")


def global_randomness(run: Rehearsal) -> str | None:
    def states() -> dict[str, bytes]:
        numpy_state = np.random.get_state()  # noqa: NPY002 - the global generator is the point
        return {
            "random": pickle.dumps(random.getstate()),
            "numpy.random": pickle.dumps(numpy_state),
        }

    def job() -> list[str]:
        before = states()
        list(run.steps(run.build()))
        return [name for name, state in states().items() if state != before[name]]

    touched = run.guarded(job)
    return f"A run drew from or reseeded the global {' and '.join(touched)}." if touched else None


def clone(run: Rehearsal) -> str | None:
    def job() -> list[Any]:
        used, adapter = run.build(), run.build()
        if hasattr(used.model, "clone"):
            list(run.steps(used))
            adapter.model = used.model.clone()
        return list(run.steps(adapter))

    return _differs(run, run.guarded(job), "A trained model's clone() is not a fresh model:")


LAWS = {
    same_seed: "A result that a seed does not fix cannot be reproduced or held to a baseline.",
    predicting_changes_nothing: "A model that learns from being asked cannot be probed or audited.",
    no_shared_state: "What one model learns must not leak into the next scenario or seed.",
    inputs_unchanged: "The caller goes on to use the row, to find its group or feed another model.",
    predicts_labels: "Anything but a label or None cannot be counted as accepted or refused.",
    unseen_category: "Under drift, a category can first appear long after the start.",
    late_group: "A group can be absent for a long time, and then arrive.",
}
# The harness is safe from these faults, but other people's loops are not.
STRICT_LAWS = {
    keeps_no_inputs: "A caller that reuses its dict would rewrite the rows that the model kept.",
    global_randomness: "The global generators belong to the caller, whose results they fix.",
    clone: "River's ensembles and model selection start fresh models with clone().",
}
