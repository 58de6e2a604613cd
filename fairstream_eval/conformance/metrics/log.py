"""A log to try a metric on: how one is built, printed and made smaller."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tabulate import tabulate

SEGMENT, GROUP, LABEL, PREDICTION = range(4)
_NAMES = tuple(letter * length for length in (1, 2) for letter in ascii_lowercase)
MAX_GROUPS = len(_NAMES)
_ROWS_SHOWN = 16


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Rows with 0/1 labels and predictions, a group each, and change points between them."""

    rows: NDArray[np.int64]  # columns: SEGMENT, GROUP, LABEL, PREDICTION
    names: tuple[Any, ...] = _NAMES  # of the groups, by their number in `rows`

    @classmethod
    def from_counts(cls, counts: ArrayLike, shuffle: int = 0) -> "Log":
        """From counts by [segment,] group, label and prediction, shuffled within segments."""
        table = np.array(counts, ndmin=4)
        rows = np.repeat(np.argwhere(table), table[table > 0], axis=0).astype(np.int64)
        rows = rows[np.random.default_rng(shuffle).permutation(len(rows))]
        return cls(rows[np.argsort(rows[:, SEGMENT], kind="stable")])

    @property
    def y_true(self) -> NDArray[np.int64]:
        return self.rows[:, LABEL].copy()

    @property
    def y_pred(self) -> NDArray[np.int64]:
        return self.rows[:, PREDICTION].copy()

    @property
    def sensitive_features(self) -> NDArray[Any]:
        return np.array(self.names)[self.rows[:, GROUP]]

    @property
    def changepoints(self) -> list[int]:
        return (np.flatnonzero(np.diff(self.rows[:, SEGMENT])) + 1).tolist()

    def __len__(self) -> int:
        return len(self.rows)

    def counts(self) -> NDArray[np.int64]:
        """How many rows there are, by segment, group, label and prediction."""
        shape, cells = self._cells()
        return np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape)

    def with_rows(self, rows: NDArray[np.int64]) -> "Log":
        return replace(self, rows=rows)

    def unsegmented(self) -> "Log":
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
    return tabulate(columns, headers="keys", disable_numparse=True)
