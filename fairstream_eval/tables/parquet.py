"""Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fairstream_eval.errors import InputError
from fairstream_eval.tables.database import connect, first_line, one_file
from fairstream_eval.tables.table import Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Parquet(Table):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self.database() as database:
            self.names = database.sql(f"FROM read_parquet({one_file(path)})").columns

    @contextmanager
    def database(self) -> Iterator["DuckDBPyConnection"]:
        import duckdb

        try:
            with connect() as database:
                yield database
        except duckdb.Error as error:
            raise InputError(f"it is damaged, or is not Parquet. {first_line(error)}") from error

    def scan(self) -> str:
        aliases = ", ".join(f"c{position}" for position in range(len(self.names)))
        return f"read_parquet({one_file(self.path)}) AS log({aliases})"
