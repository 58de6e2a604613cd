"""Comparing groups within strata of rows, and pooling the results (Mantel and Haenszel)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints, share_or_zero
from fairstream_eval.scores.segmentation.adaptive import constants


def largest_groups(sizes: NDArray[Any]) -> Ints:
    """Those whose gap to the rest can show a pattern. Of two groups, either one tells it all."""
    return np.argsort(-sizes, kind="stable")[: constants.LARGEST_GROUPS if len(sizes) > 2 else 1]


def within_strata(events: NDArray[Any]) -> Floats:
    """Each group's acceptances above the stratum's common rate, and its information there.

    Both can be added up over strata, whatever the groups' shares and the common rate do.
    """
    accepted, rows = events
    total = rows.sum(axis=1, keepdims=True)
    surplus = accepted - rows * share_or_zero(accepted.sum(axis=1, keepdims=True), total)
    return np.stack([surplus, rows * (1 - share_or_zero(rows, total))])


def as_pooled_events(sums: Floats, counted: NDArray[Any]) -> Floats:
    """Events with the gaps of these sums, around the common rate of the same rows as counted."""
    (surplus, information), (accepted, rows) = sums, counted
    total = rows.sum(axis=1, keepdims=True)
    whole = share_or_zero(information, 1 - share_or_zero(rows, total))
    part = surplus + whole * share_or_zero(accepted.sum(axis=1, keepdims=True), total)
    return np.stack([np.clip(part.round(9), 0, whole), whole])
