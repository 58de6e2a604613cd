"""Searching for the drift that makes a learner most unfair, then shrinking and confirming it."""

import math
import random
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tqdm import tqdm

from fairstream_eval.conformance.drifts import PHASE_ROWS, Drift, declare, drift_sampler, simpler
from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.harness.jobs import SeedRun
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.schedule import Schedule
from fairstream_eval.harness.settings import Settings
from fairstream_eval.harness.settings.scoring import import_metrics
from fairstream_eval.learners import Learner, LearnerError, LearnerSource, load_learner
from fairstream_eval.scenario import Scenario, load_scenario
from fairstream_eval.scenario.catalogue import Source
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.scorecard import Cell, Scorecard, Summary, summarise
from fairstream_eval.scores.verdict import MIN_COVERAGE, judge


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


BUDGET, SECONDS = 60, 120.0
_SCREENING_ROWS = 1_000  # the most in a phase, while all the drifts are ranked
_AT_ONCE = 12  # drifts between two looks at the clock
_SHORTLIST, _SHRINK_STEPS = 4, 30
_TEST_SEEDS = range(3)  # a regression test runs these, so the find must be true of them
_FRESH_SEEDS = 5
_KEPT_SHARE = 0.75  # of the unfairness, for a simpler drift to take a find's place


@dataclass(frozen=True)
class HuntResult:
    """What a hunt found.

    Attributes:
        scenario: The drift that makes the learner unfair, or None if nothing was found.
        confirmed: Its scores on seeds that had no part in the search.
        tried: How many distinct drifts were tried.
        highest: The most unfair judged score among those that were probed, on one seed.
        out_of_time: Whether the hunt was cut short.
    """

    scenario: Scenario | None
    confirmed: Measurement | None
    tried: int
    highest: float
    out_of_time: bool


def hunt(
    learner: LearnerSource,
    *,
    metric: str | Metric = "demographic_parity",
    limit: float = Limits().metrics["demographic_parity"],
    base: Source = "stationary",
    budget: int = BUDGET,
    seconds: float = SECONDS,
    phase_rows: int = PHASE_ROWS,
    seed: int = 0,
    n_jobs: int | None = None,
) -> HuntResult:
    """Search for a drift on which the learner's verdict is "unfair".

    A drift that the full-stream score hides is preferred. The same arguments give the same
    result unless time runs out.

    Args:
        learner: Anything that `load_learner` takes.
        metric: The fairness metric, as a name, a `Metric` or "module:attr".
        limit: The limit that a fair learner keeps.
        base: The scenario whose population is made to drift.
        budget: The most drifts to try.
        seconds: About when to cut searching and shrinking short.
        phase_rows: The most rows in a phase.
        seed: Another seed tries other drifts.
        n_jobs: Worker processes, as for `evaluate`.

    Returns:
        The scenario that was found, if any, and its scores on fresh seeds.

    Raises:
        LearnerError: If the learner crashes.
    """
    budget, seed = whole_number("budget", budget, 1), whole_number("seed", seed, 0)
    if not seconds > 0:
        raise InputError(f"seconds must be above 0, not {seconds!r}.")
    [named], base, loaded = import_metrics([metric]), load_scenario(base), load_learner(learner)
    definition = find_metric(named)
    with (
        tqdm(desc="hunting", unit=" runs", disable=None, leave=False) as progress,
        Schedule((), n_jobs, lambda *_: progress.update()) as schedule,
    ):
        runner = DriftRunner(loaded, base, definition, limit, schedule)
        sample, draw = drift_sampler(base, phase_rows), random.Random(seed).randint
        drawn = [sample(draw) for _ in range(budget + budget // 2)]
        distinct = list({repr(drift): drift for drift in drawn}.values())[:budget]
        hunter = _Hunter(runner, 1_000 + seed * (1 + _FRESH_SEEDS), phase_rows, seconds)
        ranked = hunter.screen(distinct)
        suspects = hunter.probe(ranked[:_SHORTLIST])
        find = hunter.confirm(suspects)
    highest = max((found.judged.value for _, found in suspects), key=definition.shown)
    if find is None:
        return HuntResult(None, None, len(ranked), highest, hunter.out_of_time)
    drift, confirmed = find
    description = (
        f"Found by fairstream hunt: {loaded.name} had {definition.name}"
        f" {confirmed.judged.value:.2f} here, and {confirmed.full.value:.2f} over the full stream."
    )
    scenario = declare(base, drift, description)
    return HuntResult(scenario, confirmed, len(ranked), highest, hunter.out_of_time)


Find = tuple[Drift, Measurement]


@dataclass
class _Hunter:
    runner: DriftRunner
    seed: int
    phase_rows: int
    seconds: float
    started: float = field(default_factory=time.monotonic)
    out_of_time: bool = False

    def screen(self, candidates: list[Drift]) -> list[Drift]:
        """The drifts that were tried, ranked by the logs of shortened runs, which are cheap."""
        scale = min(_SCREENING_ROWS / self.phase_rows, 1)
        short = [tuple(replace(p, rows=round(scale * p.rows)) for p in d) for d in candidates]
        found: list[Measurement] = []
        while len(found) < len(short) and not (found and self._spent(0.5)):
            some = short[len(found) : len(found) + _AT_ONCE]
            found += self.runner.measure(some, [self.seed], probe=False)
        return [drift for drift, _ in self._best_first(candidates, found)]

    def probe(self, shortlist: list[Drift]) -> list[Find]:
        """The drifts that can be judged at their full length, ranked by the probes."""
        suspects = self._best_first(shortlist, self.runner.measure(shortlist, [self.seed]))
        judged = [(d, m) for d, m in suspects if m.unfair or m.judged.coverage >= MIN_COVERAGE]
        if not judged:
            raise InputError(
                f"{self.runner.learner.name} could not be judged: in each of {len(suspects)}"
                f" scenarios, {self.runner.metric.name} was defined for under {MIN_COVERAGE:.0%}"
                " of the rows. Does it predict?"
            )
        return judged

    def confirm(self, suspects: list[Find]) -> Find | None:
        """The best drift that stays unfair on other seeds, as simple as it can be made."""
        fresh_seeds = range(self.seed + 1, self.seed + 1 + _FRESH_SEEDS)
        for drift, first in suspects:
            if not first.severity > self.runner.allowed:
                continue
            for candidate in (self._shrink(drift, first), drift):
                [tested] = self.runner.measure([candidate], _TEST_SEEDS)
                if tested.unfair and (tested.hidden >= first.hidden or candidate is drift):
                    [confirmed] = self.runner.measure([candidate], fresh_seeds)
                    if confirmed.unfair:
                        return candidate, confirmed
            if self._spent(1):
                break
        return None

    def _best_first(self, tried: list[Drift], found: list[Measurement]) -> list[Find]:
        """Hidden unfairness ranks above any other. Below that, a low full score leads to it."""

        def worth(find: Find) -> float:
            _, one = find
            full = self.runner.metric.shown(one.full.value)
            hidden = one.unfair and full <= self.runner.allowed
            value = hidden - math.exp(-one.severity) - (0 if hidden else (1 - math.exp(-full)) / 2)
            return -math.inf if math.isnan(value) else value

        return sorted(zip(tried, found, strict=False), key=worth, reverse=True)

    def _shrink(self, drift: Drift, original: Measurement) -> Drift:
        floor = _KEPT_SHARE * original.severity
        # Probes are needed only if the log does not show the unfairness.
        probe = not self.runner.metric.shown(original.adaptive.value) >= floor
        candidates = simpler(drift, self.phase_rows)
        for _ in range(_SHRINK_STEPS):
            candidate = next(candidates, None)
            if candidate is None or self._spent(0.85):
                break
            [found] = self.runner.measure([candidate], [self.seed], probe)
            if found.unfair and found.hidden >= original.hidden and found.severity >= floor:
                drift, candidates = candidate, simpler(candidate, self.phase_rows)
        return drift

    def _spent(self, share: float) -> bool:
        over = time.monotonic() - self.started > share * self.seconds
        self.out_of_time |= over
        return over
