"""Where a scenario's concepts start, before any change: a population, or tables of rows."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario.concept import Concept, Values, is_text
from fairstream_eval.scenario.data import EncodedColumn, category_name, check_feature, encode
from fairstream_eval.scenario.population import is_path, load_population
from fairstream_eval.scenario.roles import Roles, parse_roles
from fairstream_eval.scenario.rows import Rows
from fairstream_eval.scenario.schema import Categories
from fairstream_eval.scenario.sources import (
    PAIR_TARGET,
    DataSource,
    frame_of_pairs,
    is_pairs,
    read_sources,
)
from fairstream_eval.tables.sources import files_at, is_frame
from fairstream_eval.traces.arrays import as_long_column
from fairstream_eval.traces.selection import one_or_more

if TYPE_CHECKING:
    import pandas as pd

BASE = "base"
_TELLING_ROWS = 20_000
DATA_KEYS = "data names encoding time time_format order changepoints"


@dataclass(frozen=True, eq=False)
class Origins:
    """The unchanged concepts, which all have the same columns and values."""

    concepts: Mapping[str, Concept]
    roles: Roles
    originals: Mapping[str, tuple[Any, ...]]  # each column's values as the learner gets them
    notes: tuple[str, ...] = ()
    filled: tuple[str, ...] = ()  # as in the schema
    categorical: dict[str, Categories] = field(default_factory=dict)

    @property
    def values(self) -> Values:
        """Each column's values as the concepts hold them, with categories as their names."""
        return next(iter(self.concepts.values())).values


def resolve_origin(given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The declaration with absolute paths, and `data` as lists of paths and frames by concept."""
    if ("population" in given) == ("data" in given):
        raise InputError("give either 'population', for a network, or 'data', for rows.")
    if "population" in given:
        if stray := [key for key in DATA_KEYS.split() if key in given]:
            raise InputError(f"{stray[0]!r} goes with 'data', not with 'population'.")
        source = given["population"]
        return {**given, "population": (folder / source).as_posix() if is_path(source) else source}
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
        if is_pairs(source):
            return [frame_of_pairs(source, resolved.setdefault("target", PAIR_TARGET))]
        if isinstance(source, list | tuple):
            return [part for one in source for part in resolve(one)]
        raise d.expected("a path, a pandas or polars DataFrame, or a river data set", source)

    with d.at("data"):
        named = given["data"] if isinstance(given["data"], Mapping) else {BASE: given["data"]}
        resolved["data"] = data = {name: resolve(one) for name, one in d.mapping(named).items()}
        if not data or not all(data.values()):
            raise d.expected("one or more files", named)
    return resolved


def load_origins(given: Mapping[str, Any]) -> Origins:
    """Read the population or the data of a declaration that `resolve_origin` has returned."""
    return _from_population(given) if "population" in given else _from_data(given)


def _from_population(given: Mapping[str, Any]) -> Origins:
    with d.at("population"):
        network = load_population(given["population"])
    roles = parse_roles(given, list(network.values))
    names = {
        column: tuple(map(category_name, values))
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
    sources = read_sources(every_part, given.get("names"), given.get("encoding"), named)
    roles = parse_roles(given, list(map(str, sources[0].frame)))
    columns = _encode_columns(sources, roles)
    times = _times(sources, roles.time, given.get("time_format"))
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
                columns[name] = encode(sources, name, "banded" if roles.groups[name] else "group")
        elif name == roles.target:
            with d.at("target"):
                columns[name] = encode(sources, name, "target")
        elif name in roles.features or name in roles.hidden:
            if name in roles.features:
                _refuse_identifier(name, sources[0].frame[name])
            columns[name] = encode(sources, name, "feature")
        if name in roles.features and is_text(columns[name].values):
            check_feature(name, columns[name].values)
    return columns


def _refuse_identifier(name: str, column: "pd.Series[Any]") -> None:
    """Its first rows give an identifier away, long before each spelling has been looked at."""
    first = () if column.dtype.kind in "iuf" else column[:_TELLING_ROWS].dropna().unique()
    if len(first) > _TELLING_ROWS / 2:
        check_feature(name, list(map(str, first)))


def _times(
    sources: Sequence[DataSource], heading: str | None, time_format: str | None
) -> NDArray[Any] | None:
    if heading is None:
        if time_format is not None:
            raise InputError("'time_format' goes with 'time'.")
        return None
    import pandas as pd

    from fairstream_eval.tables.times import parse_times

    with d.at("time"):
        joined = pd.concat([source.frame[heading] for source in sources])
        column = replace(as_long_column(f"column {heading!r}", joined), heading=heading)
        return parse_times(column, time_format)
