"""The changes that make one concept from another, and how they name values and subgroups."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario.concept import Concept, Value, Values, Where
from fairstream_eval.scenario.population import parse_shares
from fairstream_eval.scenario.roles import Roles
from fairstream_eval.traces.selection import find, finite_number, select

_KEYS = {  # required, optional
    "swap": ("", "groups column"),
    "cut": ("", "column"),
    "set": ("column value", "where"),
    "rescale": ("column values by", "where"),
    "shares": ("shares", "column where"),
    "threshold": ("positive", "where"),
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
    with d.at("where"):
        where = _subgroup(change.get("where", {}), concept.values)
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
            with d.at("value"):
                code = find(change["value"], values)
            return concept.fixed(column, code, where)
        case "rescale":
            with d.at("values"):
                chosen = select(change["values"], values)
            with d.at("by"):
                if finite_number(change["by"]) < 0:
                    raise d.expected("a factor of 0 or more", change["by"])
            return concept.rescaled(column, np.where(chosen, float(change["by"]), 1.0), where)
        case "shares":
            with d.at("shares"):
                shares = parse_shares(_in_order(change["shares"], values), 1, len(values))[0]
            return concept.reshared(column, shares, where)
        case _:
            with d.at("positive"):
                positive = select(change["positive"], concept.values[roles.target])
            return concept.labelled(roles.target, positive, where)


def _subgroup(declared: object, values: Values) -> Where:
    where = {}
    for name, chosen in d.mapping(declared).items():
        column = d.column(name, values)
        with d.at(name):
            where[column] = select(chosen, values[column])
    return where


def _in_order(shares: Any, values: tuple[Value, ...]) -> Any:
    if not isinstance(shares, Mapping):
        return shares
    given = {find(value, values): share for value, share in shares.items()}
    if len(given) < len(shares):
        raise InputError("a value has two shares.")
    if missing := [value for code, value in enumerate(values) if code not in given]:
        raise InputError(f"{missing[0]!r} has no share. Give every value one, if only 0.")
    return [given[code] for code in range(len(values))]
