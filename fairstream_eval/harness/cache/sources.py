"""The source files of the user's modules, found without running any of them."""

import dis
import hashlib
import importlib.util
import os
import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType

from fairstream_eval.learners.parts import is_installed_file


def file_digest(path: str | Path) -> str | None:
    """Of a file's content or a folder's names. None if there is none, or it cannot be read."""
    try:
        if os.path.isdir(path):
            names = sorted(set(os.listdir(path)) - {"__pycache__"})
            return hashlib.sha256(ascii(names).encode()).hexdigest()
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


@dataclass
class Mentions:
    """What a piece of code names, with all the functions that are nested in it."""

    variables: set[str] = field(default_factory=set)  # those that are not local
    names: set[str] = field(default_factory=set)  # also attributes
    texts: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)  # a relative one starts with its dots

    def modules(self, package: str | None) -> Iterator[str]:
        """The full name of each module that it may import, after the packages that hold it."""
        for name in sorted(self.imports):
            try:
                parts = importlib.util.resolve_name(name, package).split(".")
            except ImportError:  # the import itself would fail
                continue
            yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


@lru_cache(maxsize=1_000)
def mentions_of(code: CodeType) -> Mentions:
    found, codes = Mentions(), [code]
    for one in codes:  # it grows as nested code is found
        codes += [inner for inner in one.co_consts if isinstance(inner, CodeType)]
        found.names.update(one.co_names)
        found.texts.update(text for text in one.co_consts if isinstance(text, str))
        # pandas' query and eval read the variable after an @.
        found.variables.update(re.findall(r"@(\w+)", " ".join(found.texts)))
        steps = [step for step in dis.get_instructions(one) if step.opname != "EXTENDED_ARG"]
        for number, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                found.variables.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                level, members = steps[number - 2].argval, steps[number - 1].argval or ()
                module = "." * level + step.argval
                prefix = module + "." * bool(step.argval)
                found.imports.update([module, *(prefix + member for member in members)])
    return found


def mentions_in_file(path: str) -> Mentions:
    if not path.endswith(".py"):  # an extension module
        return Mentions()
    try:
        return _mentions_in_source(Path(path).read_bytes())
    except (OSError, SyntaxError, ValueError):  # an import of it would fail
        return Mentions()


@lru_cache(maxsize=1_000)
def _mentions_in_source(source: bytes) -> Mentions:
    return mentions_of(compile(source, "<source>", "exec", dont_inherit=True))


def has_stale_bytecode(spec: ModuleSpec) -> bool:
    """Python misses an edit that keeps the size of a file and the second of its last change."""
    if not isinstance(loader := spec.loader, SourceFileLoader):
        return False
    source = loader.get_data(loader.path)
    with suppress(SyntaxError):  # an import of it would fail
        return loader.get_code(spec.name) != loader.source_to_code(source, loader.path)
    return False


def find_module(name: str) -> ModuleSpec | None:
    """Unlike importlib's, this does not import the packages that hold the module."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if "." not in name:
        return importlib.util.find_spec(name)
    package = find_module(name.rpartition(".")[0])
    for folder in (package and package.submodule_search_locations) or ():
        if (finder := pkgutil.get_importer(folder)) and (spec := finder.find_spec(name)):
            return spec
    return None


def is_users(spec: ModuleSpec) -> bool:
    """Whether the module comes neither with Python nor with an installed library."""
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations
    return any(place and not is_installed_file(place) for place in places or ())
