"""State that no copy of a model has to itself: on classes, in modules and in their closures."""

import io
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from operator import is_
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fairstream_eval.learners.isolation import generator_restorer
from fairstream_eval.learners.parts import (
    CODE,
    contents,
    is_from_library,
    is_installed,
    module_of,
    package_of,
    parts_of,
)

_CONTAINERS = (list, deque, set, dict)
_HOLDERS = (*_CONTAINERS, tuple, CellType, MethodType, partial, property, staticmethod, classmethod)
# Sources of random numbers that leave no generator behind.
_ENTROPY = {"default_rng", "RandomState", "Random", "SystemRandom", "urandom", "secrets", "torch"}

Restorer = Callable[[], bool]  # it tells whether there was anything to put back


class SharedState:
    """A record of all the data that a model can reach in its classes and functions.

    Args:
        code: The classes and functions that the model is made of.
        package: The learner's own package, which is followed even if it is installed.
        learning: Whether to include what only learning reaches. That may be a long history.
    """

    def __init__(self, code: list[Any], package: str, learning: bool = False) -> None:
        parts = reachable_from(code, package, without="learn_one")
        self.may_learn = "learn_one" in _names_among(parts)  # as it answers
        if learning or self.may_learn:
            parts = reachable_from(code, package)
        self.names_entropy = bool(_ENTROPY & _names_among(parts))
        iterators = (p for p in parts if isinstance(p, Iterator) and not isinstance(p, io.IOBase))
        self.iterator = next(iterators, None)  # it cannot be wound back
        self.generators = [part for part in parts if generator_restorer(part)]
        self.restorers = dict(filter(None, (_restorer(part, package) for part in parts)))

    def restore(self) -> set[int]:
        """Put back all but the random generators. Gives the keys of the restorers that had to."""
        return {key for key, restorer in self.restorers.items() if restorer()}


def reachable_from(code: list[Any], package: str, without: str = "") -> list[Any]:
    """Everything that the user's code among these classes and functions names or holds.

    Installed code is not followed, except that of `package`, which is the learner's own. Neither
    are the methods named `without`.
    """
    roots = [part for part in code if _is_users(part, package) or not isinstance(part, CODE)]
    return list(parts_of(roots, partial(_inside, package=package, without=without)))


def _is_users(part: object, package: str) -> bool:
    if is_from_library(part) or package_of(part) == "fairstream_eval":
        return False
    module = sys.modules.get(module_of(part))
    return package_of(part) == package or module is None or not is_installed(module)


def _has_state(part: object, package: str) -> bool:
    """Whether a learner could keep what it knows here, unlike in a logger or a thread."""
    ours = ("river", "sklearn", "types", "argparse", "fairstream_eval")
    return _is_users(part, package) or (package_of(part) in ours and not isinstance(part, CODE))


def _inside(part: Any, package: str, without: str) -> list[Any]:
    if not (isinstance(part, _HOLDERS) or _has_state(part, package)):
        return []
    if isinstance(part, type):
        held = (value for name, value in _data_of(part).items() if name != without)
        return [*held, *part.__bases__]
    if isinstance(part, FunctionType):
        names = _names_in(part.__code__)
        found = [part.__globals__[name] for name in names & part.__globals__.keys()]
        # A module is entered only as far as the function could name its attributes.
        for module in found:
            if isinstance(module, ModuleType) and _is_users(module, package):
                named = (vars(module)[name] for name in names & vars(module).keys())
                found += [value for value in named if all(value is not met for met in found)]
        return [*found, part.__closure__, part.__defaults__, part.__kwdefaults__, vars(part)]
    return contents(part)


def _data_of(owner: Any) -> dict[str, Any]:
    """The attributes of a class or a module, without those that Python keeps for itself."""
    return {
        name: value
        for name, value in vars(owner).items()
        if not name.startswith("__") or isinstance(value, FunctionType)
    }


def _names_in(code: CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def _names_among(parts: list[Any]) -> set[str]:
    functions = (part for part in parts if isinstance(part, FunctionType))
    return {name for function in functions for name in _names_in(function.__code__)}


def _restorer(part: Any, package: str) -> tuple[int, Restorer] | None:
    """How to put back the state that this part holds, with the identity of its holder."""
    if isinstance(part, np.ndarray) and part.flags.writeable:
        return id(part), partial(_reset_array, part, part.copy())
    if isinstance(part, CellType):
        return id(part), partial(_reset_cell, part, contents(part))
    if not isinstance(part, _CONTAINERS):
        if not (_has_state(part, package) and hasattr(part, "__dict__")):
            return None
        if isinstance(part, type):
            return id(part), partial(_reset_class, part, _data_of(part))
        part = part.__globals__ if isinstance(part, FunctionType) else vars(part)
    return id(part), partial(_refill, part, _items(part))


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _same(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))


def _refill(container: Any, items: list[Any]) -> bool:
    if _same(_items(container), items):
        return False
    if isinstance(container, dict):  # never emptied, as it may be a module that a thread is using
        half = len(items) // 2
        for key in container.keys() - items[:half]:
            del container[key]
        for key, value in zip(items[:half], items[half:], strict=True):
            container[key] = value
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)
    return True


def _reset_array(array: Any, before: Any) -> bool:
    changed = bool(array.tobytes() != before.tobytes())
    np.copyto(array, before)
    return changed


def _reset_cell(cell: CellType, held: list[Any]) -> bool:
    changed = not _same(contents(cell), held)
    for value in held:  # none if the variable had no value yet
        cell.cell_contents = value
    return changed


def _reset_class(owner: type, data: dict[str, Any]) -> bool:
    now = _data_of(owner)
    for name in now.keys() - data.keys():
        delattr(owner, name)
    for name, value in data.items():
        if name not in now or now[name] is not value:
            setattr(owner, name, value)
    return not _same(_items(now), _items(data))
