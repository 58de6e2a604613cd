"""Questions for a model whose answer depends on the rest of its batch, as the best 30 of 100 do."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairstream_eval.learners.inputs import Row

Questions = Sequence[tuple[Row, bool]]
Placed = tuple[Questions, list[int], list[int]]  # a batch, its questions' numbers and their places
_TRIES = 8
_ROWS_PER_QUESTION = 5  # so that the groups keep nearly the shares that they have in the stream


class Batches(NamedTuple):
    """What the stream's batches are like at a checkpoint."""

    size: int
    rows: Callable[[], Questions]  # of the stream, near the checkpoint

    def around(self, questions: Questions, seed: int) -> Iterator[Placed]:
        """Batches of the stream's rows, in which questions take some places at random."""
        random, rows = np.random.RandomState(seed), self.rows()
        order = random.permutation(len(questions))
        at_once = max(self.size // _ROWS_PER_QUESTION, 1)
        for first in range(0, len(order), at_once):
            numbers = order[first : first + at_once].tolist()
            places = random.permutation(self.size)[: len(numbers)].tolist()
            batch = self._draw(rows, random)
            for number, place in zip(numbers, places, strict=True):
                batch[place] = questions[number]
            yield batch, numbers, places

    def at_one_place(self, questions: Questions, seed: int) -> Iterator[Placed]:
        """One batch again and again, so that each question comes after the same rows."""
        random = np.random.RandomState(seed)
        batch, place = self._draw(self.rows(), random), random.randint(self.size)
        for number, question in enumerate(questions):
            yield [*batch[:place], question, *batch[place + 1 :]], [number], [place]

    def with_one_start(self, seed: int) -> list[Questions]:
        """A few batches whose first halves are the same."""
        random, rows, half = np.random.RandomState(seed), self.rows(), self.size // 2
        batches = [self._draw(rows, random) for _ in range(_TRIES)]
        return [batches[0][:half] + batch[half:] for batch in batches]

    def _draw(self, rows: Questions, random: np.random.RandomState) -> list[tuple[Row, bool]]:
        return [rows[row] for row in random.randint(len(rows), size=self.size).tolist()]
