"""How a user names some of a column's values: one value, a list of them, or a range of numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.traces.columns import MISSING, Column
from fairstream_eval.traces.numbers import numeric_values
from fairstream_eval.traces.spelling import alike
from fairstream_eval.traces.trace import MAX_GROUPS

RANGE_KEYS = ("at_least", "below")


@dataclass(frozen=True)
class Band:
    """The numbers from one bound up to, but not including, another."""

    at_least: float = -math.inf
    below: float = math.inf

    def __str__(self) -> str:
        if self.at_least == -math.inf:
            return f"below {self.below:.15g}"
        if self.below == math.inf:
            return f"{self.at_least:.15g} or more"
        return f"{self.at_least:.15g} to below {self.below:.15g}"


def finite_number(value: object) -> float:
    """The value, if it is a number that sums and products cannot overflow."""
    number: Any = value.item() if isinstance(value, np.generic) else value
    if isinstance(number, bool) or not (
        isinstance(number, Real) and abs(cast(float, number)) < 1e100
    ):
        raise InputError(f"expected a finite number, not {value!r:.60}.")
    return number if isinstance(number, int) else float(number)


def is_list(declared: object) -> bool:
    """Whether several values are given, be it as a list, a set, a range or an array."""
    return isinstance(declared, list | tuple | set | frozenset | range) or (
        getattr(declared, "ndim", 0) == 1
    )


def is_range(declared: object) -> bool:
    """Whether this is a table with no other keys than those of a range."""
    return isinstance(declared, Mapping) and declared.keys() <= set(RANGE_KEYS)


def one_or_more(declared: Any) -> list[Any]:
    """A list of the values given, even if there is only one."""
    return list(declared) if is_list(declared) else [declared]


def parse_range(declared: Mapping[str, object]) -> Band:
    """The band meant by a table such as `{"at_least": 10, "below": 14}`."""
    for key in declared:
        if key not in RANGE_KEYS:
            raise unknown("key", key, RANGE_KEYS)
    if not declared:
        raise InputError("a range needs 'at_least' or 'below'.")
    return Band(**{key: finite_number(bound) for key, bound in declared.items()})


def find(value: object, values: Sequence[object]) -> int:
    """The position of a value, as it is spelt or else in the only spelling like it."""
    if len(found := alike(value, values)) == 1:
        return found[0]
    raise unknown("value", value, map(str, values))


def select(declared: object, values: Sequence[Any]) -> NDArray[np.bool_]:
    """Which of the values are meant by one value, by a range, or by a list of either."""
    if not (entries := one_or_more(declared)):
        raise InputError(f"expected one or more values, not {declared!r}.")
    chosen = np.zeros(len(values), bool)
    for entry in entries:
        if not isinstance(entry, Mapping):
            chosen[find(entry, values)] = True
        elif (inside := in_range(parse_range(entry), values)).any():
            chosen |= inside
        else:
            numbers = [value for value in values if not isinstance(value, Band)]
            span = (
                f" The column runs from {np.nanmin(numbers):g} to {np.nanmax(numbers):g}."
                if numbers
                else ""
            )
            raise InputError(f"no value is in this range.{span}")
    return chosen


def in_range(band: Band, values: Sequence[Any]) -> NDArray[np.bool_]:
    """Which of these numbers, or of these narrower bands, lie in the band."""
    if any(isinstance(value, str) for value in values):
        raise InputError("a range needs a column of numbers. List the values instead.")
    numbers = np.array([v.at_least if isinstance(v, Band) else v for v in values], dtype=float)
    return (numbers >= band.at_least) & (numbers < band.below)


def in_bands(column: Column, cuts: Sequence[float]) -> Column:
    """The column with each number replaced by its band. A new band starts at each of `cuts`."""
    if len(cuts) >= MAX_GROUPS:
        raise InputError(f"{len(cuts) + 1:,} bands are past the limit of {MAX_GROUPS} groups.")
    numbers = numeric_values(column)
    positions = np.zeros(len(numbers) + 1, np.int16)  # MISSING indexes the last
    for cut in cuts:
        positions[:-1] += numbers >= cut
    positions[np.append(np.isnan(numbers), True)] = MISSING
    bands = [Band(*bounds) for bounds in pairwise([-math.inf, *cuts, math.inf])]
    return replace(column, codes=positions[column.codes], values=bands)
