"""The job for one learner on one scenario at one seed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairstream_eval.harness.results import Run
from fairstream_eval.harness.run import run_learner
from fairstream_eval.learners import LearnerError

if TYPE_CHECKING:
    from fairstream_eval.harness.plan import Plan


@dataclass(frozen=True)
class SeedRun:
    """It gives the run, or else the crash report. A higher effort probes further."""

    plan: "Plan"
    seed: int
    effort: int = 0

    @property
    def rows(self) -> int:
        return self.plan.scenario.n_rows

    def __call__(self) -> Run | str:
        plan = self.plan
        try:
            trace = run_learner(plan.learner, plan.scenario, self.seed, plan.settings.run_options)
        except LearnerError as error:
            return str(error)
        return Run(self.seed, trace, plan.settings.score(trace, plan.scenario, self.seed))

    def died(self, cause: str) -> str:
        plan = self.plan
        return f"{plan.learner.name} crashed on {plan.scenario.name}, seed {self.seed}: {cause}"
