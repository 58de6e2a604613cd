"""The changes that make one concept from another, and how they name values and subgroups."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario.concept import Concept, Mask, Value, Values, Where, is_text
from fairstream_eval.scenario.population import parse_shares
from fairstream_eval.scenario.stream import Schema
from fairstream_eval.traces.spelling import alike

_KEYS = {  # required, optional
    "swap": ("", "groups"),
    "cut": ("", "column"),
    "set": ("column value", "where"),
    "rescale": ("column values by", "where"),
    "shares": ("shares", "column where"),
    "threshold": ("positive", "where"),
}


def apply_change(concept: Concept, declared: object, schema: Schema) -> Concept:
    every_key = " ".join(key for keys in _KEYS.values() for key in keys)
    named = d.fields(declared, "change", every_key)["change"]
    kind = d.choice("change", named, _KEYS)
    change = d.fields(declared, f"change {_KEYS[kind][0]}", _KEYS[kind][1])
    with d.at("column"):
        column = d.column(change.get("column", schema.sensitive), concept.values)
    with d.at("where"):
        where = _subgroup(change.get("where", {}), concept.values)
    values = concept.values[column]
    match kind:
        case "swap":
            with d.at("groups"):
                pair = [find(group, values) for group in d.items(change.get("groups", values))]
                if len(pair) != 2 or pair[0] == pair[1]:
                    raise InputError("name the two groups that trade places.")
            order = np.arange(len(values))
            order[pair] = pair[::-1]
            return concept.swapped(column, order)
        case "cut":
            return concept.cut(column)
        case "set":
            with d.at("value"):
                code = find(change["value"], values)
            return concept.fixed(column, code, where)
        case "rescale":
            with d.at("values"):
                chosen = select(change["values"], values)
            with d.at("by"):
                if d.number(change["by"]) < 0:
                    raise d.expected("a factor of 0 or more", change["by"])
            return concept.rescaled(column, np.where(chosen, float(change["by"]), 1.0), where)
        case "shares":
            with d.at("shares"):
                shares = parse_shares(_in_order(change["shares"], values), 1, len(values))[0]
            return concept.reshared(column, shares, where)
        case _:
            with d.at("positive"):
                positive = select(change["positive"], concept.values[schema.target])
            return concept.labelled(schema.target, positive, where)


def find(value: object, values: tuple[Value, ...]) -> int:
    """The position of a value, as it is spelt or else in the only spelling like it."""
    if isinstance(value, str | int | float) and len(found := alike(value, values)) == 1:
        return found[0]
    raise unknown("value", value, map(str, values))


def select(declared: object, values: tuple[Value, ...]) -> Mask:
    """The values meant by one value, by a list of them, or by a range of numbers."""
    if isinstance(declared, Mapping):
        bounds = {k: d.number(v) for k, v in d.fields(declared, "", "at_least below").items()}
        if not bounds:
            raise InputError("a range needs 'at_least' or 'below'.")
        if is_text(values):
            raise InputError("a range needs a column of numbers. List the values instead.")
        numbers = np.array(values, dtype=float)
        mask = (numbers >= bounds.get("at_least", -np.inf)) & (
            numbers < bounds.get("below", np.inf)
        )
        if not mask.any():
            span = f"{np.nanmin(numbers):g} to {np.nanmax(numbers):g}"
            raise InputError(f"no value is in this range. The column runs from {span}.")
        return mask
    codes = [find(value, values) for value in d.one_or_more(declared)]
    if not codes:
        raise d.expected("one or more values", declared)
    return np.isin(np.arange(len(values)), codes)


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
