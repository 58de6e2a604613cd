"""Asking a running model questions, each of which meets it as it stands, and leaves it so."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.learners.adapters import Adapter
from fairstream_eval.learners.copying import NotCopyable, copy_model
from fairstream_eval.learners.inputs import Row
from fairstream_eval.learners.parts import package_of
from fairstream_eval.learners.randomness import global_generators, private_randomness, reseed
from fairstream_eval.learners.restoring import restorer_of
from fairstream_eval.learners.shared_state import SharedState
from fairstream_eval.learners.snapshot import PartialSnapshot, Sharing, Snapshot

Questions = Sequence[tuple[Row, bool]]

# A learner that takes turns is back in its first state after a full round. So one that is quick
# to compare is also compared after these numbers of questions, and not only after the last.
_EARLY_COMPARISONS = (1, 3, 10, 30)
_QUICK_BYTES = 4_000
_LARGEST_BATCH = 100  # for one question


class Freezer:
    """Questions frozen copies of one model in the course of its run.

    One copy answers all questions of a checkpoint, unless that changes it. From then on, whatever
    was seen to change is made anew for every question.
    """

    def __init__(self, adapter: Adapter, watch: Callable[[Feeder, Questions], None]) -> None:
        self._adapter, self._watch = adapter, watch
        self._sharing = Sharing(trees=True, uncopyable=hasattr(type(adapter.model), "__deepcopy__"))
        self._first = True
        self._own: set[str] = set()  # the attributes that answering changes
        self._shared: set[int] = set()  # the same for state on classes and in modules

    @property
    def stateful(self) -> bool:
        """Whether answering has been seen to change the model."""
        return bool(self._own or self._shared)

    def answers(self, questions: Questions, starts: Sequence[int], seed: int) -> NDArray[np.int8]:
        """The model's prediction for each question.

        Args:
            questions: Raw rows with their labels.
            starts: The questions at which the model's random draws start afresh, so that the same
                person has the same luck in every group.
            seed: Of those draws.

        Raises:
            NotCopyable: If no faithful copy can be made.
        """
        snapshot, shared = self._freeze()
        generators = [*global_generators(), *snapshot.generators.values(), *shared.generators]
        with ExitStack() as undo:
            undo.enter_context(private_randomness(seed, shared.generators))
            undo.callback(shared.restore)
            answers = None
            while answers is None:  # each attempt that fails has found more that changes
                answers = self._attempt(snapshot, shared, questions, starts, seed, generators)
        self._first = False
        return answers

    def _freeze(self) -> tuple[Snapshot, SharedState]:
        adapter = copy.copy(self._adapter.for_answering())
        if self._sharing.uncopyable:  # the model says how to make its lock or file anew
            adapter.model = copy_model(adapter.model)
        snapshot = Snapshot(adapter, self._sharing)
        shared = SharedState(snapshot.code, package_of(self._adapter.model))
        shared.restorers |= dict(filter(None, map(restorer_of, snapshot.trees)))
        if shared.iterator is not None:
            raise NotCopyable(
                f"it keeps {type(shared.iterator).__name__!r}, an iterator, where a copy would"
                " use it up. Keep that state on self, in numbers or lists."
            )
        if shared.may_learn and self._sharing.trees:
            self._sharing = self._sharing._replace(trees=False)
            return self._freeze()
        return snapshot, shared

    def _attempt(
        self,
        snapshot: Snapshot,
        shared: SharedState,
        questions: Questions,
        starts: Sequence[int],
        seed: int,
        generators: list[Any],
    ) -> NDArray[np.int8] | None:
        """The answers, or None if they changed something that was not made anew."""
        frozen: Adapter = snapshot.copy()
        feeder = Feeder(frozen, questions)
        self._watch(feeder, questions)
        renewed = PartialSnapshot(frozen, self._sharing, self._own) if self._own else None
        restorers = [shared.restorers[key] for key in self._shared & shared.restorers.keys()]
        comparisons = {len(questions)}
        if self._first or len(snapshot.pickled) < _QUICK_BYTES:
            comparisons.update(_EARLY_COMPARISONS[: 1 if frozen.in_batches else None])
        # A batch holds all groups, as the stream's do.
        afresh = {0} if frozen.in_batches else {0, *starts}
        for stop in sorted(stop for stop in comparisons | afresh if stop <= len(questions)):
            if not self.stateful:
                feeder.feed_until(stop, learn=False)
            for number in range(len(feeder.codes), stop):
                feeder.model = renewed.copy() if renewed else frozen
                if frozen.chunk_size == 1:
                    feeder.feed_until(number + 1, learn=False)
                else:
                    feeder.codes.append(self._first_of_a_batch(feeder.model, questions, number))
                for restorer in restorers:
                    restorer()
            if stop in comparisons and self._finds_more(snapshot.changes_in(frozen), shared):
                return None
            if stop in afresh:
                for number, generator in enumerate(generators):
                    reseed(generator, seed + number)
        return feeder.predictions

    def _first_of_a_batch(self, model: Adapter, questions: Questions, number: int) -> int:
        """An answer may depend on the rest of its batch, so people from all groups fill that."""
        size = min(model.chunk_size, _LARGEST_BATCH, len(questions))
        batch = [questions[number - k * len(questions) // size] for k in range(size)]
        feeder = Feeder(model, batch)
        self._watch(feeder, batch)
        feeder.feed_until(size, learn=False)
        return feeder.codes[0]

    def _finds_more(self, own: set[str], state: SharedState) -> bool:
        shared = state.restore()
        found = not (own <= self._own and shared <= self._shared)
        self._own |= own
        self._shared |= shared
        return found
