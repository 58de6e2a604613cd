"""Hooks that gather the outcomes, for the summary, the reports and the baseline."""

import base64
import pickle
import zlib
from collections import Counter
from collections.abc import Generator
from dataclasses import replace

import pytest

from fairstream_eval.errors import InputError, printable
from fairstream_eval.harness.processes.child import DEATH
from fairstream_eval.harness.results import Outcome
from fairstream_eval.plugin.items import OUTCOMES
from fairstream_eval.plugin.suite import Suite
from fairstream_eval.plugin.summary import ROOM, failures_that_fit, table_that_fits
from fairstream_eval.report import write_report

_ATTRIBUTE = "fairstream_outcomes"


class Sending:
    """On an xdist worker. Outcomes travel as text on the report, where junitxml does not look."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if outcomes := item.stash.get(OUTCOMES, None):
            del item.stash[OUTCOMES]
            packed = base64.b64encode(zlib.compress(pickle.dumps(outcomes), 1)).decode()
            setattr(report, _ATTRIBUTE, packed)
        return report


class Recording:
    """In the one process that talks to the user and writes files."""

    def __init__(self, suite: Suite) -> None:
        self._suite, self._cases = suite, {case.nodeid: case for case in suite.cases}
        self._by_case: dict[str, Outcome] = {}
        self._by_test: dict[str, list[Outcome]] = {}
        self._recordable: list[str] = []
        self._remarks: list[str] = []

    def pytest_runtest_makereport(self, item: pytest.Item) -> None:
        if outcomes := item.stash.get(OUTCOMES, None):
            self._keep(item.nodeid, outcomes)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if packed := vars(report).pop(_ATTRIBUTE, None):
            self._keep(report.nodeid, pickle.loads(zlib.decompress(base64.b64decode(packed))))
        case, _, name = report.nodeid.rpartition("::")
        if case in self._cases and name == "baseline" and report.when == "call" and report.passed:
            self._recordable.append(case)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str) -> None:
        if case := self._cases.get(crashitem.rpartition("::")[0]):
            plan, error = case.plan, f"{case.nodeid} crashed: {DEATH}"
            died = Outcome.of(plan.learner, plan.scenario, plan.settings, error=error)
            self._by_case[case.nodeid] = case.annotate(died)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.config.getoption("collectonly"):
            return
        try:
            self._update_baseline()
            self._write_reports(_was_interrupted(session))
        except InputError as error:
            self._remarks.append(f"ERROR: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        lines = [printable(remark) for remark in self._needless_expectations() + self._remarks]
        if outcomes := self._outcomes():
            lines += table_that_fits(outcomes, terminalreporter.verbosity > 0)
        verdicts = {f"{case}::verdict": outcome for case, outcome in self._by_case.items()}
        with failures_that_fit(terminalreporter, verdicts, ROOM - len(lines)) as left_out:
            yield
        if left_out:
            lines.insert(0, "Add -v for each failure in full, and for the other metrics.")
        if lines:
            terminalreporter.section("fairstream")
            terminalreporter.write_line("\n".join(lines))

    def _keep(self, nodeid: str, outcomes: list[Outcome]) -> None:
        if (case := nodeid.rpartition("::")[0]) in self._cases:
            self._by_case[case] = outcomes[0]
        else:
            self._by_test[nodeid] = outcomes

    def _outcomes(self) -> list[Outcome]:
        """In an order that does not depend on which worker finished first."""
        outcomes = [self._by_case[case] for case in self._cases if case in self._by_case]
        tested = [(test, one) for test in sorted(self._by_test) for one in self._by_test[test]]
        everyone = outcomes + [one for _, one in tested]
        uses = Counter((one.learner, one.scenario) for one in everyone)
        built = {(one.learner, one.source, str(one.arguments)) for one in everyone}
        builds = Counter(name for name, *_ in built)
        for test, one in tested:
            # Two tests may well give one name to differently built learners.
            if uses[one.learner, one.scenario] > 1 or builds[one.learner] > 1:
                one = replace(one, learner=f"{one.learner} in {test.partition('::')[2]}")
            outcomes.append(one)
        return outcomes

    def _update_baseline(self) -> None:
        if (baseline := self._suite.baseline) and self._suite.updating and self._recordable:
            results = {self._cases[case].plan: self._by_case[case] for case in self._recordable}
            baseline.update(results)
            self._remarks.append(f"baseline: recorded {len(results)} in {baseline.path}")

    def _write_reports(self, interrupted: bool) -> None:
        outcomes = self._outcomes()
        for path in self._suite.reports:
            if outcomes and not interrupted:
                write_report(outcomes, path)
                self._remarks.append(f"report: {path}")
            else:
                cause = "the run was interrupted" if interrupted else "no learner was run"
                self._remarks.append(f"report: {path} was not written, because {cause}")

    def _needless_expectations(self) -> list[str]:
        passed: dict[str, list[bool]] = {}
        for nodeid, case in self._cases.items():
            if case.may_fail:
                outcome = self._by_case.get(nodeid)
                did = bool(outcome and outcome.status == "passed")
                passed.setdefault(case.plan.learner.name, []).append(did)
        return [
            f"warning: {learner} is expected to fail, but passed every scenario"
            for learner, each in passed.items()
            if all(each)
        ]


def _was_interrupted(session: pytest.Session) -> bool:
    """xdist also calls it an interruption when -x or --maxfail ends the session."""
    failed_enough = 0 < (session.config.getoption("maxfail") or 0) <= session.testsfailed
    return session.exitstatus == pytest.ExitCode.INTERRUPTED and not failed_enough
