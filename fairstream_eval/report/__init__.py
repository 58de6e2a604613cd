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

FORMATS = ("text", "csv", "json", "md", "tex", "html")
_SUFFIXES = {".txt" if name == "text" else f".{name}": name for name in FORMATS}


def render(outcomes: Sequence[Reported], format: str = "text", verbose: bool = False) -> str:
    """Make a report as a string.

    Args:
        outcomes: Learners' outcomes, or the audit of a log.
        format: "text", "csv", "json", "md", "tex" or "html".
        verbose: Whether text shows every score, as the other formats always do.

    Returns:
        The report, which ends with a line break.

    Raises:
        InputError: If there is no such format.

    Examples:
        >>> import fairstream_eval as fs
        >>> from fairstream_eval.report import render
        >>> card = fs.score(y_pred=[1, 1, 1, 0], sensitive_features=["A", "A", "B", "B"])
        >>> render([card], "csv").splitlines()[0]
        'metric,segmentation,value,low,high,coverage'
    """
    if format not in FORMATS:
        raise unknown("report format", format, FORMATS)
    # The writers load on first use, so that `fairstream score` starts fast.
    if format == "text":
        return import_module(f"{__name__}.terminal").as_text(outcomes, verbose)
    return getattr(import_module(f"{__name__}.documents"), f"as_{format}")(outcomes)


def summary_table(outcomes: Sequence[Reported], verbose: bool = False) -> str:
    """Make the text that a terminal shows.

    Args:
        outcomes: Learners' outcomes, or the audit of a log.
        verbose: Whether to add the other metrics and the comparison of the learners.

    Returns:
        The judged metrics, ending with the verdicts.
    """
    return render(outcomes, "text", verbose).rstrip("\n")


def check_report_path(path: StrPath) -> str:
    """Check where a report is to go. Call it before a long run, to fail early.

    Args:
        path: The file, whose extension chooses the format.

    Returns:
        The name of the format.

    Raises:
        InputError: If the extension is unknown, or no file can be at this path.
    """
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

    Raises:
        InputError: If the extension is unknown, or the file cannot be written.
    """
    write_text(path, render(outcomes, check_report_path(path), verbose=True))
