"""Keeping pytest's output to one screen, which ends with the verdicts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pytest

from fairstream_eval.harness.results import Outcome
from fairstream_eval.plugin.options import ROOT
from fairstream_eval.report.terminal import as_text

# A screen has 60 lines, of which pytest takes some for its header, progress and section rules.
ROOM = 60 - 15


def table_that_fits(outcomes: Sequence[Outcome], verbose: bool) -> list[str]:
    """The lines of the summary, with remarks on as many scenarios as there is room for."""
    for explained in (math.inf, 4, 2, 1):
        lines = as_text(outcomes, verbose, explained).splitlines()
        if verbose or len(lines) <= ROOM:
            break
    return lines


@contextmanager
def failures_that_fit(
    terminal: pytest.TerminalReporter, outcomes: Mapping[str, Outcome], room: int
) -> Iterator[int]:
    """Let pytest explain only the failures that fit, and give the number left out.

    Only those are left out whose cause is told elsewhere: a verdict's is in the table that follows,
    and one crash explains all of its learner's items. `outcomes` are by their item's id.
    """
    if terminal.verbosity > 0 or terminal.config.getoption("reportchars") != "fE":
        yield 0
        return
    failed, shown, crashed = terminal.stats.get("failed", []), [], set[str]()
    for report in failed:
        room -= len(report.longreprtext.splitlines()) + 2  # with its heading and its FAILED line
        outcome = outcomes.get(report.nodeid)
        told = report.nodeid.startswith(tuple(crashed))
        if outcome and outcome.error:
            told = bool(crashed)  # the first traceback is needed
            crashed.add(f"{ROOT}::{outcome.learner}::")
        elif outcome and outcome.status != "passed":
            told = True
        if room >= 0 or not told:
            shown.append(report)
    if failed:
        terminal.stats["failed"] = shown
    try:
        yield len(failed) - len(shown)
    finally:
        if failed:
            terminal.stats["failed"] = failed
