"""The modules that a learner's code can reach, or why they cannot be known."""

import os
import sys
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from fairstream_eval.harness.cache import sources

LOADERS = {"__import__", "import_module", "exec_module", "run_module", "run_path", "load_learner"}
_LONGEST_PATH = 1_000
_WAYS_OUT = {"ctypes", "http", "httpx", "requests", "socket", "subprocess", "urllib"}


class Unknowable(Exception):
    """Something that the learner depends on cannot be seen. The message says what."""


class Dependencies:
    """What some code uses. Code that `will_run` is a function, or a module not yet loaded."""

    def __init__(self) -> None:
        self.files: dict[str, str | None] = {}  # the digest of each module, by its name
        self.packages: set[str] = set()
        self.texts: set[str] = set()  # which may name files and environment variables
        self.folders = {""}  # where such a file may be: the present one, and those of the modules
        self.arguments: list[str] = []  # of the command line, if the code reads that
        self.imported_late: dict[str, ModuleType] = {}  # the user's, and loaded already
        self._followed: set[tuple[str, bool]] = set()

    def environment(self) -> dict[str, str]:
        """The environment variables that are named, in full or by a part such as "MODEL_"."""
        parts = [text for text in self.texts if text.isupper() and text.strip("_") != text]
        return {
            name: value
            for name, value in sorted(os.environ.items())
            if name in self.texts or any(part in name for part in parts)
        }

    def named_files(self) -> dict[str, str | None]:
        """The digest of each file that is named, which compiled code would open unseen."""
        texts = {*self.texts, *self.environment().values()}
        names = [text for text in texts if len(text) < _LONGEST_PATH and {".", os.sep} & set(text)]
        paths = {os.path.join(folder, name) for folder in self.folders for name in names}
        return {path: sources.file_digest(path) for path in paths if os.path.isfile(path)}

    def note_library(self, home: Mapping[str, Any]) -> None:
        package = home["__name__"].partition(".")[0]
        refuse({package}, _WAYS_OUT)
        self.packages.add(package)
        if (key := f"installed {home['__name__']}") not in self.files:
            version = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
            self.files[key] = f"{version} {sources.file_digest(home.get('__file__') or '')}"

    def follow_imports(
        self, mentions: sources.Mentions, package: str | None, will_run: bool
    ) -> list[ModuleType]:
        """Note each module's source. Gives the loaded ones that code which is yet to run needs."""
        modules, loaded = list(mentions.modules(package)), []
        if will_run:
            refuse(modules, _WAYS_OUT)
            refuse(mentions.names, LOADERS)
            refuse(mentions.variables, {"eval", "exec", "globals"})
            refuse(mentions.names if "sys" in mentions.names else (), {"modules"})
            if mentions.names & {"argv", "parse_args", "parse_known_args"}:
                self.arguments = sys.argv[1:]
            self.texts |= mentions.texts
            self.packages.update(modules)
        for name in modules:
            top = sources.find_module(name.partition(".")[0])
            if top and not sources.is_users(top):
                continue
            spec, module = sources.find_module(name), sys.modules.get(name)
            if will_run and module:
                loaded.append(self.imported_late.setdefault(name, module))
            elif will_run and spec and sources.has_stale_bytecode(spec):
                raise Unknowable(f"Python would not import {name} as it is now. Save it again")
            if spec and spec.has_location and spec.origin:
                loaded += self.follow_file(name, spec.origin, spec.parent, will_run and not module)
            elif not spec:
                self.files[f"no {name}"] = None
        return loaded

    def follow_file(
        self, name: str, file: str, package: str | None, will_run: bool
    ) -> list[ModuleType]:
        if (file, will_run) in self._followed:
            return []
        self._followed.add((file, will_run))
        self.folders.add(os.path.dirname(file))
        self.files[name] = sources.file_digest(file)
        return self.follow_imports(sources.mentions_in_file(file), package, will_run)


def refuse(names: Iterable[str], refused: set[str]) -> None:
    if found := refused.intersection(names):
        raise Unknowable(f"it uses {min(found)}, which can reach anything")
