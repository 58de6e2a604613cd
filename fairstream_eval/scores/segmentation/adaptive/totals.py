"""Running totals in which rows count for what they are worth as evidence.

Totals are (part, whole) x rate x group x position. If rows are weighted, repeated or compared with
their neighbours, a third layer sums the squared weights, from which `as_events` gets the number of
independent rows that a stretch is worth (Kish).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Counts, Floats, Ints, Tally, share_or_zero
from fairstream_eval.scores.metrics.intervals import Estimate
from fairstream_eval.scores.metrics.rates import Rate
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.segmentation.adaptive.cuts import Before, changes_in_mix
from fairstream_eval.scores.segmentation.adaptive.neighbours import NO_BIAS, Blocks, within_blocks
from fairstream_eval.scores.segmentation.search import union

FOLDS = 8
_TABLE_CELLS = 2**17  # positions times groups, past which positions are several rows apart


def fold_of(units: Ints) -> Ints:
    """Interleaved, and shifted each time round so that units in a short cycle spread evenly."""
    return (units + units // FOLDS) % FOLDS


_FOLD_MASKS = [
    sum(1 << row for row in np.flatnonzero(fold_of(np.arange(64)) == fold).tolist())
    for fold in range(FOLDS)
]


@dataclass(frozen=True, eq=False)
class RateTotals:
    before: Before
    in_folds: Callable[[Ints], Sequence[NDArray[Any]]]  # the same for each fold of the rows
    required: Ints  # where the groups' shares change: pooling across that would show a false gap
    block_size: int | None = None  # if groups are compared with their neighbours
    bias: Estimate = NO_BIAS  # that a cycle may still add to a gap, or take from it


@dataclass(frozen=True, eq=False)
class Totals:
    """One metric's rates in one stream."""

    metric: Metric
    tally: Counts
    rates: Sequence[RateTotals]

    def before(self, rows: Ints) -> NDArray[Any]:
        return _stacked([rate.before(rows) for rate in self.rates])

    def in_folds(self, rows: Ints) -> list[NDArray[Any]]:
        by_rate = [rate.in_folds(rows) for rate in self.rates]
        return [_stacked(fold) for fold in zip(*by_rate, strict=True)]

    def events(self, edges: Ints) -> NDArray[Any]:
        return as_events(np.diff(self.before(edges)))

    def rows_before(self, rows: Ints) -> NDArray[Any]:
        """The scored rows, or their weight, whether or not they enter a rate."""
        return self.tally.before(rows).sum(axis=(0, 1, 2))

    @property
    def required(self) -> Ints:
        return union(*(rate.required for rate in self.rates))


def as_events(totals: NDArray[Any]) -> NDArray[Any]:
    """From differences of totals to events of independent rows."""
    if len(totals) == 2:
        return totals
    accepted, rows, squares = totals
    # Differences of large sums leave rounding errors where there are no rows.
    worth = np.where(rows > 1e-7, rows / np.maximum(squares, 1e-300), 0) * (squares > 0)
    return np.stack([np.clip(accepted, 0, np.maximum(rows, 0)), rows]) * worth


def counted_totals(tally: Counts, rate: Rate, worth: Floats | float = 1.0) -> RateTotals:
    """The counts as they are. Only a Tally knows single rows, and so has folds."""
    events = tally.regrouped(rate.events) if isinstance(tally, Tally) else None
    before = events.before if events else lambda rows: rate.events(tally.before(rows))

    def in_folds(rows: Ints) -> list[Ints]:
        return [events.only(mask).before(rows) for mask in _FOLD_MASKS] if events else []

    def mix(rows: Ints) -> Floats:
        return (before(rows)[1].T * worth).T

    return RateTotals(before, in_folds, changes_in_mix(mix, np.array([0, tally.length])))


def cut_for_ratio(totals: RateTotals, tally: Counts, rate: Rate, worth: float = 1.0) -> RateTotals:
    """A ratio also depends on the common rate, so that may not change within a segment either."""

    def outcomes(rows: Ints) -> Floats:
        accepted, total = rate.events(tally.before(rows)).sum(axis=1)
        return np.stack([accepted, total - accepted]) * worth

    return replace(totals, required=changes_in_mix(outcomes, totals.required))


def adjusted_totals(
    rows: ScoredRows, rate: Rate, counted: RateTotals, blocks: Blocks | None
) -> RateTotals:
    """The counted totals, allowing for weights, repeats and blocks of neighbours."""
    if rows.of(rate).is_plain and not blocks:
        return counted
    step = -(-rows.length // max(_TABLE_CELLS // rows.n_groups, 1_024))
    folds = _table(rows, rate, counted, blocks, step)
    whole = folds.sum(axis=0)
    return RateTotals(
        lambda at: whole.take(-(-at // step), axis=-1),
        lambda at: list(folds.take(-(-at // step), axis=-1)),
        counted.required,
        blocks.size if blocks else None,
        blocks.bias if blocks else NO_BIAS,
    )


def _table(
    rows: ScoredRows, rate: Rate, counted: RateTotals, blocks: Blocks | None, step: int
) -> Floats:
    """Fold x layer x group x position, with the totals in front of every `step` rows."""
    sample, n_groups, width = rows.of(rate), rows.n_groups, -(-rows.length // step) + 1
    accepted, sizes = np.diff(counted.before(counted.required))
    common = share_or_zero(accepted.sum(axis=0), sizes.sum(axis=0))
    rest = np.maximum(1 - share_or_zero(sizes, sizes.sum(axis=0)), 1e-9)
    unit = rows.mean_weight
    table = np.zeros((3, FOLDS * n_groups * width))
    for some in sample.in_chunks():
        if blocks and blocks.local:
            some = blocks.local.arrange(some, counted.required)
        edges, weights = sample.unit_edges(some), some.weights / unit
        units = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        part, whole, shared = weights * some.hits, weights, sample.shared_weights(some) / unit
        # A person's rows, and rows that are compared with each other, must share a fold.
        together = units // 2 if len(edges) <= len(units) else units
        if blocks:
            segments = counted.required.searchsorted(some.positions, "right") - 1
            block_of = units // blocks.size + segments
            surplus, others = within_blocks(some.groups, weights, part, block_of)
            # Scaled so that a block with the segment's mix leaves a row its whole weight.
            kept = others / rest[some.groups, segments]
            whole = weights * kept
            part, shared = surplus + whole * common[segments], weights + (shared - weights) * kept
            together = block_of if blocks.size <= 8 else together
        together = together if some.people is None else some.people
        cells = (fold_of(together) * n_groups + some.groups) * width + some.positions // step + 1
        for layer, values in zip(table, (part, whole, whole * shared), strict=True):
            np.add.at(layer, cells, values)
    return table.reshape(3, FOLDS, n_groups, width).swapaxes(0, 1).cumsum(axis=-1)


def _stacked(rates: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(rates) == 1:
        return rates[0][:, None]
    layers = [0, 1, -1][: max(map(len, rates))]  # plain rows are their own squares
    return np.stack([totals[layers] for totals in rates], axis=1)
