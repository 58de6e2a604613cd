"""Running a learner on drifts, and what the verdict makes of each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fairstream_eval.conformance.drifts import Drift, declare
from fairstream_eval.errors import InputError
from fairstream_eval.harness.jobs import SeedRun
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import Learner, LearnerError
from fairstream_eval.scenario import Scenario
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.scorecard import Cell, Scorecard, Summary, summarise
from fairstream_eval.scores.verdict import judge


@dataclass(frozen=True)
class Measurement:
    """One drift's scores over some seeds.

    Attributes:
        judged: The score that the verdict rests on, which is `probed` if the runs were probed.
        adaptive: The score of the runs' logs.
        full: The full-stream score.
        stretch: The stretch that is proven unfair by itself, if there is one.
        severity: The judged unfairness, or the stretch's over `worst_factor` if that is more.
        unfair: Whether the verdict is "unfair".
        hidden: Whether it is so although the whole full-stream interval is within the limit.
    """

    judged: Summary
    adaptive: Summary
    full: Summary
    stretch: Cell | None
    severity: float
    unfair: bool
    hidden: bool


class DriftRunner:
    """Runs each drift once for each seed, with or without probes."""

    def __init__(
        self, learner: Learner, base: Scenario, metric: Metric, limit: float, schedule: Schedule
    ) -> None:
        self.learner, self.base, self.metric = learner, base, metric
        self.limits = Limits({metric: limit}, balanced_accuracy=0)
        self.allowed = metric.shown(limit)
        self._schedule = schedule
        self._plans: dict[tuple[str, bool], Plan] = {}

    def measure(
        self, drifts: Sequence[Drift], seeds: Sequence[int], probe: bool = True
    ) -> list[Measurement]:
        """Measure each of the drifts over the seeds. All these runs share the workers."""
        jobs = [[SeedRun(self._plan(drift, probe), seed) for seed in seeds] for drift in drifts]
        self._schedule.results([job for some in jobs for job in some])
        return [self._measurement([self._card(job) for job in some]) for some in jobs]

    def _plan(self, drift: Drift, probe: bool) -> Plan:
        scenario = declare(self.base, drift)
        settings = Settings(
            metrics=[self.metric],
            segmentations=["full", "adaptive"],
            limits=self.limits,
            probe=None if probe else False,
        )
        plan = Plan(self.learner, scenario, settings)
        return self._plans.setdefault((scenario.fingerprint, probe), plan)

    def _card(self, job: SeedRun) -> Scorecard:
        [run] = self._schedule.results([job])
        if isinstance(run, str):
            with suppress(InputError):  # data that is held in memory cannot be written down
                run += f"\n\nThe scenario was:\n{job.plan.scenario.to_toml()}"
            raise LearnerError(run)
        return run.card

    def _measurement(self, cards: list[Scorecard]) -> Measurement:
        [finding] = judge(cards, self.limits).findings
        judged, adaptive, full = (
            summarise([card[self.metric.name, name] for card in cards])
            for name in (finding.segmentation, "adaptive", "full")
        )
        unfairness = self.metric.shown
        severity = unfairness(judged.value)
        if stretch := finding.stretch:
            proven = min(map(unfairness, (stretch.low, stretch.high)))
            severity = max(proven / self.limits.worst_factor, severity)
        unfair = finding.status == "unfair"
        hidden = unfair and max(map(unfairness, (full.low, full.high))) <= self.allowed
        return Measurement(judged, adaptive, full, stretch, severity, unfair, hidden)
