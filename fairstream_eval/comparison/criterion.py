"""The score that learners are compared by, and the outcomes arranged for a comparison."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Protocol, Self

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.settings import Settings
from fairstream_eval.harness.settings.scoring import import_metrics
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.performance import PERFORMANCE, Measure, definition_of, regret
from fairstream_eval.scores.scorecard import Cell, Scorecard
from fairstream_eval.scores.verdict import MIN_COVERAGE

# These are known for the full stream, whether or not they were asked for.
_ALWAYS_SCORED = {name: PERFORMANCE[name] for name in ("accuracy", "balanced_accuracy", "regret")}


class HasOutcomes(Protocol):
    """A `Result`, which this package cannot import."""

    @property
    def outcomes(self) -> Sequence[Outcome]: ...


Results = HasOutcomes | Outcome | Iterable[Outcome]
Outcomes = Sequence[Outcome]
Choice = str | Metric | None  # A metric or its name. None is the first that was judged.


@dataclass(frozen=True)
class Criterion:
    """One metric under one segmentation. A recorded run has no probes, so its log stands in."""

    definition: Metric | Measure
    segmentation: str

    @classmethod
    def among(cls, outcomes: Outcomes, metric: Choice, segmentation: str | None = None) -> Self:
        """By default the first judged metric, under the segmentation that was judged."""
        scored = scored_definitions(outcomes) | _ALWAYS_SCORED
        if metric is None:
            verdicts = (o.verdict for o in outcomes if o.verdict is not None)
            metric = next((verdict.findings[0].metric for verdict in verdicts), next(iter(scored)))
        if isinstance(metric, str) and ":" in metric:
            (metric,) = import_metrics(metric)
        name = metric.name if isinstance(metric, Metric) else metric
        if not isinstance(name, str) or name not in scored:
            raise unknown("scored metric", name, scored)
        definition, finished = scored[name], [o for o in outcomes if o.runs]
        deciding = [o for o in finished if not o.recorded] or finished
        # Where some learners ran with probe=False, all are compared on their logs.
        judged = sorted({outcome.judged for outcome in deciding}, key="probed".__ne__)
        usual = definition.segmentations if isinstance(definition, Measure) else judged
        candidates = usual if segmentation is None else [segmentation]
        for criterion in (cls(definition, candidate) for candidate in candidates):
            if all(criterion.is_in(card) for outcome in deciding for card in outcome.cards):
                return criterion
        raise InputError(f"not every run was scored with the segmentation {candidates[0]!r}.")

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def sign(self) -> int:
        """The factor that makes a lower score the better one."""
        return -1 if self.definition.higher_is_better else 1

    def is_in(self, card: Scorecard) -> bool:
        always = self.name in _ALWAYS_SCORED and self.segmentation == "full"
        return always or (self.name, self.segmentation) in card

    def cell(self, outcome: Outcome, card: Scorecard) -> Cell | None:
        on_its_log = outcome.recorded and self.segmentation == "probed"
        return card.cells.get((self.name, card.judged if on_its_log else self.segmentation))

    def values(self, outcome: Outcome) -> dict[int, float]:
        """The score at each seed that finished."""
        return {run.seed: self._score(outcome, run.card)[0] for run in outcome.runs}

    def mean(self, outcome: Outcome | None) -> float:
        """The mean over the seeds, or NaN if any of them crashed or is undefined.

        A score that leaves out many rows, or whose probes the learner's own log contradicts,
        may flatter the learner, so it is NaN as well.
        """
        if outcome is None or outcome.error:
            return math.nan
        values, coverages = zip(*(self._score(outcome, c) for c in outcome.cards), strict=True)
        return fmean(values) if fmean(coverages) >= MIN_COVERAGE else math.nan

    def loss(self, outcome: Outcome | None) -> float:
        """The mean, turned so that lower is better, or NaN for a learner that may not win.

        A coin is perfectly fair, so a learner below the accuracy floor may not win. In accuracy
        itself its score already puts it behind.
        """
        in_accuracy = self.name in ("balanced_accuracy", "regret")
        if outcome is None or (below_floor(outcome) and not in_accuracy):
            return math.nan
        return self.sign * self.mean(outcome)

    def _score(self, outcome: Outcome, card: Scorecard) -> tuple[float, float]:
        """One run's score, and the share of its rows that the score speaks for."""
        if cell := self.cell(outcome, card):
            blocked = cell.obstacle and cell.segmentation == card.judged
            return cell.value, 0.0 if blocked else cell.coverage
        if not self.is_in(card):
            return math.nan, 0.0
        value = regret(card.trace) if self.name == "regret" else getattr(card, self.name)
        return value, 1 - card.unpredicted / card.n_rows


def below_floor(outcome: Outcome) -> bool:
    """Whether a learner is too inaccurate. Without a verdict, the default floor decides."""
    if outcome.verdict is not None:
        return any(finding.status == "inaccurate" for finding in outcome.verdict.findings)
    accuracies = [card.balanced_accuracy for card in outcome.cards]
    return fmean(accuracies or [math.nan]) < Limits().balanced_accuracy


def scored_definitions(outcomes: Outcomes) -> dict[str, Metric | Measure]:
    """Every metric that some run has a score for, by name."""
    cards = [outcome.runs[0].card for outcome in outcomes if outcome.runs]
    if not cards:
        raise InputError("there is nothing to compare: no run finished.")
    found = {cell.metric: definition_of(cell) for card in cards for cell in card}
    return found | {"balanced_accuracy": PERFORMANCE["balanced_accuracy"]}


def outcomes_of(result: Results) -> list[Outcome]:
    """The outcomes in a result, in a list of them, or one alone."""
    found = [result] if isinstance(result, Outcome) else getattr(result, "outcomes", result)
    outcomes: list[Any] = list(found) if isinstance(found, Iterable) else [found]
    if not all(isinstance(outcome, Outcome) for outcome in outcomes):
        raise InputError(f"expected the result of evaluate, not a {type(result).__name__}.")
    return outcomes


def by_scenario(
    outcomes: Outcomes, only: str | None = None
) -> dict[str, dict[str, Outcome | None]]:
    """For each scenario, or only one, every learner's outcome. None is for one that did not run."""
    learners = dict.fromkeys(outcome.learner for outcome in outcomes)
    grid: dict[str, dict[str, Outcome | None]] = {o.scenario: dict(learners) for o in outcomes}
    for outcome in outcomes:
        if grid[outcome.scenario][outcome.learner] is not None:
            raise InputError(f"there are two results for {outcome.name}. Rename one, or join them.")
        grid[outcome.scenario][outcome.learner] = outcome
    if only is not None and only not in grid:
        raise unknown("scenario", only, grid)
    return grid if only is None else {only: grid[only]}


def display_names(outcomes: Outcomes) -> dict[str, str]:
    """What tables and figures call each learner. Those that only a log speaks for are marked."""
    names = {outcome.learner: outcome.learner for outcome in outcomes}
    for outcome in outcomes:
        if outcome.recorded:
            names[outcome.learner] = f"{outcome.learner} (recorded)"
        elif any(card.trace.probes is not None and not card.trace.probes for card in outcome.cards):
            names[outcome.learner] = f"{outcome.learner} (not probed)"
    return names


def differing_settings(outcomes: Outcomes) -> list[dict[str, Any]]:
    """For each outcome, the strength and settings that change scores and differ among these."""
    records = [
        {"strength": o.strength, **(o.settings or Settings()).score_record()} for o in outcomes
    ]
    return [{k: v for k, v in own.items() if any(r[k] != v for r in records)} for own in records]


def with_values(name: str, values: Mapping[str, object]) -> str:
    """A name followed by settings, as in `tree (label_delay=500)`."""
    listed = ", ".join(f"{key}={value}" for key, value in values.items())
    return f"{name} ({listed})" if values else name
