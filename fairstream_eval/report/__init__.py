"""Pure functions from outcomes to text and pictures. Only `plot` needs matplotlib."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.files import StrPath, write_text
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.report.audit import Audit
from fairstream_eval.report.explanation import explain
from fairstream_eval.report.terminal import summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "FORMATS",
    "Audit",
    "check_report_path",
    "explain",
    "notebook_html",
    "plot",
    "render",
    "summary_table",
    "write_report",
]

# Each format's module loads on first use, so that `fairstream score` starts fast.
FORMATS = {
    "text": "terminal",
    "csv": "data",
    "json": "data",
    "md": "documents",
    "tex": "documents",
    "html": "page",
}
_SUFFIXES = {".txt" if name == "text" else f".{name}": name for name in FORMATS}


def render(outcomes: Sequence[Outcome | Audit], format: str = "text") -> str:
    """The report as text, csv, json, md, tex or html."""
    if format not in FORMATS:
        raise unknown("report format", format, FORMATS)
    outcomes = [
        Outcome("log", o.name, (Run(None, o.trace, o),), o.verdict) if isinstance(o, Audit) else o
        for o in outcomes
    ]
    return getattr(import_module(f"{__name__}.{FORMATS[format]}"), f"as_{format}")(outcomes)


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


def write_report(outcomes: Sequence[Outcome | Audit], path: StrPath) -> None:
    """Write all or nothing, in the format that the path's extension names."""
    write_text(path, render(outcomes, check_report_path(path)))


def notebook_html(outcomes: Sequence[Outcome]) -> str:
    """The page's content, with styles that reach nothing around it."""
    from fairstream_eval.report.page import content

    return content(outcomes)


def plot(
    outcomes: Sequence[Outcome], metric: str | None = None, seed: int | None = None
) -> "Figure":
    """The groups' rates and their gap over time: one row for each learner and scenario.

    By default it shows the first judged metric, on the first seed.
    """
    from fairstream_eval.report.figures import plot_runs

    return plot_runs(outcomes, metric, seed)
