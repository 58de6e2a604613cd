"""Stretches that stand out from their segment, but are too short for a grid to see."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints

_GROWTH = 1.25  # from one length that is tried to the next
_OFFSETS = 6  # starts that are tried within one length
_PARTS = 48  # of the stream, each of which offers its best burst of each length
_POLISHED, _KEPT = 600, 200


def burst_edges(totals: Floats, edges: Ints) -> Ints:
    """The ends of the stretches whose mean lies furthest from their segment's, for their length.

    `totals` holds running sums as features x positions, and `edges` cuts those into segments.
    """
    positions = np.arange(totals.shape[1])
    residuals = np.array([row - np.interp(positions, edges, row[edges]) for row in totals], "f4")
    found, length = [], 1
    while length == 1 or length < edges[-1] / 8:
        stride = max(length // _OFFSETS, 1)
        gains = _squares(residuals[:, length::stride] - residuals[:, :-length:stride])
        width = max(len(gains) // _PARTS, 1)
        parts = gains[: len(gains) // width * width].reshape(-1, width)
        best = parts.argmax(axis=1) + np.arange(len(parts)) * width
        found.append([gains[best] / length, best * stride, best * stride + length])
        length = max(length + 1, round(length * _GROWTH))
    rough = np.hstack(found)
    starts, stops = rough[1:, np.argsort(-rough[0])[:_POLISHED]].astype(np.int64)
    for reach in (0.4, 0.03):
        starts, _ = _polish(residuals, starts, stops, reach)
        stops, gains = _polish(residuals, stops, starts, reach)
    _, distinct = np.unique(starts * len(positions) + stops, return_index=True)
    best = distinct[np.argsort(-gains[distinct])[:_KEPT]]
    return np.concatenate([starts[best], stops[best]])


def _polish(
    residuals: NDArray[Any], moving: Ints, still: Ints, reach: float
) -> tuple[Ints, Floats]:
    """Move one end of each burst, by up to about `reach` times its length."""
    step = np.maximum(np.abs(moving - still) * reach / 16, 1).astype(np.int64)
    tried = np.clip(moving[:, None] + step[:, None] * np.arange(-16, 17), 0, residuals.shape[1] - 1)
    sums = residuals.take(tried, axis=1) - residuals[:, still, None]
    gains = _squares(sums) / np.maximum(np.abs(tried - still[:, None]), 1)
    return tried[np.arange(len(tried)), gains.argmax(axis=1)], gains.max(axis=1)


def _squares(vectors: NDArray[Any]) -> Floats:
    return np.einsum("f...,f...->...", vectors, vectors)
