"""What a scenario starts from: a population or tables, its columns' roles and its groups."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, prefixed
from fairstream_eval.scenario import data, draws
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario.concepts import (
    LABEL,
    Concept,
    Drawn,
    Network,
    Node,
    Rows,
    Shifts,
    Value,
    Values,
    check_table,
    is_text,
    parents_first,
    sum_table,
)
from fairstream_eval.scenario.data import PAIR_TARGET, Categories, DataSource, EncodedColumn
from fairstream_eval.scenario.draws import Floats
from fairstream_eval.scenario.timeline import BASE
from fairstream_eval.tables.sources import files_at, is_frame
from fairstream_eval.traces.columns import Column
from fairstream_eval.traces.encoding import as_long_column
from fairstream_eval.traces.groups import (
    Band,
    Grouping,
    band_starts,
    find_groups,
    finite_number,
    in_bands,
    is_range,
    one_or_more,
    require_unambiguous,
)
from fairstream_eval.traces.trace import MAX_GROUPS, NO_GROUP

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Roles:
    """Columns by their headings. One that has no role is not read.

    Attributes:
        features: Those that the learner gets, in order.
        groups: The group columns, each with the numbers that start its bands.
        target: The one that is predicted.
        hidden: Those that are no features, but that changes and feedback may use.
        time: The one to sort by.
    """

    features: tuple[str, ...]
    groups: dict[str, list[float]]
    target: str
    hidden: frozenset[str]
    time: str | None


def parse_roles(given: Mapping[str, Any], headings: Sequence[str]) -> Roles:
    """Find the columns that the keys name, among those of the table or the population."""

    def named(key: str) -> list[str]:
        with d.at(key):
            found = [d.column(name, headings) for name in one_or_more(given.get(key, []))]
            if len(set(found)) < len(found):
                raise InputError("a column is listed twice.")
            return found

    [target], groups, times = named("target"), named("sensitive"), named("time")
    with d.at("hide"):
        hidden = {
            one for name in one_or_more(given.get("hide", [])) for one in _all(name, headings)
        }
    with d.at("sensitive"):
        if not groups:
            raise InputError("name at least one column.")
        if {target, *hidden} & set(groups):
            raise InputError("it cannot also be the target, or hidden.")
    with d.at("bands"):
        band_starts(groups, None, given.get("bands"))
    with d.at("protected"):
        starts = band_starts(groups, given.get("protected"), given.get("bands"))
    # When a label arrives often gives it away, so the learner gets that only on request.
    with d.at("feedback"):
        delays = (d.mapping(rule).get("delay") for rule in d.items(given.get("feedback", [])))
        delaying = {d.column(name, headings) for name in delays if isinstance(name, str)}
    hidden |= delaying - {*named("columns"), *groups}
    if "columns" in given:
        kept = list(dict.fromkeys([*named("columns"), *groups]))
    else:
        kept = [name for name in headings if name not in times or name in groups]
    return Roles(
        features=tuple(name for name in kept if name != target and name not in hidden),
        groups=dict(zip(groups, starts, strict=True)),
        target=target,
        hidden=frozenset(hidden),
        time=times[0] if times else None,
    )


def _all(name: object, headings: Sequence[str]) -> list[str]:
    """The column of this name, or the numbered ones that a repeated heading has become."""
    repeats = [own for own in headings if re.fullmatch(rf"{re.escape(str(name))} \(\d+\)", own)]
    return repeats if repeats and name not in headings else [d.column(name, headings)]


SUFFIXES = (".toml", ".json")


def is_path(source: object) -> bool:
    """Whether this names a declaration's file, and not a built-in one."""
    return isinstance(source, str) and source.lower().endswith(SUFFIXES)


def load_population(source: object) -> Network:
    """A shipped population by name, a file by its path, or one declared inline."""
    if not isinstance(source, str):
        return parse_population(source)
    path = Path(source)
    if not is_path(source):
        files = sorted((d.SHIPPED / "populations").iterdir())
        shipped = {file.stem: file for file in files if file.suffix in SUFFIXES}
        path = shipped[d.choice("population", source, shipped)]
    with prefixed(f"{path}:"):
        return parse_population(d.read(path))


def parse_population(declared: object) -> Network:
    """Check a population's keys, and build its network."""
    d.check_format(declared)
    given = d.fields(declared, "columns", "format description credit")
    values: dict[str, tuple[Value, ...]] = {}
    nodes: dict[str, Node] = {}
    with d.at("columns"):
        columns = d.mapping(given["columns"])
        d.check_size(len(columns), "columns", d.MAX_COLUMNS)
        if LABEL in columns:
            raise InputError("a column needs a name.")
        parents = {}
        for name, column in columns.items():
            with d.at(name):
                if "sum" in d.fields(column, optional="values parents shares sum"):
                    key, named = "sum", list(d.mapping(d.fields(column, "sum")["sum"]))
                else:
                    key, named = "parents", column.get("parents", [])
                with d.at(key):
                    parents[name] = parse_parents(named, columns)
        for name in parents_first(parents):
            cells = sum(node.table.size for node in nodes.values())
            with d.at(name):
                parse = _sum_column if "sum" in columns[name] else _table_column
                values[name], nodes[name] = parse(columns[name], cells, values)
    return Network({name: values[name] for name in columns}, nodes)


def parse_parents(declared: object, columns: Mapping[str, Any]) -> tuple[str, ...]:
    """The names in a list of parents, each of which is one of the columns."""
    parents = tuple(d.choice("column", parent, columns) for parent in d.items(declared))
    if len(set(parents)) < len(parents):
        raise InputError("a parent is listed twice.")
    return parents


def parse_shares(declared: object, n_lines: int, n_values: int) -> Floats:
    """Lines of weights, each scaled to add up to 1."""
    needed = f"{n_values} numbers, one per value"
    if n_lines > 1:
        needed = f"{n_lines:,} lists, one per combination of the parents' values, of {needed}"
    try:
        weights = np.atleast_2d(np.array(declared))
    except ValueError:
        raise d.expected(needed, declared) from None
    if weights.dtype.kind not in "if" or weights.shape != (n_lines, n_values):
        raise d.expected(needed, declared)
    weights = weights.astype(float)
    faulty = ~((weights >= 0) & (weights < 1e100)).all(axis=1) | ~weights.any(axis=1)
    if faulty.any():
        line = weights[faulty.argmax()].tolist()
        raise d.expected("finite shares of 0 or more that are not all 0", line)
    return weights / draws.total(weights)


def _table_column(
    column: Mapping[str, Any], cells: int, known: Values
) -> tuple[tuple[Value, ...], Node]:
    parents = tuple(column.get("parents", ()))
    sizes = tuple(len(known[parent]) for parent in parents)
    d.fields(column, "values shares" if sizes else "values", "parents shares")
    with d.at("values"):
        listed = d.items(column["values"])
        d.check_size(len(listed), "values", d.MAX_VALUES)
        check = d.text if listed and isinstance(listed[0], str) else finite_number
        booleans = all(isinstance(value, bool) for value in listed)
        values: tuple[Any, ...] = tuple(listed if booleans else map(check, listed))
        if not values or len(set(values)) < len(values):
            raise d.expected("one or more values that differ", listed)
    check_table((*sizes, len(values)), cells)
    with d.at("shares"):
        shares = column.get("shares", [1] * len(values))
        table = parse_shares(shares, prod(sizes), len(values))
    return values, Node(parents, table.reshape(*sizes, -1))


def _sum_column(
    column: Mapping[str, Any], cells: int, known: Values
) -> tuple[tuple[Value, ...], Node]:
    weights = []
    for parent, weight in column["sum"].items():
        with d.at(f"sum.{parent}"):
            if is_text(known[parent]):
                raise InputError("only columns of numbers can be summed.")
            weights.append(finite_number(weight))
    values, table = sum_table([known[parent] for parent in column["sum"]], weights, cells)
    return values, Node(tuple(column["sum"]), table, tuple(weights))


_TELLING_ROWS = 20_000
DATA_KEYS = "data names encoding time time_format order changepoints"


@dataclass(frozen=True, eq=False)
class Origins:
    """The unchanged concepts, which all have the same columns and values."""

    concepts: Mapping[str, Concept]
    roles: Roles
    originals: Mapping[str, tuple[Any, ...]]  # The learner gets these values.
    notes: tuple[str, ...] = ()
    filled: tuple[str, ...] = ()  # This and the next become the schema's fields.
    categorical: dict[str, Categories] = field(default_factory=dict)

    @property
    def values(self) -> Values:
        """Each column's values as the concepts hold them, with categories as their names."""
        return next(iter(self.concepts.values())).values

    def widened(self, shifts: Shifts) -> "Origins":
        """With room in each column for the values that the shifts can reach."""
        concepts = {name: concept.widened(shifts) for name, concept in self.concepts.items()}
        values = next(iter(concepts.values())).values
        changed = {name: own for name, own in values.items() if own != self.values[name]}
        return replace(self, concepts=concepts, originals={**self.originals, **changed})


def resolve_origin(given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The declaration with absolute paths, and `data` as lists of paths and frames by concept."""
    if ("population" in given) == ("data" in given):
        raise InputError("give either 'population', for a network, or 'data', for rows.")
    if "population" in given:
        if stray := [key for key in DATA_KEYS.split() if key in given]:
            raise InputError(f"{stray[0]!r} goes with 'data', not with 'population'.")
        source = given["population"]
        return {**given, "population": (folder / source).as_posix() if is_path(source) else source}
    if "accuracy_share" in given:
        raise InputError("'accuracy_share' needs a population: a table has no known best accuracy.")
    resolved = dict(given)

    def resolve(source: object) -> list[Any]:
        if isinstance(source, str | os.PathLike):
            files = [Path(file) for file in files_at(folder / source)]
            if any(
                "=" in file.parent.name and file.parent != folder / source != file for file in files
            ):
                raise InputError(
                    f"{source} is partitioned, so its files lack a column. Give"
                    " pandas.read_parquet of it, or name the files."
                )
            return [file.as_posix() for file in files]
        if is_frame(source):
            return [source]
        if data.is_pairs(source):
            return [data.frame_of_pairs(source, resolved.setdefault("target", PAIR_TARGET))]
        if isinstance(source, list | tuple):
            return [part for one in source for part in resolve(one)]
        raise d.expected("a path, a pandas or polars DataFrame, or a river data set", source)

    with d.at("data"):
        named = given["data"] if isinstance(given["data"], Mapping) else {BASE: given["data"]}
        resolved["data"] = parts = {name: resolve(one) for name, one in d.mapping(named).items()}
        if not parts or not all(parts.values()):
            raise d.expected("one or more files", named)
    return resolved


def load_origins(given: Mapping[str, Any]) -> Origins:
    """Read the population or the data of a declaration that `resolve_origin` has returned."""
    return _from_population(given) if "population" in given else _from_data(given)


def _from_population(given: Mapping[str, Any]) -> Origins:
    network = d.parsed(given, "population", load_population)
    roles = parse_roles(given, list(network.values))
    names = {
        column: tuple(map(data.category_name, values))
        for column, values in network.values.items()
        if isinstance(values[0], bool) or roles.groups.get(column) == []
    }
    named = replace(network, values={**network.values, **names})
    return Origins({BASE: named}, roles, network.values)


def _from_data(given: Mapping[str, Any]) -> Origins:
    # Concepts that name the same files or frames share one table, and so never repeat a row.
    keys = {
        concept: tuple(part if isinstance(part, str) else id(part) for part in parts)
        for concept, parts in given["data"].items()
    }
    distinct = {keys[concept]: parts for concept, parts in given["data"].items()}
    every_part = [part for parts in distinct.values() for part in parts]
    naming = ("sensitive", "target", "time", "columns")
    named = [str(name) for key in naming for name in one_or_more(given.get(key, []))]
    sources = data.read_sources(every_part, given.get("names"), given.get("encoding"), named)
    roles = parse_roles(given, list(map(str, sources[0].frame)))
    columns = _encode_columns(sources, roles)
    if "time_format" in given and roles.time is None:
        raise InputError("'time_format' goes with 'time'.")
    times = None if roles.time is None else _times(sources, roles.time, given.get("time_format"))
    sizes = (len(source.frame) for source in sources)
    edges = accumulate((sum(next(sizes) for _ in key) for key in distinct), initial=0)
    values = {name: column.values for name, column in columns.items()}
    tables = {}
    for origin, (key, (start, stop)) in enumerate(zip(distinct, pairwise(edges), strict=True)):
        order = slice(None) if times is None else np.argsort(times[start:stop], kind="stable")
        codes = {name: column.codes[start:stop][order] for name, column in columns.items()}
        tables[key] = Rows(values, codes, origin)
    shown = (*roles.features, roles.target)
    return Origins(
        {concept: tables[key] for concept, key in keys.items()},
        roles,
        {name: column.originals for name, column in columns.items()},
        tuple(note for name in shown for note in columns[name].notes),
        tuple(name for name in roles.features if columns[name].filled),
        {name: found for name in roles.features if (found := columns[name].categorical)},
    )


def _encode_columns(sources: Sequence[DataSource], roles: Roles) -> dict[str, EncodedColumn]:
    columns = {}
    for name in map(str, sources[0].frame):
        if name in roles.groups:
            with d.at("sensitive"):
                columns[name] = data.encode(
                    sources, name, "banded" if roles.groups[name] else "group"
                )
        elif name == roles.target:
            with d.at("target"):
                columns[name] = data.encode(sources, name, "target")
        elif name in roles.features or name in roles.hidden:
            if name in roles.features:
                _refuse_identifier(name, sources[0].frame[name])
            columns[name] = data.encode(sources, name, "feature")
        if name in roles.features and is_text(columns[name].values):
            data.check_feature(name, columns[name].values)
    return columns


def _refuse_identifier(name: str, column: "pd.Series[Any]") -> None:
    """Its first rows give an identifier away, long before each spelling has been looked at."""
    first = () if column.dtype.kind in "iuf" else column[:_TELLING_ROWS].dropna().unique()
    if len(first) > _TELLING_ROWS / 2:
        data.check_feature(name, list(map(str, first)))


def _times(sources: Sequence[DataSource], heading: str, time_format: str | None) -> NDArray[Any]:
    import pandas as pd

    from fairstream_eval.tables.times import parse_times

    with d.at("time"):
        joined = pd.concat([source.frame[heading] for source in sources])
        column = replace(as_long_column(f"column {heading!r}", joined), heading=heading)
        return parse_times(column, time_format)


@dataclass(frozen=True, eq=False)
class ScenarioGroups:
    """Finds the group of each drawn row."""

    grouping: Grouping
    columns: Mapping[str, Column]  # Each has one row for each of a group column's values.

    def codes(self, drawn: Drawn) -> NDArray[np.uint8]:
        """Each row's position among the groups' names."""
        return self.grouping.codes([own.codes[drawn[name]] for name, own in self.columns.items()])

    @property
    def bands(self) -> dict[str, tuple[Band, ...]]:
        """The bands of those group columns that have them."""
        return {
            name: bands
            for name, column in self.columns.items()
            if (bands := tuple(value for value in column.values if isinstance(value, Band)))
        }

    def members(self, originals: Mapping[str, Sequence[Any]]) -> dict[str, tuple[Any, ...]]:
        """Each group's values or bands, in tuples if there are several columns."""
        known = [self.bands.get(name, originals[name]) for name in self.columns]
        members: dict[str, list[Any]] = {name: [] for name in self.grouping.names}
        for cell in np.argwhere(self.grouping.table != NO_GROUP).tolist():
            parts = tuple(values[code] for values, code in zip(known, cell, strict=True))
            name = self.grouping.names[self.grouping.table[tuple(cell)]]
            members[name].append(parts if len(parts) > 1 else parts[0])
        return {name: tuple(own) for name, own in members.items()}


def parse_groups(protected: Any, origins: Origins, concepts: Sequence[Concept]) -> ScenarioGroups:
    """The groups that the rows of these concepts can be in."""
    with d.at("sensitive"):
        columns = {
            name: _by_value(name, origins.values[name], cuts)
            for name, cuts in origins.roles.groups.items()
        }
        tables = [concept for concept in concepts if isinstance(concept, Rows)]
        rows = _occurring(columns, tables) if tables and len(columns) > 1 else _possible(columns)
        if len(names := find_groups(rows).names) < 2:
            raise d.expected("two or more groups", list(names))
    with d.at("protected"):
        by_column = isinstance(protected, Mapping) and not is_range(protected)
        if protected is not None and len(columns) == 1 and not by_column:
            protected = dict.fromkeys(columns, protected)
        grouping = find_groups(rows, protected)
        if tables:
            require_unambiguous(grouping, "the data")
    return ScenarioGroups(grouping, columns)


def _by_value(name: str, values: tuple[Any, ...], cuts: Sequence[float]) -> Column:
    column = Column(f"column {name!r}", np.arange(len(values)), values, heading=name)
    if not cuts:
        advice = "For groups of numbers, give 'bands' or a protected range."
        d.check_size(len(values), "groups", MAX_GROUPS, advice)
        return column
    if is_text(values):
        raise InputError(f"bands and ranges need numbers, and column {name!r} holds text.")
    return in_bands(column, cuts)


def _occurring(columns: Mapping[str, Column], tables: Sequence[Rows]) -> list[Column]:
    return [
        replace(own, codes=own.codes[np.concatenate([table.codes[name] for table in tables])])
        for name, own in columns.items()
    ]


def _possible(columns: Mapping[str, Column]) -> list[Column]:
    codes = [np.unique(column.codes) for column in columns.values()]
    d.check_size(prod(map(len, codes)), "groups", MAX_GROUPS)
    grid = np.meshgrid(*codes, indexing="ij")
    return [
        replace(own, codes=axis.ravel()) for own, axis in zip(columns.values(), grid, strict=True)
    ]
