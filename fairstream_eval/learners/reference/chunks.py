"""Correcting each chunk of rows before a tree learns it (Iosifidis, Tran and Ntoutsi 2019)."""

import abc
import copy
from collections import Counter
from collections.abc import Hashable
from typing import Any

from river import base, tree

from fairstream_eval.errors import whole_number
from fairstream_eval.learners.reference import binary_label

Row = dict[Any, Any]
# Until the first chunk is full, a stand-in tree is grown afresh from so many rows.
_EARLY_CHUNKS = (25, 100, 400)


class _ChunkCorrector(base.Classifier):
    def __init__(
        self,
        sensitive: Hashable,
        protected: Hashable = None,
        chunk_size: int = 1_000,
        nominal_attributes: list[Hashable] | None = None,
        seed: int | None = None,
    ) -> None:
        self.sensitive = sensitive
        self.protected = protected
        self.chunk_size = whole_number("chunk_size", chunk_size, 1)
        self.nominal_attributes = nominal_attributes
        self.seed = seed
        self._tree: Any = None  # built once a chunk has shown which columns are text
        self._early_tree: Any = None  # answers until the first chunk is full
        self._ranker: Any = None
        self._rows: list[Row] = []
        self._labels: list[bool] = []

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        model = self._tree or self._early_tree
        return {} if model is None else model.predict_proba_one(x)

    def learn_one(self, x: Row, y: Any) -> None:
        self._labels.append(binary_label(y))
        self._rows.append(dict(x))
        if len(self._rows) == self.chunk_size:
            self._learn_chunk(self._rows, self._labels)
            self._rows, self._labels, self._early_tree = [], [], None
        elif self._tree is None and len(self._rows) in _EARLY_CHUNKS:
            early = copy.copy(self)
            early._learn_chunk(self._rows, self._labels)
            self._early_tree = early._tree

    def _learn_chunk(self, rows: list[Row], labels: list[bool]) -> None:
        if self._tree is None:
            text = [name for row in rows for name, value in row.items() if isinstance(value, str)]
            nominal = list(dict.fromkeys([*(self.nominal_attributes or ()), *text]))
            self._tree = tree.HoeffdingAdaptiveTreeClassifier(
                nominal_attributes=nominal, seed=self.seed
            )
        groups = [row[self.sensitive] for row in rows]
        if self.protected is not None:
            groups = [group == self.protected for group in groups]
        for row, label, weight in zip(rows, *self._correct(rows, labels, groups), strict=True):
            self._tree.learn_one(row, label, w=weight)

    @abc.abstractmethod
    def _correct(
        self, rows: list[Row], labels: list[bool], groups: list[Hashable]
    ) -> tuple[list[bool], list[float]]:
        """The label and the weight at which to learn each row."""


class Reweighting(_ChunkCorrector):
    """A Hoeffding adaptive tree that learns each chunk at weights P(s)·P(y) / P(s, y).

    Until the first chunk is full, a tree that has learnt the start of it stands in.

    Args:
        sensitive: The column of x that holds the group.
        protected: The group that stands against everyone else. By default each is by itself.
        chunk_size: How many rows are corrected together.
        nominal_attributes: The columns of categories, besides those that hold text.
        seed: The tree's seed.
    """

    def _correct(
        self, rows: list[Row], labels: list[bool], groups: list[Hashable]
    ) -> tuple[list[bool], list[float]]:
        pairs = list(zip(groups, labels, strict=True))
        in_group, in_class, in_both = Counter(groups), Counter(labels), Counter(pairs)
        return labels, [in_group[s] * in_class[y] / (len(rows) * in_both[s, y]) for s, y in pairs]


class Massaging(_ChunkCorrector):
    """A Hoeffding adaptive tree that learns each chunk with its borderline labels flipped.

    Pairs are flipped until the groups with the lowest and the highest share of positive labels
    have the same. Naive Bayes, trained on earlier chunks, tells which rows are borderline, so the
    first chunk is learnt as it is. Until it is full, a tree that has learnt its start stands in.

    Args:
        sensitive: The column of x that holds the group.
        protected: The group that stands against everyone else. By default each is by itself.
        chunk_size: How many rows are corrected together.
        nominal_attributes: The columns of categories, besides those that hold text.
        seed: The tree's seed.
    """

    def _correct(
        self, rows: list[Row], labels: list[bool], groups: list[Hashable]
    ) -> tuple[list[bool], list[float]]:
        massaged = labels.copy()
        if self._ranker is None:
            # A tree that never splits is river's only naive Bayes for both categories and numbers.
            self._ranker = tree.HoeffdingTreeClassifier(
                grace_period=10**15,
                leaf_prediction="nb",
                nominal_attributes=self._tree.nominal_attributes,
            )
        else:
            for position in self._borderline(rows, labels, groups):
                massaged[position] = not labels[position]
        for row, label in zip(rows, labels, strict=True):
            self._ranker.learn_one(row, label)
        return massaged, [1.0] * len(rows)

    def _borderline(self, rows: list[Row], labels: list[bool], groups: list[Hashable]) -> list[int]:
        pairs = list(zip(groups, labels, strict=True))
        sizes, in_both = Counter(groups), Counter(pairs)
        rates = {group: in_both[group, True] / size for group, size in sizes.items()}
        low, high = min(rates, key=rates.__getitem__), max(rates, key=rates.__getitem__)
        n_pairs = round((rates[high] - rates[low]) / (1 / sizes[low] + 1 / sizes[high]))

        def most_doubtful(group: Hashable, label: bool) -> list[int]:
            members = [position for position, pair in enumerate(pairs) if pair == (group, label)]
            members.sort(key=lambda at: self._ranker.predict_proba_one(rows[at]).get(label, 0.0))
            return members[:n_pairs]

        return most_doubtful(low, False) + most_doubtful(high, True)
