"""Searching for the drift that makes a learner most unfair, then shrinking and confirming it."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import hypothesis
from hypothesis import Phase
from hypothesis.strategies import SearchStrategy
from tqdm import tqdm

from fairstream_eval.conformance.drawing import isolated
from fairstream_eval.conformance.drifts import PHASE_ROWS, Drift, declare, drifts, simpler
from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.harness import run_learner
from fairstream_eval.learners import Learner, LearnerError, load_learner
from fairstream_eval.scenario import Scenario, load_scenario
from fairstream_eval.scores.scorecard import Scorecard, Summary, summarise
from fairstream_eval.scores.scoring import score_trace
from fairstream_eval.scores.verdict import MIN_COVERAGE, Limits, judge

BUDGET, SECONDS = 60, 120.0
_TEST_SEEDS = range(3)  # a regression test runs these, so shrinking keeps the find true of them
_FRESH_SEEDS = 5
_SHORTLIST, _SHRINK_STEPS = 4, 30
_KEPT_SHARE = 0.75  # of the unfairness, for a simpler drift to take a find's place


@dataclass(frozen=True)
class Measurement:
    adaptive: Summary
    full: Summary
    unfair: bool  # the whole adaptive interval is beyond the limit
    hidden: bool  # and yet the whole full-stream interval is within it


@dataclass(frozen=True)
class HuntResult:
    scenario: Scenario | None  # None if nothing was found
    confirmed: Measurement | None  # on seeds that had no part in the search or the shrinking
    tried: int  # distinct scenarios
    highest: float  # the highest adaptive score among them, on one seed
    out_of_time: bool


def hunt(
    learner: Any,
    *,
    metric: str = "demographic_parity",
    limit: float = Limits().metrics["demographic_parity"],
    base: Any = "stationary",
    budget: int = BUDGET,
    seconds: float = SECONDS,
    phase_rows: int = PHASE_ROWS,
    seed: int = 0,
) -> HuntResult:
    """Try up to `budget` drifts of the base scenario's population on the learner.

    A drift that the full-stream score hides is preferred. The same arguments give the same
    result unless `seconds` runs out. If the learner crashes, this raises LearnerError.
    """
    budget, seed = whole_number("budget", budget, 1), whole_number("seed", seed, 0)
    if not seconds > 0:
        raise InputError(f"seconds must be above 0, not {seconds!r}.")
    limits, base = Limits({metric: limit}, balanced_accuracy=0), load_scenario(base)
    space, loaded = drifts(base, phase_rows), load_learner(learner)
    search_seed = 1_000 + seed * (1 + _FRESH_SEEDS)
    fresh_seeds = range(search_seed + 1, search_seed + 1 + _FRESH_SEEDS)
    with tqdm(desc="searching", total=budget, unit=" runs", disable=None, leave=False) as progress:
        hunter = _Hunter(loaded, base, limits, seconds, progress)
        ranked = hunter.search(space, budget, search_seed)
        tried = len(hunter.cards)
        highest = max(hunter.measure(drift, [search_seed]).adaptive.value for drift in ranked)
        progress.total = None
        found, confirmed = hunter.settle(ranked, search_seed, fresh_seeds, phase_rows) or (
            None,
            None,
        )
    scenario = None
    if found and confirmed:
        description = (
            f"Found by fairstream hunt: {loaded.name} had {metric} {confirmed.adaptive.value:.2f}"
            f" here, and {confirmed.full.value:.2f} over the full stream."
        )
        scenario = declare(base, found, description)
    return HuntResult(scenario, confirmed, tried, highest, hunter.out_of_time)


@dataclass
class _Hunter:
    learner: Learner
    base: Scenario
    limits: Limits
    seconds: float
    progress: "tqdm[Any]"
    cards: dict[tuple[str, int], Scorecard] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)
    out_of_time: bool = False

    def __post_init__(self) -> None:
        [(self.metric, self.limit)] = self.limits.metrics.items()

    def search(self, space: SearchStrategy[Drift], budget: int, seed: int) -> list[Drift]:
        """The drifts that were tried and could be scored, the most promising first."""
        promise: dict[str, tuple[float, Drift]] = {}
        crashes: list[LearnerError] = []

        def attempt(drift: Drift) -> None:
            if crashes or len(self.cards) >= budget or (self.cards and self._spent(0.5)):
                return
            try:
                found = self.measure(drift, [seed])
            except LearnerError as error:  # hypothesis would run it again, and again
                crashes.append(error)
                return
            if found.adaptive.coverage >= MIN_COVERAGE:
                worth = self._worth(found)
                promise[declare(self.base, drift).fingerprint] = worth, drift
                hypothesis.target(worth)

        # Some examples repeat a scenario, which costs no run.
        with isolated(budget + budget // 2, Phase.target) as options:
            hypothesis.seed(seed)(options(hypothesis.given(space)(attempt)))()
        if crashes:
            raise crashes[0]
        if not promise:
            raise InputError(
                f"{self.learner.name} could not be judged: in each of {len(self.cards)} scenarios,"
                f" {self.metric} was defined for under {MIN_COVERAGE:.0%} of the rows."
                " Does it predict?"
            )
        return [drift for _, drift in sorted(promise.values(), key=lambda pair: -pair[0])]

    def settle(
        self, ranked: list[Drift], search_seed: int, fresh_seeds: range, least_rows: int
    ) -> tuple[Drift, Measurement] | None:
        """The best drift that stays unfair on other seeds, as simple as it can be made."""
        suspects = [d for d in ranked if self.measure(d, [search_seed]).adaptive.value > self.limit]
        for drift in suspects[:_SHORTLIST]:
            self.progress.set_description("confirming")
            if self.measure(drift, _TEST_SEEDS).unfair:
                self.progress.set_description("shrinking")
                for candidate in (self._shrink(drift, least_rows), drift):
                    self.progress.set_description("confirming")
                    if (confirmed := self.measure(candidate, fresh_seeds)).unfair:
                        return candidate, confirmed
            if self._spent(1):
                break
        return None

    def measure(self, drift: Drift, seeds: Sequence[int]) -> Measurement:
        scenario = declare(self.base, drift)
        cards = [self._card(scenario, seed) for seed in seeds]
        adaptive, full = (
            summarise([card[self.metric, name] for card in cards]) for name in ("adaptive", "full")
        )
        unfair = judge(cards, self.limits).status == "unfair"
        return Measurement(adaptive, full, unfair, unfair and full.high <= self.limit)

    def _worth(self, found: Measurement) -> float:
        """Hidden unfairness ranks above any other. Below that, a low full score leads to it."""
        unfairness, shown = (1 - math.exp(-s.value) for s in (found.adaptive, found.full))
        return found.hidden + unfairness - (0 if found.hidden else shown / 2)

    def _shrink(self, drift: Drift, least_rows: int) -> Drift:
        original = self.measure(drift, _TEST_SEEDS)
        floor = _KEPT_SHARE * original.adaptive.value

        def as_bad(candidate: Drift) -> bool:
            if self.measure(candidate, _TEST_SEEDS[:1]).adaptive.high < floor:
                return False  # one seed is enough to turn most candidates down
            found = self.measure(candidate, _TEST_SEEDS)
            return (
                found.unfair and found.hidden >= original.hidden and found.adaptive.value >= floor
            )

        candidates, runs_before = simpler(drift, least_rows), len(self.cards)
        while len(self.cards) - runs_before < _SHRINK_STEPS * len(_TEST_SEEDS):
            candidate = next(candidates, None)
            if candidate is None or self._spent(0.85):
                break
            if as_bad(candidate):
                drift, candidates = candidate, simpler(candidate, least_rows)
        return drift

    def _card(self, scenario: Scenario, seed: int) -> Scorecard:
        key = scenario.fingerprint, seed
        if key not in self.cards:
            try:
                trace = run_learner(self.learner, scenario, seed)
            except LearnerError as error:
                raise LearnerError(f"{error}\n\nThe scenario was:\n{scenario.to_toml()}") from None
            segmentations = ["full", "adaptive"]
            self.cards[key] = score_trace(trace, metrics=[self.metric], segmentations=segmentations)
            self.progress.update()
        return self.cards[key]

    def _spent(self, share: float) -> bool:
        over = time.monotonic() - self.started > share * self.seconds
        self.out_of_time |= over
        return over
