"""Asking a model, as it stood at one moment of its run, about many people.

Each person must meet the same model. One copy can answer them all only if answering leaves it
unchanged, and nothing here inspects a model to learn that. The copy is instead made to continue
the run, and must then predict what the model itself did. If not, a slower way to ask is needed.
"""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.harness.feeding import Feeder, Rows
from fairstream_eval.learners.adapters import Adapter
from fairstream_eval.learners.copying import PartialSnapshot, Snapshot, copy_model, equal_parts
from fairstream_eval.learners.parts import package_of
from fairstream_eval.learners.randomness import RandomStates

Answers = NDArray[np.int8]
_ROWS_PER_QUESTION = 5  # in a batch, so that the groups keep nearly their shares in the stream
# So many answers show what answering changes. It is a prime, so a short cycle is left unfinished.
_TRIAL_QUESTIONS = 31
_LARGE_MODEL = 4_000  # bytes


class Unfaithful(Exception):
    """The answers of a model's copies do not stand for the model."""


class Inexact(Exception):
    """In this way of asking, a question has affected the answers to others."""


class Questions(NamedTuple):
    """The people of one probe, group by group."""

    rows: Rows
    starts: list[int]  # Random draws start afresh at these, so a person's luck is the same in each.
    weights: NDArray[np.float64]  # With these, the people are a sample of the stream.
    seed: int


class Frozen:
    """A model as it stands where its feeder has paused, with the rows that it will get next.

    Args:
        feeder: The run.
        n_rows: For how many rows a copy is to continue the run. A batch is answered as a whole.
        watch: It is shown each feeder of a copy, for the watchdog and for reports.
        itself: Whether to ask the model itself, and not copies. The run must then wait.

    Raises:
        NotCopyable: If the model cannot be copied.
    """

    def __init__(
        self, feeder: Feeder, n_rows: int, watch: Callable[[Feeder], None], itself: bool = False
    ) -> None:
        adapter = copy.copy(feeder.model.for_answering())
        self.row, self._watch, self._in_batches = len(feeder.codes), watch, adapter.in_batches
        self._next_rows, self._resume = feeder.continuation(feeder.batch_size or n_rows)
        # With uneven delays, the model that answers a batch's first row may not answer the rest.
        self._n_checked = 1 if adapter.in_batches and feeder.uneven else len(self._next_rows)
        if itself:
            self.snapshot: Snapshot = PartialSnapshot(adapter, [adapter.model])
        elif hasattr(type(adapter.model), "__deepcopy__"):  # It makes its own lock or file anew.
            adapter.model = copy_model(adapter.model)
            self.snapshot = Snapshot(adapter, object)
        else:
            self.snapshot = Snapshot(adapter)
        self.states = RandomStates(self.snapshot.generators)
        self._batch_checked = False

    def together(self, questions: Questions, log: bytes) -> Answers:
        """One copy answers everything."""
        model, rows = self.snapshot.copy(), questions.rows
        try:
            if self._in_batches:
                answers = self._in_one_call(model, questions)
            else:
                answers = self._one_by_one(model, questions, None)
                # A model that takes turns must not end on a full round at every checkpoint.
                self._ask(model, rows[: questions.seed % 2])
            exact = self._batch_checked or self._continues(model, log)
        except Exception:  # Whether fresh copies fail too is for the next way of asking to find.
            exact = False
        if not exact:
            self._check(self.snapshot, log)
            raise Inexact
        self._batch_checked = self._in_batches
        return answers

    def among_other_rows(self, questions: Questions, log: bytes) -> Answers:
        """Questions take random places in batches like the stream's, each for a fresh copy.

        This is for a model whose answer depends on the rest of its batch, as the best 30 of 100 do.
        """
        self._check(self.snapshot, log)
        rows, size, used = questions.rows, len(self._next_rows), self.snapshot.copy()
        self._ask(used, rows[:_TRIAL_QUESTIONS])
        if not self._continues(used, log) and self._continues(self.snapshot.copy(), log, step=1):
            raise Inexact  # It changes from row to row, so a batch is no single moment to it.
        self.states.reseed(questions.seed)
        random, answers = np.random.RandomState(questions.seed), np.empty(len(rows), np.int8)
        order, at_once = random.permutation(len(rows)), max(size // _ROWS_PER_QUESTION, 1)
        for numbers in np.split(order, range(at_once, len(rows), at_once)):
            batch = random.choice(len(rows), size, p=questions.weights / questions.weights.sum())
            places = random.permutation(size)[: len(numbers)]
            batch[places] = numbers
            answers[numbers] = self._ask(self.snapshot.copy(), [rows[k] for k in batch])[places]
        return answers

    def singly(self, questions: Questions, log: bytes) -> Answers:
        """Each question goes to a fresh copy, which shares the large parts that do not change."""
        snapshot, model = self.snapshot, self.snapshot.copy()
        if len(snapshot.pickled) > _LARGE_MODEL:
            used = snapshot.copy()
            self._ask(used, questions.rows[:_TRIAL_QUESTIONS])
            shared = [*snapshot.generators, model.inputs, *equal_parts(model.model, used.model)]
            snapshot = PartialSnapshot(model, shared)
        answers = self._one_by_one(model, questions, snapshot)
        self._check(snapshot, log)
        return answers

    def _one_by_one(self, model: Adapter, questions: Questions, anew: Snapshot | None) -> Answers:
        self._watch(feeder := Feeder(model, questions.rows))
        for start, stop in pairwise([*questions.starts, len(questions.rows)]):
            self.states.reseed(questions.seed)
            for number in range(start + 1, stop + 1) if anew else [stop]:
                feeder.model = anew.copy() if anew else model
                feeder.feed_until(number, learn=False)
        return feeder.predictions

    def _in_one_call(self, model: Adapter, questions: Questions) -> Answers:
        self.states.reseed(questions.seed)
        answers = self._ask(model, questions.rows)
        # These libraries answer each row by itself, though some draw lots for it.
        if package_of(model.model) not in ("sklearn", "fairlearn"):
            some = np.random.RandomState(questions.seed).permutation(len(answers))[::3]
            if (self._ask(model, [questions.rows[k] for k in some]) != answers[some]).any():
                raise Inexact
        return answers

    def _ask(self, model: Adapter, rows: Rows) -> Answers:
        self._watch(feeder := Feeder(model, rows))
        feeder.feed_until(len(rows), learn=False)
        return feeder.predictions

    def _continues(self, model: Adapter, log: bytes, step: int | None = None) -> bool:
        """Whether this copy predicts the next rows as the log has them, as far as that goes."""
        self.states.restore()
        self._watch(feeder := self._resume(model))
        n_rows = len(self._next_rows)
        if not self._in_batches:  # Learning the last row would show nothing.
            feeder.feed_until(n_rows - 1)
        for stop in range(step or n_rows, n_rows + 1, step or n_rows):
            feeder.feed_until(stop, learn=False)
        return feeder.codes.startswith(log[self.row : self.row + self._n_checked])

    def _check(self, snapshot: Snapshot, log: bytes) -> None:
        if not self._continues(snapshot.copy(), log):
            raise Unfaithful("its copy answers otherwise than it does.")
