"""One learner on one scenario: which seeds to run, and what they come to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.evaluation.schedule import Schedule
from fairstream_eval.evaluation.score_options import ScoreOptions
from fairstream_eval.harness import RunOptions, run_learner
from fairstream_eval.learners import Learner, LearnerError
from fairstream_eval.runs import Outcome, Run
from fairstream_eval.scenario import Scenario
from fairstream_eval.verdict import Limits, Verdict, judge, looks

DEFAULT_SEEDS = 3
MOST_SEEDS = 10_000


def seed_cap(seeds: int) -> int:
    """The default for how far seeds are added: two doublings."""
    return min(4 * whole_number("seeds", seeds, 1, MOST_SEEDS), MOST_SEEDS)


def check_names(learners: Iterable[Learner], remedy: str) -> None:
    """Results are told apart by the learner's name, so no two may share one."""
    for name, count in Counter(learner.name for learner in learners).items():
        if count > 1:
            raise InputError(f"{count} learners are called {name!r}. {remedy}")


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
        for name in ("warmup", "label_delay"):
            rows = getattr(self.running, name)
            whole_number(f"{name} on {self.scenario.name}", rows, 0, self.scenario.n_rows - 1)

    def jobs(self, seeds: int | None = None) -> list["SeedRun"]:
        """The runs that are sure to be needed, or those of so many seeds."""
        return [SeedRun(self, seed) for seed in range(seeds or self.seeds)]

    def outcome(self, schedule: Schedule) -> Outcome:
        """Run the seeds, and more while the verdict is inconclusive."""
        names = self.learner.name, self.scenario.name
        # Going through the same rows again is no new evidence.
        cap = self.max_seeds if self.scenario.independent_seeds else self.seeds
        for seeds, tail in looks(self.seeds, cap):
            results = schedule.results(self.jobs(seeds))
            runs = tuple(result for result in results if isinstance(result, Run))
            crashes = {seed: text for seed, text in enumerate(results) if isinstance(text, str)}
            if crashes:
                return Outcome(*names, runs, error=_first_and_others(crashes))
            verdict = self._judge(runs, tail)
            if not verdict or verdict.status != "inconclusive":
                break
        return Outcome(*names, runs, verdict)

    def _judge(self, runs: tuple[Run, ...], tail: float) -> Verdict | None:
        cards = [run.card for run in runs]
        if not self.scenario.independent_seeds:
            cards = cards[:1]
        return judge(cards, self.limits, tail) if self.limits else None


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
