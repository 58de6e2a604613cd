"""Whether, and where, a leaf should split: information gain under Hoeffding's bound."""

import math
from collections.abc import Hashable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from fairstream_eval.learners.reference.leaves import EMPTY, WEIGHT, Floats, Leaves, moments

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
