"""The columns that the kernel detector watches, as points to measure distances between."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scores.metrics.counts import Floats
from fairstream_eval.traces.columns import MISSING, as_column

MAX_CATEGORIES = 500  # of one text column, and of distinct rows that are searched by counts


@dataclass(frozen=True)
class Signal:
    points: Floats  # distinct rows x coordinates
    codes: NDArray[Any]  # which point each row is

    @property
    def categorical(self) -> bool:
        whole = (self.points == self.points.round()).all(axis=0)
        few = all(len(set(column)) <= 16 for column in self.points[:MAX_CATEGORIES, ~whole].T)
        return few and len(self.points) <= MAX_CATEGORIES


def equidistant(count: int) -> Floats:
    """Points for unordered categories, each at distance 1 from every other."""
    return np.arange(count, dtype=float)[:, None] if count <= 2 else np.eye(count) / np.sqrt(2)


def combine(first: Signal, second: Signal) -> Signal:
    """Both signals side by side."""
    width, size = len(second.points), len(first.points) * len(second.points)
    if size <= 16:  # combinations that never occur cost less than finding them
        codes = first.codes.astype(np.uint8) * np.uint8(width) + second.codes.astype(np.uint8)
        pairs = np.arange(size)
    else:
        seen = as_column("signal", first.codes.astype(np.int64) * width + second.codes)
        codes, pairs = seen.codes, np.array(seen.values)
    return Signal(np.hstack([first.points[pairs // width], second.points[pairs % width]]), codes)


def as_signal(table: Any) -> Signal:
    """From one column or rows x columns. Numbers keep their distances; text is unordered."""
    if hasattr(table, "columns") and hasattr(table, "items"):
        columns = [(f"column {name!r}", column.to_numpy()) for name, column in table.items()]
    else:
        plain = isinstance(table, np.ndarray) and not np.ma.is_masked(table)
        array = np.asarray(table) if plain else np.array(_listed(table), dtype=object)
        if array.ndim not in (1, 2):
            raise InputError(f"the signal must be rows x columns, not of shape {array.shape}.")
        if array.ndim == 2 and array.shape[1] > max(array.shape[0], 16):
            raise InputError(f"the signal must be rows x columns. Is {array.shape} transposed?")
        by_column = array.T if array.ndim == 2 else [array]
        columns = [(f"column {index}", column) for index, column in enumerate(by_column)]
    if not columns or not len(columns[0][1]):
        raise InputError("the signal is empty.")
    signal, *others = (_one_column(f"{name} of the signal", data) for name, data in columns)
    for other in others:
        signal = combine(signal, other)
    return signal


def _listed(table: Any) -> Any:
    return table.tolist() if hasattr(table, "tolist") else table  # masked values become None


def _one_column(name: str, data: NDArray[Any]) -> Signal:
    if data.dtype.kind in "biuf":
        data = np.ascontiguousarray(data)
        ones = data == 1
        if (ones | (data == 0)).all():  # the usual case, at a tenth of the cost
            return Signal(equidistant(2), ones)
    column = as_column(name, data)
    if column.codes.min() == MISSING:
        raise InputError(f"{name} has a missing value in row {column.first_row(MISSING)}.")
    if all(isinstance(value, int | float) for value in column.values):
        points = np.array(column.values, dtype=float)[:, None]
        if np.isinf(points).any():
            row = column.first_row(int(np.isinf(points).argmax()))
            raise InputError(f"{name} has an infinite value in row {row}.")
        return Signal(points, column.codes)
    if len(column.values) > MAX_CATEGORIES:
        raise InputError(
            f"{name} has {len(column.values):,} categories, and the limit is {MAX_CATEGORIES}."
        )
    return Signal(equidistant(len(column.values)), column.codes)
