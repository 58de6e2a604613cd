"""From a population's declaration, inline or in a file, to its network."""

from collections.abc import Mapping
from functools import reduce
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError, prefixed
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import draws, limits
from fairstream_eval.scenario.concept import LABEL, Value, Values, is_text
from fairstream_eval.scenario.draws import Floats
from fairstream_eval.scenario.network import Network, Node, check_table, parents_first
from fairstream_eval.traces.selection import finite_number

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
        limits.check(len(columns), "columns", limits.COLUMNS)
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
            sizes = tuple(len(values[parent]) for parent in parents[name])
            cells = sum(node.table.size for node in nodes.values())
            with d.at(name):
                parse = _sum_column if "sum" in columns[name] else _table_column
                values[name], table = parse(columns[name], sizes, cells, values)
            nodes[name] = Node(parents[name], table.reshape(*sizes, -1))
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
    column: Mapping[str, Any], sizes: tuple[int, ...], cells: int, _: Values
) -> tuple[tuple[Value, ...], Floats]:
    d.fields(column, "values shares" if sizes else "values", "parents shares")
    with d.at("values"):
        listed = d.items(column["values"])
        limits.check(len(listed), "values", limits.VALUES)
        check = d.text if listed and isinstance(listed[0], str) else finite_number
        booleans = all(isinstance(value, bool) for value in listed)
        values: tuple[Any, ...] = tuple(listed if booleans else map(check, listed))
        if not values or len(set(values)) < len(values):
            raise d.expected("one or more values that differ", listed)
    check_table((*sizes, len(values)), cells)
    with d.at("shares"):
        shares = column.get("shares", [1] * len(values))
        return values, parse_shares(shares, prod(sizes), len(values))


def _sum_column(
    column: Mapping[str, Any], sizes: tuple[int, ...], cells: int, known: Values
) -> tuple[tuple[Value, ...], Floats]:
    """A weighted sum of other columns, as a table that leaves one value in each line."""
    check_table((*sizes, 1), cells)
    terms = []
    for parent, weight in column["sum"].items():
        with d.at(f"sum.{parent}"):
            if is_text(known[parent]):
                raise InputError("only columns of numbers can be summed.")
            terms.append(np.array(known[parent], dtype=float) * finite_number(weight))
    sums = reduce(np.add.outer, terms, np.zeros(1)).ravel().round(9)  # 0.1 + 0.2 is 0.3
    distinct, codes = np.unique(sums, return_inverse=True)
    limits.check(len(distinct), "values", limits.VALUES)
    check_table((*sizes, len(distinct)), cells)
    values = tuple(int(value) if value.is_integer() else value for value in distinct.tolist())
    return values, np.eye(len(values))[codes]
