"""Looking inside a model, to tell what it is made of."""

import gc
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

CODE = (type, FunctionType, ModuleType)
_KNOWN_PACKAGES = {"numpy", "scipy", "pandas", "river", "sklearn", "fairlearn", "joblib"}
_OWN_FOLDERS = (sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)))


def contents(part: object) -> list[Any]:
    """The objects that this one holds directly. Classes, functions and modules hold none."""
    if isinstance(part, CODE):
        return []
    if isinstance(part, np.ndarray):
        return list(part.flat) if part.dtype == object else []
    # The garbage collector also sees slots and compiled classes, but not keys that are text.
    return [*gc.get_referents(part), *(part if type(part) is dict else ())]


def parts_of(model: object, inside: Callable[[Any], list[Any]] = contents) -> Iterator[Any]:
    """The model and everything but numbers that it holds, however deep, the outermost first."""
    parts: list[Any] = [model]
    met = {id(model)}
    for part in parts:  # it grows as parts are found
        yield part
        for inner in inside(part):
            if not isinstance(inner, float | int) and id(inner) not in met:
                met.add(id(inner))
                parts.append(inner)


def module_of(part: object) -> str:
    """The name of the module that defines a class or a function, or an object's class."""
    if isinstance(part, ModuleType):
        return part.__name__
    # A compiled function has a class of Cython's, and names its own module.
    named = isinstance(part, CODE) or type(part).__name__.endswith("cython_function_or_method")
    return str((part if named else type(part)).__module__ or "__main__")


def package_of(part: object) -> str:
    return module_of(part).partition(".")[0]


def is_from_library(part: object) -> bool:
    """Whether Python itself, river, scikit-learn or a library of their kind defines it."""
    package = package_of(part)
    return package in _KNOWN_PACKAGES or package in sys.stdlib_module_names


def is_installed(module: ModuleType) -> bool:
    """Whether the module comes with Python, with this package or with another that is installed."""
    return is_installed_file(vars(module).get("__file__") or "")


def is_installed_file(file: str) -> bool:
    in_own_folder = file.startswith(tuple(folder + os.sep for folder in _OWN_FOLDERS))
    return in_own_folder or "site-packages" in file or "dist-packages" in file


def is_model(part: object) -> bool:
    """Whether this is an object that predicts or transforms rows, in either style."""
    methods = ("predict_one", "transform_one", "predict", "transform")
    return package_of(part) != "pandas" and any(hasattr(type(part), name) for name in methods)
