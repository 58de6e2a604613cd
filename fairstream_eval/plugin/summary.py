"""Keeping pytest's closing output to one screen, which ends with the verdicts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pytest

from fairstream_eval.harness.results import Outcome


@contextmanager
def first_failures_only(
    terminal: pytest.TerminalReporter, outcomes: Mapping[str, Outcome]
) -> Iterator[int]:
    """Let pytest explain one failed verdict of each learner, and give the number left out.

    The table that follows has every verdict. `outcomes` are by the id of their verdict's item.
    """
    failed = terminal.stats.get("failed", [])
    asked_for_all = terminal.verbosity > 0 or terminal.config.getoption("reportchars") != "fE"
    firsts: dict[object, pytest.TestReport] = {}
    for report in failed:
        kind: object = id(report)
        outcome = outcomes.get(report.nodeid)
        if outcome and outcome.status != "passed" and not asked_for_all:
            kind = outcome.learner, outcome.status == "crashed"
        firsts.setdefault(kind, report)
    if len(firsts) < len(failed):
        terminal.stats["failed"] = list(firsts.values())
    try:
        yield len(failed) - len(firsts)
    finally:
        if failed:
            terminal.stats["failed"] = failed
