"""How far a learner's unfairness rises after each change, and how soon it is back."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.comparison.criterion import Criterion
from fairstream_eval.errors import InputError
from fairstream_eval.harness.results import Outcome
from fairstream_eval.scores.limits import Limits, check_limit
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, share
from fairstream_eval.scores.probed.gaps import ProbedGaps

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["learner", "scenario", "metric", "limit", "change", "peak", "recovered", "rows"]
_DISTINCT = 3.5  # standard errors, which chance seldom reaches among some hundred probes


def recovery(
    outcomes: Iterable[Outcome], metric: str | Metric | None = None, limit: float | None = None
) -> "pd.DataFrame":
    """One row for each learner, scenario and true change, from the mean of the seeds' probes.

    `change` is the row at which it begins, and `peak` the worst score until the next. `rows` is
    how long after the change the learner is back within the limit to stay: 0 if it never left it,
    and infinite if the phase ends first, in which case `recovered` is false. It is as fine as the
    probes' stretches, which `probe=True` shortens. All three are missing if unmeasured.
    Neighbouring probes that differ by no more than their noise are pooled first.

    Args:
        outcomes: Of learners that were probed.
        metric: A fairness metric that was scored. The default is the first that has a limit.
        limit: The default is the one that the verdict used.
    """
    import pandas as pd

    rows = [row for one in outcomes if one.runs for row in _changes(one, metric, limit)]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"recovered": "boolean"})


def _changes(
    outcome: Outcome, chosen: str | Metric | None, limit: float | None
) -> Iterator[tuple[object, ...]]:
    card, settings = outcome.cards[0], outcome.settings
    if card.trace.probes is None:
        raise InputError("recovery is measured by the probes. Leave out probe=False.")
    limits = ((settings and settings.limits_on(outcome.scenario)) or Limits()).metrics
    metric = card[Criterion.among([outcome], chosen, "probed").name, "probed"].definition
    if metric is None:
        raise InputError(f"recovery is of a fairness metric, which {chosen!r} is not.")
    limit = limits.get(metric.name) if limit is None else limit
    if limit is None:
        raise InputError(f"{metric.name} has no limit to come back within. Give one as limit=.")
    check_limit(metric.name, limit, metric)
    edges, gaps, variances = _mean_gaps(outcome, metric)
    changes = [row for row in outcome.changes if row >= card.trace.warmup]
    for start, stop in pairwise([*changes, len(card.trace)]):
        known = np.flatnonzero((start <= edges[:-1]) & (edges[:-1] < stop) & ~np.isnan(gaps))
        found: tuple[float, bool | None, float] = math.nan, None, math.nan
        if len(known):
            curve = _pooled(gaps[known], variances[known], outcome.independent_seeds)
            rows = _rows_beyond(curve, edges[known + 1] - start, metric.shown(limit))
            found = metric.shown(min(float(curve.max()), metric.most)), math.isfinite(rows), rows
        yield outcome.learner, outcome.scenario, metric.name, limit, start, *found


def _mean_gaps(outcome: Outcome, metric: Metric) -> tuple[Ints, Floats, Floats]:
    """The stretches, which all seeds share, with the mean unfairness in each and its variance."""
    probed = [c for c in outcome.cards if c.trace.probes and not c.trace.probes.obstacle]
    runs = [ProbedGaps(metric, card.trace, card.sides) for card in probed]
    if not runs:
        return np.zeros(1, np.int64), np.zeros(0), np.zeros(0)
    values = np.array([run.values for run in runs])
    means = share(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))
    # One probe's folds tell little about its noise, so all probes' are pooled by their sizes.
    sizes = np.mean([run.asked.min(axis=0).clip(1) for run in runs], axis=0)
    variances = np.mean([run.variances * sizes for run in runs]) / sizes
    return runs[0].probes.edges, means, variances / (len(runs) if outcome.independent_seeds else 1)


def _pooled(gaps: Floats, variances: Floats, independent: bool) -> Floats:
    """Neighbours that noise alone could tell apart get their common mean, the closest first."""
    means, weights, sizes = gaps.copy(), 1 / variances.clip(1e-12), np.ones(len(gaps), int)
    errors = 1 / weights
    while len(means) > 1:
        with np.errstate(invalid="ignore"):  # a ratio may be infinite
            surprise = np.nan_to_num(np.diff(means) ** 2 / (errors[1:] + errors[:-1]))
        if surprise[first := int(surprise.argmin())] > _DISTINCT**2:
            break
        pair = slice(first, first + 2)
        means[first] = np.average(means[pair], weights=weights[pair])
        weights[first], sizes[first] = weights[pair].sum(), sizes[pair].sum()
        # Neighbouring probes of a table ask about much the same rows.
        errors[first] = 1 / weights[first] if independent else errors[pair].min()
        means, weights, sizes, errors = (
            np.delete(values, first + 1) for values in (means, weights, sizes, errors)
        )
    return np.maximum(means, 0).repeat(sizes)


def _rows_beyond(gaps: Floats, ends: Ints, allowed: float) -> float:
    """Where the gap is last beyond the limit, so that a spell before a relapse is no recovery."""
    beyond = gaps > allowed
    return math.inf if beyond[-1] else float(ends[beyond].max(initial=0))
