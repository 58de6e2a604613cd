"""Hooks that add the generated items to a session, and line up the work for the selected ones."""

import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from fairstream_eval.errors import unknown
from fairstream_eval.harness.jobs import Job
from fairstream_eval.plugin.computing import Computer, LawsRun
from fairstream_eval.plugin.items import COMPUTER, BaselineItem, CaseItem, CheckItem, Generated


class Collecting:
    def __init__(
        self,
        grow_tree: Callable[[pytest.Session], pytest.Collector],
        pasted: list[str],
        n_jobs: int | None,
    ) -> None:
        self._grow_tree, self._pasted, self._n_jobs = grow_tree, pasted, n_jobs
        self._shared: str | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            report.result.append(self._grow_tree(collector))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        if self._pasted:
            ours = {item: _ids(item) for item in items if isinstance(item, Generated)}
            known = dict.fromkeys(nodeid for ids in ours.values() for nodeid in ids)
            for nodeid in self._pasted:
                if nodeid not in known:
                    raise pytest.UsageError(str(unknown("item", nodeid, known)))
            items[:] = [i for i in items if i not in ours or set(ours[i]) & set(self._pasted)]
        if hasattr(config, "workerinput"):
            # Next to its verdict, a baseline would often wait for another worker's run.
            items.sort(key=lambda item: isinstance(item, BaselineItem))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config, ahead = session.config, list(_jobs(session.items))
        if hasattr(config, "workerinput"):
            shared = Path(config.workerinput["fairstream_shared"])
            # A worker on another machine has to do without.
            computer = Computer((), 1, shared if shared.is_dir() else None)
        else:
            computer = Computer(
                ahead, 1 if config.getoption("usepdb", False) else self._n_jobs, None
            )
        config.stash[COMPUTER] = computer

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if COMPUTER in session.config.stash:
            session.config.stash[COMPUTER].schedule.close()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if not self._shared:
            self._shared = tempfile.mkdtemp(prefix="fairstream-")
            node.config.add_cleanup(partial(shutil.rmtree, self._shared, ignore_errors=True))
        node.workerinput["fairstream_shared"] = self._shared


def _ids(item: pytest.Item) -> list[str]:
    return [node.nodeid for node in item.listchain()[1:]]


def _jobs(items: list[pytest.Item]) -> Iterator[Job]:
    """The work that these items will ask for, in their order."""
    checks = [item for item in items if isinstance(item, CheckItem)]
    for item in items:
        if isinstance(item, CaseItem):
            yield from item.case.plan.jobs()
        elif isinstance(item, CheckItem) and item.case:
            laws = sorted(other.name for other in checks if other.case is item.case)
            item.job = LawsRun(item.case.plan, tuple(laws))
            yield item.job
