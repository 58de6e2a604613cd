"""How often each kind of row occurs in any stretch of a stream, in constant time."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.traces.trace import NO_PREDICTION, Trace

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

EVERYONE_ELSE = "everyone else"


class Counts(Protocol):
    length: int

    def before(self, rows: Ints) -> Ints: ...


class Tally:
    """One bit per row for each symbol, and a running total every 64 rows."""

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

    def only(self, mask: int) -> "Tally":
        """The tally of those rows, in every 64, whose bit is set in the mask."""
        return Tally(self._bits & np.uint64(mask), self.length)


@dataclass(frozen=True)
class Sides:
    """Who is compared: every group, or the protected one (first) and everyone else."""

    names: tuple[str, ...]
    of_group: tuple[int, ...]  # the side that each of the trace's groups is on
    protected: bool

    @classmethod
    def of(cls, groups: tuple[str, ...], protected: str | None) -> Self:
        if protected is None:
            return cls(groups, tuple(range(len(groups))), False)
        others = [name for name in groups if name != protected]
        names = (protected, others[0] if len(others) == 1 else EVERYONE_ELSE)
        return cls(names, tuple(int(name != protected) for name in groups), True)

    def of_rows(self, groups: NDArray[np.uint8]) -> NDArray[Any]:
        return (groups != self.of_group.index(0)).view(np.uint8) if self.protected else groups

    def merge(self, counts: Ints) -> Ints:
        """Counts by group as counts by side."""
        merged = np.zeros((len(self.names), *counts.shape[1:]), np.int64)
        np.add.at(merged, list(self.of_group), counts)
        return merged


def tally_trace(trace: Trace, sides: Sides) -> Tally:
    """Counts as side x label x prediction, over the predicted rows after the warm-up."""
    scored = slice(trace.warmup, None)
    codes = sides.of_rows(trace.groups[scored]).astype(np.int16)
    codes *= 2
    codes += trace.labels[scored]
    codes *= 2
    codes += trace.predictions[scored]
    codes[trace.predictions[scored] == NO_PREDICTION] = -1
    return Tally.of(codes, (len(sides.names), 2, 2))


def share(part: NDArray[Any] | np.number[Any], whole: NDArray[Any] | np.number[Any]) -> Floats:
    """A ratio that is NaN for 0/0 and infinite for more over 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.true_divide(part, whole)


def weighted_mean(values: Floats, weights: NDArray[Any]) -> float:
    """The mean of the defined values, or NaN if there are none."""
    defined = ~np.isnan(values) & (weights > 0)
    return float(share((values[defined] * weights[defined]).sum(), weights[defined].sum()))
