"""From one or more columns to groups, one of which may be protected."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.traces.columns import Column, look_up
from fairstream_eval.traces.selection import (
    RANGE_KEYS,
    finite_number,
    is_list,
    is_range,
    one_or_more,
    parse_range,
    select,
)
from fairstream_eval.traces.spelling import alike, plain
from fairstream_eval.traces.trace import MAX_GROUPS, NO_GROUP, Trace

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
            f" {{{headings[-1]!r}: {bands!r:.60}}}."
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
                f"the protected group {grouping.protected!r} is ambiguous: {title} has"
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
                f"the {role} group {protected if isinstance(entry, dict) else entry!r} never"
                f" occurs in {title}, whose groups are {listing(names)}."
            )
        chosen |= inside
    if chosen.all() and (len(cells) > 1 or isinstance(protected, Mapping)):
        raise InputError(f"the {role} group {protected!r} leaves no one to compare it with.")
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
                f" {{{headings[-1]!r}: {dict(protected)!r}}}."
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
