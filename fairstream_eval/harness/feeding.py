"""The test-then-train loop."""

import copy
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice, tee
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.learners.adapters import Adapter, BatchAdapter, DictAdapter
from fairstream_eval.learners.inputs import Row
from fairstream_eval.learners.randomness import RandomStates, draws_undone, generators_in
from fairstream_eval.traces.trace import NO_PREDICTION

Rows = Sequence[tuple[Row, bool]]


class _Codes(dict[Any, int]):
    def __missing__(self, prediction: Any) -> int:
        if getattr(prediction, "shape", None) == ():  # a tensor with one value
            return self[prediction.item()]
        raise NotALabel(prediction)


class NotALabel(InputError):
    """A model has predicted something other than a label or None."""

    def __init__(self, prediction: object) -> None:
        super().__init__(
            f"it predicted {prediction!r:.200}, which is not a label. A prediction must be True or"
            " False (or 1 or 0), or None for no prediction. Apply a threshold to a probability."
        )


# 1, 1.0 and NumPy's True all equal True as keys.
_CODES = _Codes({True: 1, False: 0, None: NO_PREDICTION % 256})


class Feeder:
    """Feeds rows to a model, a stretch at a time, and keeps its predictions.

    Args:
        model: What `Learner.build` gives.
        rows: Raw rows with their labels. A model that learns a row may change or keep its dict.
        label_delay: How many more rows are predicted before a row is learnt.
        keep_probabilities: Whether to ask for each row's probability of the positive class too.
            The random numbers that this draws are put back.
        delays: Each row's further delay if it is refused and if it is accepted, as a stream has
            them. With -1, the row is never learnt.

    Attributes:
        codes: One byte for each prediction so far.
        seconds: The time that the feeding has taken.
        uneven: Whether the rows' labels have delays of their own.
    """

    def __init__(
        self,
        model: Adapter,
        rows: Iterable[tuple[Row, bool]],
        label_delay: int = 0,
        keep_probabilities: bool = False,
        delays: NDArray[np.int64] | None = None,
    ) -> None:
        self.model = model
        self.codes = bytearray()
        self.seconds, self.uneven = 0.0, delays is not None
        self._probabilities: list[float] | None = [] if keep_probabilities else None
        self._rows, self._delay, self._delays = iter(rows), label_delay, delays
        # The numbered rows whose labels arrive just after the prediction for the key's row.
        self._due: dict[int, list[tuple[int, Row, bool]]] = {}
        self._ahead: deque[tuple[Row, bool]] = deque()  # the rest of the current batch
        self._answers: deque[Any] = deque()  # the model's predictions for those rows
        self._batch_size = 0
        self._learning: int | None = None

    @property
    def batch_size(self) -> int:
        """How many rows the model is given at once, when it answers the next one."""
        if self._answers or not isinstance(self.model, BatchAdapter):
            return self._batch_size
        if self._delays is not None:
            return self.model.chunk_size
        return self.model.rows_until_change + self._delay - len(self._due)

    @property
    def predictions(self) -> NDArray[np.int8]:
        """The predictions so far, as a trace holds them."""
        return np.frombuffer(bytes(self.codes), dtype=np.int8).copy()

    @property
    def probabilities(self) -> NDArray[np.float64] | None:
        """The positive class's probabilities if they were asked for, with NaN for none."""
        if self._probabilities is None:
            return None
        return np.array(self._probabilities[: len(self.codes)], np.float64)

    def position(self) -> tuple[str, int]:
        """What the model was doing when it failed, and with which row."""
        in_batches = self.model.in_batches
        if self._learning is None:
            return "predicting the chunk from" if in_batches else "predicting", len(self.codes)
        return "learning the chunk up to" if in_batches else "learning", self._learning

    def feed_until(self, row: int, *, learn: bool = True) -> None:
        """Test, then train, on the rows before this one. Without `learn`, only test."""
        start = time.perf_counter()
        if isinstance(self.model, BatchAdapter):
            while len(self.codes) < row and self._feed_batch(self.model, row, learn):
                pass
        elif isinstance(self.model, DictAdapter):
            self._feed_rows(self.model, row, learn)
        self.seconds += time.perf_counter() - start

    def pause_before(self, row: int) -> None:
        """Feed the model until it is about to answer this row, or the batch that holds it."""
        start = time.perf_counter()
        if isinstance(self.model, DictAdapter):
            self._feed_rows(self.model, row, learn=True)
        while isinstance(self.model, BatchAdapter) and len(self.codes) + self.batch_size <= row:
            self._feed_batch(self.model, row, learn=True)
        self.seconds += time.perf_counter() - start

    def continuation(self, n_rows: int) -> tuple[Rows, Callable[[Adapter], "Feeder"]]:
        """The next rows, and a function that sets a copy of the model in front of them."""
        first, delay = len(self.codes), self._delay
        self._rows, later = tee(self._rows)
        rows = [(x.copy(), y) for x, y in islice(chain(self._ahead, later), n_rows)]
        delays = None if self._delays is None else self._delays[first:]
        arriving = () if self.model.in_batches else self._due.keys() & range(first, first + n_rows)
        due = {row - first: copy.deepcopy(self._due[row]) for row in arriving}

        def resume(model: Adapter) -> Feeder:
            feeder = Feeder(model, ((x.copy(), y) for x, y in rows), delay, delays=delays)
            feeder._due = copy.deepcopy(due)
            return feeder

        return rows, resume

    def _feed_rows(self, model: DictAdapter, until: int, learn: bool) -> None:
        predict_one, learn_one = model.shortest_calls()
        record, at_once = self.codes.append, not self._delay and self._delays is None
        if (probabilities := self._probabilities) is not None:
            states = RandomStates(generators_in(model.model))
        for x, y in islice(self._rows, until - len(self.codes)):
            if probabilities is not None:
                states.save()
                probabilities.append(model.probability_one(x.copy()))
                states.restore()
            prediction = predict_one(x.copy())  # what it does to the dict must not reach learn_one
            try:
                record(_CODES[prediction])
            except TypeError:  # a dict or an array
                raise NotALabel(prediction) from None
            if learn and at_once:
                try:
                    learn_one(x, y)
                except BaseException:
                    self._learning = len(self.codes) - 1
                    raise
            elif learn:
                self._deliver_labels(x, y, learn_one)

    def _feed_batch(self, model: BatchAdapter, until: int, learn: bool) -> bool:
        """Gives what the loop above would, with one call for all rows that meet the same model.

        That call goes past `until`, so that a pause does not change the batches. The result is
        false if no rows were left.
        """
        ahead, answers, chunks = self._ahead, self._answers, model.chunks_learnt
        if not answers:
            self._batch_size = self.batch_size if learn else until - len(self.codes)
            ahead.extend(islice(self._rows, max(self._batch_size - len(ahead), 0)))
            if not (rows := [x for x, _ in ahead]):
                return False
            if self._probabilities is not None:
                with draws_undone(model.model):
                    self._probabilities[len(self.codes) :] = model.probabilities(rows)
            answers.extend(model.predict_rows(rows))
        while answers and len(self.codes) < until:
            self.codes.append(_CODES[answers.popleft()])
            x, y = ahead.popleft()
            if learn:
                self._deliver_labels(x, y, model.learn_one)
            if model.chunks_learnt != chunks and not model.frozen:
                # Uneven delays can end a chunk within a batch, whose rest the new model answers.
                answers.clear()
        return True

    def _deliver_labels(self, x: Row, y: bool, learn_one: Callable[[Row, bool], None]) -> None:
        """Schedule the label of the row that was just predicted, and teach all that are due."""
        row = len(self.codes) - 1
        wait = 0 if self._delays is None else int(self._delays[row, int(self.codes[row] == 1)])
        if wait >= 0:
            self._due.setdefault(row + wait + self._delay, []).append((row, x, y))
        for number, features, label in self._due.pop(row, ()):
            self._learning = number
            learn_one(features, label)
        self._learning = None
