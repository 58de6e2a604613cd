"""ARFF, the format of Weka and MOA."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from fairstream_eval.errors import InputError
from fairstream_eval.tables.database import csv_scan
from fairstream_eval.tables.table import Record, TextTable, open_text, ragged

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"""\s*((?:\d+\s+)?(?:{_QUOTED})|(?![\s'"])[^,%]*)\s*(,|%.*|$)""")
_SPECIAL = re.compile(r"""['"%{?]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class Arff(TextTable):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.names = []
        self.textual: list[bool] = []  # whether each column is declared to hold no numbers
        self._omitted: list[str] = []  # what a sparse row means by leaving each column out
        with open_text(path) as file:
            for line, text in enumerate(map(str.strip, file), 1):
                if text.lower().startswith("@data") and self.names:
                    self.skip = line
                    return
                if text.lower().startswith("@attribute"):
                    self._declare(line, text)
        raise InputError("an ARFF file needs @attribute lines and then a @data line.")

    def _declare(self, line: int, text: str) -> None:
        if not (match := _ATTRIBUTE.match(text)):
            raise InputError(f"line {line} should give an attribute's name and type.")
        name, kind = match.groups()
        self.names.append(_unquoted(name))
        self.textual.append(not kind.lower().startswith(("numeric", "real", "integer")))
        nominal = kind.startswith("{")
        first = _split(line, kind[1:].rpartition("}")[0])[0] if nominal else "0"
        self._omitted.append(_unquoted(first))

    def records(self) -> Iterator[Record]:
        width = len(self.names)
        with open_text(self.path) as file:
            for line, text in islice(enumerate(map(str.strip, file), 1), self.skip, None):
                if not text or text[0] == "%":
                    continue
                if text[0] == "{":
                    cells = self._sparse(line, text)
                elif _SPECIAL.search(text):
                    cells = [_unquoted(cell) for cell in _split(line, text)]
                else:
                    cells = text.split(",")
                if len(cells) == width + 1 and not cells[-1]:  # MOA ends each row with a comma
                    cells.pop()
                if len(cells) != width:
                    raise ragged(line, cells, self.names)
                yield line, cells

    def _sparse(self, line: int, text: str) -> list[str]:
        cells = self._omitted.copy()
        try:
            for entry in filter(None, _split(line, text[1 : text.rindex("}")])):
                position, value = entry.split(maxsplit=1)
                cells[range(len(cells)).index(int(position))] = _unquoted(value)
        except ValueError as error:
            raise InputError(f"line {line} is not a sparse row such as {{0 a, 2 b}}.") from error
        return cells

    def scan(self) -> str | None:
        with open_text(self.path) as file:
            next(islice(file, self.skip - 1, None))
            for block in iter(partial(file.read, 2**20), ""):
                if any(mark in block for mark in ('"', "%", "{", "\\", " ?", "? ", "\t")):
                    return None
        return csv_scan(
            self.path,
            len(self.names),
            delim=",",
            quote="'",
            skip=self.skip,
            nullstr="?",
            allow_quoted_nulls=False,
        )


def quoted(text: str) -> str:
    """A name or value as ARFF spells it."""
    if re.fullmatch(r"[\w.<>=+-]+", text):
        return text
    for letter, character in {"\\": "\\", "'": "'", **_ESCAPES}.items():
        text = text.replace(character, "\\" + letter)
    return f"'{text}'"


def _unquoted(cell: str) -> str:
    if cell.startswith(("'", '"')):
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), cell[1:-1])
    return "" if cell == "?" else cell


def _split(line: int, text: str) -> list[str]:
    cells, start = [], 0
    while match := _CELL.match(text, start):
        cells.append(match[1].rstrip())
        if match[2] != ",":
            return cells
        start = match.end()
    raise InputError(f"line {line} has a quote that is not closed properly.")
