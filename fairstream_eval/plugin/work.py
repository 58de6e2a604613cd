"""Computing what the selected items need, each thing once."""

import hashlib
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from fairstream_eval.harness.jobs import Job
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.plugin.suite import Case, laws_of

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
