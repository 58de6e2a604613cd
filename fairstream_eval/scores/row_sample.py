"""A stream's rows in bounded memory: all of them at first, and then stretches from all along it."""

from collections.abc import Hashable
from typing import NamedTuple, Self

SAMPLE_ROWS = 50_000  # that are read. Twice as many are kept, so that rows can be taken back.
_STRETCH_ROWS = 512
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and keep step with no cycle


class _Stretch(NamedTuple):
    rank: float  # it belongs to any sample that holds more than this share of the stream
    start: int
    rows: list[Hashable]


class RowSample:
    """Rows in their order, which shows the cycles and repeats that counts do not."""

    def __init__(self) -> None:
        self.n_rows = 0
        self._stretches: list[_Stretch] = []

    def append(self, row: Hashable) -> None:
        """Add the newest `row`."""
        if not self.n_rows % _STRETCH_ROWS:
            newest = _Stretch(_rank(self.n_rows), self.n_rows, [])
            self._stretches = [*self._within(2 * SAMPLE_ROWS), newest]
        if self._holds_newest():
            self._stretches[-1].rows.append(row)
        self.n_rows += 1

    def pop(self) -> None:
        """Take back the newest row."""
        if self._holds_newest():
            self._stretches[-1].rows.pop()
            if not self._stretches[-1].rows:
                self._stretches.pop()
        self.n_rows -= 1

    def extend(self, later: Self) -> None:
        """Add the rows of a `later` sample."""
        share = 2 * SAMPLE_ROWS / max(later.n_rows, 2 * SAMPLE_ROWS)
        self._stretches += [
            _Stretch(share * _rank(self.n_rows + k * _STRETCH_ROWS), self.n_rows + start, [*rows])
            for k, (_, start, rows) in enumerate(later._within(2 * SAMPLE_ROWS))
        ]
        self.n_rows += later.n_rows
        self._stretches = self._within(2 * SAMPLE_ROWS)

    def rows(self) -> list[Hashable]:
        """All rows up to SAMPLE_ROWS, and after that about so many."""
        return [row for stretch in self._within(SAMPLE_ROWS) for row in stretch.rows]

    def _within(self, n_rows: int) -> list[_Stretch]:
        return [stretch for stretch in self._stretches if stretch.rank * self.n_rows < n_rows]

    def _holds_newest(self) -> bool:
        _, start, rows = self._stretches[-1]
        return start + len(rows) == self.n_rows


def _rank(start: int) -> float:
    return start // _STRETCH_ROWS * _GOLDEN % 1
