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
    files: dict[str, str | None] = field(default_factory=dict)  # the digest of each, as it was read
    written: set[str] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)

    def note(self, path: str, reading: bool) -> None:
        if path.endswith(".pyc"):
            with suppress(ValueError):
                path = source_from_cache(path)
        if is_installed_file(path) or path.startswith(_SYSTEM_FOLDERS):
            return
        if not reading:
            self.written.add(path)
        elif path not in self.files and path not in self.written:
            self.files[path] = None  # taking the digest opens it again
            self.files[path] = file_digest(path)


@contextmanager
def recording_reads() -> Iterator[Reads]:
    reads, recording = Reads(), _recorders()
    recording.append(reads)
    try:
        yield reads
    finally:
        recording.remove(reads)
        reads.packages = {name.partition(".")[0] for name in list(sys.modules)}


@cache
def _recorders() -> list[Reads]:
    """Python cannot remove an audit hook, so there is one, which does nothing between runs."""
    recording: list[Reads] = []

    def hook(event: str, details: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(details[0], int):
            reading = not details[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL | os.O_APPEND)
            for reads in recording:
                reads.note(os.fsdecode(details[0]), reading)
        elif event == "pickle.find_class" and recording:
            # A saved model brings its class, whose module may have been loaded before.
            file = getattr(sys.modules.get(details[0]), "__file__", None)
            for reads in recording if file else ():
                reads.note(str(file), reading=True)

    sys.addaudithook(hook)
    return recording
