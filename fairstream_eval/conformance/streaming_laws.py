"""Laws for metrics that are fed one row at a time."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import hypothesis
import numpy as np
from hypothesis import Phase, stateful
from hypothesis import strategies as st

from fairstream_eval.conformance import landmarks
from fairstream_eval.conformance.drawing import isolated
from fairstream_eval.conformance.law import Law, OnLogs
from fairstream_eval.conformance.log import Log, table
from fairstream_eval.conformance.subject import Outcome, Subject, mismatch
from fairstream_eval.conformance.value_laws import fixed, logs

Row = tuple[int, int, Any]  # y_true, y_pred, group


def _row_by_row(subject: Subject, log: Log) -> str | None:
    def read_after_each_row() -> Any:
        metric = subject.fresh()
        for row in zip(*subject.columns(log), strict=True):
            Outcome.of(metric.get)
            metric.update(*row)
        return metric.get()

    expected, actual = subject(log), Outcome.of(read_after_each_row)
    if actual.matches(expected, subject.convention.steadiness):
        return None
    return mismatch([expected], actual, "Fed row by row, with get() between the rows:")


class _Session:
    """A streaming metric, and the calls made on it so far."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.metric = subject, subject.fresh()
        self.calls: list[tuple[Any, ...]] = []
        self.held: list[tuple[Row, Outcome]] = []  # each row, with the value before it

    def update(self, row: Row) -> None:
        self.held.append((row, Outcome.of(self.metric.get)))
        self._call("update", row)

    def revert(self) -> str | None:
        """Take the newest row back. Complains unless the value is as it was before that row."""
        row, expected = self.held.pop()
        return self._compare(expected, self._call("revert", row))

    def compare_with_fresh(self) -> str | None:
        columns = [[row[k] for row, _ in self.held] for k in range(3)]
        return self._compare(self.subject.call(columns))

    def _call(self, method: str, row: Row) -> Outcome:
        def call() -> None:
            getattr(self.metric, method)(*row)

        self.calls.append((method, *row))
        return Outcome.of(call)

    def _compare(self, expected: Outcome, last_call: Outcome | None = None) -> str | None:
        failed = last_call if last_call and last_call.error else None
        actual = failed or Outcome.of(self.metric.get)
        if not failed and actual.matches(expected, self.subject.convention.steadiness):
            return None
        headers = ["call", "y_true", "y_pred", "group"]
        calls = table(dict(zip(headers, zip(*self.calls, strict=True), strict=True)))
        return f"{calls}\n\n{mismatch([expected], actual)}"


def _unwind(subject: Subject, rows: Sequence[Row]) -> str | None:
    session = _Session(subject)
    for row in rows:
        session.update(row)
    return next(filter(None, (session.revert() for _ in rows)), None)


def _revert(subject: Subject, seed: int) -> str | None:
    convention = subject.convention
    every_kind = convention.named(
        Log.from_counts(np.ones((min(3, convention.max_groups), 2, 2), int))
    )
    rows: list[Row] = list(zip(*subject.columns(every_kind), strict=True))
    complaints: list[str] = []

    def note(complaint: str | None) -> None:
        if complaint:
            complaints.append(complaint)
            raise AssertionError

    class Machine(stateful.RuleBasedStateMachine):
        def __init__(self) -> None:
            super().__init__()
            self.session = _Session(subject)

        @stateful.rule(rows=st.lists(st.sampled_from(rows), min_size=1, max_size=6))
        def update(self, rows: list[Row]) -> None:
            for row in rows:
                self.session.update(row)
            if len(self.session.calls) > len(self.session.held):  # a revert may leave a scar
                note(self.session.compare_with_fresh())

        @stateful.precondition(lambda self: self.session.held)
        @stateful.rule()
        def revert(self) -> None:
            note(self.session.revert())

    # What hypothesis raises is either `note`'s error or its own word that the metric is erratic.
    with (
        isolated(15, Phase.shrink, stateful_step_count=10) as options,
        suppress(AssertionError, hypothesis.errors.Flaky),
    ):
        stateful.run_state_machine_as_test(hypothesis.seed(seed)(Machine), settings=options)
    # Whatever the seed, every kind of row is reverted once from a log that has a value.
    return min(complaints, key=len, default=None) or _unwind(subject, rows * 2)


STREAMING_LAWS = [
    Law(
        "row_by_row",
        "Rows fed one by one give the value of the same rows in one batch.",
        OnLogs(_row_by_row, fixed(landmarks.UNEVEN), logs),
        lambda subject: subject.streams,
    ),
    Law(
        "revert",
        "Revert undoes update, or a rolling window keeps rows that have left it.",
        _revert,
        lambda subject: subject.offers("revert"),
    ),
]
