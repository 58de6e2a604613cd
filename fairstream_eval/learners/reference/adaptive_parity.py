"""A wrapper that holds any scoring classifier to demographic parity while the stream drifts."""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from fairstream_eval.errors import whole_number
from fairstream_eval.learners.reference.labels import binary_label
from fairstream_eval.learners.reference.ranks import GroupRanks, follow_changes, score_again
from fairstream_eval.learners.reference.scorers import ClassifierScorer, LogisticScorer, Scorer

# Every so many rows, it looks for changes, and the common cut-off moves part of the way to the
# best one for recent rows.
_RANK_BINS = 20
_ROWS_PER_REVIEW = 25
_KEPT_PER_REVIEW = 0.93
_PULL = 0.3


class AdaptiveParity(base.Classifier):
    """Accepts the same share of every group: those who score highest within their own group.

    A row is ranked among its group's recent rows, from which those before a change are dropped.
    The classifier learns in small batches, and then scores the recent rows again, so that a rank
    never mixes the scores of different models. The share that is accepted is the one that has
    lately been best for balanced accuracy. Labels are True and False, or 1 and 0.

    Args:
        classifier: A model with predict_proba_one and learn_one. The default is a logistic
            regression on raw rows.
        sensitive: The column of x that holds the group.
        window: How many of each group's rows are kept at most.
    """

    def __init__(
        self, classifier: base.Classifier | None = None, *, sensitive: Hashable, window: int = 2_000
    ) -> None:
        self.classifier = classifier
        self.sensitive = sensitive
        self.window = whole_number("window", window, 10)
        # A weight for the group would change no order within it, and only add noise.
        self._scorer: Scorer = (
            LogisticScorer(ignored=sensitive)
            if classifier is None
            else ClassifierScorer(classifier)
        )
        self._groups: dict[Hashable, GroupRanks] = {}
        self._batch: list[tuple[Any, bool]] = []
        self._batch_size = 0
        self._n_rows = 0
        self._class_sizes = [0, 0]
        self._cutoff = 0.5
        self._ranks_by_label = np.zeros((2, _RANK_BINS))

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> bool:
        group = self._groups.get(x[self.sensitive]) or GroupRanks()
        score = self._scorer.score(self._scorer.encode(x))
        return self._rank(x, score, group.ordered) >= self._cutoff + group.shift

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """The decision, as 0 and 1: the classifier's own probabilities are not fair."""
        accepted = self.predict_one(x)
        return {False: float(not accepted), True: float(accepted)}

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        name, y = x[self.sensitive], binary_label(y)
        group = self._groups.get(name) or self._groups.setdefault(name, GroupRanks())
        row = self._scorer.encode(x, learning=True)
        score = self._scorer.score(row)
        rank = self._rank(x, score, group.ordered)
        group.add(row, score, rank)
        self._batch.append((row, y))
        self._ranks_by_label[int(y), int(rank * _RANK_BINS)] += 1
        self._class_sizes[y] += 1
        self._n_rows += 1
        if self._n_rows % _ROWS_PER_REVIEW == 0:
            self._review_cutoff()
            changed = follow_changes(self._groups.values(), self._scorer)
            if changed or len(self._batch) >= self._batch_size:
                self._learn_batch()

    def _rank(self, x: dict[Any, Any], score: float, ordered: list[float]) -> float:
        """The share of the group's recent scores that are lower, in [0, 1)."""
        below, up_to = bisect_left(ordered, score), bisect_right(ordered, score)
        luck = 0.5
        if up_to > below or not ordered:
            # A tree gives many rows one score. Drawing lots by hash leaves the model unchanged.
            luck = zlib.crc32(repr((self._n_rows, *x.values())).encode()) / 2**32
        return (below + luck * (up_to - below + 1)) / (len(ordered) + 1)

    def _learn_batch(self) -> None:
        rows, labels = zip(*self._batch, strict=True)
        self._scorer.learn(rows, labels)
        for group in self._groups.values():
            del group.rows[: -self.window]
        score_again(self._groups.values(), self._scorer)
        n_kept = sum(len(group.rows) for group in self._groups.values())
        self._batch = []
        self._batch_size = n_kept // self._scorer.rescored_per_row

    def _review_cutoff(self) -> None:
        # Balanced accuracy weighs a class by its size in the whole stream, not in recent rows.
        refused = self._ranks_by_label.cumsum(axis=1)[:, :-1]
        negatives, positives = refused / (np.array(self._class_sizes)[:, None] + 1)
        best = (int(np.argmax(negatives - positives)) + 1) / _RANK_BINS
        self._cutoff += _PULL * (best - self._cutoff)
        self._ranks_by_label *= _KEPT_PER_REVIEW
