"""The one way to copy a model: a pickle round trip that leaves its code where it is.

That is several times quicker than `copy.deepcopy`, and a lambda that refers to the model follows
the copy. Nothing here knows whether a copy is faithful. Those who need that check it by running it.
"""

import copy
import io
import pickle
import random
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar, cast

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.learners.parts import CODE, contents, is_from_library, package_of, parts_of
from fairstream_eval.learners.randomness import generator_types, global_generators

T = TypeVar("T")
_LARGEST_BASE = 2**24  # A larger array is data, of which a slice need not bring the whole.
_WORTH_SHARING = 2_000  # A part with fewer bytes is copied in no time.
_LOCKS = {type(threading.Lock()): "threading.Lock()", type(threading.RLock()): "threading.RLock()"}


class NotCopyable(InputError):
    """No copy of a model can be made. The message says why, and gives the remedy."""


def copy_model(model: T) -> T:
    """An independent copy of a model, or of anything else that a user made. Locks are shared.

    Raises:
        NotCopyable: If the model holds something that cannot be copied.
    """
    if not hasattr(type(model), "__deepcopy__"):
        return cast(T, Snapshot(model, tuple(_LOCKS)).copy())
    # A model that says how to copy it has made anew whatever does not pickle.
    try:
        return cast(T, Snapshot(copy.deepcopy(model), object).copy())
    except Exception as error:
        raise NotCopyable(_why_not(None, None, error)) from error


def pickled_size(model: object) -> int | None:
    """The bytes that a model takes without its code, or None if it cannot be pickled."""
    try:
        return len(Snapshot(model).pickled)
    except NotCopyable:
        return None


class Snapshot(pickle.Pickler):
    """A model as it stands, from which any number of copies can be made later.

    Classes, functions and modules are not pickled, so they need not be importable. The model's
    random generators are copied once, and serve all copies, so that each gets draws of its own.

    Args:
        model: A model, or its adapter.
        uncopyable: The types of the parts that are shared with the copies if they do not pickle.

    Attributes:
        pickled: The model's state.
        generators: The copies' random generators.

    Raises:
        NotCopyable: If the model holds something that cannot be copied.
    """

    def __init__(self, model: object, uncopyable: type | tuple[type, ...] = ()) -> None:
        file = io.BytesIO()
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.generators: list[Any] = []
        self._kept: list[Any] = []
        self._uncopyable, self._generator_types = uncopyable, generator_types()
        self._ordinary: set[type] = set()  # the types that are known to need no special care
        self._latest = model
        try:
            self.dump(model)
        except Exception as error:  # a model's own __getstate__ can raise anything
            raise NotCopyable(_why_not(model, self._latest, error)) from error
        self.pickled, self._latest = file.getvalue(), None
        self.clear_memo()  # it would keep the model's old parts alive

    def copy(self) -> Any:
        """A new copy of the model as it was."""
        try:
            return _Unpickler(self.pickled, self._kept).load()
        except Exception as error:
            raise NotCopyable(_why_not(None, None, error)) from error

    def reducer_override(self, part: Any) -> Any:
        """Pickle asks this how to treat each part that is no plain number, text or container."""
        if (kind := type(part)) in self._ordinary or part is _kept:
            return NotImplemented
        self._latest = part
        if kind is FunctionType and _holds_state(part):
            state = part.__closure__, part.__defaults__, part.__kwdefaults__, vars(part)
            return _function, (_Original(part), *state)
        if kind is CellType:  # It is filled afterwards, as what it holds may lead back to it.
            return CellType, (), contents(part), None, None, _fill
        if kind is MethodType:
            return MethodType, (part.__func__, part.__self__)
        if kind is _Original:
            return self._keep(part.function)
        if kind is np.ndarray:
            return reduce_view(part)
        # A bare object is a marker, which is recognised by its identity.
        if kind is object or isinstance(part, CODE):
            return self._keep(part)
        if isinstance(part, self._generator_types):
            return self._keep(self._copy_generator(part))
        if isinstance(getattr(kind, "__getattr__", None), FunctionType):
            # A wrapper would pass the search for __setstate__ on to a model that it lacks as yet.
            reduced = part.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            if len(reduced) == 5 and type(reduced[2]) is dict and not hasattr(kind, "__setstate__"):
                return *reduced, _set_attributes
            return reduced
        if isinstance(part, self._uncopyable):
            try:
                part.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            except TypeError:
                return self._keep(part)
        self._ordinary.add(kind)
        return NotImplemented

    def _keep(self, part: object) -> tuple[Any, ...]:
        self._kept.append(part)
        return _kept, (len(self._kept) - 1,)

    def _copy_generator(self, generator: Any) -> Any:
        if isinstance(generator, random.SystemRandom) or generator in global_generators():
            return generator
        duplicate = copy.copy if isinstance(generator, random.Random) else copy.deepcopy
        self.generators.append(duplicate(generator))
        return self.generators[-1]


class PartialSnapshot(Snapshot):
    """A snapshot whose copies share the given parts with the model, so they are quick to make."""

    def __init__(self, model: object, shared: Iterable[object]) -> None:
        self._shared = {id(part) for part in shared}
        super().__init__(model, object)

    def persistent_id(self, part: object) -> int | None:
        """Pickle asks this whether to leave a part out, and under which number."""
        return self._keep(part)[1][0] if id(part) in self._shared else None


def equal_parts(model: object, other: object, met: tuple[int, ...] = ()) -> Iterator[object]:
    """The large attributes of a model, at any depth, that are the same in another copy of it."""
    theirs = getattr(other, "__dict__", {})
    for name, part in getattr(model, "__dict__", {}).items():
        if id(part) not in met and len(state := Snapshot(part, object).pickled) > _WORTH_SHARING:
            if state == Snapshot(theirs.get(name), object).pickled:
                yield part
            else:
                yield from equal_parts(part, theirs.get(name), (*met, id(model), id(part)))


def reduce_view(part: object) -> Any:
    """Pickle's recipe for an array that is part of another, so that it stays so in a copy.

    Learners name the parts of one vector of parameters that way, and pickle would separate them.
    """
    if type(part) is not np.ndarray or type(base := part.base) is not np.ndarray:
        return NotImplemented
    if base.dtype.hasobject or not base.flags.forc or base.nbytes > _LARGEST_BASE:
        return NotImplemented
    offset = part.ctypes.data - base.ctypes.data
    return np.ndarray, (part.shape, part.dtype, base, offset, part.strides)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, kept: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._kept = kept

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _kept.__name__):
            return self._kept.__getitem__
        return super().find_class(module, name)

    def persistent_load(self, place: int) -> Any:
        return self._kept[place]


def _why_not(model: object, culprit: object, error: Exception) -> str:
    """The cause and the remedy, with the attribute that holds the part at which pickling failed."""
    cause = f"cannot be copied ({type(error).__name__}: {error})"
    # The remedy belongs in the nearest class that is not a library's.
    holders = [
        (type(owner).__name__, name, part)
        for owner in parts_of(model)
        if not isinstance(owner, CODE) and package_of(owner) != "fairstream_eval"
        if not is_from_library(owner)
        for name, part in getattr(owner, "__dict__", {}).items()
        if any(inner is culprit for inner in parts_of(part, partial(_inside, owner)))
    ]
    if not holders:
        return f"it {cause}. Give it a __getstate__ and a __setstate__ that save and rebuild it."
    owner, name, part = holders[0]
    return (
        f"{owner}.{name} {cause}. To leave it out of copies and make it anew, add to {owner}:\n"
        f"    def __getstate__(self): return {{**vars(self), {name!r}: None}}\n"
        "    def __setstate__(self, state):\n"
        f"        vars(self).update(state, {name}={_LOCKS.get(type(part), '...')})"
    )


def _inside(owner: object, part: object) -> list[Any]:
    return contents(part) if part is not owner and is_from_library(part) else []


def _kept(place: int) -> None:
    """Only a name in the pickle, for which the unpickler looks in its own list."""


@dataclass
class _Original:
    function: FunctionType


def _holds_state(function: FunctionType) -> bool:
    return "<" in function.__qualname__ and bool(function.__closure__ or function.__defaults__)


def _function(
    original: FunctionType, closure: Any, defaults: Any, keywords: Any, attributes: dict[str, Any]
) -> FunctionType:
    function = FunctionType(original.__code__, original.__globals__, None, defaults, closure)
    function.__kwdefaults__ = keywords
    vars(function).update(attributes)
    return function


def _set_attributes(part: object, attributes: dict[str, Any]) -> None:
    vars(part).update(attributes)


def _fill(cell: CellType, held: list[Any]) -> None:
    for value in held:  # There is none if the variable has no value yet.
        cell.cell_contents = value
