"""Copying a model, by a pickle round trip that leaves its code where it is."""

import copy
import io
import pickle
from dataclasses import dataclass
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar, cast

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.learners.parts import CODE, contents

T = TypeVar("T")
_LARGEST_BASE = 2**24  # bytes. A larger array is data, of which a slice need not bring the whole.


class NotCopyable(InputError):
    """No faithful copy of a model can be made. The message says why."""


def copy_model(model: T, *, share_uncopyable: bool = False) -> T:
    """An independent copy, several times quicker than deepcopy, which also copies closures.

    Args:
        model: A model, or anything else that a user made.
        share_uncopyable: Whether locks, open files and generators are shared with the copy.

    Raises:
        NotCopyable: If the model holds something that cannot be copied.
    """
    # A model that says how to copy it may hold what pickle cannot.
    if hasattr(type(model), "__deepcopy__") and (copied := copy.deepcopy(model)) is not model:
        return copied
    return cast(T, _ViewKeeper(model, share_uncopyable).copy())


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


def pickled_size(model: object) -> int | None:
    """The bytes that a model takes without its code, or None if it cannot be pickled."""
    try:
        return len(ModelPickler(model).pickled)
    except NotCopyable:
        return None


class ModelPickler(pickle.Pickler):
    """Pickles one model, to make copies of it.

    Classes, functions and modules are passed by their place in `kept`, so they need no name.

    Raises:
        NotCopyable: If the model holds something that cannot be copied.
    """

    def __init__(self, model: object, share_uncopyable: bool = False) -> None:
        file = io.BytesIO()
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._share_uncopyable = share_uncopyable
        self.kept: list[Any] = []
        try:
            self.dump(model)
        except Exception as error:  # a model's own __getstate__ can raise anything
            raise _not_copyable(error) from error
        self.pickled = file.getvalue()

    def copy(self) -> Any:
        """A new copy of the model as it was."""
        try:
            return _Unpickler(self.pickled, self.kept).load()
        except Exception as error:
            raise _not_copyable(error) from error

    def reducer_override(self, part: Any) -> Any:
        kind = type(part)
        if part is _kept:
            return NotImplemented
        if kind is FunctionType and _holds_state(part):
            # A lambda that refers to the model must refer to the copy from now on.
            state = part.__closure__, part.__defaults__, part.__kwdefaults__, vars(part)
            return _function, (_Original(part), *state)
        if kind is CellType:  # filled afterwards, as what it holds may lead back to it
            return CellType, (), contents(part), None, None, _fill
        if kind is MethodType:
            return MethodType, (part.__func__, part.__self__)
        if kind is _Original:
            return self._keep(part.function)
        # A bare object is a marker, which is recognised by its identity.
        if kind is object or isinstance(part, CODE):
            return self._keep(part)
        if isinstance(getattr(kind, "__getattr__", None), FunctionType):
            # A wrapper would pass the search for __setstate__ on to a model that it lacks as yet.
            reduced = part.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            if len(reduced) == 5 and type(reduced[2]) is dict and not hasattr(kind, "__setstate__"):
                return *reduced, _set_attributes
        if self._share_uncopyable:
            try:
                part.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            except TypeError:
                return self._keep(part)
        return NotImplemented

    def _keep(self, part: object) -> tuple[Any, ...]:
        self.kept.append(part)
        return _kept, (len(self.kept) - 1,)


class _ViewKeeper(ModelPickler):
    def reducer_override(self, part: Any) -> Any:
        reduced = reduce_view(part)
        return super().reducer_override(part) if reduced is NotImplemented else reduced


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


def _not_copyable(error: Exception) -> NotCopyable:
    return NotCopyable(
        f"it cannot be copied ({type(error).__name__}: {error}). Give it a __getstate__ and a"
        " __setstate__ that leave out such a part and make it anew."
    )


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
    for value in held:  # none if the variable has no value yet
        cell.cell_contents = value
