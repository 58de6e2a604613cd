"""From a path, a pipe or standard input to a table of the right format."""

import gzip
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath
from fairstream_eval.tables.arff import Arff
from fairstream_eval.tables.delimited import Delimited
from fairstream_eval.tables.json_lines import JsonLines
from fairstream_eval.tables.parquet import Parquet
from fairstream_eval.tables.table import Table, open_text

STANDARD_INPUT = "-"


@contextmanager
def local_file(path: StrPath) -> Iterator[Path]:
    """A plain file that can be read twice. Errors raised in the block gain the file's name."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, not a {type(path).__name__}.")
    packed = Path(path).suffix.lower() == ".gz"
    piped = path == STANDARD_INPUT
    name = "standard input" if piped else path
    try:
        with ExitStack() as stack:
            if piped:
                yield _copy(sys.stdin.buffer, stack)
            elif Path(path).is_file() and not packed:
                yield Path(path)
            else:
                opener = gzip.open if packed else open
                yield _copy(stack.enter_context(opener(path, "rb")), stack)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 15, 0) : error.end + 15]
        raise InputError(
            f"{name}: it is not UTF-8 text, at {near!r}. Save it as UTF-8 CSV, or as Parquet."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {cause}.") from error


def open_table(path: Path, names: Sequence[str] | None = None, wanted: Sequence[str] = ()) -> Table:
    """The content tells the format, since a pipe has no extension."""
    with path.open("rb") as raw:
        if raw.read(4) == b"PAR1":
            return Parquet(path)
    with open_text(path) as file:
        lines = (text for text in map(str.strip, file) if text and text[0] != "%")
        head = list(islice(lines, 3))
    if any(text.lower().startswith(("@relation", "@attribute")) for text in head):
        return Arff(path)
    if head[:1] == ["["] or any(text.startswith("[{") for text in head[:1]):
        raise InputError("it is a JSON array. JSON Lines has one object on each line.")
    if head[:1] == ["{"] or any(re.match(r"""\{\s*["']""", text) for text in head):
        return JsonLines(path, wanted)
    return Delimited(path, names, wanted)


def _copy(source: IO[bytes] | BufferedIOBase, stack: ExitStack) -> Path:
    copy = Path(stack.enter_context(TemporaryDirectory(prefix="fairstream-"))) / "copy"
    with copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy
