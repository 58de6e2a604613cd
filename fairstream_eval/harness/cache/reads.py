"""The files and the libraries that a run turned out to use."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from typing import Any

from fairstream_eval.harness.cache.sources import file_digest
from fairstream_eval.learners.parts import is_installed_file

_SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/")


@dataclass(eq=False)
class Reads:
    """Folders that were listed count among the files."""

    files: dict[str, str | None] = field(default_factory=dict)  # the digest of each, as it was read
    written: set[str] = field(default_factory=set)  # as absolute paths
    # A later run may load what this one has made, so each has its digest as the run left it.
    created: dict[str, str | None] = field(default_factory=dict)
    packages: set[str] = field(default_factory=set)
    _replaced: set[str] = field(default_factory=set)  # these hold only what the run has written

    def note(self, path: str, flags: int = os.O_RDONLY) -> None:
        if path.endswith(".pyc"):
            with suppress(ValueError):
                path = source_from_cache(path)
        if is_installed_file(path) or path.startswith(_SYSTEM_FOLDERS):
            return
        absolute = os.path.abspath(path)
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.written.add(absolute)
            if not (flags & os.O_APPEND or os.path.exists(path)):
                self.created[absolute] = None
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._replaced.add(absolute)
        if not (flags & os.O_WRONLY or path in self.files or absolute in self._replaced):
            self.files[path] = None  # taking the digest opens it again
            self.files[path] = file_digest(path)


@contextmanager
def recording_reads() -> Iterator[Reads]:
    reads, live, recording = Reads(), Reads(), _recorders()
    recording.append(live)
    try:
        yield reads
    finally:
        recording.remove(live)
    # Another thread may still be noting a file, so the caller gets copies.
    reads.files, reads.written = live.files.copy(), live.written.copy()
    reads.created = {path: file_digest(path) for path in live.created.copy()}
    reads.packages = {name.partition(".")[0] for name in list(sys.modules)}


@cache
def _recorders() -> list[Reads]:
    """Python cannot remove an audit hook, so there is one, which does nothing between runs."""
    recording: list[Reads] = []

    def hook(event: str, details: tuple[Any, ...]) -> None:
        for reads in tuple(recording):
            if event == "open" and not isinstance(details[0], int):
                reads.note(os.fsdecode(details[0]), details[2])
            elif event in ("os.listdir", "os.scandir") and not isinstance(details[0], int):
                # A search for a module lists folders too, whose other files do not matter.
                if "importlib" not in sys._getframe(1).f_globals.get("__name__", ""):
                    reads.note(os.fsdecode(details[0] or os.curdir))
            # A saved model brings its class, whose module may have been loaded before.
            elif event == "pickle.find_class" and (
                file := getattr(sys.modules.get(details[0]), "__file__", None)
            ):
                reads.note(file)

    sys.addaudithook(hook)
    return recording
