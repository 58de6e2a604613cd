"""Fitting a population to a table, so that it holds statistics and not rows."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError, prefixed
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import limits
from fairstream_eval.scenario.bands import RARE, Banded, band
from fairstream_eval.scenario.concept import is_text
from fairstream_eval.scenario.data import MISSING_TEXT, Role, check_categories, encode
from fairstream_eval.scenario.estimation import choose_parents, smoothed_shares
from fairstream_eval.scenario.network import check_table, parents_first
from fairstream_eval.scenario.population import parse_parents
from fairstream_eval.scenario.sources import DataSource, read_sources
from fairstream_eval.traces.columns import MISSING
from fairstream_eval.traces.selection import finite_number

Fitted = tuple[dict[str, Any], list[str]]  # a population, and notes on how the table was read
_SCALE = 10_000  # shares are stored as whole numbers, which read back the same everywhere


def fit_declared(paths: Sequence[Path], structure: Path) -> Fitted:
    """A population with the columns and parents that a structure file lists.

    Args:
        paths: Files with the same columns.
        structure: The structure file.
    """
    with prefixed(f"{structure}:"):
        given = d.read(structure)
        d.check_format(given)
        d.fields(given, "columns", "format description credit names encoding")
        about = {key: d.text(given[key]) for key in ("description", "credit") if key in given}
    sources = read_sources(paths, given.get("names"), given.get("encoding"))
    columns, parents = {}, {}
    with prefixed(f"{structure}:"), d.at("columns"):
        for name, declared in d.mapping(given["columns"]).items():
            heading = d.column(name, list(map(str, sources[0].frame)))
            with d.at(name):
                d.fields(declared, optional="parents cuts")
                with d.at("cuts"):
                    cuts = [finite_number(cut) for cut in d.items(declared.get("cuts", []))]
                columns[name] = _column(sources, heading, "feature", cuts or None)
                with d.at("parents"):
                    parents[name] = parse_parents(declared.get("parents", []), given["columns"])
        parents_first(parents)
        return _population(columns, parents, about)


def fit_found(
    paths: Sequence[Path],
    group: str,
    label: str,
    drop: Collection[str] = (),
    header: Sequence[str] | None = None,
    encoding: str | None = None,
) -> Fitted:
    """A population in which each column's parents are found among the columns before it.

    The group comes first and the label last, so that changes flow towards the label.

    Args:
        paths: Files with the same columns.
        group: The sensitive column.
        label: The column to predict.
        drop: Columns to leave out.
        header: The columns' names, for files that have no header.
        encoding: The files' encoding, if it is not UTF-8.
    """
    sources = read_sources(paths, header, encoding, [group, label])
    names = list(map(str, sources[0].frame))
    group, label = d.column(group, names), d.column(label, names)
    roles: dict[str, Role] = {group: "group", label: "target"}
    others = [name for name in names if name not in {group, label}]
    dropped = {d.column(name, names) for name in drop}
    advice = "Drop some, or declare a structure."
    limits.check(len(names) - len(dropped), "columns", limits.SEARCHED_COLUMNS, advice)
    if len({group, label} - dropped) < 2:
        raise InputError("the group and the label must be different columns, and not dropped.")
    columns: dict[str, Banded] = {}
    parents: dict[str, tuple[str, ...]] = {}
    for name in (group, *(name for name in others if name not in dropped), label):
        with d.at(name):
            column = _column(sources, name, roles.get(name, "feature"))
            if name in (group, label) and len(column.values) < 2:
                raise InputError("it needs two values that are not rare.")
        if len(column.values) < 2:  # such as names, which are all rare
            continue
        # The gap between the groups is kept even where it is too small to pay for its table.
        parents[name] = choose_parents(column, columns, (group,) if name == label else ())
        columns[name] = column
    return _population(columns, parents, {})


def to_json(population: Mapping[str, Any]) -> str:
    """Compact JSON with a line for each column."""

    def entries(table: Mapping[str, Any]) -> list[str]:
        return [json.dumps({k: v}, separators=(",", ":"))[1:-1] for k, v in table.items()]

    head = entries({key: value for key, value in population.items() if key != "columns"})
    columns = ",\n".join(entries(population["columns"]))
    return "{\n" + ",\n".join([*head, f'"columns":{{\n{columns}\n}}']) + "\n}\n"


def _column(
    sources: Sequence[DataSource], name: str, role: Role, cuts: Sequence[float] | None = None
) -> Banded:
    encoded = encode(sources, name, role)
    check_categories(name, encoded.values, "leave the column out")
    column = band(encoded.values, encoded.codes, cuts)
    limits.check(len(column.values), "values", limits.VALUES, "Leave the column out.")
    originals = dict(zip(encoded.values, encoded.originals, strict=True))
    originals.pop(MISSING_TEXT, None)
    if not is_text(column.values) or not all(
        isinstance(v, int | float) for v in originals.values()
    ):
        return replace(column, notes=encoded.notes)
    # Codes and booleans keep their type, so there can be no word for the rare or missing ones.
    kept = [value for value in column.values if value not in (RARE, MISSING_TEXT)]
    positions = [kept.index(value) if value in kept else MISSING for value in column.values]
    codes = np.array(positions, np.int32)[column.codes]
    return Banded(tuple(originals[value] for value in kept), codes, encoded.notes)


def _population(
    columns: Mapping[str, Banded], parents: Mapping[str, tuple[str, ...]], about: Mapping[str, str]
) -> Fitted:
    fitted, cells = {}, 0
    for name, column in columns.items():
        family = [*(columns[parent] for parent in parents[name]), column]
        with d.at(name):
            check_table(tuple(len(member.values) for member in family), cells)
            shares = smoothed_shares(family)
        cells += shares.size
        lines = np.rint(shares * _SCALE).astype(int).reshape(-1, len(column.values)).tolist()
        fitted[name] = {
            "values": list(column.values),
            "parents": list(parents[name]),
            "shares": lines if parents[name] else lines[0],
        }
    merges = [note for column in columns.values() for note in column.notes]
    return {"format": d.FORMAT, **about, "columns": fitted}, merges
