"""The test-then-train loop."""

from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.learners.adapters import Adapter, DictAdapter
from fairstream_eval.learners.batches import BatchAdapter
from fairstream_eval.learners.inputs import Row
from fairstream_eval.learners.undoing import without_effect
from fairstream_eval.traces.trace import NO_PREDICTION


class _Codes(dict[Any, int]):
    def __missing__(self, prediction: Any) -> int:
        if getattr(prediction, "shape", None) == ():  # a tensor with one value
            return self[prediction.item()]
        raise NotALabel(prediction)


class NotALabel(InputError):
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
        delays: Each row's further delay if it is refused and if it is accepted, as a stream has
            them. With -1, the row is never learnt.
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
        return np.frombuffer(bytes(self.codes), dtype=np.int8).copy()

    @property
    def probabilities(self) -> NDArray[np.float64] | None:
        """Of the positive class, with NaN where the model gave none. None unless asked for."""
        if self._probabilities is None:
            return None
        return np.array(self._probabilities[: len(self.codes)], np.float64)

    def position(self) -> tuple[str, int]:
        """After a failure: what the model was doing, and with which row."""
        in_batches = self.model.in_batches
        if self._learning is None:
            return "predicting the chunk from" if in_batches else "predicting", len(self.codes)
        return "learning the chunk up to" if in_batches else "learning", self._learning

    def feed_until(self, row: int, *, learn: bool = True) -> None:
        """Test, then train, on the rows before this one. Without `learn`, only test."""
        if isinstance(self.model, BatchAdapter):
            self._feed_batches(self.model, row, learn)
        elif isinstance(self.model, DictAdapter):
            self._feed_rows(self.model, row, learn)

    def _feed_rows(self, model: DictAdapter, until: int, learn: bool) -> None:
        predict_one, learn_one = model.shortest_calls()
        record, at_once = self.codes.append, not self._delay and self._delays is None
        if (probabilities := self._probabilities) is not None:
            probability_one = without_effect(model.probability_one, model.model)
        for x, y in islice(self._rows, until - len(self.codes)):
            if probabilities is not None:
                probabilities.append(probability_one(x.copy()))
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

    def _feed_batches(self, model: BatchAdapter, until: int, learn: bool) -> None:
        """Gives what the loop above would, with one call for all rows that meet the same model.

        That call goes past `until`, so that a pause does not change the batches.
        """
        ahead, answers = self._ahead, self._answers
        while left := until - len(self.codes):
            if not answers:
                self._batch_size = self.batch_size if learn else left
                ahead.extend(islice(self._rows, max(self._batch_size - len(ahead), 0)))
                if not (rows := [x for x, _ in ahead]):
                    return
                if self._probabilities is not None:
                    found = without_effect(model.probabilities, model.model)(rows)
                    self._probabilities[len(self.codes) :] = found
                answers.extend(model.predict_rows(rows))
            self.codes.append(_CODES[answers.popleft()])
            (x, y), chunks = ahead.popleft(), model.chunks_learnt
            if learn:
                self._deliver_labels(x, y, model.learn_one)
            if model.chunks_learnt != chunks and not model.frozen:
                # Uneven delays can end a chunk within a batch, whose rest the new model answers.
                answers.clear()

    def _deliver_labels(self, x: Row, y: bool, learn_one: Any) -> None:
        """Schedule the label of the row that was just predicted, and teach all that are due."""
        row = len(self.codes) - 1
        wait = 0 if self._delays is None else int(self._delays[row, int(self.codes[row] == 1)])
        if wait >= 0:
            self._due.setdefault(row + wait + self._delay, []).append((row, x, y))
        for number, features, label in self._due.pop(row, ()):
            self._learning = number
            learn_one(features, label)
        self._learning = None
