"""JSON Lines: one object on each line.

Arrow's reader is not used, since it refuses a key that holds 1 in one row and "NA" in another.
"""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from fairstream_eval.errors import InputError
from fairstream_eval.tables.text import LineTable, Text
from fairstream_eval.traces.spelling import plain

MOST_SEARCHED = 100_000  # lines, so that a misspelt column is refused quickly
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


class JsonLines(LineTable):
    """The columns are the keys, looked for until all of `wanted` are found, if any are wanted."""

    def __init__(self, text: Text, wanted: Sequence[str]) -> None:
        self.text = text
        sought = set(map(plain, wanted))
        keys: set[str] = set()
        names: dict[str, str] = {}
        for number, line in enumerate(text.preview(), 1):
            try:
                row = _object(line)
            except InputError as error:
                raise InputError(f"line {number} {error}") from error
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

    def parser(self, positions: Sequence[int]) -> Callable[[str], Sequence[object] | None]:
        @lru_cache
        def spelt_in(keys: tuple[str, ...]) -> list[str]:
            """The wanted names, as a row with these keys spells them."""
            found = []
            for name in (self.names[position] for position in positions):
                spellings = [key for key in keys if plain(key) == plain(name)] or [name]
                if len(spellings) > 1:
                    raise InputError(f"has the key {spellings[1]!r} in two spellings.")
                found.append(spellings[0])
            return found

        def parse(line: str) -> list[str] | None:
            if not (row := _object(line)):
                return None
            cells = map(row.get, spelt_in(tuple(row)))
            return [cell if type(cell) is str else _as_text(cell) for cell in cells]

        return parse


def _object(line: str) -> dict[str, Any]:
    if not (line := line.strip()):
        return {}
    try:
        row, end = _DECODER.raw_decode(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "nested too deeply").removesuffix(" at")
        raise InputError(f"is not a whole JSON object: {cause}.") from error
    if not isinstance(row, dict) or end < len(line):
        raise InputError("is not a JSON object. Put one on each line.")
    return row


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else json.dumps(value)
