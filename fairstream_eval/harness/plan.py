"""One learner on one scenario: which seeds to run, how far to probe, and what they come to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fairstream_eval.harness.jobs import SeedRun, Setup
from fairstream_eval.harness.probing import AUTOMATIC
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.harness.run import SAME_AT_EVERY_SEED
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics.intervals import TAIL
from fairstream_eval.scores.probed import ProbedGaps, suspected_gap
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.scores.verdict import MIN_COVERAGE, Verdict, judge

# The first look uses the plain 95% interval, and all later ones share twice this. So a wrong
# "unfair" (4.9%) and a wrong pass (2.1%) each stay below 5% in all.
_LATER_TAILS = 0.01


class Look(NamedTuple):
    """One attempt at a verdict."""

    seeds: int
    effort: int
    tail: float  # for `judge`


def looks(seeds: int, max_seeds: int, max_effort: int = 0) -> list[Look]:
    """The attempts that are made while a verdict is open: more probes first, and then more seeds.

    Args:
        seeds: How many are run at first.
        max_seeds: How many are run at most.
        max_effort: How far they are probed at most.

    Returns:
        The attempts, in order.
    """
    steps = [(seeds, effort) for effort in range(1, max_effort + 1)]
    total = seeds
    while total < max_seeds:
        total = min(2 * total, max_seeds)
        steps.append((total, max_effort))
    return [Look(seeds, 0, TAIL), *(Look(*step, _LATER_TAILS / len(steps)) for step in steps)]


@dataclass(frozen=True, eq=False)
class Plan(Setup):
    """The runs of one learner on one scenario, and the verdict on them."""

    def __post_init__(self) -> None:
        self.settings.check(self.scenario)

    def jobs(self) -> list[SeedRun]:
        """The runs that are sure to be needed."""
        seeds = self.settings.first_seeds
        seeds = seeds[:1] if self.scenario.same_stream_at_every_seed else seeds
        return [SeedRun(self, seed) for seed in seeds]

    def outcome(self, schedule: Schedule) -> Outcome:
        """Run the seeds. While the verdict is open, probe them further, and then add seeds."""
        settings, independent = self.settings, self.scenario.independent_seeds
        limits, first = settings.limits_for(self.scenario), len(settings.first_seeds)
        run = schedule.results(self.jobs())[0]
        if isinstance(run, Run) and SAME_AT_EVERY_SEED in run.trace.notes:
            first = 1
        most = len(settings.all_seeds) if independent else first  # else they are no new evidence
        first_runs: tuple[Run, ...] = ()
        # A learner that could not be probed would only give the same log again.
        probes = run.trace.probes if isinstance(run, Run) and settings.probe is None else None
        furthest = AUTOMATIC if probes and not probes.obstacle else 0
        for look in looks(first, most, furthest):
            outcome = self._run(schedule, look)
            first_runs = first_runs or outcome.runs
            if outcome.error or limits is None:
                break
            verdict = judge(outcome.cards, limits, look.tail, independent)
            outcome = replace(outcome, verdict=verdict)
            if not self._is_open(verdict, outcome.cards, limits, look.effort < furthest):
                break
        return replace(outcome, first_runs=first_runs)

    def _run(self, schedule: Schedule, look: Look) -> Outcome:
        seeds = self.settings.all_seeds[: look.seeds]
        results = schedule.results([SeedRun(self, seed, look.effort) for seed in seeds])
        runs = tuple(result for result in results if isinstance(result, Run))
        crashes = {s: text for s, text in zip(seeds, results, strict=True) if isinstance(text, str)}
        error = _first_and_others(crashes) if crashes else None
        return Outcome.of(self.learner, self.scenario, self.settings, runs, error=error)

    def _is_open(
        self, verdict: Verdict, cards: Sequence[Scorecard], limits: Limits, may_probe: bool
    ) -> bool:
        if verdict.status not in ("passed", "inconclusive"):
            return False
        if any(finding.can_settle for finding in verdict.findings):
            return True
        cells = [
            (card, card[one.metric, one.segmentation])
            for card in cards
            for one in verdict.findings
            if one.metric in limits.metrics
        ]
        if not may_probe or any(cell.obstacle for _, cell in cells):
            return False
        if not verdict.passed:  # a small probe may just have missed a rare label
            return any(
                min(c.compared.values()) < MIN_COVERAGE for _, c in cells if not c.as_refusals
            )
        # A few checkpoints can point to a bad stretch that only more of them can prove.
        return any(
            suspected_gap(ProbedGaps(metric, card.trace, card.sides), self.settings.worst_rows)
            > limits.worst_factor * metric.shown(limits.metrics[cell.metric])
            for card, cell in cells
            if card.trace.probes and (metric := cell.definition)
        )


def _first_and_others(crashes: dict[int, str]) -> str:
    first, *others = crashes
    also = f"\nIt also failed at seed {', '.join(map(str, others))}." if others else ""
    return crashes[first] + also
