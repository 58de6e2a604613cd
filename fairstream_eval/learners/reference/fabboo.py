"""FABBOO: online boosting for imbalanced classes, with a moving threshold for the protected."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from fairstream_eval.errors import InputError, unknown, whole_number
from fairstream_eval.learners.reference import binary_label
from fairstream_eval.learners.reference.forest import Forest

_MODES = ("parity", "opportunity")
_CLASS_RATE_DECAY = 0.8
_TOLERATED_GAP = 0.001


class Fabboo(base.Classifier):
    """FABBOO (Iosifidis and Ntoutsi 2020), which closes the gap accumulated over the whole stream.

    Labels are True and False, or 1 and 0.

    Args:
        sensitive: The column of x that holds the group.
        protected: The group whose threshold is lowered while it is behind everyone else. With
            None, any group's is.
        mode: "parity" for acceptance rates, or "opportunity" for true-positive rates.
        n_models: The number of trees.
        gamma: The advantage over guessing that boosting expects of each tree.
        window: How many false negatives the threshold is chosen among.
        nominal_attributes: The columns of categories, besides those that hold text or Booleans.
        seed: The seed for the trees' resampling.

    Raises:
        InputError: If an argument is out of its range.
    """

    def __init__(
        self,
        sensitive: Hashable,
        protected: Hashable = None,
        mode: str = "parity",
        n_models: int = 20,
        gamma: float = 0.1,
        window: int = 2_000,
        nominal_attributes: list[Hashable] | None = None,
        seed: int | None = None,
    ) -> None:
        if mode not in _MODES:
            raise unknown("mode", mode, _MODES)
        if not 0 <= gamma < 1:
            raise InputError(f"gamma must be at least 0 and below 1, not {gamma!r}.")
        self.sensitive = sensitive
        self.protected = protected
        self.mode = mode
        self.n_models = whole_number("n_models", n_models, 1)
        self.gamma = gamma
        self.window = whole_number("window", window, 1)
        self.nominal_attributes = nominal_attributes
        self.seed = seed
        self._forest = Forest(n_models, nominal_attributes or (), seed)
        self._class_rates = [0.0, 0.0]
        self._boundaries: dict[Hashable, _Boundary] = {}
        self._rows = self._accepted = 0  # of all groups, among the rows that enter the rate

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """The trees' mean vote, stretched so that the group's threshold lies at one half."""
        if not any(self._class_rates):
            return {}
        score, threshold = self._forest.score(x), self._threshold(x)
        if score > threshold:
            score = 0.5 + 0.5 * (score - threshold) / (1 - threshold)
        elif threshold:
            score = 0.5 * score / threshold
        return {False: 1 - score, True: score}

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> bool | None:
        return self._forest.score(x) > self._threshold(x) if any(self._class_rates) else None

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        y = binary_label(y)
        if y or self.mode == "parity":
            self._keep_account(x, y)
        rates = [rate * _CLASS_RATE_DECAY for rate in self._class_rates]
        rates[y] += 1 - _CLASS_RATE_DECAY
        self._class_rates = rates = [rate / (rates[0] + rates[1] + 0.1) for rate in rates]

        # A tree's weight depends only on how the earlier ones voted, so all can learn at once.
        theta = self.gamma / (2 + self.gamma)
        right = (self._forest.votes(x) > 0.5) == y
        margins = np.where(right, 1 - theta, -1 - theta).cumsum()[:-1]
        weights = np.ones(self.n_models)
        weights[1:] = (1 - self.gamma) ** (np.maximum(margins, 0) / 2)
        weights[1:] /= 1 + rates[y] - rates[not y]
        self._forest.learn(x, y, weights)

    def _threshold(self, x: dict[Any, Any]) -> float:
        boundary = self._boundaries.get(x[self.sensitive])
        return boundary.threshold if boundary else 0.5

    def _keep_account(self, x: dict[Any, Any], y: bool) -> None:
        group, score = x[self.sensitive], self._forest.score(x)
        accepted = score > self._threshold(x)
        self._rows += 1
        self._accepted += accepted
        if self.protected is None or group == self.protected:
            if group not in self._boundaries:
                self._boundaries[group] = _Boundary(self.window)
            own = self._boundaries[group]
            own.rows += 1
            own.accepted += accepted
            if y and not accepted:
                own.false_negatives.add(score)
        for boundary in self._boundaries.values():
            boundary.move(self._rows - boundary.rows, self._accepted - boundary.accepted)


class _Boundary:
    def __init__(self, window: int) -> None:
        self.threshold = 0.5
        self.rows = self.accepted = 0
        self.false_negatives = RecentScores(window)

    def move(self, other_rows: int, other_accepted: int) -> None:
        gap = other_accepted / other_rows - self.accepted / self.rows if other_rows else 0.0
        if abs(gap) < _TOLERATED_GAP:
            return
        owed, scores = int(gap * self.rows), self.false_negatives.ordered
        if owed < 0:
            self.threshold = (self.threshold + 0.5) / 2
        elif scores:
            self.threshold = scores[max(len(scores) - 1 - owed, 0)]


class RecentScores:
    def __init__(self, size: int) -> None:
        self.ordered: list[float] = []
        self._arrivals: deque[float] = deque()
        self._size = size

    def add(self, score: float) -> None:
        self._arrivals.append(score)
        insort(self.ordered, score)
        if len(self._arrivals) > self._size:
            del self.ordered[bisect_left(self.ordered, self._arrivals.popleft())]
