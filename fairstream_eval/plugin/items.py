"""The generated items, under ids such as fairstream::LEARNER::SCENARIO::verdict, and their work."""

import hashlib
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pytest

from fairstream_eval.conformance.checks import Check, must_fail
from fairstream_eval.errors import InputError
from fairstream_eval.harness.jobs import Job
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.learners import LearnerError
from fairstream_eval.plugin.options import ROOT
from fairstream_eval.plugin.suite import CHECKS, Case, Suite, laws_of
from fairstream_eval.report import explain

T = TypeVar("T")


@dataclass(frozen=True)
class LawsRun(Job):
    """The job for a learner's laws. It gives each law's complaint, or None."""

    plan: Plan
    laws: tuple[str, ...]
    rows: int | None

    def __call__(self) -> dict[str, str | None]:
        checks = laws_of(self.plan, self.rows)
        failures = {check.name: check.run() for check in checks if check.name in self.laws}
        return {law: str(failure) if failure else None for law, failure in failures.items()}

    def cache_keys(self) -> list[object]:
        return [["laws", self.laws, self.rows, self.plan.settings.run_record()]]

    def died(self, cause: str) -> str:
        return f"{self.plan.learner.name} crashed while its laws were checked: {cause}"


class SessionWork:
    """`shared` is a folder through which xdist's workers hand each other their results."""

    def __init__(self, ahead: Iterable[Job], n_jobs: int | None, shared: Path | None) -> None:
        self.schedule, self._shared = Schedule(ahead, n_jobs), shared

    def outcome(self, case: Case) -> Outcome:
        return case.annotate(self._once(case.nodeid, lambda: case.plan.outcome(self.schedule)))

    def complaints(self, job: LawsRun) -> dict[str, str | None] | str:
        """Each law's complaint, or the crash report."""
        return self._once(job.plan.learner.name, lambda: self.schedule.results([job])[0])

    def _once(self, key: str, compute: Callable[[], T]) -> T:
        if not self._shared:
            return compute()
        from filelock import FileLock

        file = self._shared / hashlib.sha256(ascii(key).encode()).hexdigest()
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                file.write_bytes(pickle.dumps(compute()))
            return pickle.loads(file.read_bytes())


WORK = pytest.StashKey[SessionWork]()  # on the config
OUTCOMES = pytest.StashKey[list[Outcome]]()  # on an item: what it adds to the summary and reports
BASELINE = "fairstream_baseline"  # the property that says what a pass could have missed
_EXPLAINED = (AssertionError, LearnerError, InputError, pytest.xfail.Exception)  # need no traceback


class Branch(pytest.Collector):
    @cached_property
    def children(self) -> dict[str, Any]:
        return {}

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        return self.children.values()

    def add(self, path: list[str], kind: type[pytest.Item], **arguments: Any) -> None:
        """Add an item, and the branches that lead to it."""
        name, *rest = path
        if not rest:
            self.children[name] = kind.from_parent(self, name=name, **arguments)
            return
        if name not in self.children:
            self.children[name] = Branch.from_parent(self, name=name)
        self.children[name].add(rest, kind, **arguments)


class GeneratedItem(pytest.Item):
    def __init__(self, suite: Suite, expected_failure: str | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.suite = suite
        self.add_marker(ROOT)
        if expected_failure:
            self.add_marker(must_fail(expected_failure))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.config.rootpath / ROOT, 0, self.nodeid.partition("::")[2]

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        text = str(excinfo.value)
        if not text or not isinstance(excinfo.value, _EXPLAINED):
            return super().repr_failure(excinfo, style)
        shown = excinfo.getrepr(style="value", chain=False)
        if shown.reprcrash:  # on a CI server, pytest's short summary repeats this message in full
            shown.reprcrash.message = text.partition("\n")[0]
        return shown


class CaseItem(GeneratedItem):
    def __init__(self, case: Case, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.case = case

    def finished_outcome(self) -> Outcome:
        outcome = self.config.stash[WORK].outcome(self.case)
        self.stash[OUTCOMES] = [outcome]
        if outcome.error:
            raise LearnerError(explain(outcome))
        return outcome


class VerdictItem(CaseItem):
    def runtest(self) -> None:
        outcome = self.finished_outcome()
        if outcome.status == "passed":
            return
        if outcome.status == "inconclusive" and self.suite.project.skips_inconclusive:
            pytest.skip(explain(outcome))
        if outcome.expected_failure:
            pytest.xfail(outcome.expected_failure)
        raise AssertionError(explain(outcome))


class BaselineItem(CaseItem):
    def runtest(self) -> None:
        baseline, plan = self.suite.baseline, self.case.plan
        assert baseline
        if self.suite.updating:  # the file is written once, at the end, by the one process that may
            baseline.read(missing_ok=True)
            self.finished_outcome()
            return
        baseline.recorded(plan)  # a missing entry fails before the learner has run
        try:
            self.user_properties.append((BASELINE, baseline.check(plan, self.finished_outcome())))
        except AssertionError as change:
            raise AssertionError(f"{change}\nrerun: {self.case.rerun}") from None


class LawItem(GeneratedItem):
    def __init__(self, check: Check, **arguments: Any) -> None:
        super().__init__(expected_failure=check.expected_failure, **arguments)
        self.check = check
        self.job: LawsRun | None = None  # a learner's selected laws run together, as one job

    def runtest(self) -> None:
        if not self.job:
            self.check()
            return
        complaints = self.config.stash[WORK].complaints(self.job)
        if isinstance(complaints, str):
            raise LearnerError(complaints)
        if complaints[self.name]:
            raise AssertionError(complaints[self.name])


def generate_items(session: pytest.Session, suite: Suite) -> Branch:
    """The root of all generated items."""
    root = Branch.from_parent(session, name=ROOT, nodeid=ROOT)
    for case in suite.cases:
        path = [case.plan.learner.name, case.plan.scenario.name]
        shared = {"suite": suite, "case": case}
        root.add([*path, "verdict"], VerdictItem, expected_failure=case.must_fail, **shared)
        if suite.baseline:
            root.add([*path, "baseline"], BaselineItem, **shared)
    for name, checks in suite.checks.items():
        for check in checks:
            root.add([name, CHECKS, check.name], LawItem, suite=suite, check=check)
    return root
