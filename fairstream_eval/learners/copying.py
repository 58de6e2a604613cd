"""Copying a model, by a pickle round trip that leaves its code where it is."""

import copy
import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import CellType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar

from fairstream_eval.errors import InputError
from fairstream_eval.learners.parts import CODE, contents, package_of
from fairstream_eval.learners.shared_state import SharedState

if TYPE_CHECKING:
    from fairstream_eval.learners.adapters import Adapter

T = TypeVar("T")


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
    return _Pickler(share_uncopyable).round_trip(model)


class Copier:
    """Makes frozen copies of a running model, to be questioned while the run waits."""

    def __init__(self, adapter: "Adapter") -> None:
        self._adapter = adapter

    @contextmanager
    def frozen(self) -> Iterator["Adapter"]:
        """A copy that answers as the model would now. It is valid only within the block.

        A copy has the same classes and modules as the model, and so shares any state that is kept
        in them. What answering does to that state is undone after the block.

        Raises:
            NotCopyable: If the model cannot be copied, or shares state that cannot be restored.
        """
        pickler = _Pickler(share_uncopyable=False)
        frozen = pickler.round_trip(self._adapter.for_answering())
        shared = SharedState(pickler.kept, package_of(self._adapter.model))
        if shared.iterator is not None:
            raise NotCopyable(
                f"it keeps {shared.iterator!r} on a class, in a module or in a closure, where a"
                " copy would use it up. Keep the state on self."
            )
        try:
            yield frozen
        finally:
            shared.restore()


class _Pickler(pickle.Pickler):
    """Passes classes, functions and modules by their place in `kept`, so they need no name."""

    def __init__(self, share_uncopyable: bool) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, pickle.HIGHEST_PROTOCOL)
        self._share_uncopyable = share_uncopyable
        self.kept: list[Any] = []

    def round_trip(self, model: T) -> T:
        try:
            self.dump(model)
            return _Unpickler(self._file.getvalue(), self.kept).load()
        except Exception as error:  # a model's own __getstate__ can raise anything
            raise NotCopyable(
                f"it cannot be copied ({type(error).__name__}: {error}). Give it a __getstate__"
                " and a __setstate__ that leave out such a part and make it anew."
            ) from error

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
        if self._share_uncopyable:
            try:
                part.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            except TypeError:
                return self._keep(part)
        return NotImplemented

    def _keep(self, part: object) -> tuple[Any, ...]:
        self.kept.append(part)
        return _kept, (len(self.kept) - 1,)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, kept: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._kept = kept

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _kept.__name__):
            return self._kept.__getitem__
        return super().find_class(module, name)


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


def _fill(cell: CellType, held: list[Any]) -> None:
    for value in held:  # none if the variable has no value yet
        cell.cell_contents = value
