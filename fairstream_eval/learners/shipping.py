"""Pickling a user's learner for a process that cannot import the user's code."""

import os
import pickle
import sys
import sysconfig
import threading
import uuid
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from fairstream_eval.learners.isolation import importable

_INTERPRETER = uuid.uuid4()
_REGISTRY_LOCK = threading.Lock()  # cloudpickle has one list of by-value modules per process


@dataclass(frozen=True)
class Parcel:
    """An object pickled twice: naming the user's code, and holding it."""

    sender: uuid.UUID
    folder: str | None
    by_name: bytes
    by_value: bytes | None

    def open(self) -> Any:
        # At home, unpickling a class by value would overwrite the user's own class. Elsewhere
        # the value is safer even where an import works: a reused worker may hold an older module.
        at_home = self.sender == _INTERPRETER
        with importable(self.folder):
            return pickle.loads(self.by_name if at_home else self.by_value or self.by_name)


def pack(contents: object, folder: str | None) -> Parcel:
    import cloudpickle

    with _REGISTRY_LOCK:
        by_name = cloudpickle.dumps(contents)
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [module for module in _users_modules() if module.__name__ not in registered]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            by_value = cloudpickle.dumps(contents)
        except Exception:  # a global such as a lock or an open file: the worker has to import
            by_value = None
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
    return Parcel(_INTERPRETER, folder, by_name, by_value)


def _users_modules() -> list[ModuleType]:
    """The loaded Python modules that are not installed, and so may be missing in a worker."""
    libraries = (sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)))
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and module.__name__ == name
        and (file := vars(module).get("__file__") or "").endswith(".py")
        and not file.startswith(tuple(folder + os.sep for folder in libraries))
        and "site-packages" not in file
        and "dist-packages" not in file
    ]
