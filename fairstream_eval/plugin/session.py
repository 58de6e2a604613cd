"""The hooks of a session in which the plugin is on: collecting items, and reporting outcomes."""

import base64
import math
import pickle
import tempfile
import zlib
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from fairstream_eval.errors import InputError, printable, unknown
from fairstream_eval.files import unwinding_on_sigterm
from fairstream_eval.harness.jobs import Job
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.schedule import DEATH
from fairstream_eval.plugin.items import (
    BASELINE,
    OUTCOMES,
    WORK,
    BaselineItem,
    CaseItem,
    GeneratedItem,
    LawItem,
    LawsRun,
    SessionWork,
    generate_items,
)
from fairstream_eval.plugin.project import Project
from fairstream_eval.plugin.suite import Suite
from fairstream_eval.report import write_report
from fairstream_eval.report.terminal import as_text


def start(config: pytest.Config) -> None:
    cleanups = ExitStack()
    config.add_cleanup(cleanups.close)
    cleanups.enter_context(unwinding_on_sigterm())
    try:
        project = Project(config)
        suite = Suite(config, project)
    except InputError as error:
        raise pytest.UsageError(f"fairstream: {printable(str(error))}") from None
    # pytest would take the items' ids for paths.
    paths = [argument for argument in config.args if argument not in project.item_ids]
    config.args = [] if project.get("only") else paths
    if suite.checks:
        config.pluginmanager.register(Collecting(suite, cleanups), "fairstream-collecting")
    recording = Sending() if hasattr(config, "workerinput") else Recording(suite)
    config.pluginmanager.register(recording, "fairstream-recording")


class Collecting:
    def __init__(self, suite: Suite, cleanups: ExitStack) -> None:
        self._suite, self._cleanups = suite, cleanups

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            report.result.append(generate_items(collector, self._suite))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        if pasted := self._suite.project.item_ids:
            ours = {item: _ids(item) for item in items if isinstance(item, GeneratedItem)}
            known = dict.fromkeys(nodeid for ids in ours.values() for nodeid in ids)
            for nodeid in pasted:
                if nodeid not in known:
                    raise pytest.UsageError(str(unknown("item", nodeid, known)))
            items[:] = [i for i in items if i not in ours or set(ours[i]) & set(pasted)]
        if hasattr(config, "workerinput"):
            # Next to its verdict, a baseline would often wait for another worker's run.
            items.sort(key=lambda item: isinstance(item, BaselineItem))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        ahead, n_jobs = list(self._jobs(session.items)), self._suite.settings.n_jobs
        if worker := getattr(session.config, "workerinput", None):
            shared = Path(worker["fairstream_shared"])  # a worker on another machine does without
            work = SessionWork((), 1 if n_jobs == 1 else None, shared if shared.is_dir() else None)
        else:
            work = SessionWork(ahead, n_jobs, None)
        session.config.stash[WORK] = work

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if WORK in session.config.stash:
            session.config.stash[WORK].schedule.close()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["fairstream_shared"] = self._shared_folder

    @cached_property
    def _shared_folder(self) -> str:
        folder = tempfile.TemporaryDirectory(prefix="fairstream-", ignore_cleanup_errors=True)
        return self._cleanups.enter_context(folder)

    def _jobs(self, items: list[pytest.Item]) -> Iterator[Job]:
        """The work that these items will ask for, in their order."""
        first_plans = {case.plan.learner.name: case.plan for case in reversed(self._suite.cases)}
        for item in items:
            if isinstance(item, CaseItem):
                yield from item.case.plan.jobs()
            elif isinstance(item, LawItem) and (plan := first_plans.get(item.check.subject)):
                laws = sorted(other.name for other in items if other.parent is item.parent)
                item.job = LawsRun(plan, tuple(laws), self._suite.law_rows)
                yield item.job


def _ids(item: pytest.Item) -> list[str]:
    return [node.nodeid for node in item.listchain()[1:]]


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
            if remark := dict(report.user_properties).get(BASELINE):
                self._remarks.append(f"baseline: {remark}")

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
        yield  # The verdicts come last, where they stay in view.
        lines = [printable(remark) for remark in self._needless_expectations() + self._remarks]
        if outcomes := self._outcomes():
            lines += table_that_fits(outcomes, terminalreporter.verbosity > 0)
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


_SUMMARY_LINES = 45  # so that the summary and pytest's last line fit on one screen


def table_that_fits(outcomes: Sequence[Outcome], verbose: bool) -> list[str]:
    """The lines of the summary, with remarks on as many scenarios as there is room for."""
    for explained in (math.inf, 4, 2, 1):
        lines = as_text(outcomes, verbose, explained).splitlines()
        if verbose or len(lines) <= _SUMMARY_LINES:
            break
    return lines
