"""A user's files as columns of codes, for scenarios that replay them and for fitting."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.errors import InputError, listing
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import draws, limits
from fairstream_eval.scenario.concept import Value
from fairstream_eval.tables import read_table
from fairstream_eval.tables.table import header_advice
from fairstream_eval.traces.spelling import NO_VALUE, plain

if TYPE_CHECKING:
    import pandas as pd

MISSING_TEXT = "?"
MOST_LEVELS = 25  # up to so many distinct numbers can be a scale or a set of codes
_NUMBER_LIKE = re.compile(r"[+-]?\d[\d\s.,'\N{FULLWIDTH FULL STOP}]*")


def read_files(paths: Sequence[Path], names: object = None) -> list["pd.DataFrame"]:
    """Tables that have the same columns. `names` are those of files without a header."""
    with d.at("names"):
        header = None if names is None else [d.text(name) for name in d.items(names)]
    size = sum(path.stat().st_size for path in paths if path.is_file())
    limits.check(size, "bytes of data", limits.DATA_BYTES)
    frames = [read_table(path, names=header) for path in paths]
    for path, frame in zip(paths, frames, strict=True):
        with d.in_file(path):
            limits.check(len(frame), "rows", limits.ROWS)
            limits.check(frame.shape[1], "columns", limits.COLUMNS)
            if frame.shape[1] != frames[0].shape[1]:
                differing = sorted(map(str, set(frame) ^ set(frames[0])))
                raise InputError(f"its columns differ from {paths[0]} in {listing(differing)}.")
            headings = list(map(str, frame))
            as_in_first = {d.column(name, headings): name for name in frames[0]}
            frame.columns = frame.columns.map(as_in_first)
    return frames


def complete_column(
    name: object, paths: Sequence[Path], frames: Sequence["pd.DataFrame"], labels: bool = False
) -> str:
    """The heading of a column that needs a value in every row. "NA" may name a group, no label."""
    headings = list(map(str, frames[0]))
    try:
        column = d.column(name, headings)
    except InputError as error:
        raise InputError(f"{error}{header_advice(headings)}") from None
    for path, frame in zip(paths, frames, strict=True):
        cells = frame[column]
        # "None" is a level of many scales.
        blank = NO_VALUE - {"none"} if labels else {MISSING_TEXT}
        texts = cells.dropna().unique() if cells.dtype.kind == "O" else ()
        absent = [text for text in texts if plain(text) in blank]
        if (missing := cells.isna() | cells.isin(absent)).any():
            raise InputError(f"{path} has no {column!r} in row {missing.argmax()} (from 0).")
    return column


def encode(
    parts: Sequence["pd.Series"], as_text: bool = False
) -> tuple[tuple[Value, ...], draws.Codes]:
    """One column of several files: its sorted values, NaN last, and each row's position there."""
    import pandas as pd

    kinds = {part.dtype.kind in "iuf" for part in parts if part.notna().any()}
    if len(kinds) > 1 and not as_text:
        raise InputError(f"column {parts[0].name!r} has numbers in one file and text in another.")
    codes, distinct = pd.factorize(pd.concat(parts), use_na_sentinel=False)
    if kinds == {True} and not as_text:
        whole = distinct.dtype.kind in "iu" and not distinct.hasnans
        found = distinct.to_numpy(int) if whole else distinct.to_numpy(float, na_value=np.nan)
    else:
        # Files can differ in letter case or by a final dot, as the two halves of Adult do.
        first: dict[str, str] = {}
        texts = (MISSING_TEXT if pd.isna(value) else spelling(value) for value in distinct)
        found = np.array([first.setdefault(plain(t), t) for t in texts], object)
    values, positions = np.unique(found, return_inverse=True)
    return tuple(values.tolist()), positions.astype(draws.code_type(len(values)))[codes]


def check_categories(name: str, values: Sequence[Value], advice: str) -> None:
    """Refuse a measurement that was read as text, which would pass for many categories."""
    texts = [value for value in values if isinstance(value, str) and value != MISSING_TEXT]
    words = [text for text in texts if not _NUMBER_LIKE.fullmatch(text)]
    odd = words or [text for text in texts if not (text.isascii() and text.isdigit())]
    if odd and len(texts) - len(words) > max(MOST_LEVELS, 4 * len(words)):
        raise InputError(
            f"column {name!r} looks like numbers, but holds {odd[0]!r}. Write them plainly, as in"
            f" 1234.5, or {advice}."
        )


def spelling(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
