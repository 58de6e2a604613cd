"""Hoeffding adaptive trees (Bifet and Gavaldà 2009) for two classes, that learn side by side.

The statistics of all leaves of all trees lie in one array, so that a row costs a few NumPy calls.
"""

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from river.drift import ADWIN

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]

# Each leaf has one line of cells per class. These come first, and columns take more as they appear.
EMPTY, WEIGHT, _BAYES_LEAD, _UNTRIED, _FIRST_FREE = range(5)
_TINY = 1e-300


@dataclass
class NumericColumn:
    origin: float  # values are kept relative to the first one, which keeps their squares exact
    cells: range  # weight, sum, sum of squares, largest value, largest negated value
    farthest: float = 0.0


@dataclass
class NominalColumn:
    total: int  # the cell for the weight of all categories
    cells: dict[Hashable, int] = field(default_factory=dict)


class Reading(NamedTuple):
    """One row's cells at the leaves that it reaches. The last two axes are class and leaf."""

    places: Positions
    values: Floats
    numbers: Floats
    bayes: Floats  # per leaf, the positive class's probability by naive Bayes
    majority: Floats  # and by the leaf's class weights
    votes: Floats  # whichever of the two has been right more often at that leaf


class Leaves:
    def __init__(self, nominal_attributes: Collection[Hashable]) -> None:
        self.numeric: dict[Hashable, NumericColumn] = {}
        self.nominal: dict[Hashable, NominalColumn] = {}
        self.table = np.zeros((0, 2, _FIRST_FREE))  # leaf x class x cell
        self._declared_nominal = frozenset(nominal_attributes)
        self._blank = np.zeros(_FIRST_FREE)
        self._n_cells = _FIRST_FREE
        self._free: list[int] = []

    def new(self, class_weights: Any = 0.0) -> int:
        if not self._free:
            size = len(self.table)
            self.table = np.pad(self.table, [(0, size // 2 + 32), (0, 0), (0, 0)])
            self._free.extend(reversed(range(size, len(self.table))))
        leaf = self._free.pop()
        self.table[leaf] = self._blank
        self.table[leaf, :, WEIGHT] = class_weights
        return leaf

    def release(self, leaf: int) -> None:
        self._free.append(leaf)

    def admit(self, x: Mapping[Any, Any]) -> bool:
        """Make room for the row's values. Tells whether that changes how the row is read."""
        changed = False
        for name, value in x.items():
            if number := self.numeric.get(name):
                if value is not None and number.farthest < abs(value - number.origin) < math.inf:
                    number.farthest, changed = abs(value - number.origin), True
            elif (name in self.nominal and value in self.nominal[name].cells) or _missing(value):
                continue
            else:
                self._add(name, value)
                changed = True
        return changed

    def read(self, x: Mapping[Any, Any], leaves: list[int]) -> Reading:
        categories, totals, sizes = [], [], []
        for name, nominal in self.nominal.items():
            if cell := nominal.cells.get(x.get(name)):
                categories.append(cell)
                totals.append(nominal.total)
                sizes.append(len(nominal.cells))
        numbers, spans, number_cells = [], [], []
        for name, numeric in self.numeric.items():
            if (value := x.get(name)) is not None and math.isfinite(value):
                numbers.append(value - numeric.origin)
                spans.append(numeric.farthest or 1.0)
                number_cells.append(numeric.cells)
        cells = [WEIGHT, _BAYES_LEAD, _UNTRIED, *categories, *totals]
        for kind in zip(*number_cells, strict=True):
            cells += kind
        width = self.table.shape[2]
        lines = np.array(leaves) * (2 * width) + np.array([[0], [width]])
        places = np.array(cells)[:, None, None] + lines
        values = self.table.take(places)

        n_nominal = len(categories)
        weights = values[0] + _TINY
        seen, total = values[3 : 3 + n_nominal], values[3 + n_nominal : 3 + 2 * n_nominal]
        likelihood = (seen + 1) / (total + np.array(sizes)[:, None, None])
        evidence = np.log(weights) + np.log(likelihood).sum(axis=0)
        point, span = np.array([numbers, spans], dtype=float)[:, :, None, None]
        if numbers:
            count, first, second = values[3 + 2 * n_nominal :].reshape(5, -1, *lines.shape)[:3]
            mean, variance = moments(count, first, second, span)
            evidence -= 0.5 * ((point - mean) ** 2 / variance + np.log(variance)).sum(axis=0)
        bayes = 0.5 + 0.5 * np.tanh(0.5 * (evidence[1] - evidence[0]))
        majority = weights[1] / (weights[0] + weights[1])
        votes = np.where(values[1, 0] + values[1, 1] >= 0, bayes, majority)
        return Reading(places, values, point[:, 0], bayes, majority, votes)

    def learn(self, reading: Reading, y: bool, weights: Floats, patience: float) -> list[int]:
        """Add the row to its leaves. Gives the positions of those that are due to try a split."""
        numbers, n_numbers = reading.numbers, len(reading.numbers)
        values = reading.values[:, int(y)].copy()
        lead = (reading.bayes > 0.5).astype(float) - (reading.majority > 0.5)
        sums = len(values) - 4 * n_numbers
        extremes = values[sums + 2 * n_numbers :]
        values[:sums] += weights
        values[1] = reading.values[1, int(y)] + weights * (lead if y else -lead)
        values[sums : sums + 2 * n_numbers] += np.concatenate([numbers, numbers**2]) * weights
        np.maximum(extremes, np.concatenate([numbers, -numbers]), out=extremes)
        self.table.put(reading.places[:, int(y)], values)
        due = (values[2] + reading.values[2, 1 - int(y)] >= patience).nonzero()[0]
        if len(due):
            self.table.put(reading.places[2][:, due], 0.0)
        return due.tolist()

    def _add(self, name: Hashable, value: Any) -> None:
        if name in self.nominal or name in self._declared_nominal or isinstance(value, str | bool):
            if name not in self.nominal:
                self.nominal[name] = NominalColumn(self._take_cells(1)[0])
            self.nominal[name].cells[value] = self._take_cells(1)[0]
        else:
            cells = self._take_cells(5)
            self.numeric[name] = NumericColumn(float(value), cells)
            self._blank[cells[3:]] = self.table[:, :, cells[3:]] = -np.inf

    def _take_cells(self, count: int) -> range:
        cells = range(self._n_cells, self._n_cells + count)
        self._n_cells += count
        if self._n_cells > len(self._blank):
            extra = len(self._blank) // 4 + count
            self._blank = np.pad(self._blank, (0, extra))
            self.table = np.pad(self.table, [(0, 0), (0, 0), (0, extra)])
        return cells


def moments(count: Floats, first: Floats, second: Floats, span: Floats) -> tuple[Floats, Floats]:
    """Mean and variance from weighted sums. The column's span sets the least variance."""
    count = count + _TINY
    mean = first / count
    return mean, np.abs(second / count - mean * mean) + (1e-4 * span) ** 2


def _missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and not math.isfinite(value))


# The defaults of MOA's and river's Hoeffding trees.
_CONFIDENCE = 1e-7
_TIE = 0.05
_LEAST_BRANCH_SHARE = 0.01
_CUTS = np.arange(1, 11) / 11
_erf = np.frompyfunc(math.erf, 1, 1)


class Split(NamedTuple):
    column: Hashable
    threshold: float | None  # None for one branch per category
    branches: dict[Hashable, Floats]  # class weights by category, or by "is above the threshold"


def find_split(leaves: Leaves, leaf: int) -> Split | None:
    cells = leaves.table[leaf]
    if not cells[:, WEIGHT].all():
        return None
    categories = _by_category(leaves, cells)
    thresholds, sides = _by_threshold(leaves, cells)
    cut_gains = _gains(sides)
    gains = [*_gains(categories), *cut_gains.max(axis=1)]
    second, best = sorted([0.0, 0.0, *gains])[-2:]
    bound = math.sqrt(-math.log(_CONFIDENCE) / (2 * cells[:, WEIGHT].sum()))
    if best < 1e-10 or (best - second <= bound and bound >= _TIE):
        return None
    position = gains.index(best)
    column = [*leaves.nominal, *leaves.numeric][position]
    if column in leaves.nominal:
        pairs = zip(leaves.nominal[column].cells, categories[:, position].T, strict=False)
        return Split(column, None, {name: weights for name, weights in pairs if weights.any()})
    position -= len(leaves.nominal)
    cut = cut_gains[position].argmax()
    below, above = sides[:, position, cut].T
    threshold = float(thresholds[position, cut]) + leaves.numeric[column].origin
    return Split(column, threshold, {False: below, True: above})


def _by_category(leaves: Leaves, cells: Floats) -> Floats:
    """Weights as class x column x category."""
    columns = [column.cells.values() for column in leaves.nominal.values()]
    padded = np.array(list(zip_longest(*columns, fillvalue=EMPTY)), dtype=np.intp)
    return cells[:, padded.T] if columns else np.zeros((2, 0, 1))


def _by_threshold(leaves: Leaves, cells: Floats) -> tuple[Floats, Floats]:
    """Thresholds as column x cut, and weights as class x column x cut x side, by normal curves."""
    columns = leaves.numeric.values()
    places = np.array([column.cells for column in columns], dtype=np.intp).reshape(-1, 5)
    count, first, second, highest, negated_lowest = cells.T[places.T].swapaxes(1, 2)[..., None]
    span = np.array([column.farthest or 1.0 for column in columns])[:, None]
    mean, variance = moments(count, first, second, span)
    seen = count.any(axis=0)
    low = np.where(seen, -negated_lowest.max(axis=0), 0.0)
    thresholds = low + (np.where(seen, highest.max(axis=0), 0.0) - low) * _CUTS
    share = 0.5 + 0.5 * _erf((thresholds - mean) / np.sqrt(2 * variance)).astype(float)
    share[thresholds < -negated_lowest] = 0.0
    share[thresholds >= highest] = 1.0
    return thresholds, np.stack([count * share, count * (1 - share)], axis=-1)


def _gains(weights: Floats) -> Floats:
    """Bits gained by each candidate. The first axis is the class, and the last the branch."""
    branches = weights.sum(axis=0)
    total = branches.sum(axis=-1)
    before = _spread(total) - _spread(weights.sum(axis=-1)).sum(axis=0)
    after = (_spread(branches) - _spread(weights).sum(axis=0)).sum(axis=-1)
    worthwhile = (branches > _LEAST_BRANCH_SHARE * total[..., None]).sum(axis=-1) >= 2
    return worthwhile * (before - after) / np.maximum(total, 1e-12)


def _spread(weight: Floats) -> Floats:
    return weight * np.log2(np.maximum(weight, 1e-12))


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
