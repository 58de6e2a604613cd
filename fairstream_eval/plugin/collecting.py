"""Hooks that add the generated items to a session, and line up the work for the selected ones."""

import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from fairstream_eval.errors import unknown
from fairstream_eval.harness.jobs import Job
from fairstream_eval.plugin.items import (
    WORK,
    BaselineItem,
    CaseItem,
    GeneratedItem,
    LawItem,
    generate_items,
)
from fairstream_eval.plugin.suite import Suite
from fairstream_eval.plugin.work import LawsRun, SessionWork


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
