"""The user's code and variables that a learner reaches: digesting, restoring and sending them.

Pickling decides what is reached, so the same things make the cache's key, are put back after a run
and travel to a worker.
"""

import ast
import hashlib
import io
import itertools
import marshal
import operator
import os
import random
import sys
import threading
import warnings
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from os import environ
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np

from fairstream_eval.learners import Learner
from fairstream_eval.learners.randomness import global_generators
from fairstream_eval.learners.user_code import is_users_file, is_users_module, users_modules

_CONTAINERS = (list, dict, set, deque, bytearray)
_GENERATORS: tuple[type[Any], ...] = (random.Random, np.random.RandomState, np.random.BitGenerator)
_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
# Other threads work on the objects of these packages, so their insides must not be put back.
_LIVE = ("asyncio", "concurrent", "logging", "multiprocessing", "queue", "threading", "tqdm")
_PYTHONS_OWN = ("_abc_impl", "__annotate__", "__annotate_func__")
_read_variable = environ.__getitem__  # bound before the cache starts to record such reads
_REGISTRY_LOCK = threading.Lock()  # cloudpickle has one list of by-value modules per process
# Threads share the user's variables and the global random generators, so their runs take turns.
ONE_RUN_AT_A_TIME = threading.RLock()


class Reach(cloudpickle.Pickler):  # type: ignore[misc]
    """All that a value reaches. The user's code counts as it is in memory, a library's by name.

    Args:
        value: A learner's recipe, a model or anything else.
        with_patches: Whether to search the libraries that it uses for the user's functions.
        home: The name of a module that is to count as the user's even if it is installed.

    Attributes:
        digest: A digest of it all, which is the same in every process.
        modules: The names of the modules whose code was met.
        patches: The user's functions that were put into those libraries, by their place.
        unseen: A description of each part whose state cannot be read.
        undo: Calls that each put one part back, in place, as it is now.
    """

    def __init__(self, value: object, *, with_patches: bool = False, home: str = "") -> None:
        hashed = hashlib.sha256()
        super().__init__(SimpleNamespace(write=hashed.update), protocol=4)
        self.modules: set[str] = set()
        self.patches: dict[str, FunctionType] = {}
        self.unseen: list[str] = []
        self.undo: list[Callable[[], object]] = []
        self._home = home
        self._met: dict[int, object] = {}
        self._shared = {id(one) for one in (*global_generators(), environ, sys.modules)}
        try:
            with warnings.catch_warnings(action="ignore"):
                self.dump(value)
                self.patches = _patches(self.modules) if with_patches else {}
                self.dump(self.patches)
        except Exception as error:  # pickling a user's objects runs their code
            self.unseen.append(f"something whose pickling raised {error!r:.200}")
        self.digest = hashed.hexdigest()

    def persistent_id(self, part: Any) -> object:
        """A stand-in for an object whose pickle would differ from one process to the next."""
        if type(part) is str:  # whether equal strings are one object is Python's choice
            return part.encode(errors="surrogatepass")
        if id(part) in self._shared:
            return 0
        if isinstance(part, _CONTAINERS) and id(part) not in self._met:
            self._met[id(part)] = part
            self.undo.append(partial(_refill, part, _items(part)))
        return sorted(part, key=repr) if type(part) in (set, frozenset) else None

    def reducer_override(self, part: Any) -> Any:
        """The pickle is never loaded, so `len` serves wherever a recipe must name a function."""
        kind = type(part)
        if kind is CodeType:  # without its file and lines, which vary in a notebook
            return len, (part.co_code, part.co_consts, part.co_names, part.co_varnames)
        if kind is FunctionType:
            return len, (), self._function(part)
        if issubclass(kind, type | ModuleType):
            return len, (), self._class_or_module(part)
        if kind in _LOCKS or (isinstance(part, io.IOBase) and (part.closed or not part.readable())):
            return len, ()
        if kind is CellType and part != CellType():
            self.undo.append(partial(setattr, part, "cell_contents", part.cell_contents))
        return NotImplemented if part is len or kind in self.dispatch_table else self._object(part)

    def _object(self, part: Any) -> Any:
        try:
            recipe = None if _package(type(part).__module__) in _LIVE else part.__reduce_ex__(4)
        except Exception:
            recipe = None
        if recipe is None:
            self.unseen.append(f"a {type(part).__name__}")
            return len, ()
        if isinstance(recipe, str):  # it is pickled by its name
            if hasattr(part, "cache_info") and is_users_module(part.__module__):
                if part.cache_info().currsize:
                    self.unseen.append(f"the results that {recipe} remembers")
                else:
                    self.undo.append(part.cache_clear)
            return len, (recipe,), getattr(part, "__wrapped__", None)
        if type(part) is np.ndarray and part.flags.writeable:
            self.undo.append(partial(_overwrite, part, part.copy()))
        elif isinstance(part, array):
            self.undo.append(partial(part.__setitem__, slice(None), part[:]))
        elif isinstance(part, _GENERATORS):
            self.undo.append(partial(part.__setstate__, part.__getstate__()))
        elif type(attributes := getattr(part, "__dict__", None)) is dict:
            self.undo.append(partial(_refill, attributes, _items(attributes)))
        elif is_users_module(type(part).__module__) and hasattr(part, "__slots__"):
            slots = [name for name in part.__slots__ if hasattr(part, name) and name[:2] != "__"]
            self.undo += [partial(object.__setattr__, part, n, getattr(part, n)) for n in slots]
        return recipe

    def _function(self, function: FunctionType) -> object:
        code, home = function.__code__, function.__globals__
        self.modules.add(module := str(home.get("__name__")))
        held = function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)
        if module != self._home and not is_users_module(module):
            is_named = super().reducer_override(function) is NotImplemented
            return module, code.co_qualname, None if is_named else held
        # cloudpickle finds the variables that a function reads, if it cannot import the function.
        unnamed = FunctionType(code, home, closure=function.__closure__)
        unnamed.__module__ = "__main__"
        names = set(_names_in(code))
        self._keep_variables(home, {name for name in names if not name.startswith("__")})
        # What it imports as it runs is missing from its variables.
        late = names | {f"{home.get('__package__')}.{name}" for name in names}
        if names & {"import_module", "__import__"}:
            late = set(users_modules())
        late = {name for name in late - {"__main__"} if name in sys.modules}
        imported = [sys.modules[name] for name in sorted(late) if is_users_module(name)]
        by_any_name = _own(home) if "globals" in names else None
        return code, held, super().reducer_override(unnamed)[2], imported, by_any_name

    def _class_or_module(self, code: Any) -> object:
        is_class = isinstance(code, type)
        self.modules.add(module := str(code.__module__ if is_class else code.__name__))
        name = module, code.__qualname__ if is_class else ""
        if module != self._home and not is_users_module(module):
            return name
        self._keep_variables(code)
        return name, code.__bases__ if is_class else (), _own(vars(code))

    def _keep_variables(self, owner: Any, names: set[str] | None = None) -> None:
        variables = owner if isinstance(owner, dict) else vars(owner)
        saved = {
            name: _copy_counter(value) if type(value) is itertools.count else value
            for name, value in _own(variables).items()
            if names is None or name in names
        }
        self.undo.append(partial(_rebind, owner, saved, names))


def reach_of(learner: Learner, home: str = "", with_patches: bool = True) -> Reach:
    """What a learner reaches. Its name, and where it was found, do not count."""
    recipe = {k: v for k, v in vars(learner).items() if k not in ("name", "source", "folder")}
    return Reach(recipe, with_patches=with_patches, home=home)


def _environment() -> dict[str, str]:
    """A copy of the environment, taken so that the cache does not count it as a learner's read."""
    return {name: _read_variable(name) for name in environ}


class SavedVariables:
    """The environment, and the user's variables that a learner reaches, as they are now.

    Those of the learner's own module count too, if it is installed.

    Attributes:
        keeps_changes: Whether `restoring` is to leave the variables as it finds them.
    """

    def __init__(self, learner: Learner, with_patches: bool = True) -> None:
        self.learner, self.keeps_changes = learner, False
        home = getattr(learner.target, "__module__", "")
        self._reach = partial(reach_of, learner, home, with_patches)
        self._before, self._environment = self._reach(), _environment()

    def have_changed(self) -> bool:
        return self._reach().digest != self._before.digest

    def put_back(self) -> None:
        for name in environ.keys() - self._environment.keys():
            del environ[name]
        environ.update(self._environment.items() - _environment().items())
        for undo in reversed(self._before.undo):
            undo()


@contextmanager
def restoring(learner: Learner) -> Iterator[SavedVariables]:
    """After the block, the user's variables that the learner reaches are as they were before it.

    The block works on the user's own objects. The user's modules that it imports are forgotten.
    """
    with ONE_RUN_AT_A_TIME, forgetting_imports():
        saved = SavedVariables(learner)
        try:
            yield saved
        finally:
            if not saved.keeps_changes:
                saved.put_back()


@contextmanager
def forgetting_imports() -> Iterator[None]:
    """After the block, unload the user's modules that it has imported."""
    before = set(sys.modules)
    try:
        yield
    finally:
        new = set(sys.modules) - before
        # Compiled modules cannot be loaded twice, so their packages stay.
        compiled = {_package(n) for n in new - set(users_modules(new)) if is_users_module(n)}
        for name in users_modules(name for name in new if _package(name) not in compiled):
            module, (package, _, attribute) = sys.modules.pop(name), name.rpartition(".")
            if getattr(sys.modules.get(package), attribute, None) is module:
                delattr(sys.modules[package], attribute)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, part: Any) -> Any:
        """A lock, a global random generator or the environment stands for the worker's own."""
        if type(part) in _LOCKS:
            return _LOCKS[type(part)], ()
        if type(part) is CodeType:  # cloudpickle would drop the file, which a crash report needs
            return marshal.loads, (marshal.dumps(part),)
        if part is environ:
            return getattr, (os, "environ")
        if isinstance(part, _GENERATORS) and part in (generators := global_generators()):
            return _global_generator, (generators.index(part),)
        return super().reducer_override(part)


def pack(value: object) -> bytes:
    """A pickle that holds the user's code with its variables as they are now, and not its name."""
    with _REGISTRY_LOCK, ExitStack() as cleanup:
        for name in set(users_modules()) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            cleanup.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        _Packer(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _global_generator(place: int) -> Any:
    return global_generators()[place]


def _patches(modules: set[str]) -> dict[str, FunctionType]:
    libraries = {_package(name) for name in modules if not is_users_module(name)}
    libraries -= {*sys.stdlib_module_names, "fairstream_eval"}
    prefixes = tuple(f"{name}." for name in (*libraries, "river", "fairstream_eval.learners"))
    found = {}
    for name, module in sys.modules.copy().items():
        if type(module) is ModuleType and f"{name}.".startswith(prefixes):
            own = vars(module)
            classes = [one for one in own.values() if issubclass(type(one), type)]
            for owner in (module, *(one for one in classes if one.__module__ == name)):
                for key, member in vars(owner).items():
                    # Most functions are the module's own, which is the quicker thing to tell.
                    is_foreign = type(member) is FunctionType and member.__globals__ is not own
                    if is_foreign and _is_written_by_user(member):
                        found[f"{owner.__name__}.{key}"] = member
    return dict(sorted(found.items()))


def _is_written_by_user(function: FunctionType) -> bool:
    """Libraries also make functions from text, as for a dataclass, and those have no file."""
    file = function.__code__.co_filename
    in_script = function.__globals__.get("__name__") == "__main__"
    return in_script or (is_users_file(file) and not file.startswith("<"))


def _package(module: str) -> str:
    return str(module).partition(".")[0]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _own(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Without the entries that Python keeps for itself, some of which appear on first use."""
    return {
        name: value
        for name, value in variables.copy().items()  # type: ignore[attr-defined]
        if name not in _PYTHONS_OWN and (not name.startswith("__") or callable(value))
    }


def _copy_counter(counter: Iterator[float]) -> Iterator[float]:
    """From Python 3.14 on, a counter shows its state only in its text, such as count(5, 2)."""
    return itertools.count(*ast.literal_eval(f"[{repr(counter).removeprefix('count(')[:-1]}]"))


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _refill(container: Any, saved: list[Any]) -> None:
    now, half = _items(container), len(saved) // 2
    if len(now) != len(saved) or any(map(operator.is_not, now, saved)):
        container.clear()
        fill = container.update if isinstance(container, dict | set) else container.extend
        is_dict = isinstance(container, dict)
        fill(dict(zip(saved[:half], saved[half:], strict=True)) if is_dict else saved)


def _overwrite(values: Any, saved: Any) -> None:
    if values.flags.writeable and values.shape == saved.shape:
        np.copyto(values, saved)


def _rebind(owner: Any, saved: dict[str, Any], names: set[str] | None) -> None:
    is_dict = isinstance(owner, dict)
    put, delete = (operator.setitem, operator.delitem) if is_dict else (setattr, delattr)
    now = _own(owner if is_dict else vars(owner))
    for name in (now.keys() if names is None else now.keys() & names) - saved.keys():
        delete(owner, name)
    for name, value in saved.items():
        if name not in now or now[name] is not value:
            put(owner, name, value)
