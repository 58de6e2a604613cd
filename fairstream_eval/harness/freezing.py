"""Asking a running model questions, each of which meets it as it stands, and leaves it so."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.harness.batch_questions import Batches, Questions
from fairstream_eval.harness.feeding import Feeder
from fairstream_eval.learners.adapters import Adapter
from fairstream_eval.learners.copying import NotCopyable, copy_model
from fairstream_eval.learners.parts import is_from_library, package_of
from fairstream_eval.learners.randomness import global_generators, private_randomness, reseed
from fairstream_eval.learners.restoring import restorer_of
from fairstream_eval.learners.shared_state import SharedState
from fairstream_eval.learners.snapshot import PartialSnapshot, Sharing, Snapshot

# A learner that takes turns is back in its first state after a full round. So one that is quick
# to compare is also compared after these numbers of questions, and not only after the last.
_EARLY_COMPARISONS = (1, 3, 10, 30)
_QUICK_BYTES = 4_000
_PACKAGE = __name__.partition(".")[0]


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
        self._by_batch = False  # whether an answer has differed from one batch to another
        self._looks_ahead = False  # whether it has done so with the same rows in front of it
        self._remembers = False  # whether it has done so after another call

    @property
    def stateful(self) -> bool:
        """Whether answering has been seen to change the model."""
        return bool(self._own or self._shared)

    def answers(
        self, questions: Questions, starts: Sequence[int], seed: int, batches: Batches
    ) -> NDArray[np.int8]:
        """The model's prediction for each question.

        Args:
            questions: Raw rows with their labels.
            starts: The questions at which the model's random draws start afresh, so that the same
                person has the same luck in every group.
            seed: Of those draws.
            batches: What a model that predicts in batches gets in the stream.

        Raises:
            NotCopyable: If no faithful copy can be made.
        """
        snapshot, shared = self._freeze()
        generators = [*global_generators(), *snapshot.generators.values(), *shared.generators]

        def draw_afresh() -> None:
            for number, generator in enumerate(generators):
                reseed(generator, seed + number)

        with ExitStack() as undo:
            undo.enter_context(private_randomness(seed, shared.generators))
            undo.callback(shared.restore)
            answers = None
            while answers is None:  # each attempt that fails has found more that changes
                draw_afresh()
                if self._adapter.in_batches:
                    answers = self._in_batches(
                        snapshot, shared, questions, batches, seed, draw_afresh
                    )
                else:
                    answers = self._one_by_one(snapshot, shared, questions, starts, draw_afresh)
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

    def _one_by_one(
        self,
        snapshot: Snapshot,
        shared: SharedState,
        questions: Questions,
        starts: Sequence[int],
        draw_afresh: Callable[[], None],
    ) -> NDArray[np.int8] | None:
        """The answers, or None if they changed something that was not made anew."""
        frozen: Adapter = snapshot.copy()
        feeder, renewed = Feeder(frozen, questions), self._renewing(frozen, shared)
        self._watch(feeder, questions)
        comparisons = {len(questions)}
        if self._first or len(snapshot.pickled) < _QUICK_BYTES:
            comparisons.update(_EARLY_COMPARISONS)
        for stop in sorted(stop for stop in {*comparisons, *starts} if 0 < stop <= len(questions)):
            if not self.stateful:
                feeder.feed_until(stop, learn=False)
            for number in range(len(feeder.codes), stop):
                feeder.model = renewed()
                feeder.feed_until(number + 1, learn=False)
            if stop in comparisons and self._finds_more(snapshot.changes_in(frozen), shared):
                return None
            if stop in starts:
                draw_afresh()
        return feeder.predictions

    def _in_batches(
        self,
        snapshot: Snapshot,
        shared: SharedState,
        questions: Questions,
        batches: Batches,
        seed: int,
        draw_afresh: Callable[[], None],
    ) -> NDArray[np.int8] | None:
        """The same, in one call as long as a part of the questions gets the same answers alone."""
        frozen: Adapter = snapshot.copy()
        if self.stateful or self._by_batch:
            answers, renewed = np.empty(len(questions), np.int8), self._renewing(frozen, shared)
            row_by_row = self.stateful and self._goes_row_by_row(
                renewed, batches.with_one_start(seed), draw_afresh
            )
            placed = batches.at_one_place if row_by_row else batches.around
            for batch, numbers, places in placed(questions, seed):
                answers[numbers] = self._ask(renewed(), batch)[places]
        else:
            # The libraries' own models answer each row by itself.
            own = any(package_of(c) != _PACKAGE and not is_from_library(c) for c in snapshot.code)
            if own:
                self._ask(frozen, questions[:1])
                if self._finds_more(snapshot.changes_in(frozen), shared):
                    return None
            answers = self._ask(frozen, questions)
            part = np.random.RandomState(seed).permutation(len(questions))[::3].tolist()
            if own and (self._ask(frozen, [questions[k] for k in part]) != answers[part]).any():
                self._by_batch = True
                return None
        return None if self._finds_more(snapshot.changes_in(frozen), shared) else answers

    def _goes_row_by_row(
        self,
        renewed: Callable[[], Adapter],
        tries: list[Questions],
        draw_afresh: Callable[[], None],
    ) -> bool:
        """Whether each row changes the answers to later ones alone, so that its place matters."""

        def answers(batch: Questions, after: Questions = ()) -> bytes:
            model = renewed()
            self._ask(model, after)
            draw_afresh()
            return self._ask(model, batch).tobytes()

        if not self._looks_ahead:
            fresh, half = [answers(batch) for batch in tries], len(tries[0]) // 2
            self._looks_ahead = len({found[:half] for found in fresh}) > 1
            self._remembers = self._remembers or any(
                answers(batch, after=batch[-1 - number :]) != fresh[number]
                for number, batch in enumerate(tries)
            )
        return self._remembers and not self._looks_ahead

    def _ask(self, model: Adapter, batch: Questions) -> NDArray[np.int8]:
        feeder = Feeder(model, batch)
        self._watch(feeder, batch)
        feeder.feed_until(len(batch), learn=False)
        return feeder.predictions

    def _renewing(self, frozen: Adapter, shared: SharedState) -> Callable[[], Adapter]:
        """How to get the model as it stood, after each answer."""
        renewed = PartialSnapshot(frozen, self._sharing, self._own) if self._own else None
        restorers = [shared.restorers[key] for key in self._shared & shared.restorers.keys()]

        def renew() -> Adapter:
            for restorer in restorers:
                restorer()
            return renewed.copy() if renewed else frozen

        return renew

    def _finds_more(self, own: set[str], state: SharedState) -> bool:
        shared = state.restore()
        found = not (own <= self._own and shared <= self._shared)
        self._own |= own
        self._shared |= shared
        return found
