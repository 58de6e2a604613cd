"""The files of a log that is spread over several files or folders."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath

STANDARD_INPUT = "-"


def log_files(source: StrPath | Iterable[StrPath]) -> list[StrPath]:
    """The files that `source` names in the order given, and each folder's in the order of names."""
    given = source if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    files: list[StrPath] = []
    for path in given:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"expected a path, several paths or a frame, not a {type(path).__name__}."
            )
        files += _within(Path(path)) if path != STANDARD_INPUT and os.path.isdir(path) else [path]
    if not files:
        raise InputError("no file is named.")
    seen: set[Path] = set()
    for path in files:
        if (resolved := Path(path).resolve()) in seen:
            raise InputError(f"{path} is named twice, so its rows would count twice.")
        seen.add(resolved)
    return files


def describe(source: object) -> str:
    """What messages call a `source` of rows."""
    if not isinstance(source, str | os.PathLike):
        return "the frame"
    return "standard input" if source == STANDARD_INPUT else os.fspath(source)


def _within(folder: Path) -> list[Path]:
    """Names that start with a dot or an underscore, such as Spark's _SUCCESS, hold no rows."""
    files = [
        path
        for path in folder.rglob("*")
        if not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        and not path.is_dir()
    ]
    if not files:
        raise InputError(f"the folder {folder} holds no file.")
    return sorted(files, key=lambda path: (list(map(_natural, path.parts)), path))


def _natural(name: str) -> list[str | int]:
    """A key by which day-2 comes before day-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
