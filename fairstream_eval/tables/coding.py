"""A table's columns as codes, so that a long file never becomes one Python string a cell."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, islice

import numpy as np

from fairstream_eval.columns import Column
from fairstream_eval.tables.table import TextTable

BATCH_ROWS = 500


def code_records(table: TextTable, positions: Sequence[int]) -> list[Column]:
    seen: list[defaultdict[str, int]] = [defaultdict(count().__next__) for _ in positions]
    codes = [array("i") for _ in positions]
    records = table.records()
    while batch := [cells for _, cells in islice(records, BATCH_ROWS)]:
        for position, known, column in zip(positions, seen, codes, strict=True):
            column.extend([known[cells[position]] for cells in batch])
    return [
        Column(f"column {table.names[position]!r}", np.asarray(column), list(known))
        for position, known, column in zip(positions, seen, codes, strict=True)
    ]
