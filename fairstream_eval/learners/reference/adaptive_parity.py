"""A wrapper that holds any scoring classifier to demographic parity while the stream drifts."""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from fairstream_eval.errors import whole_number
from fairstream_eval.learners.reference.labels import binary_label
from fairstream_eval.learners.reference.logistic import OnlineLogistic
from fairstream_eval.learners.reference.recent import RecentScores

# Every so many rows, the common cut-off moves part of the way to the best one for recent rows.
_RANK_BINS = 20
_ROWS_PER_REVIEW = 50
_KEPT_PER_REVIEW = 0.93
_PULL = 0.3
# A stronger nudge would flatter scores taken over many rows, and make each decision less fair.
_NUDGE = 2.0
# The test for a change: a mean rank that is 0.15 off is found within about 50 of a group's rows.
_SLACK = 0.05
_ALARM = 5.0


class AdaptiveParity(base.Classifier):
    """Accepts the same share of every group: those who score highest within their own group.

    A row is ranked among its group's last `window` scores, so their scale does not matter, and
    scores from before a change are dropped. After every row, the group's cut-off is nudged to
    repay any acceptances above or below the common rate, which is the one that has lately been
    best for balanced accuracy.

    `classifier` needs predict_proba_one; the default is a logistic regression on raw rows.
    `sensitive` names the column of x that holds the group. Labels are True and False, or 1 and 0.
    """

    def __init__(self, classifier: Any = None, *, sensitive: Hashable, window: int = 1_000) -> None:
        # A weight for the group would change no order within it, and only add noise.
        self.classifier = OnlineLogistic(ignored=sensitive) if classifier is None else classifier
        self.sensitive = sensitive
        self.window = whole_number("window", window, 10)
        self._groups: dict[Hashable, _Group] = {}
        self._n_rows = 0
        self._class_sizes = [0, 0]
        self._cutoff = 0.5
        self._ranks_by_label = np.zeros((2, _RANK_BINS))

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> bool:
        group = self._groups.get(x[self.sensitive]) or _Group(self.window)
        return self._rank(x, self._score(x), group) >= self._cutoff + group.nudge

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """The decision, as 0 and 1: the classifier's own probabilities are not fair."""
        accepted = self.predict_one(x)
        return {False: float(not accepted), True: float(accepted)}

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        name, y = x[self.sensitive], binary_label(y)
        group = self._groups.get(name) or self._groups.setdefault(name, _Group(self.window))
        score = self._score(x)
        rank = self._rank(x, score, group)
        surplus = (rank >= self._cutoff + group.nudge) - (1 - self._cutoff)
        group.nudge += surplus * _NUDGE / (len(group.ordered) + 100)
        group.add(score)
        group.watch(rank)
        self._ranks_by_label[int(y), int(rank * _RANK_BINS)] += 1
        self._class_sizes[y] += 1
        self._n_rows += 1
        if self._n_rows % _ROWS_PER_REVIEW == 0:
            self._review_cutoff()
        self.classifier.learn_one(x, y)

    def _score(self, x: dict[Any, Any]) -> float:
        return float(self.classifier.predict_proba_one(x).get(True, 0.0))

    def _rank(self, x: dict[Any, Any], score: float, group: "_Group") -> float:
        """The share of the group's recent scores that are lower, in [0, 1)."""
        below, up_to = bisect_left(group.ordered, score), bisect_right(group.ordered, score)
        luck = 0.5
        if up_to > below or not group.ordered:
            # A tree gives many rows one score. Drawing lots by hash leaves the model unchanged.
            luck = zlib.crc32(repr((self._n_rows, *x.values())).encode()) / 2**32
        return (below + luck * (up_to - below + 1)) / (len(group.ordered) + 1)

    def _review_cutoff(self) -> None:
        # Balanced accuracy weighs a class by its size in the whole stream, not in recent rows.
        refused = self._ranks_by_label.cumsum(axis=1)[:, :-1]
        negatives, positives = refused / (np.array(self._class_sizes)[:, None] + 1)
        best = (int(np.argmax(negatives - positives)) + 1) / _RANK_BINS
        self._cutoff += _PULL * (best - self._cutoff)
        self._ranks_by_label *= _KEPT_PER_REVIEW


class _Group(RecentScores):
    nudge = 0.0  # how far its cut-off is from the common one
    _rise = _fall = 0.0
    _rising_for = _falling_for = 0

    def watch(self, rank: float) -> None:
        """Forget the scores from before a change, which a CUSUM test finds in the ranks."""
        self._rise = max(self._rise + rank - 0.5 - _SLACK, 0.0)
        self._fall = max(self._fall + 0.5 - rank - _SLACK, 0.0)
        self._rising_for = self._rising_for + 1 if self._rise else 0
        self._falling_for = self._falling_for + 1 if self._fall else 0
        if max(self._rise, self._fall) > _ALARM:
            self.keep_last(self._rising_for if self._rise > _ALARM else self._falling_for)
            self._rise = self._fall = 0.0
