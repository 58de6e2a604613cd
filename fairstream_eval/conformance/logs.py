"""The logs that a metric is tried on: how they are built, drawn, printed and made smaller."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from string import ascii_lowercase
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairstream_eval.text_table import TextTable

SEGMENT, GROUP, LABEL, PREDICTION = range(4)
_NAMES = tuple(letter * length for length in (1, 2) for letter in ascii_lowercase)
MAX_GROUPS = len(_NAMES)
_ROWS_SHOWN = 16
# Gives a whole number between two bounds, both included. The laws draw from a seeded generator and
# the strategies from hypothesis, so that each kind of random log is written once.
Draw = Callable[[int, int], int]


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Rows with 0/1 labels and predictions, a group each, and change points between them.

    Attributes:
        rows: For each row, the numbers of its segment and its group, its label and its prediction.
        names: The groups' names, by their number.
    """

    rows: NDArray[np.int64]
    names: tuple[Any, ...] = _NAMES

    @classmethod
    def from_counts(cls, counts: ArrayLike, shuffle: int = 0) -> "Log":
        """From counts by [segment,] group, label and prediction, shuffled within segments."""
        table = np.array(counts, ndmin=4)
        rows = np.repeat(np.argwhere(table), table[table > 0], axis=0).astype(np.int64)
        rows = rows[np.random.default_rng(shuffle).permutation(len(rows))]
        return cls(rows[np.argsort(rows[:, SEGMENT], kind="stable")])

    @property
    def y_true(self) -> NDArray[np.int64]:
        """Each row's label."""
        return self.rows[:, LABEL].copy()

    @property
    def y_pred(self) -> NDArray[np.int64]:
        """Each row's prediction."""
        return self.rows[:, PREDICTION].copy()

    @property
    def sensitive_features(self) -> NDArray[Any]:
        """Each row's group."""
        return np.array(self.names)[self.rows[:, GROUP]]

    @property
    def changepoints(self) -> list[int]:
        """The first row of each new segment."""
        return (np.flatnonzero(np.diff(self.rows[:, SEGMENT])) + 1).tolist()

    def __len__(self) -> int:
        return len(self.rows)

    def counts(self) -> NDArray[np.int64]:
        """How many rows there are, by segment, group, label and prediction."""
        shape, cells = self._cells()
        return np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape)

    def with_rows(self, rows: NDArray[np.int64]) -> "Log":
        """A log of these rows, whose groups have the same names."""
        return replace(self, rows=rows)

    def unsegmented(self) -> "Log":
        """The same rows, without change points."""
        return self.with_rows(self.rows * np.array([0, 1, 1, 1]))

    def __repr__(self) -> str:
        if not len(self):
            return "(no rows)"
        counts = self.counts()
        whole = len(self) <= _ROWS_SHOWN
        rows = self.rows if whole else np.argwhere(counts)
        columns: dict[str, Any] = {
            "segment": np.unique(rows[:, SEGMENT], return_inverse=True)[1],
            "group": [self.names[group] for group in rows[:, GROUP]],
            "y_true": rows[:, LABEL],
            "y_pred": rows[:, PREDICTION],
        }
        if not self.changepoints:
            del columns["segment"]
        return table(columns if whole else {**columns, "rows": counts[counts > 0]})

    def _cells(self) -> tuple[tuple[int, ...], NDArray[np.intp]]:
        shape = (*(self.rows[:, [SEGMENT, GROUP]].max(axis=0, initial=0) + 1).tolist(), 2, 2)
        return shape, np.asarray(np.ravel_multi_index(tuple(self.rows.T), shape))

    def smaller(self) -> Iterator["Log"]:
        """Logs with some of the rows left out, the boldest cuts first."""
        _, cells = self._cells()
        sizes = np.bincount(cells)
        rank = np.empty_like(cells)  # of each row among its equals
        rank[np.argsort(cells, kind="stable")] = np.arange(len(cells))
        rank -= (np.cumsum(sizes) - sizes)[cells]

        def cuts() -> Iterator[NDArray[np.bool_]]:
            yield from (
                rank % step > 0 for step in (1_000, 30, 2) if sizes.max(initial=0) > step / 2
            )
            for column in self.rows[:, [SEGMENT, GROUP]].T:
                yield from (column == value for value in np.unique(column))
            for share in (1, 2, 8):
                for cell in np.flatnonzero(sizes >= share):
                    yield (cells == cell) & (rank < sizes[cell] // share)

        return (self.with_rows(self.rows[~cut]) for cut in cuts() if 0 < cut.sum() < len(self))


def table(columns: dict[str, Any]) -> str:
    """Named columns as plain text."""
    rows = zip_longest(*(map(str, column) for column in columns.values()), fillvalue="")
    return "\n".join(TextTable.of(columns, rows).lines())


def random_log(
    draw: Draw,
    min_groups: int = 2,
    max_groups: int = 4,
    min_segments: int = 1,
    max_segments: int = 1,
    min_count: int = 0,
    max_count: int = 3,
) -> Log:
    """A log in which every group occurs. `strategies.logs` describes the bounds."""
    shape = draw(min_segments, max_segments), draw(min_groups, max_groups), 2, 2
    counts = _random_counts(draw, shape, min_count, max_count)
    counts[0, counts.sum(axis=(0, 2, 3)) == 0, 1, 1] = 1
    return Log.from_counts(counts, draw(0, 255))


def cancelling_stream(draw: Draw, max_count: int = 5) -> Log:
    """Two halves in which two groups trade places."""
    half = _random_counts(draw, (2, 2, 2), 1, max_count)
    # One group's counts with more rows accepted, so that every rate differs.
    half[1] = half[0] + [0, 1] * half[1]
    return Log.from_counts([half, half[::-1]], draw(0, 255))


def shifting_stream(draw: Draw, max_count: int = 4) -> Log:
    """Two halves without a gap, between which the rates and the groups' shares both move."""
    low = _random_counts(draw, (2, 2), 1, max_count)
    high, majority = low + np.array([0, draw(1, max_count)]), draw(2, 5)
    return Log.from_counts([[majority * low, low], [high, majority * high]], draw(0, 255))


def _random_counts(draw: Draw, shape: tuple[int, ...], least: int, most: int) -> NDArray[Any]:
    return np.reshape([draw(least, most) for _ in np.ndindex(shape)], shape)
