"""Fairness against accuracy, and the learners that no other beats in both."""

from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.comparison.criterion import Criterion, by_scenario
from fairstream_eval.errors import InputError
from fairstream_eval.harness.results import Outcome
from fairstream_eval.scores.metrics import Metric

if TYPE_CHECKING:
    import pandas as pd


def tradeoff(
    outcomes: Sequence[Outcome],
    metric: str | Metric | None = None,
    performance: str = "balanced_accuracy",
    scenario: str | None = None,
) -> "pd.DataFrame":
    """A row for each learner: its name, its two mean scores, and whether it is on the Pareto front.

    The columns are `learner`, the two metrics' names and `pareto`. A learner that crashed or has an
    undefined score on any of the scenarios gets NaN, and is not on the front.
    """
    import pandas as pd

    criteria = [Criterion.among(outcomes, name) for name in (metric, performance)]
    if criteria[0].name == criteria[1].name:
        raise InputError(f"a trade-off needs two metrics, not {criteria[0].name} twice.")
    rows = list(by_scenario(outcomes, scenario).values())
    means = np.array(
        [[fmean(c.mean(row[learner]) for row in rows) for c in criteria] for learner in rows[0]]
    )
    losses = means * [criterion.sign for criterion in criteria]
    beaten = [((losses <= own).all(axis=1) & (losses < own).any(axis=1)).any() for own in losses]
    frame = pd.DataFrame(means, columns=[criterion.name for criterion in criteria])
    frame.insert(0, "learner", list(rows[0]))
    return frame.assign(pareto=np.isfinite(means).all(axis=1) & ~np.array(beaten))
