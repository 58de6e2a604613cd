"""One list of checks feeds the plain call, the pytest decorator and the plugin."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from textwrap import indent
from typing import TYPE_CHECKING, Any, Self

from fairstream_eval.errors import InputError, unknown

if TYPE_CHECKING:
    import pytest


@dataclass(frozen=True)
class Check:
    """One law, bound to the metric or learner that must keep it.

    Calling it raises an AssertionError if the law is broken.

    Attributes:
        subject: The name of the metric or learner.
        name: The law's name.
        reason: Why the law matters.
        find_counterexample: Tries the law, and describes how it is broken if it is.
        expected_failure: Why the subject is known to break this law, if it is.
    """

    subject: str
    name: str
    reason: str = field(repr=False)
    find_counterexample: Callable[[], str | None] = field(repr=False)
    expected_failure: str | None = None

    @classmethod
    def of(cls, subject: str, law: Callable[..., object], find: Callable[[], str | None]) -> Self:
        """Bind a law to its subject.

        Args:
            subject: The name of the metric or learner.
            law: A function with the law's name, whose docstring says why it matters.
            find: Tries the law on the subject.

        Returns:
            The check.
        """
        return cls(subject, law.__name__.rstrip("_"), law.__doc__ or "", find)

    def __call__(self) -> None:
        __tracebackhide__ = True
        if failure := self.run():
            raise AssertionError(str(failure))

    def run(self) -> "Failure | None":
        """Try the law.

        Returns:
            The failure, or None if the law is kept.
        """
        counterexample = self.find_counterexample()
        if counterexample is None:
            return None
        return Failure(self.subject, self.name, self.reason, counterexample)


@dataclass(frozen=True)
class Failure:
    """A broken law.

    Attributes:
        subject: The name of the metric or learner.
        name: The law's name.
        reason: Why the law matters.
        counterexample: The input that breaks it, with the expected and the actual result.
    """

    subject: str
    name: str
    reason: str
    counterexample: str

    def __str__(self) -> str:
        heading = f"{self.subject} breaks {self.name}: {self.reason}"
        return f"{heading}\n\n{indent(self.counterexample, '    ')}"


@dataclass(frozen=True, repr=False)
class Report:
    """What a suite of checks found. It is true if no law was broken unexpectedly.

    Attributes:
        passed: The names of the laws that were kept.
        failures: The laws that were broken, or that held although they were expected to fail.
        expected_failures: The laws that were broken as expected.
    """

    passed: list[str]
    failures: list[Failure]
    expected_failures: list[Failure]

    @property
    def ok(self) -> bool:
        """Whether there are no failures."""
        return not self.failures

    def __bool__(self) -> bool:  # so that a bare `assert check_metric(...)` can fail
        return self.ok

    def __repr__(self) -> str:
        tally = f"{len(self.passed)} kept, {len(self.failures)} broken"
        if self.expected_failures:
            names = ", ".join(failure.name for failure in self.expected_failures)
            tally += f", {len(self.expected_failures)} broken as expected ({names})"
        # One fault, such as a crash on the first row, can break every law in the same way.
        first: dict[str, Failure] = {}
        shown = []
        for failure in self.failures:
            same = first.setdefault(failure.counterexample, failure)
            brief = replace(failure, counterexample=f"As for {same.name}.")
            shown.append(str(failure if same is failure else brief))
        return "\n\n".join([*shown, tally])


def expecting(checks: list[Check], expected_failures: Mapping[str, str] | None) -> list[Check]:
    """The checks, each marked with the reason why it is expected to fail, if it is."""
    reasons = {} if expected_failures is None else expected_failures
    if not isinstance(reasons, Mapping) or not all(reasons.values()):
        raise InputError("expected_failures must map each law's name to a reason.")
    names = [check.name for check in checks]
    for name in reasons:
        if name not in names:
            raise unknown("law", name, names)
    return [replace(check, expected_failure=reasons.get(check.name)) for check in checks]


def run_checks(checks: Iterable[Check]) -> Report:
    """Run each check, and sort the results by what was expected."""
    report = Report([], [], [])
    for check in checks:
        if failure := check.run():
            kind = report.expected_failures if check.expected_failure else report.failures
            kind.append(failure)
        elif check.expected_failure:
            surprise = f"The law holds, but was expected to fail: {check.expected_failure}"
            report.failures.append(
                Failure(check.subject, check.name, "An expected failure must fail.", surprise)
            )
        else:
            report.passed.append(check.name)
    return report


def must_fail(reason: str) -> "pytest.MarkDecorator":
    """The mark for an item that fails for this `reason`. A crash is never what is expected."""
    import pytest

    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


def parametrize_with_checks(*suites: Iterable[Check]) -> "pytest.MarkDecorator":
    """Make one pytest test of each check.

    Args:
        *suites: What `metric_checks` and `learner_checks` give.

    Returns:
        A decorator that gives the test's `check` argument each check in turn.
    """
    import pytest

    def item(check: Check) -> Any:
        marks = [must_fail(check.expected_failure)] if check.expected_failure else []
        return pytest.param(check, id=f"{check.subject}-{check.name}", marks=marks)

    return pytest.mark.parametrize("check", [item(check) for suite in suites for check in suite])
