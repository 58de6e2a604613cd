"""Hoeffding adaptive trees (Bifet and Gavaldà 2009) for two classes, that learn side by side."""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from river.drift import ADWIN

from fairstream_eval.learners.reference.leaves import WEIGHT, Floats, Leaves, Reading
from fairstream_eval.learners.reference.splits import find_split

_GRACE_PERIOD = 200  # the weight that a leaf learns between attempts to split
_LEAST_ROWS_TO_COMPARE = 300
_SWITCH_SIGNIFICANCE = 0.05


class _Node:
    """A leaf, until it has children."""

    def __init__(self, leaf: int) -> None:
        self.leaf = leaf
        self.column: Hashable = None
        self.threshold: float | None = None
        self.children: dict[Hashable, _Node] = {}
        self.otherwise: Any = None  # the child for a missing value or a new category
        self.detector: Any = None
        self.alternate: _Node | None = None  # grown since the errors here last rose
        self.rows = self.errors = 0


class _Visit(NamedTuple):
    """Where a row goes: one path per tree, then one per alternate subtree on the way."""

    x: dict[Any, Any]
    trees: list[int]
    paths: list[list[_Node]]
    reading: Reading
    score: float  # the trees' mean vote


class Forest:
    def __init__(self, n_trees: int, nominal: Collection[Hashable], seed: int | None) -> None:
        self._leaves = Leaves(nominal)
        self._roots = [_Node(self._leaves.new()) for _ in range(n_trees)]
        self._random = np.random.default_rng(seed)
        self._last: _Visit | None = None  # learning a row usually follows predicting it

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def votes(self, x: Mapping[Any, Any]) -> Floats:
        """Each tree's probability for the positive class."""
        return self._visit(x).reading.votes[: len(self._roots)]

    def score(self, x: Mapping[Any, Any]) -> float:
        """The trees' mean vote."""
        return self._visit(x).score

    def learn(self, x: Mapping[Any, Any], y: bool, weights: Floats) -> None:
        """Have each tree learn the row at its own weight."""
        if self._leaves.admit(x):
            self._last = None
        _, trees, paths, reading, _ = self._visit(x)
        self._last = None
        resampled = weights.take(trees) * np.maximum(self._random.poisson(1, len(trees)), 1)
        due = self._leaves.learn(reading, y, resampled, _GRACE_PERIOD)
        for position in due:
            self._try_split(paths[position][-1])
        mistakes = ((reading.votes > 0.5) != y).tolist()
        reshaped = set()  # their remaining paths may lead through nodes that are gone
        for tree, path, wrong in zip(trees, paths, mistakes, strict=True):
            if tree in reshaped:
                continue
            for node in path:
                node.rows += 1
                node.errors += wrong
                if detector := node.detector:
                    detector.update(wrong)
                    if (detector.drift_detected or node.alternate) and self._adapt(node):
                        reshaped.add(tree)
                        break

    def _visit(self, x: Mapping[Any, Any]) -> _Visit:
        if self._last and self._last.x == x:
            return self._last
        starts, trees, paths = self._roots.copy(), list(range(len(self._roots))), []
        for node, tree in zip(starts, trees, strict=True):  # both grow as alternates are met
            path = [node]
            while node.children:
                if node.alternate:
                    starts.append(node.alternate)
                    trees.append(tree)
                value = x.get(node.column)
                if node.threshold is not None and value is not None:
                    value = value > node.threshold
                node = node.children.get(value, node.otherwise)
                path.append(node)
            paths.append(path)
        reading = self._leaves.read(x, [path[-1].leaf for path in paths])
        score = sum(reading.votes.tolist()[: len(self._roots)]) / len(self._roots)
        self._last = _Visit(dict(x), trees, paths, reading, score)
        return self._last

    def _try_split(self, node: _Node) -> None:
        leaves = self._leaves
        if split := find_split(leaves, node.leaf):
            node.column, node.threshold, branches = split
            node.children = {key: _Node(leaves.new(weights)) for key, weights in branches.items()}
            # The old leaf's class shares, at the weight of one row, answer for all other values.
            class_weights = leaves.table[node.leaf, :, WEIGHT]
            node.otherwise = _Node(leaves.new(class_weights / class_weights.sum()))
            leaves.release(node.leaf)
            node.detector = ADWIN()
            node.rows = node.errors = 0

    def _adapt(self, node: _Node) -> bool:
        """Start, adopt or drop the node's alternate. Tells whether any of that happened."""
        error, alternate = node.errors / node.rows, node.alternate
        if node.detector.drift_detected:
            node.rows, node.errors = int(node.detector.width), int(node.detector.total)
            if node.detector.estimation > error:
                self._release(alternate)
                node.alternate = _Node(self._leaves.new())
                return True
        if not alternate or min(node.rows, alternate.rows) <= _LEAST_ROWS_TO_COMPARE:
            return False
        gain = error - alternate.errors / alternate.rows
        variance = error * (1 - error) * (1 / node.rows + 1 / alternate.rows)
        if gain * gain <= 2 * variance * math.log(2 / _SWITCH_SIGNIFICANCE):
            return False
        node.alternate = None
        self._release(node if gain > 0 else alternate)
        if gain > 0:
            vars(node).update(vars(alternate))
        return True

    def _release(self, node: _Node | None) -> None:
        if node and node.children:
            for below in (*node.children.values(), node.otherwise, node.alternate):
                self._release(below)
        elif node:
            self._leaves.release(node.leaf)
