"""A whole table as a typed DataFrame."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.tables.gathering import Places, Values
from fairstream_eval.tables.sources import Source
from fairstream_eval.tables.table import Table
from fairstream_eval.traces.columns import MISSING, Column
from fairstream_eval.traces.numbers import numbers
from fairstream_eval.traces.spelling import canonical, plain

if TYPE_CHECKING:
    import pandas as pd


def read_table(
    source: Source,
    names: Sequence[str] | None = None,
    encoding: str | None = None,
    keep: Sequence[str] = (),
) -> "pd.DataFrame":
    """Read a whole table, in columns of numbers, booleans, dates in UTC or raw text.

    An empty cell is missing. ARFF's nominal columns are text even where they look like numbers.
    A repeated column is kept once if its copies are equal, and otherwise they are numbered.

    Args:
        source: A CSV, TSV, Parquet, JSON Lines, ARFF or Excel file, or a pandas or polars frame.
        names: The columns of a CSV file without a header.
        encoding: That of a text file, if not UTF-8.
        keep: The names of columns to keep even if they are a pandas index.
    """
    import pandas as pd

    from fairstream_eval.tables.opening import open_table
    from fairstream_eval.tables.typed import TypedTable

    with open_table(source, names=names, encoding=encoding) as table:
        index = table.index if isinstance(table, TypedTable) else ()
        # A column without a name is an index that pandas or R wrote, or is empty.
        positions = [
            position
            for position, name in enumerate(table.names)
            if name.strip() and (name not in index or plain(name) in map(plain, keep))
        ]
        read = table.series if isinstance(table, TypedTable) else partial(_from_text, table)
        columns = list(map(pd.Series, read(positions))) if positions else []
        if not columns or not len(columns[0]):
            raise InputError("it has no rows.")
    copies: dict[str, list[pd.Series]] = {}
    for position, column in zip(positions, columns, strict=True):
        earlier = copies.setdefault(table.names[position].strip(), [])
        earlier += [] if any(map(column.equals, earlier)) else [column]
    return pd.DataFrame(
        {
            name if len(own) == 1 else f"{name} ({number})": column
            for name, own in copies.items()
            for number, column in enumerate(own, 1)
        }
    )


def _from_text(table: Table, positions: Sequence[int]) -> list[Any]:
    gatherers, places = [Values(table.names[position]) for position in positions], Places()
    for lines, columns in table.batches(positions):
        places.batches.append((table.place, lines))
        for gatherer, cells in zip(gatherers, columns, strict=True):
            gatherer.add(Column("", *cells))
    return [
        _typed(gatherer.column(places), table.is_text(position))
        for gatherer, position in zip(gatherers, positions, strict=True)
    ]


def _typed(column: Column, is_text: bool) -> Any:
    complete = MISSING not in column.codes
    if not is_text and len(column.values) < 20 and complete:
        words, classes = set(map(plain, column.values)), list(map(canonical, column.values))
        if words & {"true", "false"} and set(classes) <= {0, 1}:
            return np.array(classes, bool)[column.codes]
    if is_text or (found := numbers(column)) is None:
        return np.array([*column.values, None], dtype=object)[column.codes]
    return (found if complete else np.append(found, np.nan))[column.codes]
