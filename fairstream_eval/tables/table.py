"""What a table file offers, whatever its format."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.traces.spelling import plain

Record = tuple[int, list[str]]  # a line number, and one cell for each column


class Table(ABC):
    path: Path
    names: list[str]

    @abstractmethod
    def scan(self) -> str | None:
        """SQL for the rows, as columns c0, c1 and so on, if DuckDB can read this file."""

    def title(self, position: int) -> str:
        """What messages call a column."""
        return f"column {self.names[position]!r}"

    def place(self, row: int) -> str:
        """Where a user finds the row with this 0-based index."""
        return f"row {row} (counting from 0)"

    def ends_abruptly(self) -> bool:
        """Whether the last value might be cut off, for all that the format can tell."""
        return False

    def position(self, name: str) -> int:
        matches = [i for i, own in enumerate(self.names) if own == name] or [
            i for i, own in enumerate(self.names) if plain(own) == plain(name)
        ]
        if not matches:
            raise InputError(f"{unknown('column', name, self.names)}{header_advice(self.names)}")
        if len(matches) > 1:
            advice = header_advice(self.names) or " Rename all but one."
            raise InputError(f"{len(matches)} columns are named {name!r}.{advice}")
        return matches[0]


class TextTable(Table):
    """`records` defines the content. `scan` is a short cut that only regular files can take."""

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Every row that is not empty. A malformed one is an error."""

    def place(self, row: int) -> str:
        line, _ = next(islice(self.records(), row, None))
        return f"line {line}"

    def ends_abruptly(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() not in b"\n\r\"'}"


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig")


def header_advice(names: Sequence[str]) -> str:
    """Numbers among the names are likely to be the first row."""
    numbers = any(name.isdigit() for name in names)
    return " If the file has no header, give the columns' names (--names)." * numbers


def ragged(line: int, cells: Sequence[str], names: Sequence[str]) -> InputError:
    cause = (
        f"It ends before column {names[len(cells)]!r}: is it cut off?"
        if len(cells) < len(names)
        else f"It goes on after column {names[-1]!r}: does a value need quotes?"
    )
    return InputError(f"line {line} should have {len(names)} values, not {len(cells)}. {cause}")
