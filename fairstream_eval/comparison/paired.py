"""Learners on the same streams, compared seed by seed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.scores.metrics import FAIRNESS
from fairstream_eval.scores.metrics.intervals import TAIL, student_margin
from fairstream_eval.scores.scoring import SEGMENTATIONS, choose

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
    better: str | None  # the fairer or more accurate one, if the interval excludes zero


class Comparison(tuple[Difference, ...]):
    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(map(asdict, self), columns=[field.name for field in fields(Difference)])

    def __repr__(self) -> str:
        return self.to_frame().to_string(index=False, float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False, float_format="{:.3f}".format)


def compare(
    *results: Any, against: str | None = None, segmentation: str = "adaptive"
) -> Comparison:
    """Paired differences in each fairness metric and in balanced accuracy, for each scenario.

    Takes results or outcomes. Every pair of learners is compared, or each with `against`.
    """
    outcomes = [outcome for result in results for outcome in outcomes_of(result)]
    choose("segmentation", segmentation, SEGMENTATIONS)
    cards = [run.card for outcome in outcomes for run in outcome.runs]
    if not all(any(cell.segmentation == segmentation for cell in card) for card in cards):
        raise InputError(f"not every run was scored with the segmentation {segmentation!r}.")
    learners = dict.fromkeys(outcome.learner for outcome in outcomes)
    if against is not None and against not in learners:
        raise unknown("learner", against, learners)
    comparison = Comparison(differences(outcomes, against, segmentation))
    if not comparison:
        raise InputError(
            "a comparison needs two learners of different names, run on the same scenario and"
            " seeds."
        )
    return comparison


def outcomes_of(result: Any) -> list[Outcome]:
    """The outcomes in a result, in a list of them, or one alone."""
    found = [result] if isinstance(result, Outcome) else getattr(result, "outcomes", result)
    outcomes = list(found) if isinstance(found, Iterable) else [found]
    if not all(isinstance(outcome, Outcome) for outcome in outcomes):
        raise InputError(f"expected the result of evaluate, not a {type(result).__name__}.")
    return outcomes


def differences(
    outcomes: Sequence[Outcome], against: str | None = None, segmentation: str = "adaptive"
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
        if not pairs:
            continue
        for metric in FAIRNESS:
            if all((metric, segmentation) in run.card for run in pairs[0]):
                scores = [[run.card[metric, segmentation].value for run in pair] for pair in pairs]
                yield _difference(own, other, metric, scores)
        scores = [[run.card.balanced_accuracy for run in pair] for pair in pairs]
        yield _difference(own, other, "balanced_accuracy", scores)


def paired_difference(
    pairs: Iterable[Sequence[float]], tail: float = TAIL
) -> tuple[int, float, float]:
    """How many pairs have a defined difference, its mean, and Student's margin for that mean.

    pairs: for each seed, a score and the score to subtract from it.
    tail: the chance that the true mean lies beyond the margin on one given side.

    The margin is NaN for fewer than two pairs, or for an infinite difference.
    """
    gaps = [first - second for first, second in pairs if not math.isnan(first - second)]
    mean = sum(gaps) / len(gaps) if gaps else math.nan
    margin = student_margin(gaps, tail) if len(gaps) > 1 and math.isfinite(mean) else math.nan
    return len(gaps), mean, margin


def _same_rows(first: Run, second: Run) -> bool:
    one, two = first.trace, second.trace
    return np.array_equal(one.labels, two.labels) and np.array_equal(one.groups, two.groups)


def _difference(own: Outcome, other: Outcome, metric: str, scores: list[list[float]]) -> Difference:
    seeds, mean, margin = paired_difference(scores)
    if not own.independent_seeds:  # one table's rows say nothing of how fresh rows would differ
        margin = math.nan
    better = None
    if abs(mean) > margin:
        better = own.learner if (mean < 0) == (metric in FAIRNESS) else other.learner
    names = own.scenario, metric, own.learner, other.learner
    return Difference(*names, seeds, mean, mean - margin, mean + margin, better)
