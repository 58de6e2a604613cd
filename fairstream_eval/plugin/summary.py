"""Keeping pytest's output to one screen, which ends with the verdicts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pytest

from fairstream_eval.harness.results import Outcome

# A screen has 60 lines, of which pytest takes some for its header, progress and section rules.
ROOM = 60 - 15


@contextmanager
def failures_that_fit(
    terminal: pytest.TerminalReporter, outcomes: Mapping[str, Outcome], room: int
) -> Iterator[int]:
    """Let pytest explain only the failed verdicts that fit, and give the number left out.

    The table that follows gives each one's cause in short. `outcomes` are by their item's id.
    """
    if terminal.verbosity > 0 or terminal.config.getoption("reportchars") != "fE":
        yield 0
        return
    failed, shown, crashed = terminal.stats.get("failed", []), [], set()
    for report in failed:
        room -= len(report.longreprtext.splitlines()) + 2  # with its heading and its FAILED line
        outcome = outcomes.get(report.nodeid)
        in_table = outcome is not None and outcome.status != "passed"
        if outcome and outcome.error and outcome.learner not in crashed:  # the traceback is needed
            crashed.add(outcome.learner)
            in_table = False
        if room >= 0 or not in_table:
            shown.append(report)
    if failed:
        terminal.stats["failed"] = shown
    try:
        yield len(failed) - len(shown)
    finally:
        if failed:
            terminal.stats["failed"] = failed
