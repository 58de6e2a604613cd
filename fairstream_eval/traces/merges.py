"""A check that two spellings which were taken for one group are not treated as two."""

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.traces.columns import MISSING, Column
from fairstream_eval.traces.trace import NO_PREDICTION

# Spellings are compared within blocks of rows, so that drift alone makes no difference between an
# old spelling and a new one. The one block in which they meet is too short to prove anything.
_BLOCK_ROWS = 20
_STANDARD_ERRORS = 5
_LEAST_GAP = 0.05  # half of the default limit


def refuse_hidden_gap(raw: Column, merged: Column, predictions: NDArray[np.int8]) -> None:
    """Refuse a merge of spellings whose rows are accepted at plainly different rates."""
    if len(merged.values) == len(raw.values):
        return
    group_of = np.full(len(raw.values) + 1, MISSING)  # MISSING indexes the last
    group_of[raw.codes] = merged.codes
    for group in np.flatnonzero(np.bincount(group_of[group_of != MISSING]) > 1):
        rows = np.flatnonzero((merged.codes == group) & (predictions != NO_PREDICTION))
        blocks, spellings, accepted = rows // _BLOCK_ROWS, raw.codes[rows], predictions[rows]
        for code in np.flatnonzero(group_of == group).tolist():
            if (gap := _proven_gap(blocks, spellings == code, accepted)) > _LEAST_GAP:
                raise InputError(
                    f"{raw.name} has {raw.values[code]!r} and other spellings of it, which would"
                    f" be one group, but their rates of positive predictions differ by at least"
                    f" {gap:.2f}. Spell them alike if they are one group, and rename one if not."
                )


def _proven_gap(
    blocks: NDArray[np.intp], inside: NDArray[np.bool_], accepted: NDArray[np.int8]
) -> float:
    """A lower bound on Mantel and Haenszel's difference of rates, with the largest variance."""
    if not len(blocks):
        return 0.0
    share = np.bincount(blocks, inside) / np.maximum(np.bincount(blocks), 1)
    contrast = inside - share[blocks]
    weight = float(contrast @ contrast)
    margin = _STANDARD_ERRORS * 0.5 * weight**0.5
    return (abs(float(contrast @ accepted)) - margin) / weight if weight else 0.0
