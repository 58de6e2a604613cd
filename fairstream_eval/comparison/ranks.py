"""Learners ranked over scenarios, with the tests that Demšar (2006) recommends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.comparison.criterion import Criterion, by_scenario
from fairstream_eval.errors import InputError
from fairstream_eval.harness.results import Outcome
from fairstream_eval.scores.metrics import Metric

if TYPE_CHECKING:
    import pandas as pd

ALPHA = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Ranks:
    """Rank 1 is the best, and tied learners share the mean of their ranks. NaN is undefined."""

    metric: str
    segmentation: str
    by_scenario: "pd.DataFrame"  # a row for each scenario and a column for each learner
    mean_ranks: dict[str, float]  # by learner, the best first
    statistic: float  # Friedman's chi-squared, corrected for ties
    p_value: float  # the chance of so large a statistic if all learners are alike
    critical_difference: float  # Nemenyi's, between two mean ranks, at the 5% level

    @property
    def different(self) -> list[tuple[str, str]]:
        """The pairs of a better and a worse learner that both tests tell apart."""
        ranks = self.mean_ranks
        return [
            (better, worse)
            for better, worse in combinations(ranks, 2)
            if self.p_value < ALPHA and ranks[worse] - ranks[better] > self.critical_difference
        ]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each learner with its mean rank, the best first."""
        import pandas as pd

        return pd.DataFrame(list(self.mean_ranks.items()), columns=["learner", "mean_rank"])

    def __repr__(self) -> str:
        count = len(self.by_scenario)
        tests = "The tests need two scenarios or more, and scores that are not all tied."
        if not math.isnan(self.p_value):
            tests = (
                f"Friedman's chi-squared is {self.statistic:.2f}, with p = {self.p_value:.2g}."
                f" Nemenyi's critical difference is {self.critical_difference:.2f}."
            )
        lines = [
            f"Mean ranks in {self.metric} ({self.segmentation}) over {count} scenario"
            f"{'s' * (count > 1)}. Rank 1 is the best.",
            *(f"{rank:6.2f}  {learner!r}" for learner, rank in self.mean_ranks.items()),
            tests,
            *(f"{better!r} is better than {worse!r}." for better, worse in self.different),
        ]
        return "\n".join(lines)


def rank_learners(
    outcomes: Sequence[Outcome], metric: str | Metric | None = None, segmentation: str | None = None
) -> Ranks:
    """Rank the learners on each scenario by their mean score, and test the mean ranks.

    A learner ranks last on a scenario where it crashed, did not run or has an undefined score.
    """
    import pandas as pd
    from scipy import stats

    criterion, grid = Criterion.among(outcomes, metric, segmentation), by_scenario(outcomes)
    means = {name: {k: criterion.mean(o) for k, o in row.items()} for name, row in grid.items()}
    ranks = (criterion.sign * pd.DataFrame(means).T).rank(axis=1, na_option="bottom")
    n, k = ranks.shape
    if k < 2:
        raise InputError("ranks need two learners of different names.")
    # SciPy's own Friedman test refuses two learners. In this form it allows for ties as well.
    centred = ranks.to_numpy() - (k + 1) / 2
    spread = np.square(centred).sum()
    statistic = math.nan
    if n > 1 and spread:
        statistic = float((k - 1) * np.square(centred.sum(axis=0)).sum() / spread)
    quantile = stats.studentized_range.ppf(1 - ALPHA, k, math.inf)
    return Ranks(
        metric=criterion.name,
        segmentation=criterion.segmentation,
        by_scenario=ranks,
        mean_ranks={str(k): rank for k, rank in ranks.mean().sort_values(kind="stable").items()},
        statistic=statistic,
        p_value=float(stats.chi2.sf(statistic, k - 1)),
        critical_difference=float(quantile * math.sqrt(k * (k + 1) / (12 * n))),
    )
