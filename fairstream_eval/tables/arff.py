"""ARFF, the format of Weka and MOA. Every value is held to its attribute's declaration."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from fairstream_eval.errors import InputError, listing, prefixed
from fairstream_eval.tables.delimited import Delimited
from fairstream_eval.tables.table import Batch, Cells, Text
from fairstream_eval.traces.columns import NO_VALUE, alike, plain

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_UNCOMMENTED = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+")
# This matches any number of lines that are CSV already, and then one that is not.
_LINES = re.compile(r"""((?:(?=[^,\n]*+,)(?:[^'"%{\t\n]++|'[^'",\\\n]*+')*+\n)*+)(.*\n)?""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_FIELDS = {
    **{"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"},
    **{"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"},
    **dict.fromkeys("zZX", "%z"),
}


@dataclass(frozen=True)
class Attribute:
    """A column's declaration."""

    name: str
    numeric: bool = False
    values: tuple[str, ...] = ()  # of a nominal attribute, in their order
    date_format: str = ""  # as Java writes it

    def read(self, cell: str) -> object:
        """What the `cell` means under this declaration. A missing value is empty text."""
        cell = unquoted(cell.strip())
        try:
            if self.date_format and cell:
                return _date(cell, self.date_format)
            if self.numeric and cell:
                return str(int(cell) if cell.lstrip("+-").isdigit() else float(cell))
            if self.values and cell and cell not in self.values and not alike(cell, self.values):
                raise ValueError
        except ValueError as error:
            if plain(cell) in NO_VALUE:
                return ""
            declared = listing(self.values) or self.date_format or "numeric"
            fault = f"has {cell!r} for {self.name!r}, declared as {declared}."
            raise InputError(f"{fault} {error}" if type(error) is InputError else fault) from None
        return cell


def quoted(text: str) -> str:
    """The `text` of a name or value as ARFF spells it."""
    if re.fullmatch(r"[\w.<>=+-]+", text):
        return text
    for letter, character in {"\\": "\\", "'": "'", **_ESCAPES}.items():
        text = text.replace(character, "\\" + letter)
    return f"'{text}'"


def unquoted(cell: str) -> str:
    """The text that a `cell` spells, which is empty for a missing value."""
    if cell.startswith(("'", '"')):
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), cell[1:-1])
    return "" if cell == "?" else cell


def _date(cell: str, java_format: str) -> datetime:
    if "%z" in (time_format := _strptime_format(java_format)):
        cell = re.sub(r"\b(UTC|GMT)([+-][\d:]+)?", lambda zone: zone[2] or "+0000", cell)
        if re.search(r"\b([A-Z]{2,4}T|Time)\b", cell):
            raise InputError("A zone's name can mean several zones. Write an offset, as in +01:00.")
    return datetime.strptime(cell, time_format)


@lru_cache
def _strptime_format(java: str) -> str:
    def translate(match: re.Match[str]) -> str:
        if match[0].startswith("'"):
            return match[0][1:-1]
        if field := _JAVA_FIELDS.get(match[0][:4]) or _JAVA_FIELDS.get(match[1]):
            return field
        raise InputError(f"The field {match[0]!r} cannot be read. Write ISO dates.")

    return re.sub(r"'[^']*'|([a-zA-Z])\1*", translate, java)


class Arff(Delimited):
    """Dense or sparse rows under a header of attributes. Each line is read as a line of CSV."""

    def __init__(self, text: Text) -> None:
        self.attributes, skip = _header(text)
        super().__init__(text, ",", skip, [attribute.name for attribute in self.attributes])
        self._zeros = [quoted(one.values[0]) if one.values else "0" for one in self.attributes]

    def is_text(self, position: int) -> bool:
        return not self.attributes[position].numeric

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        attributes = [self.attributes[position] for position in positions]
        for lines, columns in super().batches(positions):
            pairs = zip(attributes, columns, strict=True)
            yield lines, [_declared(attribute, cells, lines) for attribute, cells in pairs]

    def _blocks(self) -> Iterator[str]:
        number = self.skip
        for block in super()._blocks():
            parts, as_csv = [], cache(self._as_csv)  # Logs repeat their lines.
            for simple, other in _LINES.findall(block):
                number += simple.count("\n") + bool(other)
                try:
                    parts += [simple, other and as_csv(other)]
                except InputError as error:
                    raise InputError(f"line {number} {error}") from error
            yield "".join(parts)

    def _as_csv(self, line: str) -> str:
        """The line's values, each still as ARFF spells it."""
        line = _uncommented(line)
        if re.search(r"[\s,}]\{[^{}]*\}$", line):
            raise InputError("ends with a row's weight. Put weights in a column, and name it.")
        cells = self._sparse_cells(line) if line.startswith("{") else _split(line)
        cells = ['"' + c.replace('"', '""') + '"' if '"' in c or "," in c else c for c in cells]
        return ",".join(cells) + "\n"

    def _sparse_cells(self, line: str) -> list[str]:
        cells = self._zeros.copy()
        try:
            for entry in filter(None, _split(line[1 : line.rindex("}")], separator=",")):
                position, value = entry.split(maxsplit=1)
                cells[range(len(cells)).index(int(position))] = value
        except ValueError as error:
            raise InputError("is not a sparse row such as {0 a, 2 b}.") from error
        return cells


def _header(text: Text) -> tuple[list[Attribute], int]:
    """The attributes, and how many lines come before the rows."""
    attributes: list[Attribute] = []
    for number, line in enumerate(map(str.strip, text.preview()), 1):
        if line.lower().startswith("@data") and attributes:
            return attributes, number
        if line.lower().startswith("@attribute"):
            with prefixed(f"line {number}"):
                attributes.append(_attribute(_uncommented(line)))
    raise InputError("an ARFF file needs @attribute lines and then a @data line.")


def _declared(attribute: Attribute, cells: Cells, lines: Any) -> Cells:
    codes, texts = cells
    values: list[object] = []
    try:
        for text in texts.to_pylist():
            values.append(attribute.read(text))
    except InputError as error:
        raise InputError(f"line {lines[(codes == len(values)).argmax()]} {error}") from error
    return codes, values


def _attribute(line: str) -> Attribute:
    if not (match := _ATTRIBUTE.match(line)):
        raise InputError("should give an attribute's name and type.")
    name, kind = unquoted(match[1]), match[2]
    if kind.startswith("{"):
        return Attribute(name, values=tuple(map(unquoted, _split(kind[1:].rpartition("}")[0]))))
    if kind.lower().startswith("date"):
        return Attribute(name, date_format=unquoted(kind[4:].strip()))
    return Attribute(name, numeric=kind.lower().startswith(("numeric", "real", "integer")))


def _uncommented(line: str) -> str:
    return _UNCOMMENTED.findall(line)[0].strip()


def _split(text: str, separator: str = "") -> list[str]:
    """Spaces separate values only where no comma or tab does, as some writers leave off quotes."""
    separator = separator or (r",\t" if re.search(r"[,\t]", re.sub(_QUOTED, "", text)) else " ")
    bare = rf"""(?![\s'"])[^{separator}]*"""
    index = r"(?:\d+\s+)?" if separator == "," else ""  # of a value in a sparse row
    cell = re.compile(rf"\s*({index}(?:{_QUOTED})|{bare})(?:\s*(,)|\s*$|([{separator}]|\s+\t))")
    cells, start = [], 0
    while match := cell.match(text, start):
        cells.append(match[1].rstrip())
        if not (match[2] or match[3]):
            return cells
        start = match.end()
    raise InputError("has a quote that is not closed properly.")
