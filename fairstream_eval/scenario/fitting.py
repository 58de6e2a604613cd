"""Fitting a population to a table, so that it holds statistics and not rows.

Each column is first reduced to a few values. Its parents are then declared or searched for, and its
table of shares is estimated from the rows.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, prefixed
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario.concepts import Value, check_table, is_text, parents_first
from fairstream_eval.scenario.data import (
    MISSING_TEXT,
    MOST_LEVELS,
    DataSource,
    Role,
    check_categories,
    encode,
    read_sources,
)
from fairstream_eval.scenario.draws import Codes, Floats
from fairstream_eval.scenario.origins import parse_parents
from fairstream_eval.traces.columns import MISSING
from fairstream_eval.traces.groups import finite_number

MIN_ROWS = 5
RARE = "other"
_BANDS = 10


@dataclass(frozen=True, eq=False)
class Banded:
    """A column with few enough values for a population."""

    values: tuple[Value, ...]
    codes: NDArray[np.int32]  # Each is a position in `values`, or `MISSING`.
    notes: tuple[str, ...] = ()


def band(values: tuple[Value, ...], codes: Codes, cuts: Sequence[float] | None = None) -> Banded:
    """Pool rare text, or put sorted numbers into bands that each stand at their median."""
    counts = np.bincount(codes, minlength=len(values))
    if is_text(values):
        if cuts is not None:
            raise InputError("'cuts' needs a column of numbers.")
        kept = np.where(counts >= MIN_ROWS, np.array(values, object), RARE)
        names, pooled = np.unique(kept, return_inverse=True)
        return Banded(tuple(names.tolist()), pooled.astype(np.int32)[codes])
    known = np.flatnonzero(np.isfinite(np.array(values, float)))
    if counts[known].sum() < MIN_ROWS:
        raise InputError(f"it has fewer than {MIN_ROWS} numbers. Leave the column out.")
    numbers, counts = np.array(values)[known], counts[known]
    starts = _even_starts(counts) if cuts is None else np.searchsorted(numbers, sorted(cuts))
    positions = np.full(len(values), MISSING, np.int32)
    medians: list[float] = []
    for members in np.split(np.arange(len(known)), starts):
        running = np.cumsum(counts[members])
        if not len(members) or running[-1] < MIN_ROWS:
            raise InputError(f"'cuts' leaves a band with fewer than {MIN_ROWS} rows.")
        positions[known[members]] = len(medians)
        medians.append(numbers[members[np.searchsorted(running, running[-1] / 2)]].item())
    shown = medians if len(known) <= MOST_LEVELS else _rounded(medians)
    return Banded(tuple(int(v) if v % 1 == 0 else v for v in shown), positions[codes])


def _even_starts(counts: NDArray[np.intp]) -> list[int]:
    """Where each band after the first starts, sharing out the rows that earlier bands leave."""
    starts: list[int] = []
    running, used = np.cumsum(counts), 0
    while True:
        left = running[-1] - used
        fair_share = left / max(_BANDS - len(starts), 1) if len(counts) > MOST_LEVELS else 0
        last = int(np.searchsorted(running, used + max(fair_share, MIN_ROWS)))
        if last >= len(counts) or running[-1] - running[last] < MIN_ROWS:
            return starts
        starts.append(last + 1)
        used = int(running[last])


def _rounded(medians: Sequence[float]) -> Sequence[float]:
    """The medians to as few digits as keep them apart, since an exact one can identify a row."""
    for digits in range(3, 17):
        short = [float(f"{median:.{digits}g}") for median in medians]
        if len(set(short)) == len(short):
            return short
    return medians


_PRIOR_ROWS = 20  # A line of a table needs this many rows to count as much as its prior.
_SWEEPS = 30
_MOST_PARENTS = 4
_SHORTLIST = 12
_MOST_CELLS = 20_000
_SEARCH_ROWS = 50_000


def smoothed_shares(family: Sequence[Banded]) -> Floats:
    """The last column's table given the others, drawn towards a model without interactions.

    A combination of parents' values that only a few rows have gets that model's shares alone.
    """
    counts = _counts(family)
    if counts.sum() < MIN_ROWS:
        raise InputError(f"fewer than {MIN_ROWS} rows have values for it and all its parents.")
    if len(family) == 1:
        return _normalised(counts)
    shown = counts * (counts.sum(axis=-1, keepdims=True) >= MIN_ROWS)
    return _normalised(shown + _PRIOR_ROWS * _main_effects(counts))


def choose_parents(
    column: Banded, candidates: Mapping[str, Banded], chosen: tuple[str, ...]
) -> tuple[str, ...]:
    """Add the parent that lowers Akaike's criterion most, for as long as one does."""
    rows = slice(None, None, -(-len(column.codes) // _SEARCH_ROWS))

    def criterion(parents: tuple[str, ...]) -> float:
        # A missing number counts as one more value, so that all choices see the same rows.
        family = [_with_missing(c, rows) for c in (*(candidates[p] for p in parents), column)]
        if prod(len(member.values) for member in family) > _MOST_CELLS:
            return np.inf
        counts = _counts(family).reshape(-1, len(family[-1].values))
        counts = counts[counts.any(axis=1)]
        fit = (counts * np.log(_normalised(counts), where=counts > 0, out=0 * counts)).sum()
        lines = prod(len(member.values) for member in family[:-1])
        return lines * (counts.shape[1] - 1) - fit

    hopeful = sorted(candidates, key=lambda name: criterion((name,)))[:_SHORTLIST]
    while len(chosen) < _MOST_PARENTS:
        wider = [(*chosen, name) for name in hopeful if name not in chosen]
        best = min([chosen, *wider], key=criterion)
        if best == chosen:
            break
        chosen = best
    return chosen


def _with_missing(column: Banded, rows: slice) -> Banded:
    codes = column.codes[rows]
    if codes.min() == MISSING:
        return Banded((np.nan, *column.values), codes - MISSING)
    return Banded(column.values, codes)


def _counts(family: Sequence[Banded]) -> Floats:
    """How many rows have each combination of values. Rows that lack one are left out."""
    shape = tuple(len(member.values) for member in family)
    complete = np.logical_and.reduce([member.codes != MISSING for member in family])
    cells = np.ravel_multi_index([member.codes[complete] for member in family], shape)
    return np.bincount(cells, minlength=prod(shape)).reshape(shape).astype(float)


def _main_effects(counts: Floats) -> Floats:
    """Iterative scaling to the table that matches how the column goes with each parent alone."""
    rows = counts.sum(axis=-1, keepdims=True)
    axes = range(counts.ndim - 1)
    overall = _normalised(counts.sum(axis=tuple(axes)) + 1e-9)
    margins = []
    for axis in axes:
        others = tuple(other for other in axes if other != axis)
        margins.append((others, _normalised(counts.sum(others, keepdims=True) + overall)))
    table = np.broadcast_to(overall, counts.shape)
    for _ in range(_SWEEPS):
        for others, wanted in margins:
            reached = _normalised((rows * table).sum(others, keepdims=True) + 1e-9 * overall)
            table = _normalised(table * wanted / reached)
    return table


def _normalised(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)


# This is a population, and notes on how the table was read.
Fitted = tuple[dict[str, Any], list[str]]
_SCALE = 10_000  # Shares are stored as whole numbers, which read back the same everywhere.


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
    d.check_size(len(names) - len(dropped), "columns", d.MAX_SEARCHED_COLUMNS, advice)
    if len({group, label} - dropped) < 2:
        raise InputError("the group and the label must be different columns, and not dropped.")
    columns: dict[str, Banded] = {}
    parents: dict[str, tuple[str, ...]] = {}
    for name in (group, *(name for name in others if name not in dropped), label):
        with d.at(name):
            column = _column(sources, name, roles.get(name, "feature"))
            if name in (group, label) and len(column.values) < 2:
                raise InputError("it needs two values that are not rare.")
        if len(column.values) < 2:  # A column of names ends up so, because each name is rare.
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
    d.check_size(len(column.values), "values", d.MAX_VALUES, "Leave the column out.")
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
