"""The statistics of all leaves of all trees in one array, so that a row costs a few NumPy calls."""

import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
