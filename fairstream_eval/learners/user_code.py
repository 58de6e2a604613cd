"""The user's own code: telling it from installed code, and importing it by name."""

import ast
import importlib.util
import os
import re
import sys
import sysconfig
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.learners.failure import own_traceback
from fairstream_eval.learners.randomness import private_randomness

_PYTHON_AND_THIS_PACKAGE = (
    sysconfig.get_path("stdlib") + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    "<frozen ",
)


def is_users_file(path: str) -> bool:
    """Whether the file belongs neither to Python, nor to an installed library, nor to this one.

    The source of an editable install is the user's, since it changes without a new release.
    """
    installed = "site-packages" in path or "dist-packages" in path
    return not (installed or path.startswith(_PYTHON_AND_THIS_PACKAGE))


def is_users_module(name: str) -> bool:
    """Whether the module of this name is the user's, as a script or a notebook always is."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if name == "__main__" or (name not in sys.modules and name not in sys.stdlib_module_names):
        return True
    return isinstance(file, str) and is_users_file(file)


def users_modules(among: Iterable[str] | None = None) -> list[str]:
    """The names of the user's loaded modules that have a Python source, except the script."""
    loaded = {name: sys.modules.get(name) for name in list(sys.modules if among is None else among)}
    return [
        name
        for name, module in loaded.items()
        if type(module) is ModuleType and module.__name__ == name != "__main__"
        if str(vars(module).get("__file__")).endswith(".py") and is_users_module(name)
    ]


@contextmanager
def importable(folder: str | None) -> Iterator[None]:
    """Put the folder first on the import path for the block."""
    if folder is None:
        yield
        return
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        with suppress(ValueError):  # the user's code may have taken it off
            sys.path.remove(folder)


# A source with a colon ends in a name, so brackets in a file's path are not taken for arguments.
_CALL = re.compile(r"(.*?:\s*[\w.]+|[^(:]+?)\s*(\(.*\))?", re.DOTALL)


def split_arguments(text: str) -> tuple[str, dict[str, Any]]:
    """The source and the arguments in text such as `mymodel:Tree(depth=8)`."""
    if not (match := _CALL.fullmatch(text.strip())):
        raise InputError(f"{text!r} must have the form module:name[(KEY=VALUE, ...)].")
    source, call = match.groups("()")
    with suppress(SyntaxError, ValueError, TypeError):
        tree = ast.parse(f"f{call}", mode="eval").body
        if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and not tree.args:
            return source, {w.arg or "**": ast.literal_eval(w.value) for w in tree.keywords}
    raise InputError(
        f"cannot read the arguments {call}. Write KEY=VALUE with Python's plain values, and text in"
        " quotes, as in (depth=8, column='{sensitive}'). For anything else, name a factory."
    )


def import_object(reference: str) -> tuple[Any, str]:
    """The object that a reference names, and the folder that was searched first for its imports."""
    place, _, attributes = (part.strip() for part in reference.rpartition(":"))
    if not place or not attributes:
        raise InputError(f"{reference!r} must have the form module:name or path/to/file.py:name.")
    file = Path(place).expanduser().resolve() if place.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"cannot load {reference!r}: there is no file {file}.")
    folder = str(file.parent if file else Path.cwd())
    importlib.invalidate_caches()  # the file may be newer than Python's listing of its folder
    try:
        with importable(folder), private_randomness(0):
            found: Any = _import_file(file) if file else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            cause = f"no module {error.name!r} is installed, or is in {folder}."
        else:
            cause = f"importing {place} failed.\n{own_traceback(error)}"
        raise InputError(f"cannot load {reference!r}: {cause}") from None
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise unknown(f"name in {place}:", attribute, public)
        found = getattr(found, attribute)
    return found, folder


def _import_file(file: Path) -> ModuleType:
    by_name = importlib.util.find_spec(file.stem) if file.stem.isidentifier() else None
    if by_name and by_name.origin == str(file):
        return importlib.import_module(file.stem)
    name = f"learner_{zlib.crc32(bytes(file)):08x}"  # another module has the file's own name
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
