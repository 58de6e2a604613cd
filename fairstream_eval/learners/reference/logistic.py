"""A quick scorer for raw rows."""

import math
from collections.abc import Hashable
from numbers import Real
from typing import Any

from river import base

from fairstream_eval.learners.numbers import RunningScale


class OnlineLogistic(base.Classifier):
    """Logistic regression that takes categories and unscaled numbers, and never stops adapting.

    A number enters both as it is and by the half deviation that it falls in, so that its effect
    can bend. Each weight's step shrinks as in AdaGrad, down to a floor. `ignored` names a column
    to leave out.
    """

    def __init__(
        self, learning_rate: float = 0.1, least_step: float = 0.001, ignored: Hashable = None
    ) -> None:
        self.learning_rate = learning_rate
        self.least_step = least_step
        self.ignored = ignored
        self._scales: dict[Hashable, RunningScale] = {}
        self._weights: dict[Hashable, float] = {}
        self._squared_gradients: dict[Hashable, float] = {}

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        positive = self._probability(self._terms(x))
        return {False: 1 - positive, True: positive}

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        for column, value in x.items():
            if column in self._scales:
                self._scales[column].update(value)
            elif not isinstance(value, str) and isinstance(value, Real):
                self._scales[column] = RunningScale()
        terms = self._terms(x)
        error = y - self._probability(terms)
        weights, squares = self._weights, self._squared_gradients
        rate, floor = self.learning_rate, self.least_step
        for term, value in terms.items():
            gradient = error * value
            squares[term] = total = squares.get(term, 1.0) + gradient * gradient
            step = rate / math.sqrt(total)
            weights[term] = weights.get(term, 0.0) + gradient * (step if step > floor else floor)

    def _terms(self, x: dict[Any, Any]) -> dict[Hashable, float]:
        terms: dict[Hashable, float] = {(): 1.0}
        for column, value in x.items():
            if column == self.ignored:
                continue
            if scale := self._scales.get(column):
                terms[column,] = scaled = scale(value)
                value = (2 * scaled) // 1
            terms[column, value] = 1.0
        return terms

    def _probability(self, terms: dict[Hashable, float]) -> float:
        weight = self._weights.get
        logit = sum([weight(term, 0.0) * value for term, value in terms.items()])
        return 0.5 + 0.5 * math.tanh(logit / 2)
