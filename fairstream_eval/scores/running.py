"""A drift-aware score for people who keep their own loop."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.metrics.counts import Ints, Sides
from fairstream_eval.scores.scoring import score_trace
from fairstream_eval.scores.segmentation.adaptive.fit import AdaptiveFit
from fairstream_eval.scores.segmentation.adaptive.totals import (
    Totals,
    counted_totals,
    cut_for_ratio,
)
from fairstream_eval.traces.arrays import untupled
from fairstream_eval.traces.columns import as_column, unwrapped
from fairstream_eval.traces.encoding import build_trace
from fairstream_eval.traces.trace import NO_PREDICTION, Trace

_BLOCKS = 2_048  # the score reads between this many and twice as many
Kind = tuple[Any, Any, Any]  # label, prediction and group, as the user gave them


class RunningScore:
    """The score of the rows so far, in river's manner and in bounded memory.

    Rows are counted in blocks, which double in size as the stream grows. Up to 4,096 rows the
    value is that of `score`; after that, changes are placed to within 1/2,048 of the stream.
    `get` takes milliseconds, so call it now and then rather than at every row.

    metric: a fairness metric or its name.
    protected: the group to set against everyone else.
    pos_label: the positive class, unless the labels are 0/1, -1/1 or booleans.
    segmentation: "adaptive", or "full" for the usual score of all rows together.
    """

    def __init__(
        self,
        metric: str | Metric = "demographic_parity",
        *,
        protected: object = None,
        pos_label: object = None,
        segmentation: str = "adaptive",
    ) -> None:
        if segmentation not in ("adaptive", "full"):
            raise unknown("segmentation for a running score", segmentation, ["adaptive", "full"])
        self._metric = find_metric(metric)
        self.metric, self.bigger_is_better = self._metric.name, self._metric.higher_is_better
        self.protected, self.pos_label, self.segmentation = protected, pos_label, segmentation
        self._kinds: Counter[Kind] = Counter()
        self._blocks: list[dict[Kind, int]] = []
        self._block_rows = 1
        self._room = 0  # rows that the last block can still take

    def update(self, y_true: Any, y_pred: Any, group: Any) -> None:
        """Add the newest row. A prediction of None is not scored."""
        kind = self._kind(y_true, y_pred, group)
        if kind not in self._kinds:
            self._encode([*self._kinds, kind])  # a bad row is refused before anything changes
        self._kinds[kind] += 1
        if self.segmentation == "full":  # which needs no order, and so no blocks
            return
        if self._room <= 0:
            self._compact()
            self._blocks.append({})
            self._room = self._block_rows
        block = self._blocks[-1]
        block[kind] = block.get(kind, 0) + 1
        self._room -= 1

    def revert(self, y_true: Any, y_pred: Any, group: Any) -> None:
        """Take back the newest row, or any row if the segmentation is "full"."""
        kind = self._kind(y_true, y_pred, group)
        tallies = [self._kinds, *self._blocks[-1:]]
        if kind not in tallies[-1]:
            which = "a row that was added" if self.segmentation == "full" else "the newest row"
            raise InputError(f"cannot revert {kind!r}: it is not {which}.")
        for counts in tallies:
            counts[kind] -= 1
            if not counts[kind]:
                del counts[kind]
        if self._blocks and not self._blocks[-1]:
            self._blocks.pop()
        self._room = self._block_rows - sum(self._blocks[-1].values()) if self._blocks else 0

    def merge(self, later: Self) -> Self:
        """Append the rows of another running score, which come after these."""
        if repr(later) != repr(self):
            raise InputError(f"cannot merge {later!r} into {self!r}: their settings differ.")
        if later._kinds:
            self._encode([*self._kinds, *later._kinds])
            self._blocks += [dict(block) for block in later._blocks]
            self._kinds += later._kinds
            self._room = 0
            self._compact()
        return self

    def get(self) -> float:
        """NaN while the score is undefined."""
        if not self._kinds:
            return math.nan
        kinds = self._encode(list(self._kinds))
        if self.protected is not None and len(kinds.group_names) > 1:
            # A group that has yet to arrive cannot be told from a misspelt one.
            try:
                kinds = self._encode(list(self._kinds), self.protected)
            except InputError:
                if self._kinds.total() > 2 * _BLOCKS:
                    raise
                return math.nan
        sides = Sides.of(kinds.group_names, kinds.protected)
        metric = self._metric.for_sides(sides.protected)
        if (
            self.segmentation == "adaptive"
            and len(self._blocks) == self._kinds.total() <= 2 * _BLOCKS
        ):
            trace = self._encode([kind for block in self._blocks for kind in block])
            trace = replace(trace, protected=kinds.protected)
            card = score_trace(trace, metrics=[self._metric], segmentations=["adaptive"])
            return card[self.metric, "adaptive"].value
        tally = _BlockTally(self._blocks or [self._kinds], list(self._kinds), kinds, sides)
        if self.segmentation == "full":
            return metric.shown(float(metric.plain(tally.before(np.array([tally.length])))[0]))
        rates = [counted_totals(tally, rate) for rate in metric.shares]
        if metric.ratio:
            rates = [cut_for_ratio(rates[0], tally, metric.shares[0])]
        return metric.shown(AdaptiveFit(Totals(metric, tally, rates)).value)

    def __repr__(self) -> str:
        return (
            f"RunningScore({self.metric!r}, protected={self.protected!r},"
            f" pos_label={self.pos_label!r}, segmentation={self.segmentation!r})"
        )

    def _kind(self, *row: Any) -> Kind:
        try:
            if row in self._kinds:  # nearly every row, at little cost
                return row
        except TypeError:  # an array, which may hold a single value
            pass
        kind: Kind = unwrapped(row)
        if not all(isinstance(value, Hashable) for value in kind):
            raise InputError(f"expected a label, a predicted label and a group, not {row!r}.")
        return kind

    def _encode(self, kinds: list[Kind], protected: object = None) -> Trace:
        """Each kind of row, checked and encoded as one row of a log."""
        names = ("y_true", "y_pred", "group")
        labels, predictions, groups = (
            as_column(name, values, place=lambda _: "the new row")
            for name, values in zip(names, zip(*kinds, strict=True), strict=True)
        )
        return build_trace(
            labels, predictions, untupled(groups), protected=protected, pos_label=self.pos_label
        )

    def _compact(self) -> None:
        # Twice as many blocks are kept as are read, so that reverting past a doubling is exact.
        while len(self._blocks) >= 4 * _BLOCKS:
            self._block_rows *= 2
            merged: list[Counter[Kind]] = []
            for block in self._blocks:
                if not merged or merged[-1].total() + sum(block.values()) > self._block_rows:
                    merged.append(Counter())
                merged[-1].update(block)
            self._blocks = [dict(block) for block in merged]


class _BlockTally:
    """Counts in front of a row, rounded down to the edge of a block."""

    def __init__(
        self, blocks: list[dict[Kind, int]], kinds: list[Kind], encoded: Trace, sides: Sides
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
        cells = (sides.of_rows(encoded.groups), encoded.labels, encoded.predictions)
        np.add.at(self._totals, tuple(axis[scored].astype(int) for axis in cells), by_kind[scored])

    def before(self, rows: Ints) -> Ints:
        step = 1 << (max(self.length - 1, 0) // (2 * _BLOCKS)).bit_length()
        rounded = np.where(rows < self.length, rows // step * step, rows)
        return self._totals.take(self._edges.searchsorted(rounded, side="right") - 1, axis=-1)
