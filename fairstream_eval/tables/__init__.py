"""Reading and writing tables: CSV, TSV, Parquet, JSON Lines, ARFF and Excel."""

from fairstream_eval.tables.frames import read_table, write_table

__all__ = ["read_table", "write_table"]
