"""Reading, checking and writing declarations, so that each complaint names the key at fault."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.files import check_version
from fairstream_eval.tables.table import find_columns
from fairstream_eval.traces.groups import finite_number, is_list

# A scenario is refused past these sizes, which docs/scenarios.md lists.
MAX_ROWS = 10_000_000
MAX_PAIRS = 1_000_000
MAX_STREAM_CELLS = 500_000_000
MAX_COLUMNS = 1_000
MAX_VALUES = 1_000
MAX_PARENTS = 20
MAX_TABLE_CELLS = 5_000_000
MAX_PHASES = 1_000
MAX_CHANGES = 200
MAX_CONCEPT_BYTES = 1_000_000_000
MAX_SEARCHED_COLUMNS = 200
MAX_DECLARATION_BYTES = 30_000_000
MAX_DATA_BYTES = 1_000_000_000


def check_size(count: int, what: str, most: int, advice: str = "") -> None:
    """Refuse a count of `what` that is above `most`."""
    if count > most:
        raise InputError(f"{count:,} {what} are past the limit of {most:,}. {advice}".strip())


T = TypeVar("T")
FORMAT = 1
_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the files inside the package. A checkout, installed or not, has them beside it.
SHIPPED = _PACKAGE / "_scenarios"
if not SHIPPED.is_dir():
    SHIPPED = _PACKAGE.parent / "scenarios"


class _LocatedError(InputError):
    """Its message starts with the keys that lead to the fault."""


@contextmanager
def at(key: str) -> Iterator[None]:
    """Put `key` before the message of an InputError from the block. Nested keys join up."""
    try:
        yield
    except _LocatedError as error:
        raise _LocatedError(f"{key}{'' if str(error)[0] == '[' else '.'}{error}") from None
    except InputError as error:
        raise _LocatedError(f"{key}: {error}") from None


def parsed(
    table: Mapping[str, Any],
    key: str,
    parse: Callable[..., T],
    *more: object,
    default: object = None,
) -> T:
    """What `parse` makes of the key's value and `more`. An error of its names the key."""
    with at(key):
        return parse(table.get(key, default), *more)


def read(path: Path) -> Any:
    """The content of a TOML or JSON file."""
    try:
        check_size(path.stat().st_size, "bytes", MAX_DECLARATION_BYTES)
        content = path.read_text(encoding="utf-8-sig")
        return json.loads(content) if path.suffix.lower() == ".json" else tomllib.loads(content)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"bad syntax: {error}.") from None


def check_format(declared: object) -> None:
    """Call this before looking at other keys, which a newer format may have renamed."""
    check_version("it", mapping(declared).get("format", FORMAT), FORMAT)


def copied(value: Any) -> Any:
    """A copy in the plain types of a TOML file, which the caller's later changes do not reach."""
    if isinstance(value, Mapping):
        return {key: copied(inner) for key, inner in value.items()}
    if is_list(value):
        return list(map(copied, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def mapping(value: object) -> Mapping[str, Any]:
    """The value, if it is a table whose keys are text."""
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise expected("a table of keys and values", value)
    return value


def fields(value: object, required: str = "", optional: str = "") -> Mapping[str, Any]:
    """A table with all of the `required` keys, and no others than the `optional` ones."""
    given, valid = mapping(value), f"{required} {optional}".split()
    for key in given:
        if key not in valid:
            raise unknown("key", key, valid)
    for key in required.split():
        if key not in given:
            raise InputError(f"the key {key!r} is missing.")
    return given


def items(value: object) -> list[Any]:
    """The value, if it is a list."""
    if not isinstance(value, list | tuple):
        raise expected("a list", value)
    return list(value)


def text(value: object) -> str:
    """The value, if it is text."""
    if not isinstance(value, str):
        raise expected("text in quotes", value)
    return value


def boolean(value: object) -> bool:
    """The value, if it is true or false."""
    if not isinstance(value, bool):
        raise expected("true or false", value)
    return value


def fraction(value: object) -> float:
    """The value, if it is a number from 0 to 1."""
    if not 0 <= (number := finite_number(value)) <= 1:
        raise expected("a number from 0 to 1", value)
    return float(number)


def choice(kind: str, value: object, valid: Collection[str]) -> str:
    """The value, if it is one of the valid names of this kind."""
    if not isinstance(value, str) or value not in valid:
        raise unknown(kind, value, valid)
    return value


def column(name: object, columns: Collection[str]) -> str:
    """The column of this name, or else the only one that differs from it in spelling."""
    headings = list(columns)
    first, *others = find_columns(name, headings)
    if others:
        raise unknown("column", name, columns)
    return headings[first]


def expected(what: str, value: object) -> InputError:
    """The error for a value of the wrong kind."""
    return InputError(f"expected {what}, not {value!r:.60}.")


def to_toml(declared: Mapping[str, Any], path: tuple[str, ...] = ()) -> str:
    """TOML with a header for each table that holds lists or tables, and the rest inline."""
    lines, sections = [], []
    for key, value in declared.items():
        if isinstance(value, Mapping) and any(
            isinstance(inner, Mapping | list | tuple) for inner in value.values()
        ):
            keys = (*path, _key(key))
            sections.append(f"\n[{'.'.join(keys)}]\n{to_toml(value, keys)}")
        elif isinstance(value, list | tuple) and value and isinstance(value[0], Mapping | list):
            entries = "".join(f"  {_inline(entry)},\n" for entry in value)
            lines.append(f"{_key(key)} = [\n{entries}]\n")
        else:
            lines.append(f"{_key(key)} = {_inline(value)}\n")
    return "".join(lines + sections)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _inline(key)


def _inline(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_key(k)} = {_inline(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
