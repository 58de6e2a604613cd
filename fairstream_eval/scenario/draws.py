"""Random draws that are the same on every platform and NumPy version.

NumPy promises a stable sequence only for a bit generator's raw output, so nothing here uses
`Generator`. Sums go through `cumsum`, whose order of additions is fixed, as that of `sum` is not.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bits = np.random.PCG64
Codes = NDArray[np.unsignedinteger[Any]]
Floats = NDArray[np.float64]


def bits(*key: int) -> Bits:
    """An independent source for each key."""
    return Bits(np.random.SeedSequence(list(f"{key}".encode())))


def uniform(source: Bits, n_rows: int) -> Floats:
    """Numbers from 0 up to, but not including, 1."""
    return np.multiply((source.random_raw(n_rows) >> np.uint64(11)).view(np.int64), 2.0**-53)


def stratified(source: Bits, n_samples: int, size: int) -> Floats:
    """Independent samples, end to end, each with one uniform number in every 1 / `size`."""
    shifted = shuffled(source, size) / size + uniform(source, n_samples)[:, None]
    return (shifted - (shifted >= 1)).ravel()


def shuffled(source: Bits, n_rows: int) -> NDArray[np.intp]:
    """The positions of the rows, in a random order."""
    return np.argsort(source.random_raw(n_rows), kind="stable")


def total(weights: Floats, axis: int = -1) -> Floats:
    """The sum along an axis, which is kept with a length of 1."""
    return np.cumsum(weights, axis=axis).take([-1], axis=axis)


def code_type(n_values: int) -> np.dtype[Any]:
    """The smallest type that holds a position among this many values."""
    return np.min_scalar_type(max(n_values - 1, 0))


def choose(source: Bits, weights: Floats, lines: NDArray[np.intp]) -> Codes:
    """For each entry of `lines`, a position drawn by the weights in that line of a 2-D table."""
    return quantiles(uniform(source, len(lines)), weights, lines)


def quantiles(chance: Floats, weights: Floats, lines: NDArray[np.intp]) -> Codes:
    """As `choose`, from given uniform numbers. Like numbers give like positions in like lines."""
    n_values = weights.shape[1]
    depth = (n_values - 1).bit_length()
    running = np.cumsum(weights, axis=1)
    bounds = np.ones((len(weights), 1 << depth))
    bounds[:, :n_values] = running / running[:, -1:]
    flat, found = bounds.ravel(), lines << depth
    for level in reversed(range(depth)):  # This is a binary search in all rows at once.
        step = 1 << level
        found += (flat[step - 1 :].take(found) <= chance) * step
    return (found & ((1 << depth) - 1)).astype(code_type(n_values))
