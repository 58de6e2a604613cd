"""Writing a DataFrame as CSV, TSV, Parquet or ARFF."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from fairstream_eval.errors import unknown
from fairstream_eval.files import StrPath, replacing
from fairstream_eval.tables.arff_values import quoted
from fairstream_eval.traces.spelling import FORMULA_START

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".parquet", ".arff")
BATCH_ROWS = 50_000


def write_table(frame: "pd.DataFrame", path: StrPath, comment: str = "") -> None:
    """Write a table, whole or not at all.

    Args:
        frame: The table. Its index is not written.
        path: A name that ends in .csv, .tsv, .parquet or .arff, which chooses the format.
        comment: Text for the top of an ARFF file.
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
                file.writelines(_arff_header(frame, Path(path).stem, comment))
                file.writelines(_lines(frame, ",", quoted, missing="?"))
            else:
                separator = "," if suffix == ".csv" else "\t"
                file.write(delimited([frame.columns], separator))
                file.writelines(_lines(frame, separator, _cell, missing=""))


def delimited(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    """The `rows` as CSV with this `separator`, in which a spreadsheet runs no cell as a formula."""
    return "".join(separator.join(map(_cell, row)) + "\n" for row in rows)


def inert(value: object) -> str:
    """The `value` as text that a spreadsheet will not run as a formula. Reading undoes this."""
    text = str(value)
    number = re.fullmatch(r"[+-][\d.]+(e[+-]?\d+)?", text) or isinstance(value, float)
    return f"'{text}" if text.lstrip().startswith(FORMULA_START) and not number else text


def _cell(value: object) -> str:
    """Quoted wherever a spreadsheet might split it. The csv module misses a lone return."""
    text = "" if value is None else inert(value)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _is_number(column: "pd.Series") -> bool:
    return column.dtype.kind in "iuf"


def _lines(
    frame: "pd.DataFrame", separator: str, spell: Callable[[str], str], missing: str
) -> Iterator[str]:
    for start in range(0, len(frame), BATCH_ROWS):
        columns = []
        for _, column in frame.iloc[start : start + BATCH_ROWS].items():
            codes, values = column.factorize()
            texts = values.astype(str).tolist()
            cells = [*(texts if _is_number(column) else map(spell, texts)), missing]
            columns.append([cells[code] for code in codes.tolist()])
        yield from (separator.join(row) + "\n" for row in zip(*columns, strict=True))


def _arff_header(frame: "pd.DataFrame", relation: str, comment: str) -> Iterator[str]:
    yield from (f"% {line}\n" for line in comment.splitlines())
    yield f"@relation {quoted(relation)}\n\n"
    for name, column in frame.items():
        kind = "numeric"
        if not _is_number(column):
            values = column.astype("category").cat.categories.astype(str)
            kind = "{" + ",".join(map(quoted, values)) + "}"
        yield f"@attribute {quoted(str(name))} {kind}\n"
    yield "\n@data\n"
