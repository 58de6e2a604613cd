"""How a user names values of a column, and the groups that one or more columns make.

Values are named one by one, as a list, or as a range of numbers.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.traces.columns import MISSING, Column, alike, look_up, plain
from fairstream_eval.traces.numbers import numeric_values
from fairstream_eval.traces.trace import MAX_GROUPS, NO_GROUP, Trace

RANGE_KEYS = ("at_least", "below")


@dataclass(frozen=True)
class Band:
    """The numbers from one bound up to, but not including, another.

    Attributes:
        at_least: The lower bound.
        below: The upper bound.
    """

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
        raise InputError(f"expected one or more values, not {declared!r:.80}.")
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


Bands = Sequence[float] | Mapping[str, Sequence[float]]
MAX_COMBINATIONS = 10_000_000  # of the columns' values, whether or not they occur
_AND = " & "


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which group each combination of some columns' values is in."""

    names: tuple[str, ...]
    protected: str | None
    table: NDArray[np.uint8]  # an axis per column, whose last entry is for a missing value
    reference: str | None = None

    def codes(self, columns: Sequence[NDArray[Any]]) -> NDArray[np.uint8]:
        """Each row's position in `names`, or NO_GROUP, given its code in each column."""
        return look_up(self.table, *columns) if len(columns) == 1 else self.table[tuple(columns)]


def band_starts(
    headings: Sequence[str], protected: object, bands: object, reference: object = None
) -> list[list[float]]:
    """For each group column, the numbers at which a new band starts. Most have none.

    A protected range is a band too, so its bounds count.
    """
    if bands is not None and not isinstance(bands, Mapping) and len(headings) > 1:
        raise InputError(
            f"there are several group columns, so say whose bands these are, as in"
            f" {{{headings[-1]!r:.80}: {bands!r:.60}}}."
        )
    starts: list[set[float]] = [set() for _ in headings]
    if bands is not None:
        by_column = _by_position(bands, headings) if isinstance(bands, Mapping) else {0: bands}
        for position, cuts in by_column.items():
            if not one_or_more(cuts):
                raise InputError("bands need at least one number at which a new band starts.")
            starts[position].update(map(finite_number, one_or_more(cuts)))
    for entry in (*_entries(protected, headings), *_entries(reference, headings)):
        for position, part in entry.items() if isinstance(entry, dict) else ():
            for band in (parse_range(r) for r in one_or_more(part) if isinstance(r, Mapping)):
                starts[position].update(filter(math.isfinite, (band.at_least, band.below)))
    return [sorted(cuts) for cuts in starts]


def find_groups(
    columns: Sequence[Column], protected: object = None, reference: object = None
) -> Grouping:
    """The combinations of values that occur, in the values' order. The protected ones are joined.

    Args:
        columns: Tidy columns, in bands where `band_starts` says so.
        protected: A value, a range or a list of them. With several columns, a group's name, a
            tuple with a part for each column, a mapping from headings to parts, or a list of these.
        reference: The group that the others are compared with, given in the same way.
    """
    title = " and ".join(column.name for column in columns)
    shape = [len(column.values) + 1 for column in columns]
    if math.prod(shape) > MAX_COMBINATIONS:
        raise InputError(f"{title} have over {MAX_COMBINATIONS:,} combinations of values.")
    occurs = np.zeros(shape, bool)
    occurs[tuple(column.codes for column in columns)] = True
    cells = np.argwhere(occurs[(slice(-1),) * len(columns)])
    if not 0 < len(cells) <= MAX_GROUPS:
        raise InputError(
            f"{title} has {len(cells):,} groups, and from 1 to {MAX_GROUPS} are allowed."
            " For groups of numbers, give bands or a protected range."
        )
    names = [
        _AND.join(str(column.values[int(k)]) for column, k in zip(columns, cell, strict=True))
        for cell in cells
    ]
    if len(set(names)) < len(names):
        raise InputError(f"two groups of {title} would have one name, since a value holds '&'.")
    roles = {"protected": protected, "reference": reference}
    chosen = [_named_cells(*role, columns, cells, names, title) for role in roles.items()]
    if np.logical_and(*chosen).any():
        raise InputError("a group cannot be both protected and the reference.")
    joined = [" or ".join(compress(names, inside)) or None for inside in chosen]
    for name, inside in zip(joined, chosen, strict=True):
        names = [
            name if name and member else own for own, member in zip(names, inside, strict=True)
        ]
    distinct = tuple(dict.fromkeys(names))
    table = np.full(shape, NO_GROUP, np.uint8)
    table[tuple(cells.T)] = [distinct.index(name) for name in names]
    return Grouping(distinct, joined[0], table, joined[1])


def require_unambiguous(grouping: Grouping, title: str) -> None:
    """Refuse to protect "F" while "f" counts among everyone else."""
    if grouping.protected is not None:
        twins = [name for name in grouping.names if plain(name) == plain(grouping.protected)]
        if len(twins) > 1:
            raise InputError(
                f"the protected group {grouping.protected!r:.80} is ambiguous: {title} has"
                f" {listing(twins)}. Protect both if they are one group, and rename one if not."
            )


def with_protected(
    trace: Trace, protected: object, title: str = "the trace", reference: object = None
) -> Trace:
    """The same rows with another protected group.

    Args:
        trace: The rows.
        protected: A group's name, or a list of names that together form one group.
        title: What messages call the trace.
        reference: Another reference group. By default, the trace keeps its own.
    """
    column = Column(title, np.arange(len(trace.group_names)), trace.group_names)
    grouping = find_groups([column], protected, trace.reference if reference is None else reference)
    require_unambiguous(grouping, title)
    if trace.probes is not None and grouping.names != trace.group_names:
        raise InputError(
            f"{title} has probes, whose groups cannot be joined afterwards. List the protected"
            " values in the scenario, and run the learner again."
        )
    groups = grouping.codes([np.minimum(trace.groups, len(trace.group_names))])
    return replace(
        trace,
        groups=groups,
        group_names=grouping.names,
        protected=grouping.protected,
        reference=grouping.reference,
    )


def _named_cells(
    role: str,
    protected: object,
    columns: Sequence[Column],
    cells: NDArray[Any],
    names: list[str],
    title: str,
) -> NDArray[np.bool_]:
    """Which combinations of values make up the protected group, or the reference."""
    if isinstance(protected, tuple) and not any(_AND in name for name in names):
        protected = list(protected)  # there is no intersection that it could name
    chosen = np.zeros(len(cells), bool)
    for entry in _entries(protected, [column.heading for column in columns]):
        if isinstance(entry, dict):
            masks = [select(part, columns[i].values)[cells[:, i]] for i, part in entry.items()]
            inside = np.logical_and.reduce(masks)
        else:
            found = alike(entry, names)
            inside = np.isin(np.arange(len(cells)), found if len(found) == 1 else [])
        if not inside.any():
            raise InputError(
                f"the {role} group {protected if isinstance(entry, dict) else entry!r:.80} never"
                f" occurs in {title}, whose groups are {listing(names)}."
            )
        chosen |= inside
    if chosen.all() and (len(cells) > 1 or role == "reference" or isinstance(protected, Mapping)):
        raise InputError(f"the {role} group {protected!r:.80} leaves no one to compare it with.")
    return chosen


def _entries(protected: Any, headings: Sequence[str]) -> list[str | dict[int, Any]]:
    """The pieces of the protected group: each a group's name, or parts by column position."""
    several = len(headings) > 1
    if protected is None:
        return []
    if isinstance(protected, Mapping):
        if not is_range(protected):
            return [_by_position(protected, headings)]
        if several:
            raise InputError(
                "there are several group columns, so say whose range this is, as in"
                f" {{{headings[-1]!r:.80}: {dict(protected)!r:.80}}}."
            )
        return [{0: protected}]
    if not is_list(protected):
        return [str(protected)]
    parts = list(protected)
    if not parts:
        raise InputError("the list of protected values is empty.")
    # TOML has no tuples, so a list of bare values names an intersection too.
    bare = several and any(
        not (is_list(p) or isinstance(p, Mapping) or _AND in str(p)) for p in parts
    )
    if not (bare or isinstance(protected, tuple)):
        return [entry for part in parts for entry in _entries(part, headings)]
    if len(parts) == len(headings) and any(is_list(p) or isinstance(p, Mapping) for p in parts):
        return [dict(enumerate(parts))]
    return [_AND.join(map(str, parts))]


def _by_position(by_heading: Mapping[str, Any], headings: Sequence[str]) -> dict[int, Any]:
    positions = {}
    for heading, value in by_heading.items():
        if len(found := alike(heading, headings)) != 1:
            raise unknown("key", heading, [*headings, *RANGE_KEYS])
        positions[found[0]] = value
    return positions
