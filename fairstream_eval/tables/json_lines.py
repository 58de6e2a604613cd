"""JSON Lines: one object on each line.

Arrow's reader is not used, since it refuses a key that holds 1 in one row and "NA" in another.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, prefixed
from fairstream_eval.tables.table import Batch, Cells
from fairstream_eval.tables.text import Text, TextFileTable
from fairstream_eval.traces.spelling import plain

MOST_SEARCHED = 100_000  # lines, so that a misspelt column is refused quickly
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


class JsonLines(TextFileTable):
    """The columns are the keys, looked for until all of `wanted` are found, if any are wanted."""

    def __init__(self, text: Text, wanted: Sequence[str]) -> None:
        self.text = text
        sought = set(map(plain, wanted))
        keys: set[str] = set()
        names: dict[str, str] = {}
        for number, line in enumerate(text.preview(), 1):
            with prefixed(f"line {number}"):
                [row] = _objects([line])
            for key in () if row.keys() <= keys else row:
                if plain(key) in sought and isinstance(row[key], dict | list):
                    raise InputError(
                        f"line {number} has a list or object under {key!r}. JSON Lines has one"
                        " row on each line: in pandas, give orient='records' and lines=True."
                    )
                keys.add(key)
                names.setdefault(plain(key), key)
            if sought and (sought <= names.keys() or number > MOST_SEARCHED):
                break
        self.names = list(names.values())

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        first, names = 1, [self.names[position] for position in positions]
        for block in self.text.blocks():
            codes, lines = _distinct(block.split("\n")[:-1])  # logs repeat their lines
            try:
                is_row, columns = _parse(lines, names)
            except InputError:
                for number, code in enumerate(codes, first):  # only to find the line at fault
                    with prefixed(f"line {number}"):
                        _parse([lines[code]], names)
                raise
            kept = np.flatnonzero(is_row[codes])
            if len(kept):
                rows = (np.cumsum(is_row) - 1)[codes[kept]]
                numbers = range(first, first + len(kept)) if is_row.all() else first + kept
                yield Batch(numbers, [(own[rows], values) for own, values in columns])
            first += len(codes)


def _parse(lines: list[str], names: list[str]) -> tuple[NDArray[np.bool_], list[Cells]]:
    """Which lines are rows, and those rows' cells."""
    objects = _objects(lines)
    rows = list(filter(None, objects))
    spellings: dict[str, list[str]] = {}
    for key in sorted(set().union(*rows)):
        spellings.setdefault(plain(key), []).append(key)
    columns = [_column(rows, *spellings.get(plain(name), [name])) for name in names]
    return np.fromiter(map(bool, objects), bool), columns


def _objects(lines: list[str]) -> list[dict[str, Any]]:
    try:
        # One call for all lines is three times as quick as one for each.
        objects = _DECODER.decode("[" + ",".join([line.strip() or "{}" for line in lines]) + "]")
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "nested too deeply").removesuffix(" at")
        raise InputError(f"is not a whole JSON object: {cause}.") from error
    if len(objects) != len(lines) or set(map(type, objects)) != {dict}:
        raise InputError("is not a JSON object. Put one on each line.")
    return objects


def _column(rows: list[dict[str, Any]], key: str, *others: str) -> Cells:
    """The cells under a key, which some rows may spell in other ways."""
    cells = [row.get(key) for row in rows]
    for other in others:
        if any(other in row for row, cell in zip(rows, cells, strict=True) if cell is not None):
            raise InputError(f"has the key {other!r} in two spellings.")
        cells = [row.get(other, cell) for row, cell in zip(rows, cells, strict=True)]
    return _distinct([cell if type(cell) is str else _as_text(cell) for cell in cells])


def _distinct(texts: list[str]) -> Cells:
    codes: defaultdict[str, int] = defaultdict(count().__next__)
    return np.fromiter(map(codes.__getitem__, texts), np.int32, len(texts)), list(codes)


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else json.dumps(value)
