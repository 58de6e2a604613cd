"""Writing a DataFrame as CSV, TSV, Parquet or ARFF."""

from pathlib import Path
from typing import TYPE_CHECKING

from fairstream_eval.errors import unknown
from fairstream_eval.files import StrPath, replacing
from fairstream_eval.tables.arff import quoted
from fairstream_eval.tables.database import connect, first_line, literal
from fairstream_eval.traces.spelling import FORMULA_START

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".parquet", ".arff")
BATCH_ROWS = 50_000


def write_table(frame: "pd.DataFrame", path: StrPath, comment: str = "") -> None:
    """Write all or nothing, in the format that the extension names. ARFF keeps the comment."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise unknown("file extension", suffix, SUFFIXES)
    with replacing(path) as draft:
        if suffix == ".parquet":
            _write_parquet(frame, draft)
        elif suffix == ".arff":
            _write_arff(frame, draft, Path(path).stem, comment)
        else:
            _write_delimited(frame, draft, "," if suffix == ".csv" else "\t")


def _is_number(column: "pd.Series") -> bool:
    return column.dtype.kind in "iuf"


def _write_parquet(frame: "pd.DataFrame", path: Path) -> None:
    import duckdb

    try:
        with connect() as database:
            database.register("frame", frame)
            target = literal(str(path))
            database.execute(f"COPY frame TO {target} (FORMAT parquet, USE_TMP_FILE false)")
    except duckdb.IOException as error:
        raise OSError(first_line(error)) from error


def _write_delimited(frame: "pd.DataFrame", path: Path, separator: str) -> None:
    safe = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype.kind == "O":
            safe[name] = column.astype("category").map(inert, na_action="ignore")
    header = [inert(name) for name in frame.columns]
    safe.to_csv(path, sep=separator, header=header, index=False, lineterminator="\n")


def inert(value: object) -> str:
    """Text that a spreadsheet will not run as a formula. Our readers undo this."""
    text = str(value)
    number = text[1:].replace(".", "", 1).isdigit() and text[0] in "+-"
    return f"'{text}" if text.startswith(FORMULA_START) and not number else text


def _write_arff(frame: "pd.DataFrame", path: Path, relation: str, comment: str) -> None:
    columns = []
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"% {line}\n" for line in comment.splitlines())
        file.write(f"@relation {quoted(relation)}\n\n")
        for name, column in frame.items():
            kind = "numeric"
            if not _is_number(column):
                column = column.astype("category")
                values = [quoted(str(value)) for value in column.cat.categories]
                column = column.cat.rename_categories(values)
                kind = "{" + ",".join(values) + "}"
            file.write(f"@attribute {quoted(str(name))} {kind}\n")
            columns.append(column)
        file.write("\n@data\n")
        for start in range(0, len(frame), BATCH_ROWS):
            parts = (column.iloc[start : start + BATCH_ROWS] for column in columns)
            cells = [map(str, part.astype(object).where(part.notna(), "?")) for part in parts]
            file.writelines(",".join(row) + "\n" for row in zip(*cells, strict=True))
