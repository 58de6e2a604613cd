"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairstream_eval.errors import InputError
from fairstream_eval.tables.database import literal, one_file
from fairstream_eval.tables.table import Record, TextTable, open_text
from fairstream_eval.traces.spelling import plain

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MOST_SEARCHED = 100_000  # lines, so that a misspelt column is refused quickly


class JsonLines(TextTable):
    def __init__(self, path: Path, wanted: Sequence[str]) -> None:
        """The columns are the keys, looked for until all of `wanted` are found, if any are."""
        self.path = path
        sought = set(map(plain, wanted))
        keys: set[str] = set()
        names: dict[str, str] = {}
        for line, row in self._objects():
            if not row.keys() <= keys:
                keys.update(row)
                for key, value in row.items():
                    if plain(key) in sought and isinstance(value, dict | list):
                        raise InputError(
                            f"line {line} has a list or object under {key!r}. JSON Lines has one"
                            " row on each line: in pandas, give orient='records' and lines=True."
                        )
                    names.setdefault(plain(key), key)
            if sought and (sought <= names.keys() or line > MOST_SEARCHED):
                break
        self.names = list(names.values())

    def _objects(self) -> Iterator[tuple[int, dict[str, Any]]]:
        decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode
        with open_text(self.path) as file:
            for line, text in enumerate(file, 1):
                if text.isspace():
                    continue
                try:
                    row = decode(text)
                except (ValueError, RecursionError) as error:
                    cause = getattr(error, "msg", "nested too deeply").removesuffix(" at")
                    raise InputError(f"line {line} is not a whole JSON object: {cause}.") from error
                if not isinstance(row, dict):
                    raise InputError(f"line {line} is not a JSON object. Put one on each line.")
                if row:
                    yield line, row

    def records(self) -> Iterator[Record]:
        positions = {plain(name): position for position, name in enumerate(self.names)}
        position_of = cache(lambda key: positions.get(plain(key)))
        for line, row in self._objects():
            cells = [""] * len(self.names)
            for key, value in row.items():
                if value is not None and (position := position_of(key)) is not None:
                    if cells[position]:
                        raise InputError(f"line {line} has the key {key!r} in two spellings.")
                    cells[position] = value if isinstance(value, str) else json.dumps(value)
            yield line, cells

    def scan(self) -> str:
        columns = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in self.names)
        aliases = ", ".join(f"c{position}" for position in range(len(self.names)))
        return (
            f"read_json({one_file(self.path)}, format = 'newline_delimited', records = true,"
            f" compression = 'uncompressed', columns = {{{columns}}}) AS log({aliases})"
        )

    def respells_keys(self, database: "DuckDBPyConnection") -> bool:
        """Whether some row has a key in another spelling, whose value `scan` would miss."""
        found = database.sql(
            "SELECT DISTINCT unnest(json_keys(json))"
            f" FROM read_ndjson_objects({one_file(self.path)}, compression = 'uncompressed')"
        )
        others = {plain(key) for (key,) in found.fetchall() if key not in self.names}
        return not others.isdisjoint(map(plain, self.names))
