"""From a scenario's declaration to a checked Scenario. Nothing in a declaration is run."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError, listing
from fairstream_eval.files import StrPath
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import timeline
from fairstream_eval.scenario.concepts import (
    Concept,
    Mask,
    Rows,
    Shifts,
    Terms,
    Value,
    Values,
    is_text,
    parse_subgroup,
)
from fairstream_eval.scenario.draws import Floats
from fairstream_eval.scenario.generation import Scenario, Schema
from fairstream_eval.scenario.origins import (
    DATA_KEYS,
    Origins,
    Roles,
    ScenarioGroups,
    load_origins,
    parse_groups,
    parse_shares,
    resolve_origin,
)
from fairstream_eval.scenario.timeline import BASE, Phase
from fairstream_eval.tables.sources import is_frame
from fairstream_eval.traces.groups import (
    Band,
    find,
    finite_number,
    one_or_more,
    parse_range,
    select,
)
from fairstream_eval.traces.trace import check_changepoints

_REQUIRED = "sensitive target positive"
_OPTIONAL = (
    "format name description protected bands harmful columns hide concepts timeline population"
    f" strength feedback accuracy_share {DATA_KEYS}"
)


def parse_scenario(
    declaration: Mapping[str, Any],
    *,
    name: str = "scenario",
    folder: StrPath = ".",
    source: str | None = None,
) -> Scenario:
    """Check a scenario's declaration, and read its data.

    Args:
        declaration: A dict with the keys of a scenario file. Here `data` can also be a pandas or
            polars DataFrame, or a river data set.
        name: The scenario's name, unless the declaration has one.
        folder: Where its relative paths start.
        source: The name or path from which `load_scenario` can read it again.

    Returns:
        The scenario.

    Raises:
        InputError: If the declaration or its data is faulty. The message names the key.

    Examples:
        >>> import fairstream_eval as fs
        >>> roles = {"sensitive": "group", "target": "score", "positive": {"at_least": 15}}
        >>> timeline = [{"concept": "base", "rows": 2_000}]
        >>> fs.parse_scenario({"population": "applicants", "timeline": timeline, **roles})
        <Scenario scenario: 2,000 rows, change points []>
    """
    given = _checked_keys(declaration, Path(folder).resolve())
    origins = load_origins(given)
    with d.at("concepts"):
        if shifts := _shifts(given, origins.values):
            origins = origins.widened(shifts)
    concepts = _concepts(given, origins)
    phases = _phases(given, concepts)
    d.check_size(phases[-1].stop * len(origins.values), "rows times columns", d.MAX_STREAM_CELLS)
    names, shares = d.parsed(
        given, "strength", timeline.parse_strength, phases, concepts, default=1
    )
    feedback = d.parsed(given, "feedback", timeline.parse_feedback, origins.values, default=[])
    used = {name: concepts[name] for name in names}
    groups = parse_groups(given.get("protected"), origins, list(used.values()))
    return Scenario(
        name=given.get("name") or name,
        description=given.get("description", ""),
        source=source,
        schema=_schema(given, origins, groups),
        phases=phases,
        order=timeline.parse_order(given, used, phases, shares),
        declaration=given,
        concepts=used,
        notes=origins.notes,
        _groups=groups,
        _shares=shares,
        _feedback=feedback,
        _originals={column: origins.originals[column] for column in origins.roles.features},
    )


def _checked_keys(declaration: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The scenario's own copy of the declaration. A frame in it is only read, so is not copied."""
    if is_frame(declaration):
        raise InputError('give a dict that has the frame under "data", and names its columns.')
    d.check_format(declaration)
    _refuse_misplaced_keys(declaration)
    d.fields(declaration, optional=f"{_REQUIRED} {_OPTIONAL}")
    given = {"format": d.FORMAT} | {
        key: value if key == "data" else d.copied(value)
        for key, value in declaration.items()
        if value is not None
    }
    for key in given.keys() & {"name", "description", "target", "time", "time_format"}:
        d.parsed(given, key, d.text)
    d.parsed(given, "harmful", d.boolean, default=False)
    d.parsed(given, "accuracy_share", d.fraction, default=0)
    given = resolve_origin(given, folder)
    d.fields(given, _REQUIRED, _OPTIONAL)
    columns, protected = one_or_more(given["sensitive"]), declaration.get("protected")
    # TOML has no tuples, so this is stored as a table by column.
    if isinstance(protected, tuple) and len(protected) == len(columns) > 1:
        given["protected"] = dict(zip(map(str, columns), given["protected"], strict=True))
    return given


def _refuse_misplaced_keys(declaration: Mapping[str, Any]) -> None:
    """In TOML, a key at the end of the file belongs to the last table."""
    concepts = declaration.get("concepts")
    for key, value in concepts.items() if isinstance(concepts, Mapping) else ():
        changes = all(isinstance(one, Mapping) and "change" in one for one in one_or_more(value))
        if key in f"{_REQUIRED} {_OPTIONAL}".split() and key not in declaration and not changes:
            raise InputError(f"{key!r} is read as a concept. Move it above the line [concepts].")


def _schema(given: Mapping[str, Any], origins: Origins, groups: ScenarioGroups) -> Schema:
    roles, values = origins.roles, origins.values
    nominal = {name: origins.originals[name] for name in roles.features if is_text(values[name])}
    sensitive = " & ".join(roles.groups)
    if len(roles.groups) > 1 or values[sensitive] != groups.grouping.names:
        sensitive += " group"
        while sensitive in values:
            sensitive += "_"
    outcomes = origins.originals[roles.target]
    negative_first = select(given["positive"], values[roles.target]).argsort()
    return Schema(
        sensitive=sensitive,
        protected=groups.grouping.protected,
        groups=groups.grouping.names,
        target=roles.target,
        nominal=nominal,
        numeric=tuple(name for name in roles.features if name not in nominal),
        columns=roles.features,
        group_columns=tuple(roles.groups),
        members=groups.members(origins.originals),
        harmful=given.get("harmful"),
        bands=groups.bands,
        filled=origins.filled,
        categorical=origins.categorical,
        labels=tuple(outcomes[i] for i in negative_first) if len(outcomes) == 2 else (),
    )


def _concepts(given: Mapping[str, Any], origins: Origins) -> dict[str, Concept]:
    target = origins.roles.target
    with d.at("positive"):
        positive = select(given["positive"], origins.values[target])
        if positive.all():
            raise InputError(f"it leaves no value of {target!r} negative.")
    labelled = {name: one.labelled(target, positive, {}) for name, one in origins.concepts.items()}
    concepts, n_changes = dict(labelled), 0
    held: dict[int, int] = {}  # Concepts may share an array, so each is counted by its identity.
    with d.at("concepts"):
        for name, changes in d.mapping(given.get("concepts", {})).items():
            with d.at(name):
                if name not in labelled and BASE not in labelled:
                    raise InputError(f"'data' has no file for it, and none for {BASE!r}.")
                concepts[name] = labelled[name if name in labelled else BASE]
                n_changes += len(d.items(changes))
                d.check_size(n_changes, "changes", d.MAX_CHANGES)
                for index, change in enumerate(changes):
                    with d.at(f"[{index}]"):
                        concepts[name] = apply_change(concepts[name], change, origins.roles)
                parts = concepts[name].content()
                held |= {id(part): part.nbytes for part in parts if not isinstance(part, str)}
                d.check_size(sum(held.values()), "bytes in all concepts", d.MAX_CONCEPT_BYTES)
    return concepts


def _phases(given: Mapping[str, Any], concepts: Mapping[str, Concept]) -> tuple[Phase, ...]:
    if not given.keys() & {"timeline", "changepoints"}:
        other = " For one whole table, give 'changepoints', or [] for none." * ("data" in given)
        raise InputError(f"the key 'timeline' is missing.{other}")
    if "changepoints" not in given:
        return d.parsed(given, "timeline", timeline.parse_timeline, concepts)
    with d.at("changepoints"):
        table = concepts.get(BASE)
        if "timeline" in given or len(concepts) > 1 or not isinstance(table, Rows):
            raise InputError("they go with one whole table, and no timeline or concepts.")
        edges = [0, *check_changepoints(d.items(given["changepoints"]), len(table)), len(table)]
        d.check_size(len(edges) - 1, "phases", d.MAX_PHASES)
        return tuple(Phase(BASE, start, stop) for start, stop in pairwise(edges))


_KEYS = {  # Each change has its required keys, and then its optional ones.
    "swap": ("", "groups column"),
    "cut": ("", "column"),
    "set": ("column value", "where"),
    "rescale": ("column values by", "where"),
    "shares": ("shares", "column where"),
    "shift": ("column by", "where"),
    "threshold": ("positive", "where"),
    "rule": ("sum positive", "where"),
    "noise": ("rate", "label where"),
}


def apply_change(concept: Concept, declared: object, roles: Roles) -> Concept:
    """The concept after one change, as a scenario declares it."""
    every_key = " ".join(key for keys in _KEYS.values() for key in keys)
    kind = d.choice("change", d.fields(declared, "change", every_key)["change"], _KEYS)
    change = d.fields(declared, f"change {_KEYS[kind][0]}", _KEYS[kind][1])
    with d.at("column"):
        named = [change["column"]] if "column" in change else roles.groups
        column, *others = (d.column(name, concept.values) for name in named)
        if others and kind in ("swap", "shares"):
            raise InputError("there are several group columns, so name the one to change.")
    where = d.parsed(change, "where", parse_subgroup, concept.values, default={})
    values = concept.values[column]
    match kind:
        case "swap":
            with d.at("groups"):
                pair = [find(group, values) for group in d.items(change.get("groups", values))]
                if len(pair) != 2 or pair[0] == pair[1]:
                    raise InputError(
                        f"name the two groups that trade places, as values of {column!r}."
                    )
            order = np.arange(len(values))
            order[pair] = pair[::-1]
            return concept.swapped(column, order)
        case "cut":
            for name in (column, *others):
                concept = concept.cut(name)
            return concept
        case "set":
            code = d.parsed(change, "value", find, values)
            return concept.fixed(column, code, where)
        case "rescale":
            chosen = d.parsed(change, "values", select, values)
            with d.at("by"):
                if finite_number(change["by"]) < 0:
                    raise d.expected("a factor of 0 or more", change["by"])
            return concept.rescaled(column, np.where(chosen, float(change["by"]), 1.0), where)
        case "shares":
            with d.at("shares"):
                shares = parse_shares(_in_order(change["shares"], values), 1, len(values))[0]
            return concept.reshared(column, shares, where)
        case "shift":
            return concept.shifted(column, change["by"], where)
        case "rule":
            terms = d.parsed(change, "sum", _terms, concept.values)
            with d.at("positive"):
                band = parse_range(d.mapping(change["positive"]))
            return concept.ruled(terms, partial(_in_range, band), where)
        case "noise":
            chances = np.full(2, d.parsed(change, "rate", d.fraction))
            if "label" in change:
                chances *= np.arange(2) == d.parsed(change, "label", d.boolean)
            return concept.noisy(chances, where)
        case _:
            positive = d.parsed(change, "positive", select, concept.values[roles.target])
            return concept.labelled(roles.target, positive, where)


def _terms(declared: object, values: Values) -> Terms:
    """What each value adds to a sum: a number times its weight, or a category's own points."""
    terms = {}
    for name, weight in d.mapping(declared).items():
        own = values[column := d.column(name, values)]
        with d.at(name):
            if isinstance(weight, Mapping):
                terms[column] = np.zeros(len(own))
                for value, points in weight.items():
                    terms[column][find(value, own)] = finite_number(points)
            elif is_text(own):
                raise d.expected(f"points for its values, as in {{ {own[0]} = 1 }}", weight)
            else:
                terms[column] = np.array(own, float) * finite_number(weight)
    if not terms:
        raise InputError("name at least one column.")
    return terms


def _in_range(band: Band, sums: Floats) -> Mask:
    positive = (sums >= band.at_least) & (sums < band.below)
    if not positive.any():
        raise InputError(
            f"no sum is in this range. They run from {sums.min():g} to {sums.max():g}."
        )
    return positive


def _shifts(given: Mapping[str, Any], values: Values) -> Shifts:
    """The shifts that the concepts declare. All concepts share the values that these add."""
    shifts: dict[str, dict[str, list[float]]] = {}
    for name, changes in d.mapping(given.get("concepts", {})).items():
        with d.at(name):
            for index, change in enumerate(d.items(changes)):
                if isinstance(change, Mapping) and change.get("change") == "shift":
                    with d.at(f"[{index}]"):
                        d.fields(change, "change column by", "where")
                        if is_text(values[column := d.column(change["column"], values)]):
                            raise InputError(f"a shift needs numbers, and {column!r} has none.")
                        by = d.parsed(change, "by", finite_number)
                    shifts.setdefault(column, {}).setdefault(name, []).append(by)
    return {column: list(by_concept.values()) for column, by_concept in shifts.items()}


def _in_order(shares: Any, values: tuple[Value, ...]) -> Any:
    if not isinstance(shares, Mapping):
        return shares
    given = {find(value, values): share for value, share in shares.items()}
    if not len(given) == len(shares) == len(values):
        raise InputError(f"give each of {listing(values)} one share, if only 0.")
    return [given[code] for code in range(len(values))]
