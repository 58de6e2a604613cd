"""The files and the libraries that a run turned out to use."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from typing import Any

from fairstream_eval.harness.cache.sources import file_digest
from fairstream_eval.learners.parts import is_installed_file

_SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/")
_LONGEST_TALLY = 4_000  # bytes
_REPEATED_MARK = re.compile(rb"(\D{1,8}?)\1*")


@dataclass(eq=False)
class Reads:
    """Folders that were listed count among the files."""

    files: dict[str, str | None] = field(default_factory=dict)  # the digest of each, as it was read
    written: set[str] = field(default_factory=set)  # as absolute paths
    packages: set[str] = field(default_factory=set)
    _replaced: set[str] = field(default_factory=set)  # these hold only what the run has written
    _starts: dict[str, bytes] = field(default_factory=dict)

    def note(self, path: str, flags: int = os.O_RDONLY) -> None:
        if path.endswith(".pyc"):
            with suppress(ValueError):
                path = source_from_cache(path)
        if is_installed_file(path) or path.startswith(_SYSTEM_FOLDERS):
            return
        absolute = os.path.abspath(path)
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.written.add(absolute)
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._replaced.add(absolute)
        if not (flags & os.O_WRONLY or path in self.files or absolute in self._replaced):
            self.files[path] = None  # taking the digest opens it again
            self.files[path], self._starts[path] = file_digest(path), _start_of(path)

    def is_tally(self, path: str) -> bool:
        """Whether the run read this only to add to it, as one does that counts its own runs."""
        absolute = os.path.abspath(path)
        if absolute not in self.written:  # it may be a folder that gets a file for each run
            return _holds_any(absolute, self.written) and not _holds_any(absolute, self.files)
        before, after = self._starts[path].strip(), _start_of(path).strip()
        if after.isdigit():
            return not before or (before.isdigit() and int(after) > int(before))
        grown = after != before and after.startswith(before)
        return grown and bool(_REPEATED_MARK.fullmatch(b"".join(after.split())))


@contextmanager
def recording_reads() -> Iterator[Reads]:
    reads, recording = Reads(), _recorders()
    recording.append(reads)
    try:
        yield reads
    finally:
        recording.remove(reads)
    reads.files = {path: one for path, one in reads.files.items() if not reads.is_tally(path)}
    reads.packages = {name.partition(".")[0] for name in list(sys.modules)}


def _holds_any(folder: str, paths: Iterable[str]) -> bool:
    return any(os.path.dirname(os.path.abspath(path)) == folder for path in paths)


def _start_of(path: str) -> bytes:
    if os.path.isfile(path):  # to read a pipe would take what is in it
        with suppress(OSError), open(path, "rb") as file:
            return file.read(_LONGEST_TALLY)
    return b""


@cache
def _recorders() -> list[Reads]:
    """Python cannot remove an audit hook, so there is one, which does nothing between runs."""
    recording: list[Reads] = []

    def hook(event: str, details: tuple[Any, ...]) -> None:
        for reads in recording:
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
