"""Filling in a constructor's arguments from the scenario, as pytest fills in fixtures."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.learners.copying import copy_model

if TYPE_CHECKING:
    from fairstream_eval.scenario import Schema

PLACEHOLDERS = (
    "seed",
    "schema",
    "nominal_attributes",
    "sensitive",
    "protected",
    "groups",
    "others",
    "other",
)
_ALWAYS_FILLED = ("seed", "schema", "nominal_attributes")
# These names may mean something else to a learner, so a default other than None stands.
_FILLED_IF_UNSET = {"random_state": "seed", "sensitive": "sensitive", "protected": "protected"}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters that can be given by keyword. The key "**" stands for any others."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # compiled code may not tell
        return {"**": inspect.Parameter("others", inspect.Parameter.VAR_KEYWORD)}
    return {
        "**" if parameter.kind is parameter.VAR_KEYWORD else parameter.name: parameter
        for parameter in parameters
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL)
    }


def is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD


def check_arguments(name: str, factory: Callable[..., Any], params: Mapping[str, Any]) -> None:
    """Refuse params that would fail on every scenario."""
    parameters = named_parameters(factory)
    for key in params:
        if key not in parameters and "**" not in parameters:
            raise unknown(f"parameter of {name}:", key, parameters)
    given = fill_arguments(factory, params, dict.fromkeys(PLACEHOLDERS, 0))
    if missing := [key for key, p in parameters.items() if is_required(p) and key not in given]:
        raise InputError(
            f"{name} is called to build each model, and needs a value for {listing(missing)}."
            f" Write {name}({missing[0]}=VALUE) after the module, or set load_learner's params."
            f" {listing(f'{{{key}}}' for key in PLACEHOLDERS)} stand for the scenario's own."
        )


def placeholder_values(schema: "Schema", seed: int) -> dict[str, Any]:
    """What each placeholder stands for. It is None where the scenario has no such thing."""
    others = [group for group in schema.groups if group != schema.protected]
    has_protected = schema.protected is not None
    return {
        "seed": seed,
        "schema": schema,
        "nominal_attributes": list(schema.nominal),
        "sensitive": schema.sensitive,
        "protected": schema.protected,
        "groups": list(schema.groups),
        "others": others if has_protected else None,
        "other": others[0] if has_protected and len(others) == 1 else None,
    }


def fill_arguments(
    factory: Callable[..., Any], params: Mapping[str, Any], known: Mapping[str, Any]
) -> dict[str, Any]:
    """The user's params with placeholders replaced, and what else the factory asks for by name."""
    bound = factory.keywords if isinstance(factory, partial) else {}
    arguments = {}
    for key, parameter in named_parameters(factory).items():
        if key in _ALWAYS_FILLED and key not in bound:
            arguments[key] = known[key]
        elif key in _FILLED_IF_UNSET and (is_required(parameter) or parameter.default is None):
            arguments[key] = known[_FILLED_IF_UNSET[key]]
    # A value may be a model, which must not carry what it learns into the next run.
    return arguments | _substitute(copy_model({**bound, **params}), known)


def _substitute(value: Any, known: Mapping[str, Any]) -> Any:
    if type(value) in (list, tuple, set):
        return type(value)(_substitute(item, known) for item in value)
    if type(value) is dict:
        return {_substitute(key, known): _substitute(item, known) for key, item in value.items()}
    if not (isinstance(value, str) and (match := _PLACEHOLDER.fullmatch(value))):
        return value
    if match[1] not in known:
        raise unknown("placeholder", value, [f"{{{key}}}" for key in known])
    if known[match[1]] is None:
        raise InputError(
            f"the learner's params use {value}, which this scenario does not name. It needs a"
            " protected group, and for {other} exactly one group besides."
        )
    return known[match[1]]
