"""How a learner's failure is told."""

import re
import traceback
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_REFERENCE = Path(__file__).parent / "reference"
# What Python, NumPy and river say when they are asked to calculate with text.
_ABOUT_TEXT = re.compile(
    r"\b(str_?|strings?|numbers|real number|numeric|numerical|ufunc|multiply sequence|literal)\b"
    r"|<U\d"
)


class LearnerError(Exception):
    """A learner crashed, hung or gave something other than a label. The message is the report."""


def is_about_text(error: BaseException) -> bool:
    """Whether the error reads as if a learner had calculated with a category."""
    return isinstance(error, TypeError | ValueError) and bool(_ABOUT_TEXT.search(str(error)))


def own_traceback(error: BaseException) -> str:
    """The traceback without the frames that only pass a call on to the user's code."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not _is_plumbing(frame.filename)]
    return "".join(report.format()).rstrip()


def _is_plumbing(filename: str) -> bool:
    path = Path(filename)
    ours = path.is_relative_to(_PACKAGE) and not path.is_relative_to(_REFERENCE)
    return ours or "importlib" in path.parts or filename.startswith("<frozen importlib")
