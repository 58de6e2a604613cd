"""The counts of a running score's blocks, in the form that the adaptive score reads."""

from typing import Any

import numpy as np

from fairstream_eval.scores.metrics.counts import Ints, Sides
from fairstream_eval.traces.trace import NO_PREDICTION, Trace

BLOCKS = 2_048  # the score reads between this many and twice as many
Kind = tuple[Any, Any, Any]  # label, prediction and group, as the user gave them


class BlockTally:
    """Counts in front of a row, rounded down to the edge of a block."""

    def __init__(
        self,
        blocks: list[dict[Kind, int]],
        kinds: list[Kind],
        encoded: Trace,
        sides: Sides,
        needs_labels: bool,
    ) -> None:
        position = {kind: index for index, kind in enumerate(kinds)}
        by_kind = np.zeros((len(kinds), len(blocks) + 1), np.int64)
        for index, block in enumerate(blocks, start=1):
            for kind, count in block.items():
                by_kind[position[kind], index] = count
        by_kind = by_kind.cumsum(axis=1)
        self._edges = by_kind.sum(axis=0)
        self.length = int(self._edges[-1])
        self._totals = np.zeros((len(sides.names), 2, 2, len(self._edges)), np.int64)
        scored = encoded.predictions != NO_PREDICTION
        if needs_labels and encoded.labelled is not None:
            scored &= encoded.labelled
        cells = (sides.of_rows(encoded.groups), encoded.labels, encoded.predictions)
        np.add.at(self._totals, tuple(axis[scored].astype(int) for axis in cells), by_kind[scored])

    def before(self, rows: Ints) -> Ints:
        step = 1 << (max(self.length - 1, 0) // (2 * BLOCKS)).bit_length()
        rounded = np.where(rows < self.length, rows // step * step, rows)
        return self._totals.take(self._edges.searchsorted(rounded, side="right") - 1, axis=-1)
