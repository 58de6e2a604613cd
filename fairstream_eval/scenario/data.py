"""Reading a user's files, frames and river data sets as columns of codes."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fairstream_eval.errors import InputError, listing, prefixed
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import draws
from fairstream_eval.scenario.concepts import Value
from fairstream_eval.tables import read_table
from fairstream_eval.tables.sources import is_frame
from fairstream_eval.traces.columns import (
    MISSING,
    Column,
    as_column,
    doubtful_names,
    no_class,
    tidy,
)

if TYPE_CHECKING:
    import pandas as pd

PAIR_TARGET = "y"  # A data set's labels get this name, unless the scenario gives another.


@dataclass(frozen=True, eq=False)
class DataSource:
    """One table, with typed columns and its text as it was written."""

    title: str  # Messages call it this.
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
    d.check_size(size, "rows of a data set", d.MAX_PAIRS, advice)
    rows = []
    for pair in islice(pairs, d.MAX_PAIRS + 1):
        if not _is_pair(pair):
            raise d.expected("pairs of a dict and a label", pair)
        if target in pair[0]:
            raise InputError(f"{target!r} is a feature. Give the label another name as 'target'.")
        rows.append({**pair[0], target: pair[1]})
    d.check_size(len(rows), "or more rows of a data set", d.MAX_PAIRS, advice)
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
    d.check_size(size, "bytes of data", d.MAX_DATA_BYTES)
    tables: list[DataSource] = []
    for source in sources:
        in_memory = is_frame(source)
        frame = read_table(source, header, codec, named)
        title = "the data" if in_memory else str(source)
        with prefixed(f"{title}:"):
            d.check_size(len(frame), "rows", d.MAX_ROWS)
            d.check_size(frame.shape[1], "columns", d.MAX_COLUMNS)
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


Categories = tuple[tuple[Any, ...], bool]  # This holds the values, and whether they are ordered.
Role = Literal["feature", "group", "banded", "target"]

MISSING_TEXT = "?"
MOST_LEVELS = 25  # A column with up to this many distinct numbers can be a scale or a set of codes.
_NUMBER_LIKE = re.compile(r"[+-]?\d[\d\s.,'\N{FULLWIDTH FULL STOP}]*")


@dataclass(frozen=True, eq=False)
class EncodedColumn:
    """One column of one or more tables.

    Attributes:
        values: The sorted numbers with NaN last, or the sorted names of the categories.
        codes: Each row's position in `values`.
        originals: Each value as it stands in the table, such as True for "True".
        notes: What a reader should know about how it was read.
        filled: Whether `MISSING_TEXT` marks its gaps, and is none of its own values.
        categorical: Its categories, if it has that type in the table.
    """

    values: tuple[Value, ...]
    codes: draws.Codes
    originals: tuple[Any, ...]
    notes: tuple[str, ...] = ()
    filled: bool = False
    categorical: Categories | None = None


def encode(sources: Sequence[DataSource], heading: str, role: Role) -> EncodedColumn:
    """Join and encode a column. Only a feature may have gaps, and a group is always a category."""
    numeric = {
        source.frame[heading].dtype.kind in "iuf"
        for source in sources
        if source.frame[heading].notna().any()
    }
    if len(numeric) > 1 and role != "group":
        raise InputError(f"column {heading!r} has numbers in one file and text in another.")
    if numeric == {True} and role != "group":
        return _measurements(sources, heading, role)
    if role == "banded":
        raise InputError(f"bands and ranges need numbers, and column {heading!r} holds text.")
    return _categories(sources, heading, role)


def check_categories(name: str, values: Sequence[Value], advice: str) -> None:
    """Refuse a measurement that was read as text, which would pass for many categories."""
    texts = [value for value in values if isinstance(value, str) and value != MISSING_TEXT]
    words = [text for text in texts if not _NUMBER_LIKE.fullmatch(text)]
    odd = words or [text for text in texts if not (text.isascii() and text.isdigit())]
    if odd and len(texts) - len(words) > max(MOST_LEVELS, 4 * len(words)):
        raise InputError(
            f"column {name!r} looks like numbers, but holds {odd[0]!r} as text. Write them plainly,"
            f" as in 1234.5, convert a frame's column with pandas.to_numeric, or {advice}."
        )


def check_feature(name: str, categories: Sequence[Value]) -> None:
    """Refuse a column of text that a learner could not take as categories."""
    check_categories(name, categories, "list the column under 'hide'")
    if len(categories) > d.MAX_VALUES:
        raise InputError(
            f"the categories in {name!r} are past the limit of {d.MAX_VALUES:,}. If it is an"
            " identifier, list it under 'hide'. If it is a date, name it as 'time'."
        )


def category_name(value: object) -> str:
    """What reports call a category. A code is "1" even where a gap has made it 1.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _measurements(sources: Sequence[DataSource], heading: str, role: Role) -> EncodedColumn:
    import pandas as pd

    for source in sources if role != "feature" else ():
        _require_complete(source, heading, source.frame[heading].isna().to_numpy())
    joined = pd.concat([source.frame[heading] for source in sources])
    codes, distinct = pd.factorize(joined, use_na_sentinel=False)
    found = distinct.to_numpy() if distinct.dtype.kind in "iu" else distinct.to_numpy(float)
    ascending, positions = np.unique(found, return_inverse=True)
    values = tuple(ascending.tolist())
    return EncodedColumn(values, positions.astype(draws.code_type(len(values)))[codes], values)


def _categories(sources: Sequence[DataSource], heading: str, role: Role) -> EncodedColumn:
    originals: dict[str, object] = {}
    columns: list[Column] = []
    for source in sources:
        raw = as_column(f"column {heading!r}", source.frame[heading])
        absent = no_class(raw.values, two_classes=False) if role == "target" else None
        # Spaces in a file are layout. In a frame they are the values that a model was fitted on.
        column = tidy(raw, absent, list(originals.values()), trim=not source.in_memory)
        if role != "feature":
            _require_complete(source, heading, column.codes == MISSING)
        for value in column.values:
            originals.setdefault(category_name(value), value)
        if role == "group":
            column = replace(column, notes=(*column.notes, *doubtful_names(column)))
        columns.append(column)
    gaps = any(column.codes.min() == MISSING for column in columns)
    if filled := gaps and MISSING_TEXT not in originals:
        originals[MISSING_TEXT] = MISSING_TEXT
    positions = {name: position for position, name in enumerate(sorted(originals))}
    dtype, gap = draws.code_type(len(positions)).type, positions.get(MISSING_TEXT, 0)
    parts = [
        column.translate([positions[category_name(value)] for value in column.values], gap, dtype)
        for column in columns
    ]
    return EncodedColumn(
        tuple(positions),
        np.concatenate(parts),
        tuple(originals[name] for name in positions),
        tuple(dict.fromkeys(note for column in columns for note in column.notes)),
        filled,
        _as_declared(sources[0].frame[heading].dtype, [v for c in columns for v in c.values]),
    )


def _as_declared(dtype: Any, found: Sequence[object]) -> Categories | None:
    """A categorical type's values in its own order, and then those that only other tables have."""
    if dtype.name != "category":
        return None
    return tuple(dict.fromkeys([*dtype.categories.tolist(), *found])), bool(dtype.ordered)


def _require_complete(source: DataSource, heading: str, missing: Any) -> None:
    if missing.any():
        raise InputError(
            f"{source.title} has no {heading!r} in row {missing.argmax()} (from 0). Leave out or"
            " fill in the rows that have none."
        )
