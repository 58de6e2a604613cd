"""Estimating a column's table from rows, and choosing its parents."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.scenario.bands import MIN_ROWS, Banded
from fairstream_eval.scenario.draws import Floats
from fairstream_eval.traces.columns import MISSING

_PRIOR_ROWS = 20  # a line of the table needs as many rows to count as much as its prior
_SWEEPS = 30
_MOST_PARENTS = 4
_SHORTLIST = 12
_MOST_CELLS = 20_000
_SEARCH_ROWS = 50_000


def smoothed_shares(family: Sequence[Banded]) -> Floats:
    """The last column's table given the others, drawn towards a model without interactions.

    A combination of parents' values that only a few rows have gets that model's shares alone.
    """
    counts = _counts(family)
    if counts.sum() < MIN_ROWS:
        raise InputError(f"fewer than {MIN_ROWS} rows have values for it and all its parents.")
    if len(family) == 1:
        return _normalised(counts)
    shown = counts * (counts.sum(axis=-1, keepdims=True) >= MIN_ROWS)
    return _normalised(shown + _PRIOR_ROWS * _main_effects(counts))


def choose_parents(
    column: Banded, candidates: Mapping[str, Banded], chosen: tuple[str, ...]
) -> tuple[str, ...]:
    """Add the parent that lowers Akaike's criterion most, for as long as one does."""
    rows = slice(None, None, -(-len(column.codes) // _SEARCH_ROWS))

    def criterion(parents: tuple[str, ...]) -> float:
        # A missing number counts as one more value, so that all choices see the same rows.
        family = [_with_missing(c, rows) for c in (*(candidates[p] for p in parents), column)]
        if prod(len(member.values) for member in family) > _MOST_CELLS:
            return np.inf
        counts = _counts(family).reshape(-1, len(family[-1].values))
        counts = counts[counts.any(axis=1)]
        fit = (counts * np.log(_normalised(counts), where=counts > 0, out=0 * counts)).sum()
        lines = prod(len(member.values) for member in family[:-1])
        return lines * (counts.shape[1] - 1) - fit

    hopeful = sorted(candidates, key=lambda name: criterion((name,)))[:_SHORTLIST]
    while len(chosen) < _MOST_PARENTS:
        wider = [(*chosen, name) for name in hopeful if name not in chosen]
        best = min([chosen, *wider], key=criterion)
        if best == chosen:
            break
        chosen = best
    return chosen


def _with_missing(column: Banded, rows: slice) -> Banded:
    codes = column.codes[rows]
    if codes.min() == MISSING:
        return Banded((np.nan, *column.values), codes - MISSING)
    return Banded(column.values, codes)


def _counts(family: Sequence[Banded]) -> Floats:
    """How many rows have each combination of values. Rows that lack one are left out."""
    shape = tuple(len(member.values) for member in family)
    complete = np.logical_and.reduce([member.codes != MISSING for member in family])
    cells = np.ravel_multi_index([member.codes[complete] for member in family], shape)
    return np.bincount(cells, minlength=prod(shape)).reshape(shape).astype(float)


def _main_effects(counts: Floats) -> Floats:
    """Iterative scaling to the table that matches how the column goes with each parent alone."""
    rows = counts.sum(axis=-1, keepdims=True)
    axes = range(counts.ndim - 1)
    overall = _normalised(counts.sum(axis=tuple(axes)) + 1e-9)
    margins = []
    for axis in axes:
        others = tuple(other for other in axes if other != axis)
        margins.append((others, _normalised(counts.sum(others, keepdims=True) + overall)))
    table = np.broadcast_to(overall, counts.shape)
    for _ in range(_SWEEPS):
        for others, wanted in margins:
            reached = _normalised((rows * table).sum(others, keepdims=True) + 1e-9 * overall)
            table = _normalised(table * wanted / reached)
    return table


def _normalised(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)
