"""What a metric should return, in exact arithmetic.

This is the oracle for the package's own metrics too, so it shares no code with them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from fairstream_eval.conformance.logs import (
    GROUP,
    LABEL,
    MAX_GROUPS,
    PREDICTION,
    SEGMENT,
    Log,
)
from fairstream_eval.errors import InputError, unknown

# For each rate that a notion compares, the labels of the rows that enter it.
RATES: dict[str, list[tuple[int, ...]]] = {
    "demographic_parity": [(0, 1)],
    "disparate_impact": [(0, 1)],
    "equal_opportunity": [(1,)],
    "equal_fpr": [(0,)],
    "equalized_odds": [(1,), (0,)],
    "predictive_parity": [(1,)],  # with labels and predictions exchanged
}
# Above the rounding of any float64 arithmetic on these logs, and far below that of float32.
EXACT = 1e-10
_ESTIMATE = 0.03

Exact = Fraction | float | None  # the only float is infinity, and None is undefined
_Rates = list[Fraction | None]  # one for each group


@dataclass(frozen=True)
class Convention:
    """How a metric states its result. The fields are the options of `metric_checks`."""

    notion: str
    protected: str | int | None = None
    reference: str | int | None = None
    groups: Sequence[str] | Sequence[int] | None = None
    signed: bool = False
    ratio: bool = False
    reverse: bool = False
    two_groups: bool = False
    drift_aware: bool = False
    estimate: bool = False
    validates: bool = False
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.notion not in RATES:
            raise unknown("notion", self.notion, RATES)
        if not isinstance(self.protected, str | int | None):
            raise InputError(f"protected must be a name or a whole number, not {self.protected!r}.")
        if self.tolerance is not None and not 0 <= self.tolerance < 1:
            raise InputError(f"tolerance must be at least 0 and below 1, not {self.tolerance!r}.")
        if self.signed and self.protected is None:
            raise InputError("signed needs protected: it is that group's rate minus the others'.")
        if self.reverse and self.protected is None:
            raise InputError("reverse needs protected: it puts the others' rate before that one's.")
        if self.reference is not None and (
            type(self.reference) is not type(self.protected) or self.reference == self.protected
        ):
            raise InputError("reference needs protected: another name, or another whole number.")
        if self.groups is not None and (self.protected is not None or len({*self.groups}) < 2):
            raise InputError("groups must list two or more names, and replaces protected.")
        if self.signed and self.ratio:
            raise InputError("a metric is signed or a ratio, not both.")
        if self.drift_aware and self.estimate:
            raise InputError("an estimate finds its own change points, so it is not drift_aware.")
        if self.signed or self.ratio:
            if self.drift_aware or self.estimate:
                raise InputError(
                    "a score over segments averages sizes: it is not signed or a ratio."
                )
            if len(RATES[self.notion]) > 1 and self.protected is not None:
                raise InputError(
                    f"{self.notion} has no signed value or ratio for a protected group."
                )

    @property
    def max_groups(self) -> int:
        if self.two_groups or self.reference is not None:
            return 2
        return MAX_GROUPS if self.groups is None else len(self.groups)

    @property
    def accuracy(self) -> float:
        """How far a value may be from the definition's."""
        default = _ESTIMATE if self.estimate else EXACT
        return default if self.tolerance is None else self.tolerance

    @property
    def precision(self) -> float:
        """How far two values that should be the same may be from each other."""
        return EXACT if self.estimate else self.accuracy

    @property
    def bounds(self) -> tuple[float, float]:
        unbounded = self.protected is not None and self._divides
        return -1 if self.signed else 0, math.inf if unbounded else 1

    @property
    def on_accepted_rows(self) -> bool:
        """Whether the rate is of labels given the prediction, and not the other way round."""
        return self.notion == "predictive_parity"

    @property
    def _divides(self) -> bool:
        return self.ratio or self.notion == "disparate_impact"

    def exchanged(self, log: Log) -> Log:
        """The log with labels and predictions exchanged, if the notion looks at accepted rows."""
        order = [SEGMENT, GROUP, PREDICTION, LABEL]
        return log.with_rows(log.rows[:, order]) if self.on_accepted_rows else log

    def named(self, log: Log) -> Log:
        """The log with group 0 as the protected group, and the others named in its style."""
        if self.protected is None:
            return log if self.groups is None else replace(log, names=tuple(self.groups))
        if self.reference is not None:
            return replace(log, names=(self.protected, self.reference))
        pool: Any = log.names if isinstance(self.protected, str) else range(MAX_GROUPS)
        taken = self.protected.lower() if isinstance(self.protected, str) else self.protected
        others = (name for name in pool if name != taken)
        return replace(log, names=(self.protected, *others))

    def readings(self, log: Log) -> list[Exact]:
        """The value under each reading of the definition. They differ only in an open case.

        That is when some groups have no rate but two others do. A metric may then compare the
        groups that have each rate, or those that have every rate, or give up on the segment.
        """
        segments = [
            (int(counts.sum()), self._of_segment(counts.tolist()))
            for counts in self.exchanged(log).counts()
            if counts.any()
        ]
        return [_average([(size, found[k]) for size, found in segments]) for k in range(3)]

    def value(self, log: Log) -> Exact:
        """The one right value, or None if it is undefined or open."""
        first, *others = set(self.readings(log))
        return None if others else first

    def _of_segment(self, counts: list[Any]) -> tuple[Exact, Exact, Exact]:
        present = [group for group in counts if any(map(any, group))]
        sides = (
            [[group] for group in present] if self.protected is None else [counts[:1], counts[1:]]
        )
        rates = [[_rate(side, labels) for side in sides] for labels in RATES[self.notion]]
        complete = [k for k in range(len(sides)) if all(each[k] is not None for each in rates)]
        lenient = self._worst(rates)
        partial = self._worst([[each[k] for k in complete] for each in rates])
        return lenient, partial, lenient if len(complete) == len(sides) else None

    def _worst(self, rates: list[_Rates]) -> Exact:
        found = [value for each in rates if (value := self._contrast(each)) is not None]
        return (min if self.ratio else max)(found) if len(found) == len(rates) else None

    def _contrast(self, rates: _Rates) -> Exact:
        defined = [rate for rate in rates if rate is not None]
        if len(defined) < 2:
            return None
        rate, reference = (min(defined), max(defined)) if self.protected is None else defined
        if self.reverse:
            rate, reference = reference, rate
        if not self._divides:
            excess = rate - reference
        elif not reference:
            return math.inf if rate else None
        elif self.ratio:
            return rate / reference
        else:
            excess = rate / reference - 1
        return excess if self.signed else abs(excess)


def _rate(groups: list[Any], labels: tuple[int, ...]) -> Fraction | None:
    cells = [group[label] for group in groups for label in labels]
    total = sum(map(sum, cells))
    return Fraction(sum(accepted for _, accepted in cells), total) if total else None


def _average(segments: list[tuple[int, Exact]]) -> Exact:
    defined = [(size, value) for size, value in segments if value is not None]
    if not defined:
        return None
    return sum(size * value for size, value in defined) / sum(size for size, _ in defined)
