"""Pure functions from outcomes and audits to text and pictures. Only figures need matplotlib."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.files import StrPath, write_text
from fairstream_eval.report.audit import Audit, Reported
from fairstream_eval.report.explanation import explain

__all__ = [
    "FORMATS",
    "Audit",
    "check_report_path",
    "explain",
    "render",
    "summary_table",
    "write_report",
]

# Each format's module loads on first use, so that `fairstream score` starts fast.
FORMATS = {
    "text": "terminal",
    "csv": "documents",
    "json": "documents",
    "md": "documents",
    "tex": "documents",
    "html": "page",
}
_SUFFIXES = {".txt" if name == "text" else f".{name}": name for name in FORMATS}


def render(outcomes: Sequence[Reported], format: str = "text", verbose: bool = False) -> str:
    """A report as a string.

    Args:
        outcomes: Learners' outcomes, or the audit of a log.
        format: "text", "csv", "json", "md", "tex" or "html".
        verbose: Whether text shows every score, as the other formats always do.
    """
    if format not in FORMATS:
        raise unknown("report format", format, FORMATS)
    write = getattr(import_module(f"{__name__}.{FORMATS[format]}"), f"as_{format}")
    return write(outcomes, verbose) if format == "text" else write(outcomes)


def summary_table(outcomes: Sequence[Reported], verbose: bool = False) -> str:
    """What a terminal shows: the judged metrics, ending with the verdicts.

    Args:
        outcomes: Learners' outcomes, or the audit of a log.
        verbose: Whether to add the other metrics and the comparison of the learners.
    """
    return render(outcomes, "text", verbose).rstrip("\n")


def check_report_path(path: StrPath) -> str:
    """The format that the path's extension names. Call it before a long run, to fail early."""
    target = Path(path)
    if target.suffix.lower() not in _SUFFIXES:
        raise InputError(f"the report {path} must end in one of {listing(_SUFFIXES)}.")
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder.")
    for parent in target.parents:
        if parent.is_file():
            raise InputError(f"cannot write {path}: {parent} is not a folder.")
    return _SUFFIXES[target.suffix.lower()]


def write_report(outcomes: Sequence[Reported], path: StrPath) -> None:
    """Write a report whole or not at all.

    Args:
        outcomes: Learners' outcomes, or the audit of a log.
        path: The file, whose extension chooses the format.
    """
    write_text(path, render(outcomes, check_report_path(path), verbose=True))
