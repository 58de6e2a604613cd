"""The keywords of the public functions, which follow from the declared options."""

import inspect
from collections.abc import Callable, Mapping
from textwrap import fill
from typing import Any, TypeVar

from fairstream_eval.errors import unknown
from fairstream_eval.harness.settings.options import declared
from fairstream_eval.harness.settings.scoring import import_limits
from fairstream_eval.scores.metrics.fairness import DEFINED_NAMES

F = TypeVar("F", bound=Callable[..., object])


def listing_options(options: type) -> Callable[[F], F]:
    """Show these options, in place of `**options`, in a function's signature and docstring."""
    declarations = declared(options)
    keywords = [p for p in inspect.signature(options).parameters.values() if p.name in declarations]
    lines = [
        fill(
            f"{name}: {one.help}" + f" False: {one.opposite}" * bool(one.opposite),
            96,
            subsequent_indent="    ",
        )
        for name, one in declarations.items()
    ]

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
        vars(function)["__signature__"] = signature.replace(parameters=own + keywords)
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), *lines])
        return function

    return decorate


def gather_limits(keywords: Mapping[str, Any], options: type) -> dict[str, Any]:
    """The values of these options, from keywords of which some may be limits."""
    limit_names, names = (*sorted(DEFINED_NAMES), "balanced_accuracy"), declared(options)
    for name in keywords.keys() - {*limit_names, *names}:
        raise unknown("limit or option", name, (*names, *limit_names))
    chosen = {name: value for name, value in keywords.items() if name in names}
    if named := {name: value for name, value in keywords.items() if name not in names}:
        chosen["limits"] = import_limits(chosen.get("limits")) | import_limits(named)
    return chosen
