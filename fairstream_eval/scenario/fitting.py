"""Fitting a population to a table, so that it holds statistics and not rows."""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import limits
from fairstream_eval.scenario.bands import Banded, band
from fairstream_eval.scenario.data import check_categories, complete_column, encode, read_files
from fairstream_eval.scenario.estimation import choose_parents, smoothed_shares
from fairstream_eval.scenario.network import check_table, parents_first
from fairstream_eval.scenario.population import parse_parents

if TYPE_CHECKING:
    import pandas as pd

_SCALE = 10_000  # shares are stored as whole numbers, which read back the same everywhere


def fit_declared(paths: Sequence[Path], structure: Path) -> dict[str, Any]:
    """A population with the columns and parents that a structure file lists."""
    with d.in_file(structure):
        given = d.read(structure)
        d.check_format(given)
        d.fields(given, "columns", "format description credit names")
        notes = {key: d.text(given[key]) for key in ("description", "credit") if key in given}
    frames = read_files(paths, given.get("names"))
    columns, parents = {}, {}
    with d.in_file(structure), d.at("columns"):
        for name, declared in d.mapping(given["columns"]).items():
            heading = d.column(name, list(map(str, frames[0])))
            with d.at(name):
                d.fields(declared, optional="parents cuts")
                with d.at("cuts"):
                    cuts = [d.number(cut) for cut in d.items(declared.get("cuts", []))]
                columns[name] = _column(frames, heading, cuts or None)
                with d.at("parents"):
                    parents[name] = parse_parents(declared.get("parents", []), given["columns"])
        parents_first(parents)
        return _population(columns, parents, notes)


def fit_found(
    paths: Sequence[Path],
    group: str,
    label: str,
    drop: Collection[str] = (),
    header: Sequence[str] | None = None,
) -> dict[str, Any]:
    """A population in which each column's parents are found among the columns before it.

    The group comes first and the label last, so that changes flow towards the label.
    """
    frames = read_files(paths, header)
    names = list(map(str, frames[0]))
    group = complete_column(group, paths, frames)
    label = complete_column(label, paths, frames, labels=True)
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
            column = _column(frames, name, as_text=name == group)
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
    frames: Sequence["pd.DataFrame"],
    name: str,
    cuts: Sequence[float] | None = None,
    as_text: bool = False,
) -> Banded:
    values, codes = encode([frame[name] for frame in frames], as_text)
    check_categories(name, values, "leave the column out")
    column = band(values, codes, cuts)
    limits.check(len(column.values), "values", limits.VALUES, "Leave the column out.")
    return column


def _population(
    columns: Mapping[str, Banded], parents: Mapping[str, tuple[str, ...]], notes: Mapping[str, str]
) -> dict[str, Any]:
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
    return {"format": d.FORMAT, **notes, "columns": fitted}
