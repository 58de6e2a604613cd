"""Where a table comes from: a frame, standard input, a file, or a folder of files."""

import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath

STANDARD_INPUT = "-"


class Frame(Protocol):
    """A pandas or polars DataFrame."""

    @property
    def columns(self) -> Iterable[object]:
        """The headings."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""


Source = StrPath | Frame


def is_frame(data: object) -> bool:
    """Whether `data` is a pandas or polars frame, without importing either."""
    return all(hasattr(type(data), name) for name in ("columns", "dtypes", "shape"))


def log_sources(given: Any) -> list[Source]:
    """The frames and files that are `given`, in order, and each folder's in the order of names."""
    single = is_frame(given) or isinstance(given, str | bytes | Mapping | io.IOBase)
    sources: list[Source] = []
    for source in [given] if single or not isinstance(given, Iterable) else given:
        if is_frame(source):
            sources.append(source)
        elif isinstance(source, str | os.PathLike):
            sources += files_at(source)
        else:
            raise InputError(
                f"expected a path, several paths or a frame, not a {type(source).__name__}."
            )
    if not sources:
        raise InputError("no file is named.")
    seen: set[Path] = set()
    for path in (source for source in sources if isinstance(source, str | os.PathLike)):
        if (resolved := Path(path).resolve()) in seen:
            raise InputError(f"{path} is named twice, so its rows would count twice.")
        seen.add(resolved)
    return sources


def describe(source: object) -> str:
    """What messages call a `source` of rows."""
    if not isinstance(source, str | os.PathLike):
        return "the frame"
    return "standard input" if source == STANDARD_INPUT else os.fspath(source)


def files_at(given: StrPath) -> Sequence[StrPath]:
    """The `given` file, or those below a folder, except such as .DS_Store and Spark's _SUCCESS."""
    if given == STANDARD_INPUT or not (folder := Path(given)).is_dir():
        return [given]
    everything = list(folder.rglob("*"))
    for log in (*everything, *(parent / "_delta_log" for parent in folder.resolve().parents)):
        if log.name in ("_delta_log", ".hoodie") and log.is_dir():
            raise InputError(
                f"{log.parent} is a Delta Lake or Hudi table, whose files also hold deleted rows."
                " Read it with its own library, as in deltalake.DeltaTable(path).to_pandas(), and"
                " give that frame or save it as one file."
            )
    files = [
        path
        for path in everything
        if not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        and not path.is_dir()
    ]
    if not files:
        raise InputError(f"the folder {folder} holds no file.")
    return sorted(files, key=lambda path: (list(map(_natural, path.parts)), path))


def _natural(name: str) -> list[str | int]:
    """A key by which day-2 comes before day-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
