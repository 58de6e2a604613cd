"""A table's columns as compact arrays, so that a long file never becomes one object a cell."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.tables.table import Cells, Table, find_columns, header_advice
from fairstream_eval.traces.columns import MISSING, Column, Place, require_few_values


class Gatherer(Protocol):
    """Takes in one column, a batch at a time."""

    heading: str

    def add(self, batch: Column) -> None:
        """Take in the next `batch`, whose values may be an Arrow array."""


class Values:
    """Gathers a column's raw values. If they should be `few`, a measurement is refused at once."""

    def __init__(self, heading: str, few: bool = False) -> None:
        self.heading, self.few = heading, few
        self._codes: defaultdict[object, int] = defaultdict(count().__next__)
        self._parts: list[NDArray[Any]] = [np.empty(0, np.int8)]

    def add(self, batch: Column) -> None:
        """Take in the next `batch` of rows."""
        values = _listed(batch.values)
        codes = [MISSING if v == "" or v != v else self._codes[v] for v in values]  # NaN != NaN
        self._parts.append(
            batch.translate(codes, MISSING, np.min_scalar_type(~len(self._codes)).type)
        )
        if self.few:
            require_few_values(replace(batch, values=list(self._codes)))

    def column(self, place: Place) -> Column:
        """All the rows, which messages find by `place`."""
        codes, self._parts = np.concatenate(self._parts), []
        return Column(title(self.heading), codes, list(self._codes), place, self.heading)


class Places:
    """Where each row that has been gathered stands in its file."""

    def __init__(self, *batches: tuple[str, range | NDArray[Any]]) -> None:
        self.batches = list(batches)  # each as how messages name a place, and its rows' numbers
        self.abrupt_ends: list[int] = []  # rows whose last value may be cut off
        self.notes: list[str] = []  # on the files, for a reader of the scores

    @property
    def n_rows(self) -> int:
        """How many rows have been gathered."""
        return sum(len(lines) for _, lines in self.batches)

    def __call__(self, row: int) -> str:
        for template, lines in self.batches:
            if row < len(lines):
                return template.replace("{}", str(lines[row]), 1)
            row -= len(lines)
        raise IndexError(row)


def title(heading: str) -> str:
    """What messages call the column with this `heading`."""
    return f"column {heading!r}"


def gather(table: Table, gatherers: Sequence[Gatherer], places: Places, within: str = "") -> None:
    """Read a table in one pass.

    Args:
        table: The rows.
        gatherers: Each takes in the column that it names. Repeated columns must be equal.
        places: Is told where the rows are.
        within: Words that tell this table's places from those of others.
    """
    found = [find_columns(gatherer.heading, table.names) for gatherer in gatherers]
    positions = sorted({position for own in found for position in own})
    for lines, columns in table.batches(positions):
        places.batches.append((table.place + within, lines))
        place = Places((table.place, lines))
        by_position = dict(zip(positions, columns, strict=True))
        for gatherer, own in zip(gatherers, found, strict=True):
            cells, *copies = (by_position[position] for position in own)
            if not all(_equal(cells, copy) for copy in copies):
                advice = header_advice(table.names) or " Rename all but one."
                raise InputError(
                    f"{len(own)} columns are named {gatherer.heading!r}, and differ.{advice}"
                )
            gatherer.add(Column(title(gatherer.heading), *cells, place))


def _equal(one: Cells, other: Cells) -> bool:
    """Values are coded in the order that they first occur, so equal columns have equal codes."""
    return np.array_equal(one[0], other[0]) and str(_listed(one[1])) == str(_listed(other[1]))


def _listed(values: Any) -> list[object]:
    return values if isinstance(values, list) else values.to_pylist()
