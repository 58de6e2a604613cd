"""State that no copy of a model has to itself: on classes, in modules and in their closures."""

import io
import sys
from collections.abc import Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from fairstream_eval.learners.parts import (
    CODE,
    contents,
    is_from_library,
    is_installed,
    module_of,
    package_of,
    parts_of,
)
from fairstream_eval.learners.randomness import has_state
from fairstream_eval.learners.restoring import CONTAINERS, DATA, data_of, restorer_of

_HOLDERS = (*CONTAINERS, tuple, CellType, MethodType, partial, property, staticmethod, classmethod)
# Sources of random numbers that leave no generator behind.
_ENTROPY = {"default_rng", "RandomState", "Random", "SystemRandom", "urandom", "secrets", "torch"}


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
        self.generators = [part for part in parts if has_state(part)]
        held = (part for part in parts if isinstance(part, DATA) or _may_hold_state(part, package))
        self.restorers = dict(filter(None, map(restorer_of, held)))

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


def _may_hold_state(part: object, package: str) -> bool:
    """Whether a learner could keep what it knows here, unlike in a logger or a thread."""
    ours = ("river", "sklearn", "types", "argparse", "fairstream_eval")
    return _is_users(part, package) or (package_of(part) in ours and not isinstance(part, CODE))


def _inside(part: Any, package: str, without: str) -> list[Any]:
    if not (isinstance(part, _HOLDERS) or _may_hold_state(part, package)):
        return []
    if isinstance(part, type):
        held = (value for name, value in data_of(part).items() if name != without)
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


def _names_in(code: CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def _names_among(parts: list[Any]) -> set[str]:
    functions = (part for part in parts if isinstance(part, FunctionType))
    return {name for function in functions for name in _names_in(function.__code__)}
