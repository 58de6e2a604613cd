"""Writing a file whole or not at all, and checking the version of its format."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fairstream_eval.errors import InputError, whole_number

StrPath = str | os.PathLike[str]


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """In the block, SIGTERM acts as Ctrl-C, so that clean-up runs. Then it ends the process."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield  # The program has its own handler, or this thread cannot set one.
        return

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        after.callback(signal.raise_signal, signal.SIGTERM)
        raise KeyboardInterrupt

    with ExitStack() as after:
        signal.signal(signal.SIGTERM, interrupt)
        try:
            yield
        finally:
            if signal.getsignal(signal.SIGTERM) is interrupt:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` only if the block succeeds.

    A file that is replaced keeps its permissions. A pipe or a device is written to, and stays.
    """
    target = Path(path).resolve()
    draft = target.with_name(f".{os.urandom(6).hex()}.{target.name}")
    try:
        with unwinding_on_sigterm():
            if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
                from tempfile import TemporaryDirectory

                with TemporaryDirectory() as folder:  # Some writers seek, which a pipe forbids.
                    yield (draft := Path(folder, draft.name))
                    Path(path).write_bytes(draft.read_bytes())
                return
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                if existed := target.exists():
                    draft.touch(0o600)  # The file may be private, and then its draft must be too.
                yield draft
                if existed:
                    draft.chmod(target.stat().st_mode)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from error


def write_text(path: StrPath, text: str) -> None:
    """Write `text` to `path` as UTF-8, whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def check_version(what: str, version: object, newest: int) -> int:
    """The version of a stored format, if this release can read it."""
    number = whole_number("format", version, 1)
    if number > newest:
        raise InputError(
            f"{what} has format {number}, and this release reads up to format {newest}."
            " Upgrade fairstream-eval."
        )
    return number
