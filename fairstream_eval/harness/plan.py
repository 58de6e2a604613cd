"""One learner on one scenario: which seeds to run, and what they come to."""

from dataclasses import dataclass, field
from functools import partial

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.harness import RunOptions, run_learner
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.harness.score_options import ScoreOptions
from fairstream_eval.learners import Learner, LearnerError
from fairstream_eval.scenario import Scenario
from fairstream_eval.scores.verdict import Limits, judge, looks

DEFAULT_SEEDS = 3
MOST_SEEDS = 10_000


def seed_cap(seeds: int) -> int:
    """The default for how far seeds are added: two doublings."""
    return min(4 * whole_number("seeds", seeds, 1, MOST_SEEDS), MOST_SEEDS)


def check_names(names: list[str], remedy: str) -> None:
    """Results are told apart by name, so no two learners may share one."""
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the name {name!r} is used {names.count(name)} times. {remedy}")


@dataclass(frozen=True, eq=False)
class Plan:
    learner: Learner
    scenario: Scenario
    seeds: int
    max_seeds: int
    limits: Limits | None  # None to score without judging
    running: RunOptions = field(default_factory=RunOptions)
    scoring: ScoreOptions = field(default_factory=ScoreOptions)

    def __post_init__(self) -> None:
        whole_number("seeds", self.seeds, 1, MOST_SEEDS)
        whole_number("max_seeds", self.max_seeds, self.seeds, MOST_SEEDS)
        self.scoring.check(self.scenario)
        self.running.check(self.scenario)

    def jobs(self, seeds: int | None = None) -> list["SeedRun"]:
        """The runs that are sure to be needed, or those of so many seeds."""
        return [SeedRun(self, seed) for seed in range(seeds or self.seeds)]

    def outcome(self, schedule: Schedule) -> Outcome:
        """Run the seeds, and more while the verdict is inconclusive."""
        independent = self.scenario.independent_seeds  # else more seeds are no new evidence
        outcome = partial(
            Outcome, self.learner.name, self.scenario.name, independent_seeds=independent
        )
        for seeds, tail in looks(self.seeds, self.max_seeds if independent else self.seeds):
            results = schedule.results(self.jobs(seeds))
            runs = tuple(result for result in results if isinstance(result, Run))
            crashes = {seed: text for seed, text in enumerate(results) if isinstance(text, str)}
            if crashes:
                return outcome(runs, error=_first_and_others(crashes))
            cards = [run.card for run in runs]
            verdict = judge(cards, self.limits, tail, independent) if self.limits else None
            if not verdict or verdict.status != "inconclusive":
                break
        return outcome(runs, verdict)


@dataclass(frozen=True)
class SeedRun:
    """The job for one seed. It gives the run, or else the crash report."""

    plan: Plan
    seed: int

    @property
    def rows(self) -> int:
        return self.plan.scenario.n_rows

    def __call__(self) -> Run | str:
        plan = self.plan
        try:
            trace = run_learner(plan.learner, plan.scenario, self.seed, plan.running)
        except LearnerError as error:
            return str(error)
        return Run(self.seed, trace, plan.scoring.score(trace, plan.scenario, self.seed))

    def died(self, cause: str) -> str:
        plan = self.plan
        return f"{plan.learner.name} crashed on {plan.scenario.name}, seed {self.seed}: {cause}"


def _first_and_others(crashes: dict[int, str]) -> str:
    first, *others = crashes
    also = f"\nIt also failed at seed {', '.join(map(str, others))}." if others else ""
    return crashes[first] + also
