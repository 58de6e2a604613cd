"""Questions for a model whose answer depends on the rest of its batch, as the best 30 of 100 do."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairstream_eval.learners.inputs import Row

Questions = Sequence[tuple[Row, bool]]
_ROWS_PER_QUESTION = 5  # so that the groups keep nearly the shares that they have in the stream


class Batches(NamedTuple):
    """What the stream's batches are like at a checkpoint."""

    size: int
    rows: Callable[[], Questions]  # of the stream, near the checkpoint

    def around(
        self, questions: Questions, alone: bool, seed: int
    ) -> Iterator[tuple[Questions, list[int], list[int]]]:
        """Batches of the stream's rows, each with the numbers of its questions and their places.

        A question that is `alone` comes first in its batch, before any row can change the model.
        """
        random, rows = np.random.RandomState(seed), self.rows()
        order = random.permutation(len(questions))
        at_once = 1 if alone else max(self.size // _ROWS_PER_QUESTION, 1)
        for first in range(0, len(order), at_once):
            numbers = order[first : first + at_once].tolist()
            places = [0] if alone else random.permutation(self.size)[: len(numbers)].tolist()
            batch = [rows[row] for row in random.randint(len(rows), size=self.size).tolist()]
            for number, place in zip(numbers, places, strict=True):
                batch[place] = questions[number]
            yield batch, numbers, places
