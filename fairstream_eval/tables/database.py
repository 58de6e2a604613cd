"""DuckDB, kept from the network, the terminal and the user's folders."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@contextmanager
def connect() -> Iterator["DuckDBPyConnection"]:
    import duckdb

    with duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    ) as database:
        database.execute("SET enable_progress_bar = false")
        try:
            yield database
        except RuntimeError as error:  # how DuckDB reports Ctrl-C
            if isinstance(error.__cause__, KeyboardInterrupt):
                raise error.__cause__ from None
            raise


def literal(text: str) -> str:
    """Text as SQL. Bound parameters would do, but they make DuckDB import pandas."""
    return "'" + text.replace("'", "''") + "'"


def one_file(path: Path) -> str:
    """Arguments that make a reader take this file alone, and no columns from its folder's name."""
    return f"{literal(glob.escape(str(path.absolute())))}, hive_partitioning = false"


def csv_scan(path: Path, width: int, **options: str | int) -> str:
    """SQL that reads text columns with no guessing, and fails on any irregular row."""
    columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(width))
    settings = "".join(
        f", {name} = {literal(value) if isinstance(value, str) else value}"
        for name, value in options.items()
    )
    return (
        f"read_csv({one_file(path)}, columns = {{{columns}}}, auto_detect = false,"
        f" header = false, strict_mode = true, compression = 'none'{settings})"
    )


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
