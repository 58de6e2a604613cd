"""Pickling a user's learner for a process that cannot import the user's code."""

import io
import pickle
import sys
import threading
import uuid
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from fairstream_eval.learners.copying import reduce_view
from fairstream_eval.learners.isolation import importable
from fairstream_eval.learners.parts import is_installed

_INTERPRETER = uuid.uuid4()
_REGISTRY_LOCK = threading.Lock()  # cloudpickle has one list of by-value modules per process


@dataclass(frozen=True)
class PortablePickle:
    """An object pickled twice: naming the user's code, and holding it."""

    sender: uuid.UUID
    folder: str | None
    by_name: bytes
    by_value: bytes | None

    def load(self) -> Any:
        # At home, unpickling a class by value would overwrite the user's own class. Elsewhere
        # the value is safer even where an import works: a reused worker may hold an older module.
        at_home = self.sender == _INTERPRETER
        with importable(self.folder):
            return pickle.loads(self.by_name if at_home else self.by_value or self.by_name)


def pack(contents: object, folder: str | None) -> PortablePickle:
    import cloudpickle

    class ViewKeeper(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            reduced = reduce_view(part)
            return super().reducer_override(part) if reduced is NotImplemented else reduced

    def pickled() -> bytes:
        ViewKeeper(file := io.BytesIO()).dump(contents)
        return file.getvalue()

    with _REGISTRY_LOCK:
        by_name = pickled()
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [module for module in _users_modules() if module.__name__ not in registered]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            by_value = pickled()
        except Exception:  # a global such as a lock or an open file: the worker has to import
            by_value = None
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
    return PortablePickle(_INTERPRETER, folder, by_name, by_value)


def _users_modules() -> list[ModuleType]:
    """The loaded Python modules that are not installed, and so may be missing in a worker."""
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and module.__name__ == name
        and (vars(module).get("__file__") or "").endswith(".py")
        and not is_installed(module)
    ]
