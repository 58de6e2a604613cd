"""Reducing a column to a few values, none of which stands for only a handful of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scenario.concept import Value, is_text
from fairstream_eval.scenario.data import MOST_LEVELS
from fairstream_eval.scenario.draws import Codes
from fairstream_eval.traces.columns import MISSING

MIN_ROWS = 5
RARE = "other"
_BANDS = 10


@dataclass(frozen=True, eq=False)
class Banded:
    """A column with few enough values for a population."""

    values: tuple[Value, ...]
    codes: NDArray[np.int32]  # positions in values, or MISSING
    notes: tuple[str, ...] = ()


def band(values: tuple[Value, ...], codes: Codes, cuts: Sequence[float] | None = None) -> Banded:
    """Pool rare text, or put sorted numbers into bands that each stand at their median."""
    counts = np.bincount(codes, minlength=len(values))
    if is_text(values):
        if cuts is not None:
            raise InputError("'cuts' needs a column of numbers.")
        kept = np.where(counts >= MIN_ROWS, np.array(values, object), RARE)
        names, pooled = np.unique(kept, return_inverse=True)
        return Banded(tuple(names.tolist()), pooled.astype(np.int32)[codes])
    known = np.flatnonzero(np.isfinite(np.array(values, float)))
    if counts[known].sum() < MIN_ROWS:
        raise InputError(f"it has fewer than {MIN_ROWS} numbers. Leave the column out.")
    numbers, counts = np.array(values)[known], counts[known]
    starts = _even_starts(counts) if cuts is None else np.searchsorted(numbers, sorted(cuts))
    positions = np.full(len(values), MISSING, np.int32)
    medians: list[float] = []
    for members in np.split(np.arange(len(known)), starts):
        running = np.cumsum(counts[members])
        if not len(members) or running[-1] < MIN_ROWS:
            raise InputError(f"'cuts' leaves a band with fewer than {MIN_ROWS} rows.")
        positions[known[members]] = len(medians)
        medians.append(numbers[members[np.searchsorted(running, running[-1] / 2)]].item())
    shown = medians if len(known) <= MOST_LEVELS else _rounded(medians)
    return Banded(tuple(int(v) if v % 1 == 0 else v for v in shown), positions[codes])


def _even_starts(counts: NDArray[np.intp]) -> list[int]:
    """Where each band after the first starts, sharing out the rows that earlier bands leave."""
    starts: list[int] = []
    running, used = np.cumsum(counts), 0
    while True:
        left = running[-1] - used
        fair_share = left / max(_BANDS - len(starts), 1) if len(counts) > MOST_LEVELS else 0
        last = int(np.searchsorted(running, used + max(fair_share, MIN_ROWS)))
        if last >= len(counts) or running[-1] - running[last] < MIN_ROWS:
            return starts
        starts.append(last + 1)
        used = int(running[last])


def _rounded(medians: Sequence[float]) -> Sequence[float]:
    """As few digits as keep them apart, from three up: all of them could point to one row."""
    for digits in range(3, 17):
        short = [float(f"{median:.{digits}g}") for median in medians]
        if len(set(short)) == len(short):
            return short
    return medians
