"""Several learners' scores on one time axis."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.comparison.criterion import Criterion, by_scenario
from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, weighted_mean
from fairstream_eval.scores.performance import Measure

if TYPE_CHECKING:
    import pandas as pd

POINTS = 50
_MOST_POINTS = 2_000


def over_time(
    outcomes: Sequence[Outcome],
    metric: str | Metric | None = None,
    scenario: str | None = None,
    points: int = POINTS,
) -> "pd.DataFrame":
    """Each learner's score in equal stretches of the stream, as a mean over the seeds.

    The columns are `learner`, `scenario`, `start`, `stop`, `value` and `sd`, which is the standard
    deviation between seeds. A learner that crashed has no rows.
    """
    import pandas as pd

    criterion = Criterion.among(outcomes, metric)
    whole_number("points", points, 1, _MOST_POINTS)
    frames = []
    for row in by_scenario(outcomes, scenario).values():
        for outcome in (o for o in row.values() if o is not None and not o.error):
            trace = outcome.runs[0].trace
            edges = np.unique(np.linspace(trace.warmup, len(trace), points + 1).astype(np.int64))
            seeds = pd.DataFrame([_curve(run, criterion, edges) for run in outcome.runs])
            columns = {"learner": outcome.learner, "scenario": outcome.scenario}
            frame = pd.DataFrame({**columns, "start": edges[:-1], "stop": edges[1:]})
            with np.errstate(invalid="ignore"):  # an infinite ratio has no spread
                frames.append(frame.assign(value=seeds.mean(skipna=False), sd=seeds.std()))
    if not frames:
        raise InputError("there is nothing to show: every learner crashed.")
    return pd.concat(frames, ignore_index=True)


def _curve(run: Run, criterion: Criterion, edges: Ints) -> Floats:
    definition = criterion.definition
    if isinstance(definition, Measure) and "window" in definition.segmentations:
        return definition.estimator(run.trace, edges[:-1], edges[1:])[0]
    parts = run.card[criterion.name, criterion.segmentation].parts
    if isinstance(definition, Measure):
        values = definition.estimator(run.trace, parts.starts, parts.stops)[0]
    else:
        values = definition.shown(parts.values(definition))
    # The sizes of the gaps are averaged, since pooled counts would let opposite gaps cancel.
    shared = np.minimum(parts.stops, edges[1:, None]) - np.maximum(parts.starts, edges[:-1, None])
    return np.array([weighted_mean(values, rows) for rows in shared])
