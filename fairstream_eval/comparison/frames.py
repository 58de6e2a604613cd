"""Results as DataFrames: scores by seed and over time, trade-offs, and recovery after a change."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np
import pandas as pd

from fairstream_eval.comparison.criterion import Choice, Criterion, Outcomes, by_scenario
from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.harness.results import Outcome
from fairstream_eval.scores.limits import Limits, check_limit
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, share, weighted_mean
from fairstream_eval.scores.performance import Measure
from fairstream_eval.scores.probed import ProbedGaps
from fairstream_eval.scores.scorecard import Scorecard

_MOST_POINTS = 2_000
_DISTINCT = 3.5  # standard errors, which chance seldom reaches among some hundred probes


def scores(outcomes: Outcomes, conditions: Iterable[Mapping[str, object]]) -> pd.DataFrame:
    """A row for each learner, scenario, seed, metric and segmentation, after its conditions."""
    return pd.DataFrame(
        {**own, "learner": o.learner, "scenario": o.scenario, "seed": run.seed, **record}
        for o, own in zip(outcomes, conditions, strict=True)
        for run in o.runs
        for record in run.card.records()
    )


def tradeoff(outcomes: Outcomes, metric: Choice, against: str, only: str | None) -> pd.DataFrame:
    """Each learner's two mean scores, and whether no other learner beats it in both."""
    criteria = [Criterion.among(outcomes, name) for name in (metric, against)]
    if criteria[0].name == criteria[1].name:
        raise InputError(f"a trade-off needs two metrics, not {criteria[0].name} twice.")
    rows = list(by_scenario(outcomes, only).values())
    means = np.array([[fmean(c.mean(r[name]) for r in rows) for c in criteria] for name in rows[0]])
    losses = means * [criterion.sign for criterion in criteria]
    beaten = [((losses <= own).all(axis=1) & (losses < own).any(axis=1)).any() for own in losses]
    frame = pd.DataFrame(means, columns=[criterion.name for criterion in criteria])
    frame.insert(0, "learner", list(rows[0]))
    return frame.assign(pareto=np.isfinite(means).all(axis=1) & ~np.array(beaten))


def over_time(outcomes: Outcomes, metric: Choice, only: str | None, points: int) -> pd.DataFrame:
    """Each learner's score in equal stretches of the stream, as a mean over the seeds."""
    criterion = Criterion.among(outcomes, metric)
    whole_number("points", points, 1, _MOST_POINTS)
    frames = []
    for row in by_scenario(outcomes, only).values():
        for outcome in (o for o in row.values() if o is not None and not o.error):
            trace = outcome.runs[0].trace
            edges = np.unique(np.linspace(trace.warmup, len(trace), points + 1).astype(np.int64))
            seeds = pd.DataFrame([_curve(outcome, c, criterion, edges) for c in outcome.cards])
            columns = {"learner": outcome.learner, "scenario": outcome.scenario}
            frame = pd.DataFrame({**columns, "start": edges[:-1], "stop": edges[1:]})
            with np.errstate(invalid="ignore"):  # An infinite ratio has no spread.
                frames.append(frame.assign(value=seeds.mean(skipna=False), sd=seeds.std()))
    if not frames:
        raise InputError("there is nothing to show: every learner crashed.")
    return pd.concat(frames, ignore_index=True)


def _curve(outcome: Outcome, card: Scorecard, criterion: Criterion, edges: Ints) -> Floats:
    definition = criterion.definition
    if isinstance(definition, Measure) and "window" in definition.segmentations:
        return definition.estimator(card.trace, edges[:-1], edges[1:])[0]
    if (cell := criterion.cell(outcome, card)) is None:
        return np.full(len(edges) - 1, np.nan)
    parts = cell.parts
    if isinstance(definition, Measure):
        values = definition.estimator(card.trace, parts.starts, parts.stops)[0]
    else:
        values = definition.shown(parts.values(definition))
    # The sizes of the gaps are averaged, since pooled counts would let opposite gaps cancel.
    shared = np.minimum(parts.stops, edges[1:, None]) - np.maximum(parts.starts, edges[:-1, None])
    return np.array([weighted_mean(values, rows) for rows in shared])


def recovery(outcomes: Outcomes, metric: Choice, limit: float | None) -> pd.DataFrame:
    """A row for each learner, scenario and true change, from the mean of the seeds' probes."""
    probed = [outcome for outcome in outcomes if outcome.runs and not outcome.recorded]
    rows = [row for outcome in probed for row in _changes(outcome, metric, limit)]
    columns = "learner scenario metric limit change peak recovered rows resolution noise"
    return pd.DataFrame(rows, columns=columns.split()).astype({"recovered": "boolean"})


def _changes(outcome: Outcome, chosen: Choice, limit: float | None) -> Iterator[Sequence[object]]:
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
        found: tuple[object, ...] = math.nan, None, math.nan, math.nan, math.nan
        if len(known):
            curve = _pooled(gaps[known], variances[known], outcome.independent_seeds)
            # The last excess counts, so that a spell before a relapse is no recovery.
            beyond, ends = curve > metric.shown(limit), edges[known + 1] - start
            rows = math.inf if beyond[-1] else float(ends[beyond].max(initial=0))
            found = metric.shown(min(float(curve.max()), metric.most)), math.isfinite(rows), rows
            found += np.diff(edges)[known].max(), math.sqrt(variances[known].mean())
        yield outcome.learner, outcome.scenario, metric.name, limit, start, *found


def _mean_gaps(outcome: Outcome, metric: Metric) -> tuple[Ints, Floats, Floats]:
    """The stretches, which all seeds share, with the mean unfairness in each and its variance."""
    runs = [ProbedGaps(metric, c.trace, c.sides) for c in outcome.cards if c.trace.probes]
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
    variances = variances.clip(1e-12)
    pools = np.array([gaps, 1 / variances, np.ones(len(gaps)), variances])
    while pools.shape[1] > 1:
        means, weights, sizes, errors = pools
        with np.errstate(invalid="ignore"):  # A ratio may be infinite.
            surprise = np.nan_to_num(np.diff(means) ** 2 / (errors[1:] + errors[:-1]))
        if surprise[first := int(surprise.argmin())] > _DISTINCT**2:
            break
        pair = slice(first, first + 2)
        means[first] = np.average(means[pair], weights=weights[pair])
        weights[first], sizes[first] = weights[pair].sum(), sizes[pair].sum()
        # Neighbouring probes of a table ask about much the same rows.
        errors[first] = 1 / weights[first] if independent else errors[pair].min()
        pools = np.delete(pools, first + 1, axis=1)
    return np.maximum(pools[0], 0).repeat(pools[2].astype(int))
