"""Reading what a scenario's `data` names: files, frames and river's data sets."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairstream_eval.errors import InputError, listing, prefixed
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import limits
from fairstream_eval.tables import read_table
from fairstream_eval.tables.sources import is_frame

if TYPE_CHECKING:
    import pandas as pd

PAIR_TARGET = "y"  # the label's column in a data set of pairs, unless the scenario names another


@dataclass(frozen=True, eq=False)
class DataSource:
    """One table, with typed columns and its text as it was written."""

    title: str  # what messages call it
    frame: "pd.DataFrame"
    in_memory: bool


def is_pairs(data: object) -> bool:
    """Whether this gives `(x, y)` pairs, as a river data set does."""
    if isinstance(data, list | tuple):
        return bool(data) and _is_pair(data[0])
    other = isinstance(data, str | bytes | Mapping) or is_frame(data) or hasattr(data, "shape")
    return isinstance(data, Iterable) and not other


def frame_of_pairs(pairs: Any, target: str) -> "pd.DataFrame":
    """A table with a column for each key of `x`, and one named `target` for `y`."""
    import pandas as pd

    advice = "Take its first rows, as in dataset.take(50_000)."
    if (size := getattr(pairs, "n_samples", 0)) is None:
        raise InputError(f"this data set has no end. {advice}")
    limits.check(size, "rows of a data set", limits.PAIRS, advice)
    rows = []
    for pair in islice(pairs, limits.PAIRS + 1):
        if not _is_pair(pair):
            raise d.expected("pairs of a dict and a label", pair)
        if target in pair[0]:
            raise InputError(f"{target!r} is a feature. Give the label another name as 'target'.")
        rows.append({**pair[0], target: pair[1]})
    limits.check(len(rows), "or more rows of a data set", limits.PAIRS, advice)
    return pd.DataFrame(rows)


def read_sources(
    sources: Sequence[Any], names: object = None, encoding: object = None, named: Sequence[str] = ()
) -> list[DataSource]:
    """Paths and frames, as tables whose columns all have the headings of the first.

    Args:
        sources: The paths and frames.
        names: The headings of files that have no header.
        encoding: The encoding of text files, if it is not UTF-8.
        named: Columns that the user has named, and that are kept even if they are a pandas index.
    """
    with d.at("names"):
        header = None if names is None else [d.text(name) for name in d.items(names)]
    with d.at("encoding"):
        codec = None if encoding is None else d.text(encoding)
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    size = sum(path.stat().st_size for path in paths if path.is_file())
    limits.check(size, "bytes of data", limits.DATA_BYTES)
    tables: list[DataSource] = []
    for source in sources:
        in_memory = is_frame(source)
        frame = read_table(source, header, codec, named)
        title = "the data" if in_memory else str(source)
        with prefixed(f"{title}:"):
            limits.check(len(frame), "rows", limits.ROWS)
            limits.check(frame.shape[1], "columns", limits.COLUMNS)
            if tables:
                frame = _headed_like(tables[0], frame)
        tables.append(DataSource(title, frame, in_memory))
    return tables


def _is_pair(row: object) -> bool:
    return isinstance(row, tuple | list) and len(row) == 2 and isinstance(row[0], Mapping)


def _headed_like(first: DataSource, frame: "pd.DataFrame") -> "pd.DataFrame":
    if frame.shape[1] != first.frame.shape[1]:
        differing = sorted(map(str, set(frame) ^ set(first.frame)))
        raise InputError(f"its columns differ from {first.title} in {listing(differing)}.")
    headings = list(map(str, frame))
    return frame.rename(columns={d.column(name, headings): name for name in first.frame})
