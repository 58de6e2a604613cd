"""The score that learners are compared by, and which way is better."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Protocol, Self

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.settings.scoring import import_metrics
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.performance import PERFORMANCE, Measure, definition_of
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.scores.verdict import MIN_COVERAGE

# A scorecard has these as attributes, whether or not they were asked for.
_ALWAYS_SCORED = {name: PERFORMANCE[name] for name in ("accuracy", "balanced_accuracy")}


class HasOutcomes(Protocol):
    @property
    def outcomes(self) -> Sequence[Outcome]: ...


Results = HasOutcomes | Outcome | Iterable[Outcome]


@dataclass(frozen=True)
class Criterion:
    """One metric under one segmentation."""

    definition: Metric | Measure
    segmentation: str

    @classmethod
    def among(
        cls,
        outcomes: Sequence[Outcome],
        metric: str | Metric | None = None,
        segmentation: str | None = None,
    ) -> Self:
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
        definition = scored[name]
        if segmentation is not None:
            candidates = [segmentation]
        elif isinstance(definition, Measure):
            candidates = list(definition.segmentations)
        else:
            # Where only some runs were probed, all are compared on their logs.
            candidates = [outcome.judged for outcome in outcomes if outcome.runs]
        cards = [card for outcome in outcomes for card in outcome.cards]
        for criterion in (cls(definition, candidate) for candidate in candidates):
            if all(map(criterion.is_in, cards)):
                return criterion
        raise InputError(
            f"not every run was scored with the segmentation {candidates[0]!r} for {name}."
        )

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def sign(self) -> int:
        """Times this, a lower score is always the better one."""
        return -1 if self.definition.higher_is_better else 1

    def is_in(self, card: Scorecard) -> bool:
        always = self.name in _ALWAYS_SCORED and self.segmentation == "full"
        return always or (self.name, self.segmentation) in card

    def value(self, card: Scorecard) -> float:
        cell = card.cells.get((self.name, self.segmentation))
        return float(getattr(card, self.name)) if cell is None else cell.value

    def mean(self, outcome: Outcome | None) -> float:
        """Over the seeds, or NaN if any of them crashed or is undefined.

        A score that leaves out many rows, or that stands in for probes that could not be made,
        may flatter the learner, so it is NaN as well.
        """
        if outcome is None or outcome.error:
            return math.nan
        if fmean(map(self._coverage, outcome.cards)) < MIN_COVERAGE:
            return math.nan
        return fmean(map(self.value, outcome.cards))

    def _coverage(self, card: Scorecard) -> float:
        cell = card.cells.get((self.name, self.segmentation))
        if cell is None:
            return 1 - card.unpredicted / card.n_rows
        return 0.0 if cell.obstacle and cell.segmentation == card.judged else cell.coverage


def scored_definitions(outcomes: Sequence[Outcome]) -> dict[str, Metric | Measure]:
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
    outcomes: Sequence[Outcome], only: str | None = None
) -> dict[str, dict[str, Outcome | None]]:
    """For each scenario, or only one, every learner's outcome. None is for one that did not run."""
    learners = dict.fromkeys(outcome.learner for outcome in outcomes)
    grid: dict[str, dict[str, Outcome | None]] = {o.scenario: dict(learners) for o in outcomes}
    for outcome in outcomes:
        if grid[outcome.scenario][outcome.learner] is not None:
            raise InputError(f"there are two results for {outcome.name}. Rename one learner.")
        grid[outcome.scenario][outcome.learner] = outcome
    if only is not None and only not in grid:
        raise unknown("scenario", only, grid)
    return grid if only is None else {only: grid[only]}
