"""How often each kind of row occurs in any stretch of a stream, in constant time."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.traces.columns import look_up_bytes
from fairstream_eval.traces.trace import NO_GROUP, NO_PREDICTION, Trace

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

EVERYONE_ELSE = "everyone else"
Kinds = NDArray[np.signedinteger[Any]]  # see `kinds_of_rows`
LEFT_OUT = -1


class Counts(Protocol):
    """Running counts, or total weights, of each kind of row."""

    length: int

    def before(self, rows: Ints) -> NDArray[Any]: ...


class Tally:
    """Running counts, held as one bit per row for each symbol and a total every 64 rows."""

    def __init__(self, bits: NDArray[np.uint64], length: int) -> None:
        self.length = length
        self._bits = bits
        ones = np.bitwise_count(bits)
        self._totals = np.cumsum(ones, axis=-1, dtype=np.int32) - ones

    @classmethod
    def of(cls, codes: NDArray[Any], shape: tuple[int, ...]) -> Self:
        """Count codes that index an array of this shape, flattened. Other codes are ignored."""
        packed = np.zeros((np.prod(shape), 8 * (len(codes) // 64 + 1)), np.uint8)
        for symbol, row in enumerate(packed):
            bits = np.packbits(codes == symbol, bitorder="little")
            row[: len(bits)] = bits
        return cls(packed.view("<u8").reshape(*shape, -1), len(codes))

    def before(self, rows: Ints) -> Ints:
        """Each symbol's count in front of each of the rows."""
        words = rows >> 6
        earlier = (np.uint64(1) << (rows & 63).astype(np.uint64)) - np.uint64(1)
        within = np.bitwise_count(self._bits.take(words, axis=-1) & earlier)
        return np.add(self._totals.take(words, axis=-1), within, dtype=np.int64)

    def regrouped(self, add: Callable[[NDArray[Any]], NDArray[Any]]) -> "Tally":
        """The tally of sums of symbols. No row is in two, so their bits add up as counts do."""
        return Tally(add(self._bits), self.length)


class WeightedTally:
    """Each symbol's total weight, from running sums over that symbol's own rows."""

    def __init__(self, codes: NDArray[Any], shape: tuple[int, ...], weights: Floats) -> None:
        self._tally, self.length = Tally.of(codes, shape), len(codes)
        order = np.argsort(codes, kind="stable")
        self._sums = np.concatenate([[0], weights[order].cumsum()])
        self._firsts = codes[order].searchsorted(np.arange(np.prod(shape))).reshape(shape)

    def before(self, rows: Ints) -> Floats:
        """Each symbol's total weight in front of each of the rows."""
        firsts = self._firsts.reshape(*self._firsts.shape, *[1] * rows.ndim)
        return self._sums[firsts + self._tally.before(rows)] - self._sums[firsts]


@dataclass(frozen=True)
class Sides:
    """Who is compared: every group, or the protected one (first) and everyone else."""

    names: tuple[str, ...]
    of_group: tuple[int, ...]  # the side that each of the trace's groups is on, or LEFT_OUT
    protected: bool
    reference: str | None = None  # the side that each of the others is compared with

    @classmethod
    def of(
        cls,
        groups: tuple[str, ...],
        protected: str | None,
        left_out: Collection[str] = (),
        reference: str | None = None,
    ) -> Self:
        """The sides for these groups. A protected group and a reference leave out all others."""
        kept = tuple(name for name in groups if name not in left_out)
        if protected is not None and reference is not None:
            kept = (protected, reference)
        names, sides = kept, {name: side for side, name in enumerate(kept)}
        if protected is not None:
            others = [name for name in kept if name != protected]
            names = (protected, others[0] if len(others) == 1 else EVERYONE_ELSE)
            sides = {name: int(name != protected) for name in kept}
        of_group = tuple(sides.get(name, LEFT_OUT) for name in groups)
        return cls(names, of_group, protected is not None, reference)

    def pairs(self) -> list["Sides"]:
        """Each other group beside the reference. There are none if a group is protected."""
        if self.protected or self.reference is None:
            return []
        groups = tuple("" if side == LEFT_OUT else self.names[side] for side in self.of_group)
        others = (name for name in self.names if name != self.reference)
        return [Sides.of(groups, name, reference=self.reference) for name in others]

    def of_rows(self, groups: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Each row's side, or NO_GROUP."""
        table = np.full(NO_GROUP + 1, NO_GROUP, np.uint8)
        table[: len(self.of_group)] = [NO_GROUP if s == LEFT_OUT else s for s in self.of_group]
        return look_up_bytes(table, groups)

    def merge(self, counts: NDArray[Any]) -> NDArray[Any]:
        """Counts by group as counts by side."""
        merged = np.zeros((len(self.names) + 1, *counts.shape[1:]), counts.dtype)
        np.add.at(merged, list(self.of_group), counts)
        return merged[:LEFT_OUT]


def kinds_of_rows(trace: Trace, sides: Sides, labelled: bool = False) -> Kinds:
    """After the warm-up: 4 * side + 2 * label + prediction, or -1 for a row that is not scored."""
    scored = slice(trace.warmup, None)
    own = sides.of_rows(trace.groups[scored])
    kinds = own.astype(np.min_scalar_type(-4 * len(sides.names)))
    kinds *= 2
    kinds += trace.labels[scored]
    kinds *= 2
    kinds += trace.predictions[scored]
    unscored = (trace.predictions[scored] == NO_PREDICTION) | (own == NO_GROUP)
    if labelled and trace.labelled is not None:
        unscored |= ~trace.labelled[scored]
    kinds |= -unscored.view(np.int8)  # sets every bit, far faster than assigning through a mask
    return kinds


def tally_kinds(kinds: Kinds, n_groups: int, weights: Floats | None) -> Counts:
    """Counts, or total weights, as side x label x prediction."""
    shape = (n_groups, 2, 2)
    return Tally.of(kinds, shape) if weights is None else WeightedTally(kinds, shape, weights)


def tally_trace(trace: Trace, sides: Sides, labelled: bool = False) -> Counts:
    """The tally of all scored rows, or of the labelled ones."""
    weights = None if trace.weights is None else trace.weights[trace.warmup :]
    return tally_kinds(kinds_of_rows(trace, sides, labelled), len(sides.names), weights)


def share(part: NDArray[Any] | np.number[Any], whole: NDArray[Any] | np.number[Any]) -> Floats:
    """A ratio that is NaN for 0/0 and infinite for more over 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.true_divide(part, whole)


def share_or_zero(part: NDArray[Any], whole: NDArray[Any] | np.number[Any]) -> Floats:
    """A ratio that is 0 over no rows, also where a sum of weights has rounded near 0."""
    return np.where(whole > 1e-9, share(part, whole), 0)


def weighted_mean(values: Floats, weights: NDArray[Any]) -> float:
    """The mean of the defined values, or NaN if there are none."""
    defined = ~np.isnan(values) & (weights > 0)
    return float(share((values[defined] * weights[defined]).sum(), weights[defined].sum()))
