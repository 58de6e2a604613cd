"""State that no copy of a model has to itself: on classes, in modules and in their closures."""

import io
import random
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


class SharedState:
    """A record of all the data that some classes and functions can reach, to restore it later."""

    def __init__(self, code: list[Any], package: str) -> None:
        parts = reachable_from(code, package)
        iterators = (p for p in parts if isinstance(p, Iterator) and not isinstance(p, io.IOBase))
        self.iterator = next(iterators, None)  # it cannot be wound back
        self._restorers = [
            restorer for part in parts for restorer in _restorers(part, package) if restorer
        ]

    def restore(self) -> None:
        for restorer in self._restorers:
            restorer()


def reachable_from(code: list[Any], package: str) -> list[Any]:
    """Everything that the user's code among these classes and functions names or holds.

    Installed code is not followed, except that of `package`, which is the learner's own.
    """
    roots = [part for part in code if _is_users(part, package) or not isinstance(part, CODE)]
    return list(parts_of(roots, partial(_inside, package=package)))


def _is_users(part: object, package: str) -> bool:
    if is_from_library(part) or package_of(part) == "fairstream_eval":
        return False
    module = sys.modules.get(module_of(part))
    return package_of(part) == package or module is None or not is_installed(module)


def _has_state(part: object, package: str) -> bool:
    """Whether a learner could keep what it knows here, unlike in a logger or a thread."""
    ours = ("river", "sklearn", "types", "argparse", "fairstream_eval")
    return _is_users(part, package) or (package_of(part) in ours and not isinstance(part, CODE))


def _inside(part: Any, package: str) -> list[Any]:
    if not (isinstance(part, _HOLDERS) or _has_state(part, package)):
        return []
    if isinstance(part, type):
        return [*_data_of(part).values(), *part.__bases__]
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


def _restorers(part: Any, package: str) -> Iterator[Callable[[], object] | None]:
    if isinstance(part, _CONTAINERS):
        yield partial(_refill, part, _items(part))
    elif isinstance(part, np.ndarray) and part.flags.writeable:
        yield partial(np.copyto, part, part.copy())
    elif isinstance(part, random.Random | np.random.RandomState | np.random.Generator):
        yield generator_restorer(part)
    elif isinstance(part, CellType):
        for value in contents(part):
            yield partial(setattr, part, "cell_contents", value)
    elif _has_state(part, package):
        if isinstance(part, FunctionType):
            yield partial(_refill, part.__globals__, _items(part.__globals__))
        elif isinstance(part, type):
            yield partial(_reset_class, part, _data_of(part))
        elif hasattr(part, "__dict__"):
            yield partial(_refill, vars(part), _items(vars(part)))


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _refill(container: Any, items: list[Any]) -> None:
    now = _items(container)
    if len(now) == len(items) and all(map(is_, now, items)):
        return
    if isinstance(container, dict):  # never emptied, as it may be a module that a thread is using
        half = len(items) // 2
        for key in container.keys() - items[:half]:
            del container[key]
        for key, value in zip(items[:half], items[half:], strict=True):
            container[key] = value
        return
    container.clear()
    if isinstance(container, set):
        container.update(items)
    else:
        container.extend(items)


def _reset_class(owner: type, data: dict[str, Any]) -> None:
    for name in _data_of(owner).keys() - data.keys():
        delattr(owner, name)
    for name, value in data.items():
        if name not in vars(owner) or vars(owner)[name] is not value:
            setattr(owner, name, value)
