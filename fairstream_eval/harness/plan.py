"""One learner on one scenario: which seeds to run, and what they come to."""

from dataclasses import dataclass
from functools import partial

from fairstream_eval.harness.jobs import SeedRun
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import Learner
from fairstream_eval.scenario import Scenario
from fairstream_eval.scores.verdict import judge, looks


@dataclass(frozen=True, eq=False)
class Plan:
    learner: Learner
    scenario: Scenario
    settings: Settings

    def __post_init__(self) -> None:
        self.settings.check(self.scenario)

    def jobs(self, seeds: int | None = None) -> list[SeedRun]:
        """The runs that are sure to be needed, or those of so many seeds."""
        chosen = self.settings.all_seeds[: seeds or len(self.settings.first_seeds)]
        return [SeedRun(self, seed) for seed in chosen]

    def outcome(self, schedule: Schedule) -> Outcome:
        """Run the seeds, and more while the verdict is inconclusive."""
        independent = self.scenario.independent_seeds  # else more seeds are no new evidence
        outcome = partial(Outcome.of, self.learner, self.scenario, self.settings)
        first, most = len(self.settings.first_seeds), len(self.settings.all_seeds)
        limits = self.settings.limits_on(self.scenario.name)
        for seeds, tail in looks(first, most if independent else first):
            results = schedule.results(jobs := self.jobs(seeds))
            runs = tuple(result for result in results if isinstance(result, Run))
            done = zip(jobs, results, strict=True)
            crashes = {job.seed: text for job, text in done if isinstance(text, str)}
            if crashes:
                return outcome(runs, error=_first_and_others(crashes))
            cards = [run.card for run in runs]
            verdict = judge(cards, limits, tail, independent) if limits else None
            if not verdict or verdict.status != "inconclusive":
                break
        return outcome(runs, verdict)


def _first_and_others(crashes: dict[int, str]) -> str:
    first, *others = crashes
    also = f"\nIt also failed at seed {', '.join(map(str, others))}." if others else ""
    return crashes[first] + also
