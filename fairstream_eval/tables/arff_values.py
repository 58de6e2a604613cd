"""How ARFF spells a value, and what an attribute's declaration makes of it."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from fairstream_eval.errors import InputError, listing
from fairstream_eval.traces.spelling import NO_VALUE, alike, plain

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_FIELDS = {
    **{"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "E": "%a"},
    **{"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "Z": "%z", "X": "%z"},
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
                return datetime.strptime(cell, _strptime_format(self.date_format))
            if self.numeric and cell:
                return str(int(cell) if cell.lstrip("+-").isdigit() else float(cell))
            if self.values and cell and cell not in self.values and not alike(cell, self.values):
                raise ValueError
        except ValueError:
            if plain(cell) in NO_VALUE:
                return ""
            declared = listing(self.values) or self.date_format or "numeric"
            raise InputError(f"has {cell!r} for {self.name!r}, declared as {declared}.") from None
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


@lru_cache
def _strptime_format(java: str) -> str:
    def translate(match: re.Match[str]) -> str:
        if match[0].startswith("'"):
            return match[0][1:-1]
        return _JAVA_FIELDS.get(match[0]) or _JAVA_FIELDS.get(match[1], match[0])

    return re.sub(r"'[^']*'|([a-zA-Z])\1*", translate, java)
