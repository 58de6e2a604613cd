"""A user's files as columns of codes, for scenarios that replay them and for fitting."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.errors import InputError, listing
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import draws, limits
from fairstream_eval.scenario.concept import Value

if TYPE_CHECKING:
    import pandas as pd

MISSING_TEXT = "?"


def read_files(paths: Sequence[Path], names: object = None) -> list["pd.DataFrame"]:
    """Tables that have the same columns. `names` are those of files without a header."""
    from fairstream_eval.tables import read_table

    with d.at("names"):
        header = None if names is None else [d.text(name) for name in d.items(names)]
    size = sum(path.stat().st_size for path in paths if path.is_file())
    limits.check(size, "bytes of data", limits.DATA_BYTES)
    frames = [read_table(path, names=header) for path in paths]
    for path, frame in zip(paths, frames, strict=True):
        with d.in_file(path):
            limits.check(len(frame), "rows", limits.ROWS)
            limits.check(frame.shape[1], "columns", limits.COLUMNS)
            if frame.empty:
                raise InputError("it has no rows.")
            if differing := sorted(set(frame) ^ set(frames[0]), key=str):
                raise InputError(f"its columns differ from {paths[0]} in {listing(differing)}.")
    return frames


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
        found = np.array([MISSING_TEXT if pd.isna(v) else _spelling(v) for v in distinct], object)
    values, positions = np.unique(found, return_inverse=True)
    return tuple(values.tolist()), positions.astype(draws.code_type(len(values)))[codes]


def _spelling(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
