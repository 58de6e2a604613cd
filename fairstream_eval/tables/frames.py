"""Whole tables as DataFrames: reading any format, and writing CSV, TSV, Parquet or ARFF.

The readers are imported on use, so that writing a report loads neither pandas nor Arrow.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.files import StrPath, replacing
from fairstream_eval.tables.sources import Source
from fairstream_eval.traces.columns import FORMULA_START, MISSING, Column, canonical, plain
from fairstream_eval.traces.numbers import numbers

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".parquet", ".arff")
BATCH_ROWS = 50_000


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

    Returns:
        The rows, with an index from 0.

    Raises:
        InputError: The file cannot be read, has no rows, or has a faulty row.
    """
    import pandas as pd

    from fairstream_eval.tables.reading import Places, Values, open_table
    from fairstream_eval.tables.typed import TypedTable

    with open_table(source, names=names, encoding=encoding) as table:
        index = table.index if isinstance(table, TypedTable) else ()
        # A column without a name is an index that pandas or R wrote, or is empty.
        positions = [
            position
            for position, name in enumerate(table.names)
            if name.strip() and (name not in index or plain(name) in map(plain, keep))
        ]
        if positions and isinstance(table, TypedTable):
            columns = table.series(positions)
        else:
            raw, places = {at: Values(table.names[at]) for at in positions}, Places()
            for lines, batch in table.batches(positions) if positions else ():
                places.batches.append((table.place, lines))
                for gatherer, cells in zip(raw.values(), batch, strict=True):
                    gatherer.add(Column("", *cells))
            columns = [pd.Series(_typed(raw[at].column(places), table.is_text(at))) for at in raw]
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


def _typed(column: Column, is_text: bool) -> Any:
    complete = MISSING not in column.codes
    if not is_text and len(column.values) < 20 and complete:
        words, classes = set(map(plain, column.values)), list(map(canonical, column.values))
        if words & {"true", "false"} and set(classes) <= {0, 1}:
            return np.array(classes, bool)[column.codes]
    if is_text or (found := numbers(column)) is None:
        return np.array([*column.values, None], dtype=object)[column.codes]
    return (found if complete else np.append(found, np.nan))[column.codes]


def write_table(frame: "pd.DataFrame", path: StrPath, comment: str = "") -> None:
    """Write a table, whole or not at all.

    Args:
        frame: The table. Its index is not written.
        path: A name that ends in .csv, .tsv, .parquet or .arff, which chooses the format.
        comment: Text for the top of an ARFF file.

    Raises:
        InputError: The extension is unknown, or the file cannot be written.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise unknown("file extension", suffix, SUFFIXES)
    with replacing(path) as draft:
        if suffix == ".parquet":
            frame.rename(columns=str).to_parquet(draft, index=False)
            return
        with draft.open("w", encoding="utf-8", newline="") as file:
            if suffix == ".arff":
                file.writelines(_arff_lines(frame, Path(path).stem, comment))
            else:
                separator = "," if suffix == ".csv" else "\t"
                file.write(delimited([frame.columns], separator))
                file.writelines(_lines(frame, separator, _cell, missing=""))


def delimited(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    """The `rows` as CSV with this `separator`, in which a spreadsheet runs no cell as a formula."""
    return "".join(separator.join(map(_cell, row)) + "\n" for row in rows)


def _inert(value: object) -> str:
    """The `value` as text that a spreadsheet will not run as a formula. Reading undoes this."""
    text = str(value)
    number = re.fullmatch(r"[+-][\d.]+(e[+-]?\d+)?", text) or isinstance(value, float)
    return f"'{text}" if text.lstrip().startswith(FORMULA_START) and not number else text


def _cell(value: object) -> str:
    """Quoted wherever a spreadsheet might split it. The csv module misses a lone return."""
    text = "" if value is None else _inert(value)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _lines(
    frame: "pd.DataFrame", separator: str, spell: Callable[[str], str], missing: str
) -> Iterator[str]:
    for start in range(0, len(frame), BATCH_ROWS):
        columns = []
        for _, column in frame.iloc[start : start + BATCH_ROWS].items():
            codes, values = column.factorize()
            texts = values.astype(str).tolist()
            cells = [*(texts if column.dtype.kind in "iuf" else map(spell, texts)), missing]
            columns.append([cells[code] for code in codes.tolist()])
        yield from (separator.join(row) + "\n" for row in zip(*columns, strict=True))


def _arff_lines(frame: "pd.DataFrame", relation: str, comment: str) -> Iterator[str]:
    from fairstream_eval.tables.arff import quoted

    yield from (f"% {line}\n" for line in comment.splitlines())
    yield f"@relation {quoted(relation)}\n\n"
    for name, column in frame.items():
        kind = "numeric"
        if column.dtype.kind not in "iuf":
            values = column.astype("category").cat.categories.astype(str)
            kind = "{" + ",".join(map(quoted, values)) + "}"
        yield f"@attribute {quoted(str(name))} {kind}\n"
    yield "\n@data\n"
    yield from _lines(frame, ",", quoted, missing="?")
