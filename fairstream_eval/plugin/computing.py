"""Computing what the selected items need, each thing once."""

import hashlib
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from fairstream_eval.conformance import learner_checks
from fairstream_eval.conformance.learners.runs import N_ROWS
from fairstream_eval.harness.child import DEATH
from fairstream_eval.harness.jobs import Job
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.plugin.suite import Case

T = TypeVar("T")


@dataclass(frozen=True)
class LawsRun(Job):
    """The job for a learner's laws. It gives each law's complaint, or None."""

    plan: Plan
    laws: tuple[str, ...]

    @property
    def rows(self) -> int:
        return N_ROWS * (1 + len(self.laws))

    def __call__(self) -> dict[str, str | None]:
        plan = self.plan
        checks = learner_checks(
            plan.learner, scenario=plan.scenario, time_limit=plan.settings.time_limit
        )
        failures = {check.name: check.run() for check in checks if check.name in self.laws}
        return {law: str(failure) if failure else None for law, failure in failures.items()}

    def died(self, cause: str) -> str:
        return f"{self.plan.learner.name} crashed while its laws were checked: {cause}"


class Computer:
    """`shared` is a folder through which xdist's workers hand each other their results."""

    def __init__(self, ahead: Iterable[Job], n_jobs: int | None, shared: Path | None) -> None:
        self.schedule, self._shared = Schedule(ahead, n_jobs), shared

    def outcome(self, case: Case) -> Outcome:
        outcome = self._once(case.nodeid, lambda: case.plan.outcome(self.schedule))
        return case.annotate(outcome) if outcome else death(case)

    def complaints(self, job: LawsRun) -> dict[str, str | None] | str:
        """Each law's complaint, or the crash report."""
        found = self._once(job.plan.learner.name, lambda: self.schedule.results([job])[0])
        return found or job.died(DEATH)

    def _once(self, key: str, compute: Callable[[], T]) -> T | None:
        """The result, or None if the worker that was computing it has died."""
        if not self._shared:
            return compute()
        file = self._shared / hashlib.sha256(ascii(key).encode()).hexdigest()
        with _locked(file.with_suffix(".lock")):
            if file.exists():
                return pickle.loads(content) if (content := file.read_bytes()) else None
            file.touch()
            try:
                file.write_bytes(pickle.dumps(result := compute()))
            except BaseException:
                file.unlink()
                raise
            return result


def death(case: Case) -> Outcome:
    return case.crashed(f"{case.plan.learner.name} crashed on {case.plan.scenario.name}: {DEATH}")


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    """SQLite has the standard library's only portable lock that a dead process lets go of."""
    with closing(sqlite3.connect(file, timeout=0.2)) as database:
        while not database.in_transaction:  # short waits, so that Ctrl-C gets through
            try:
                database.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
        yield
