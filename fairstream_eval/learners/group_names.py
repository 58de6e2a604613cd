"""Finding where a learner names a group, since a name that the rows never hold fails silently."""

from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from fairstream_eval.errors import InputError
from fairstream_eval.learners.parts import contents, is_from_library, package_of, parts_of
from fairstream_eval.learners.shared_state import reachable_from

if TYPE_CHECKING:
    from fairstream_eval.scenario import Schema


def check_group_names(
    learner: str, texts: set[str], schema: "Schema", seen: "Schema", split_columns: set[str]
) -> None:
    """Refuse a learner whose texts name a group, or a value in one, that no row will hold."""
    texts = texts - {*schema.columns}
    for name, value in zip(schema.groups, seen.groups, strict=True):
        if name != value and {name, f"{schema.sensitive}={name}"} & texts:
            raise InputError(
                f"{learner} names the group {name!r}, which reaches it as the number {value!r}."
                ' Give it the group as an argument, "{protected}" or "{other}", which are'
                " translated, or use the value that it will see. If that text is no group,"
                " spell it differently."
            )
    for column in split_columns:
        if named := [value for value in schema.nominal.get(column, ()) if value in texts]:
            raise InputError(
                f"{learner} names {named[0]!r}, but encoding replaces the column {column!r} by"
                f" columns of 0 and 1. Use '{column}={named[0]}', or give it raw rows."
            )


def texts_in(given: object) -> set[str]:
    """The text in a model or its arguments, apart from the settings of libraries' estimators."""

    def inside(part: Any) -> list[Any]:
        if package_of(part) in ("numpy", "pandas") and getattr(part, "ndim", 0) == 1:
            return [*part, *getattr(part, "index", ())]  # their text need not be Python's objects
        return [] if package_of(part) in ("river", "sklearn", "fairlearn") else contents(part)

    return {part for part in parts_of(given, inside) if isinstance(part, str)}


def texts_in_code(model: object) -> set[str]:
    """The text in, on and around the user's classes."""
    # What a constructor keeps of its defaults and constants is on the model.
    roots = [type(model), *(part for part in parts_of(model) if isinstance(part, FunctionType))]
    parts = reachable_from(roots, package_of(model), without="__init__")
    codes = [p.__code__ for p in parts if isinstance(p, FunctionType) and not is_from_library(p)]
    for code in codes:  # it grows as nested code is found
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    constants = [one for code in codes for one in code.co_consts if not isinstance(one, CodeType)]
    return texts_in(constants) | {part for part in parts if isinstance(part, str)}
