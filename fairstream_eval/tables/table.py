"""What a table offers, whatever its format: headings, and raw cells in batches of rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.traces.spelling import plain

# A column's distinct values, in an Arrow array or a list, after each row's position among them.
Cells = tuple[NDArray[Any], Any]


class Batch(NamedTuple):
    """Some consecutive rows of a table."""

    lines: range | NDArray[Any]  # where each row stands in its file
    columns: list[Cells]


class Table(ABC):
    """A table that is read once, from start to end, so that it may be a pipe or still growing."""

    names: list[str]
    place = "line {}"  # how messages name an entry of Batch.lines

    @abstractmethod
    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        """The columns at `positions` in every row that is not empty. A faulty row is an error."""

    @property
    def ends_abruptly(self) -> bool:
        """Whether the last value may be cut off. It is known once the table is read."""
        return False

    def is_text(self, position: int) -> bool:
        """Whether the table declares that the column at `position` holds no numbers."""
        return False


class NoRows(Table):
    """An empty file, such as a day's log before its first line. It lacks none of the `names`."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        return iter(())


def find_columns(name: object, names: Sequence[str]) -> list[int]:
    """Where the columns with this `name` are among the `names`, or else those spelt like it."""
    for spell in (str, plain):
        if found := [i for i, own in enumerate(names) if spell(own) == spell(name)]:
            return found
    raise InputError(f"{unknown('column', name, names)}{header_advice(names)}")


def header_advice(names: Sequence[str]) -> str:
    """A sentence for the user if some of the `names` are numbers, as in a row of values."""
    numbers = any(name.partition(" (")[0].isdigit() for name in names)
    return " If the file has no header, give the columns' names (--names)." * numbers


def wrong_width(n_values: int, names: Sequence[str]) -> str:
    """What is wrong with a line that has `n_values` for the columns with these `names`."""
    cause = (
        f"It ends before column {names[n_values]!r}: is it cut off?"
        if n_values < len(names)
        else f"It goes on after column {names[-1]!r}: does a value need quotes?"
    )
    return f"should have {len(names)} values, not {n_values}. {cause}"
