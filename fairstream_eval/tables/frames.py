"""A whole table as a typed DataFrame."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath
from fairstream_eval.tables.arff import Arff
from fairstream_eval.tables.coding import code_records
from fairstream_eval.tables.opening import local_file, open_table
from fairstream_eval.tables.parquet import Parquet
from fairstream_eval.tables.table import Table, TextTable
from fairstream_eval.traces.columns import Column, as_column
from fairstream_eval.traces.spelling import NO_VALUE, canonical, tidy

if TYPE_CHECKING:
    import pandas as pd

_AS_TEXT = ("varchar", "blob", "list", "array", "struct", "map")


def read_table(path: StrPath, names: Sequence[str] | None = None) -> "pd.DataFrame":
    """Read a CSV, TSV, Parquet, JSON Lines or ARFF file. `names` are for one without a header.

    A column holds numbers, booleans or trimmed text, and an empty cell is missing. ARFF's
    nominal columns are text even where their values look like numbers.
    """
    import pandas as pd

    with local_file(path) as file:
        table = open_table(file, names)
        # A column without a name is an index that pandas or R wrote, or is empty.
        positions = [table.position(name) for name in table.names if name.strip()]
        columns = _read_columns(table, positions)
        if not columns or not len(columns[0]):
            raise InputError("it has no rows.")
    headings = [table.names[position].strip() for position in positions]
    return pd.DataFrame(dict(zip(headings, columns, strict=True)))


def _read_columns(table: Table, positions: list[int]) -> list[Any]:
    if isinstance(table, TextTable):
        return [
            _text(tidy(column))
            if isinstance(table, Arff) and table.textual[position]
            else _typed(column)
            for position, column in zip(positions, code_records(table, positions), strict=True)
        ]
    assert isinstance(table, Parquet)
    with table.database() as database:
        types = database.sql(f"FROM {table.scan()}").types
        # Lists, records and bytes become text, as they do in JSON Lines.
        textual = {p for p in positions if types[p].id in _AS_TEXT}
        cells = ", ".join(f"c{p}{'::VARCHAR' * (p in textual)} AS c{p}" for p in positions)
        frame = database.sql(f"SELECT {cells} FROM {table.scan()}").df()
        return [
            _text(tidy(as_column(table.title(p), frame[f"c{p}"])))
            if p in textual
            else frame[f"c{p}"]
            for p in positions
        ]


def _text(column: Column) -> NDArray[np.object_]:
    return np.array([*column.values, None], dtype=object)[column.codes]


def _typed(column: Column) -> NDArray[Any]:
    texts = [normalize("NFKC", str(value)).strip().lower() for value in column.values]
    if {"true", "false"} & set(texts) and set(map(canonical, texts)) <= {0, 1}:
        return np.array([canonical(text) == 1 for text in texts])[column.codes]
    texts = ["" if text in NO_VALUE else text.replace("\N{MINUS SIGN}", "-") for text in texts]
    numbers = _numbers(texts, point=".")
    commas = [code for code, text in enumerate(texts) if "," in text]
    if commas and (european := _numbers(texts, point=",")) is not None:
        if numbers is not None:
            raise InputError(
                f"{column.name} has {column.values[commas[0]]!r} in"
                f" {column.place(column.first_row(commas[0]))}, where the comma may mark thousands"
                " or decimals. Save the numbers with a decimal point and no thousands mark."
            )
        numbers = european
    return _text(tidy(column)) if numbers is None else numbers[column.codes]


def _numbers(texts: list[str], point: str) -> NDArray[Any] | None:
    """The texts as numbers with this decimal mark, if all that are not empty can be read so."""
    thousands = r"[,'\s]" if point == "." else r"[.'\s]"
    # A leading zero marks a code, such as the region 01, and not a number.
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+"
    digits = rf"(?:{whole})(?:[{point}]\d*)?|[{point}]\d+"
    number = re.compile(rf"[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)")
    if not any(texts) or not all(number.fullmatch(text) for text in texts if text):
        return None
    marks = re.compile(thousands)
    texts = [marks.sub("", text).replace(point, ".") for text in texts]
    if all(text.lstrip("+-").isdigit() and len(text) < 19 for text in texts):
        return np.array([int(text) for text in texts], dtype=np.int64)
    return np.array([float(text or "nan") for text in texts])
