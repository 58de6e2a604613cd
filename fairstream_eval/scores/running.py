"""A drift-aware score for people who keep their own loop."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.scores.block_tally import BLOCKS, BlockTally, Kind
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.metrics.counts import Counts, Sides
from fairstream_eval.scores.row_sample import RowSample
from fairstream_eval.scores.rows import ScoredRows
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
from fairstream_eval.traces.trace import Trace

_SAMPLE_NOISE = 0.005  # about the standard error of a gap in the sample


class RunningScore:
    """The score of the rows so far, in river's manner and in bounded memory.

    Up to 50,000 rows the value is that of `score`. After that it comes from counts in blocks, which
    place changes to within 1/2,048 of the stream, or from a sample of the rows if that shows cycles
    or repeats. `get` takes milliseconds, so call it now and then rather than at every row.

    Args:
        metric: A fairness metric or its name.
        protected: The group to set against everyone else.
        pos_label: The positive class, unless the labels are 0/1, -1/1 or booleans.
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
        self._known: dict[Kind, Kind] = {}  # so that equal rows share one tuple
        self._sample = RowSample()
        self._blocks: list[dict[Kind, int]] = []
        self._block_rows = 1
        self._room = 0  # rows that the last block can still take

    def update(self, y_true: Any, y_pred: Any, group: Any) -> None:
        """Add the newest row. A prediction of None is not scored."""
        kind = self._kind(y_true, y_pred, group)
        if kind not in self._kinds:
            self._encode([*self._kinds, kind])  # a bad row is refused before anything changes
            self._known[kind] = kind
        self._kinds[kind] += 1
        if self.segmentation == "full":  # which needs no order, and so no blocks
            return
        self._sample.append(kind)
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
        if self._blocks:
            self._sample.pop()
            if not self._blocks[-1]:
                self._blocks.pop()
        self._room = self._block_rows - sum(self._blocks[-1].values()) if self._blocks else 0

    def merge(self, later: Self) -> Self:
        """Append the rows of another running score, which come after these."""
        if repr(later) != repr(self):
            raise InputError(f"cannot merge {later!r} into {self!r}: their settings differ.")
        if later._kinds:
            self._encode([*self._kinds, *later._kinds])
            self._blocks += [dict(block) for block in later._blocks]
            self._sample.extend(later._sample)
            self._kinds += later._kinds
            self._known |= later._known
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
                if self._kinds.total() > 2 * BLOCKS:
                    raise
                return math.nan
        sides = Sides.of(kinds.group_names, kinds.protected)
        metric = self._metric.for_sides(sides.protected)
        if self.segmentation == "adaptive":
            sample = self._sampled(kinds)
            card = score_trace(sample, metrics=[self._metric], segmentations=["adaptive"])
            value = card[self.metric, "adaptive"].value
            if len(sample) == self._sample.n_rows:
                return value
            # Counts are the more precise, unless they miss a cycle or repeats in the sample.
            counted = _fitted(metric, ScoredRows(sample, sides).tally(metric.needs_labels))
            if abs(value - counted) > _SAMPLE_NOISE:
                return value
        blocks = self._blocks or [self._kinds]
        tally = BlockTally(blocks, list(self._kinds), kinds, sides, metric.needs_labels)
        if self.segmentation == "full":
            return metric.shown(float(metric.plain(tally.before(np.array([tally.length])))[0]))
        return _fitted(metric, tally)

    def __repr__(self) -> str:
        return (
            f"RunningScore({self.metric!r}, protected={self.protected!r},"
            f" pos_label={self.pos_label!r}, segmentation={self.segmentation!r})"
        )

    def _kind(self, *row: Any) -> Kind:
        try:
            return self._known[row]
        except (KeyError, TypeError):  # a new kind of row, or values that are wrapped in arrays
            kind: Kind = unwrapped(row)
        if not all(isinstance(value, Hashable) for value in kind):
            raise InputError(f"expected a label, a predicted label and a group, not {row!r}.")
        return self._known.get(kind, kind)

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

    def _sampled(self, kinds: Trace) -> Trace:
        """The sample as a log, given the log that has each kind of row once."""
        position: dict[Hashable, int] = {kind: index for index, kind in enumerate(self._kinds)}
        rows = np.array([position[kind] for kind in self._sample.rows()])
        return replace(
            kinds,
            groups=kinds.groups[rows],
            labels=kinds.labels[rows],
            predictions=kinds.predictions[rows],
            labelled=None if kinds.labelled is None else kinds.labelled[rows],
        )

    def _compact(self) -> None:
        # Twice as many blocks are kept as are read, so that reverting past a doubling is exact.
        while len(self._blocks) >= 4 * BLOCKS:
            self._block_rows *= 2
            merged: list[Counter[Kind]] = []
            for block in self._blocks:
                if not merged or merged[-1].total() + sum(block.values()) > self._block_rows:
                    merged.append(Counter())
                merged[-1].update(block)
            self._blocks = [dict(block) for block in merged]


def _fitted(metric: Metric, tally: Counts) -> float:
    """The adaptive score of these counts, as of independent rows without a cycle."""
    rates = [counted_totals(tally, rate) for rate in metric.shares]
    if metric.ratio:
        rates = [cut_for_ratio(rates[0], tally, metric.shares[0])]
    return metric.shown(AdaptiveFit(Totals(metric, tally, rates)).value)
