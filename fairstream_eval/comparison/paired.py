"""Learners on the same streams, compared seed by seed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.comparison.criterion import Criterion, Results, outcomes_of, scored_definitions
from fairstream_eval.errors import InputError, unknown
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.scores.metrics.intervals import TAIL, student_margin
from fairstream_eval.scores.performance import Measure

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Difference:
    """The mean of `learner`'s score less `against`'s, with a 95% t interval. NaN is undefined."""

    scenario: str
    metric: str
    learner: str
    against: str
    seeds: int  # on which the difference is defined
    difference: float
    low: float
    high: float
    better: str | None  # the one with the better score, if the interval excludes zero


class Comparison(tuple[Difference, ...]):
    """Differences between learners. It prints as a table."""

    def to_frame(self) -> "pd.DataFrame":
        """A row for each difference."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self), columns=[field.name for field in fields(Difference)])

    def __repr__(self) -> str:
        return self.to_frame().to_string(index=False, float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False, float_format="{:.3f}".format)


def compare(
    *results: Results, against: str | None = None, segmentation: str | None = None
) -> Comparison:
    """Paired differences in each metric that was scored, for each scenario.

    Args:
        results: What `evaluate` returned, or outcomes.
        against: The learner to compare each other one with. By default every pair is compared.
        segmentation: That of the fairness metrics; by default the judged one.
    """
    outcomes = [outcome for result in results for outcome in outcomes_of(result)]
    learners = dict.fromkeys(outcome.learner for outcome in outcomes)
    if against is not None and against not in learners:
        raise unknown("learner", against, learners)
    comparison = Comparison(differences(outcomes, shared_criteria(outcomes, segmentation), against))
    if not comparison:
        raise InputError(
            "a comparison needs two learners of different names, run on the same scenario and"
            " seeds."
        )
    return comparison


def differences(
    outcomes: Sequence[Outcome], criteria: Sequence[Criterion], against: str | None = None
) -> Iterator[Difference]:
    """As `compare`, but with nothing to compare it yields nothing."""
    for other, own in combinations(outcomes, 2):
        if own.learner == against:
            own, other = other, own
        alike = own.scenario == other.scenario and own.learner != other.learner
        if not alike or against not in (None, other.learner):
            continue
        partners = {run.seed: run for run in other.runs}
        pairs = [(run, partners[run.seed]) for run in own.runs if run.seed in partners]
        pairs = [pair for pair in pairs if _same_rows(*pair)]
        for criterion in criteria if pairs else ():
            if all(criterion.is_in(run.card) for run in pairs[0]):
                scores = [[criterion.value(run.card) for run in pair] for pair in pairs]
                yield _difference(own, other, criterion, scores)


def paired_difference(
    pairs: Iterable[Sequence[float]], tail: float = TAIL
) -> tuple[int, float, float]:
    """How many pairs have a defined difference, its mean, and Student's margin for that mean.

    Args:
        pairs: For each seed, a score and the score to subtract from it.
        tail: The chance that the true mean lies beyond the margin on one given side.

    The margin is NaN for fewer than two pairs, or for an infinite difference.
    """
    gaps = [first - second for first, second in pairs if not math.isnan(first - second)]
    mean = sum(gaps) / len(gaps) if gaps else math.nan
    margin = student_margin(gaps, tail) if len(gaps) > 1 and math.isfinite(mean) else math.nan
    return len(gaps), mean, margin


def _same_rows(first: Run, second: Run) -> bool:
    one, two = first.trace, second.trace
    return np.array_equal(one.labels, two.labels) and np.array_equal(one.groups, two.groups)


def shared_criteria(
    outcomes: Sequence[Outcome], segmentation: str | None = None
) -> list[Criterion]:
    """Those metrics that every run has, since results of separate calls may differ in them."""
    each = [scored_definitions([outcome]) for outcome in outcomes if outcome.runs]
    return [
        Criterion.among(outcomes, name, None if isinstance(definition, Measure) else segmentation)
        for name, definition in (each[0] if each else {}).items()
        if all(name in scored for scored in each)
    ]


def _difference(
    own: Outcome, other: Outcome, criterion: Criterion, scores: list[list[float]]
) -> Difference:
    seeds, mean, margin = paired_difference(scores)
    if not own.independent_seeds:  # one table's rows say nothing of how fresh rows would differ
        margin = math.nan
    better = None
    # Seeds that crashed or are undefined have no pair, and the rest would flatter that learner.
    if abs(mean) > margin:
        winner = own if criterion.sign * mean < 0 else other
        better = None if math.isnan(criterion.mean(winner)) else winner.learner
    names = own.scenario, criterion.name, own.learner, other.learner
    return Difference(*names, seeds, mean, mean - margin, mean + margin, better)
