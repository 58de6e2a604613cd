"""A digest of all that decides what a learner does: its arguments, its state and its code.

The user's classes and functions count as they are in memory, with the variables that they name,
so a notebook's cells and a setting that was changed at run time are seen. Installed code counts by
its name. Unlike a pickle, the digest is the same in every process.
"""

import copyreg
import hashlib
import os
import sys
import threading
from collections import ChainMap, deque
from collections.abc import Mapping
from functools import reduce
from io import IOBase
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from fairstream_eval.harness.cache.dependencies import LOADERS, Dependencies, Unknowable, refuse
from fairstream_eval.harness.cache.sources import mentions_of
from fairstream_eval.learners.parts import is_installed_file
from fairstream_eval.learners.randomness import global_generators

_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_DEEPEST_SETS = 3
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE, which no class statement sets


class Fingerprint:
    """The digest of a value, and what its code uses. Raises Unknowable."""

    def __init__(self, value: object) -> None:
        self.uses = Dependencies()
        # A run seeds the global generators, and only the variables that the code names count.
        self._ignored = {id(one) for one in (*global_generators(), os.environ)}
        try:
            own = [self._digest(value, ChainMap())]
            own.append(self._digest(_patches(self.uses.packages), ChainMap()))
        except Unknowable:
            raise
        except Exception as error:  # looking inside a user's objects runs their code
            raise Unknowable(f"looking at it raised {error!r}") from error
        uses = self.uses
        whole = ascii([own, sorted(uses.files.items()), uses.environment(), uses.arguments])
        self.digest = hashlib.sha256(whole.encode()).hexdigest()

    def _digest(self, root: object, met: ChainMap[int, tuple[str, object]]) -> str:
        """`met` holds each object, so that its id is not used again, and where it was first met."""
        digest, queue, count = hashlib.sha256(), deque([root]), 0
        while queue:
            value, count = queue.popleft(), count + 1
            kind = type(value)
            if type(value) is bytes:
                label = hashlib.sha256(value).hexdigest()
            elif kind in _PLAIN:
                label = ascii(value)
                if type(value) is str:
                    self.uses.texts.add(value)
            elif id(value) in met:
                label = f"as at {met[id(value)][0]}"
            else:
                if kind is not tuple:  # whether equal tuples are one object is Python's choice
                    met[id(value)] = f"{len(met.maps)}.{count}", value
                parts = self._parts(value, met)
                queue.extend(parts)
                label = f"{len(parts)} parts"
            digest.update(f"{kind.__name__} {label}\n".encode())
        return digest.hexdigest()

    def _parts(self, value: Any, met: ChainMap[int, tuple[str, object]]) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return list(value)
        if kind in (dict, MappingProxyType):
            return [*value.keys(), *value.values()]
        if kind in (set, frozenset):  # their order differs between processes
            if len(met.maps) > _DEEPEST_SETS:
                raise Unknowable("it holds sets within sets")
            return sorted(self._digest(member, met.new_child()) for member in value)
        if kind in _LOCKS or id(value) in self._ignored:
            return []
        if isinstance(value, PurePath):
            return [kind, str(value)]
        if isinstance(value, IOBase) and not value.closed and not value.readable():  # a log, say
            return []
        if isinstance(value, ModuleType | type | FunctionType):
            return self._parts_of_code(value)
        if kind is CodeType:
            arity = value.co_argcount, value.co_kwonlyargcount, value.co_flags
            names = value.co_names, value.co_varnames, value.co_freevars
            return [value.co_code, value.co_exceptiontable, value.co_consts, names, arity]
        if kind is CellType:
            return [] if value == CellType() else [value.cell_contents]
        if kind in (MethodType, staticmethod, classmethod):
            return [value.__func__, getattr(value, "__self__", None)]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if kind is np.ndarray and value.dtype.names:  # the bytes between its fields are arbitrary
            return [value.dtype, *(value[name] for name in value.dtype.names)]
        return self._parts_as_pickled(value)

    def _parts_as_pickled(self, value: Any) -> list[Any]:
        reducer = copyreg.dispatch_table.get(type(value))
        try:
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            raise Unknowable(f"it holds a {type(value).__name__}, which has no pickle") from None
        if not isinstance(reduced, str):
            padded = [*reduced, None, None, None]
            call, arguments, state, items, pairs = padded[:5]
            return [call, arguments, state, list(items or ()), list(pairs or ())]
        wrapped = getattr(value, "__wrapped__", None)
        remembers = hasattr(value, "cache_info") and value.cache_info().currsize
        if remembers and not _is_installed(getattr(wrapped, "__globals__", {})):
            raise Unknowable(f"{reduced} remembers its results")
        return [getattr(value, "__module__", None), reduced, wrapped]

    def _parts_of_code(self, code: ModuleType | type | FunctionType) -> list[Any]:
        if isinstance(code, ModuleType):
            name, home = "", vars(code)
        elif isinstance(code, type):
            name, home = (
                code.__qualname__,
                getattr(sys.modules.get(code.__module__), "__dict__", {}),
            )
        else:
            name, home = code.__qualname__, code.__globals__
        parts: list[Any] = [home.get("__name__"), name]
        if installed := _is_installed(home):
            self.uses.note_library(home)
        elif home.get("__name__") != "__main__" and home.get("__file__"):
            # A script also holds the limits, whose change is no reason to run again.
            self.uses.follow_file(
                home["__name__"], home["__file__"], home.get("__package__"), False
            )
        if isinstance(code, FunctionType):
            if installed and _lookup(home, name) is code:
                refuse({name}, LOADERS)  # it may go by another name here
                return parts
            parts += [code.__code__, code.__defaults__, code.__kwdefaults__, code.__closure__]
            return parts if installed else [*parts, _attributes(code), *self._named_by(code)]
        compiled = isinstance(code, type) and code.__flags__ & _IMMUTABLE_TYPE
        if compiled or (installed and (not name or _lookup(home, name) is code)):
            return parts
        return [*parts, type(code), getattr(code, "__bases__", ()), _attributes(code)]

    def _named_by(self, function: FunctionType) -> list[Any]:
        """The variables that a function names, and the loaded modules that it imports."""
        home, mentions = function.__globals__, mentions_of(function.__code__)
        variables = {name: home[name] for name in sorted(mentions.variables) if name in home}
        return [variables, *self.uses.follow_imports(mentions, home.get("__package__"), True)]


def _is_installed(home: Mapping[str, Any]) -> bool:
    """Whether these are the variables of a module of Python's, or of an installed library's."""
    name = str(home.get("__name__"))
    if name == "__main__" or getattr(sys.modules.get(name), "__dict__", None) is not home:
        return False
    package = name.partition(".")[0]
    file = home.get("__file__") or getattr(sys.modules.get(package), "__file__", None)
    return is_installed_file(file) if file else package in sys.stdlib_module_names


def _patches(packages: set[str]) -> dict[str, Any]:
    """The user's functions that have been put into these libraries' modules and classes."""
    libraries = {name.partition(".")[0] for name in packages} - sys.stdlib_module_names
    found = {}
    for name, module in sys.modules.copy().items():
        home = getattr(module, "__dict__", {})
        if name.partition(".")[0] not in libraries or not _is_installed(home):
            continue
        classes = {k: vars(v) for k, v in home.items() if _is_class_of(v, name)}
        for owner, members in {"": home, **classes}.items():
            for key, member in members.items():
                if type(member) is FunctionType and _is_written_by_user(member):
                    found[f"{name}:{owner}.{key}"] = member
    return dict(sorted(found.items()))


def _is_class_of(value: object, module: str) -> bool:
    return issubclass(type(value), type) and vars(value).get("__module__") == module


def _is_written_by_user(function: FunctionType) -> bool:
    """Libraries also make functions from text, as for a dataclass, and those have no file."""
    file = function.__code__.co_filename
    from_script = function.__globals__.get("__name__") == "__main__"
    return from_script or not (is_installed_file(file) or file.startswith("<"))


def _lookup(home: Mapping[str, Any], name: str) -> object:
    first, *others = name.split(".")
    return reduce(lambda owner, part: getattr(owner, part, None), others, home.get(first))


def _attributes(owner: object) -> dict[str, Any]:
    """Without those that Python keeps for itself, some of which appear only on first use."""
    return {
        name: value
        for name, value in sorted(vars(owner).items())
        if name != "_abc_impl"
        and (not name.startswith("__") or callable(value) or type(value) is classmethod)
    }
