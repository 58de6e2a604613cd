"""The generated items, under ids such as fairstream::LEARNER::SCENARIO::verdict."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

from fairstream_eval.comparison.baseline import Baseline
from fairstream_eval.conformance import Check
from fairstream_eval.errors import InputError
from fairstream_eval.harness.results import Outcome
from fairstream_eval.learners import LearnerError
from fairstream_eval.plugin.computing import Computer, LawsRun
from fairstream_eval.plugin.suite import CHECKS, ROOT, Case, Entrant
from fairstream_eval.report import explain

COMPUTER = pytest.StashKey[Computer]()  # on the config
OUTCOMES = pytest.StashKey[list[Outcome]]()  # on an item: what it adds to the summary and reports


class Group(pytest.Collector):
    children: list[pytest.Item | pytest.Collector]

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        return self.children


class Generated(pytest.Item):
    def __init__(self, must_fail: str | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.add_marker(ROOT)
        if must_fail:  # a crash is no AssertionError, so it is never expected
            self.add_marker(pytest.mark.xfail(reason=must_fail, raises=AssertionError, strict=True))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.config.rootpath / ROOT, 0, self.nodeid.partition("::")[2]

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, AssertionError | LearnerError | InputError):
            return str(excinfo.value) or super().repr_failure(excinfo, style)
        return super().repr_failure(excinfo, style)


class CaseItem(Generated):
    def __init__(self, case: Case, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.case = case

    def finished_outcome(self) -> Outcome:
        outcome = self.config.stash[COMPUTER].outcome(self.case)
        self.stash[OUTCOMES] = [outcome]
        if outcome.error:
            raise LearnerError(explain(outcome))
        return outcome


class VerdictItem(CaseItem):
    def __init__(self, skip_inconclusive: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._skip_inconclusive = skip_inconclusive

    def runtest(self) -> None:
        outcome = self.finished_outcome()
        if outcome.status == "passed":
            return
        if outcome.status == "inconclusive" and self._skip_inconclusive:
            skip(outcome)
        if outcome.expected_failure:
            pytest.xfail(outcome.expected_failure)
        raise AssertionError(explain(outcome))


class BaselineItem(CaseItem):
    def __init__(self, baseline: Baseline, updating: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._baseline, self._updating = baseline, updating

    def runtest(self) -> None:
        if self._updating:  # the file is written once, at the end, by the one process that may
            self._baseline.read(missing_ok=True)
            self.finished_outcome()
            return
        recorded = self._baseline.recorded(self.case.plan)
        if change := self._baseline.compare(recorded, self.case.plan, self.finished_outcome()):
            raise AssertionError(f"{change}\nrerun: {self.case.rerun}")


class CheckItem(Generated):
    def __init__(self, check: Check, case: Case | None, **arguments: Any) -> None:
        super().__init__(check.expected_failure, **arguments)
        self.check, self.case = check, case
        self.job: LawsRun | None = None  # a learner's selected laws run together, as one job

    def runtest(self) -> None:
        if not self.job:
            self.check()
            return
        complaints = self.config.stash[COMPUTER].complaints(self.job)
        if isinstance(complaints, str):
            raise LearnerError(complaints)
        if complaints[self.name]:
            raise AssertionError(complaints[self.name])


def skip(outcome: Outcome) -> None:
    __tracebackhide__ = True
    pytest.skip(explain(outcome))


def grow_tree(
    session: pytest.Session,
    entrants: Iterable[Entrant],
    *,
    skip_inconclusive: bool,
    baseline: Baseline | None,
    updating: bool,
) -> Group:
    def case_items(parent: Group, case: Case) -> Iterator[CaseItem]:
        yield VerdictItem.from_parent(
            parent,
            name="verdict",
            case=case,
            must_fail=case.must_fail,
            skip_inconclusive=skip_inconclusive,
        )
        if baseline:
            yield BaselineItem.from_parent(
                parent, name="baseline", case=case, baseline=baseline, updating=updating
            )

    root = Group.from_parent(session, name=ROOT, nodeid=ROOT)
    root.children = []
    for entrant in entrants:
        branch = _branch(root, entrant.name)
        for case in entrant.cases:
            twig = _branch(branch, case.plan.scenario.name)
            twig.children += case_items(twig, case)
        twig, first = _branch(branch, CHECKS), next(iter(entrant.cases), None)
        for check in entrant.checks:
            twig.children.append(
                CheckItem.from_parent(twig, name=check.name, check=check, case=first)
            )
    return root


def _branch(parent: Group, name: str) -> Group:
    group = Group.from_parent(parent, name=name)
    group.children = []
    parent.children.append(group)
    return group
