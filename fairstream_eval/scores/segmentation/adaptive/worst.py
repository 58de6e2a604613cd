"""The stretch of rows with the largest proven gap."""

import math
from dataclasses import replace

import numpy as np

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, share_or_zero
from fairstream_eval.scores.metrics.intervals import TAIL, Estimate, Evidence, normal_quantile
from fairstream_eval.scores.metrics.noise import noise_floor, overestimate
from fairstream_eval.scores.metrics.proof import prove
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.strata import as_pooled_events, within_strata
from fairstream_eval.scores.segmentation.adaptive.totals import Totals, as_events
from fairstream_eval.scores.segmentation.search import union
from fairstream_eval.scores.segments import Segments

_MOST_CELLS = 2**20  # positions times groups
_CANDIDATES = 256  # of each length, that are worth the cost of a bound


def worst_stretch(rows: ScoredRows, totals: Totals, least_rows: int, bias: float) -> Cell:
    """Bonferroni's bound over all stretches that are tried, so the lower end allows for the search.

    `bias` is what a cycle may have added to the metric.
    """
    metric, length = totals.metric, rows.length
    step = max(-(-least_rows // constants.STRETCH_STEPS), length * rows.n_groups // _MOST_CELLS)
    positions = np.append(np.arange(0, max(length - step + 1, 1), step), length)
    strata = union(positions, totals.required)
    running, chosen = totals.before(strata), strata.searchsorted(positions)
    # Groups are compared within each step, so that a stretch may span any change in their shares.
    compared = within_strata(np.diff(running[:2], prepend=0)).cumsum(axis=-1).take(chosen, -1)
    first, after, tried = _candidates(compared, -(-least_rows // step))
    starts, stops = positions[first], positions[after]
    counted = metric.events(totals.tally.before(stops) - totals.tally.before(starts))
    inside = running[..., chosen[after]] - running[..., chosen[first]]
    events = as_pooled_events(compared[..., after] - compared[..., first], counted)
    events *= share_or_zero(inside[1], inside[-1])  # what a row is worth there
    bounds = prove(metric, events, TAIL / max(tried, 1), as_events(running[..., -1])[1]).bounds
    if np.isnan(bounds).all():
        return _no_stretch(rows, metric)
    best = [np.nanargmax(bounds)]
    parts = replace(rows.segments(metric, starts[best], stops[best]), effective=events[..., best])
    return _cell(rows, metric, parts, float(bounds[best][0]) - bias)


def _no_stretch(rows: ScoredRows, metric: Metric) -> Cell:
    nothing, parts = Estimate(math.nan, math.nan), rows.segments(metric, *np.zeros((2, 0), int))
    return Cell(metric.name, "worst", math.nan, 0, Evidence(nothing, nothing), parts, metric)


def _cell(rows: ScoredRows, metric: Metric, parts: Segments, proven: float) -> Cell:
    events, z = parts.events(metric), normal_quantile(TAIL)
    over, (segment,) = overestimate(metric, events, np.ones(1)), parts.describe(metric)
    value = over.value
    if rows.n_groups > 2 and segment.higher and segment.lower:  # not that of the noisiest groups
        pair = [[segment.rates[segment.higher]], [segment.rates[segment.lower]]]
        value = float(metric.value(np.array([pair]))[0])
    error = min(max(value - proven, 0), 1) / z
    return Cell(
        metric=metric.name,
        segmentation="worst",
        value=metric.shown(value),
        coverage=rows.coverage(metric, parts),
        evidence=Evidence(Estimate(proven + z * error, error), over, metric.most),
        parts=parts,
        definition=metric,
        noise_floor=metric.shown(noise_floor(metric, events, np.ones(1))),
    )


def _candidates(running: Floats, shortest: int) -> tuple[Ints, Ints, int]:
    """The most surprising stretches of each length, as positions; and how many were tried."""
    longest = running.shape[-1] - 1
    count = math.ceil(math.log(max(longest / shortest, 1), constants.STRETCH_GROWTH))
    spans = np.rint(shortest * constants.STRETCH_GROWTH ** np.arange(count)).astype(int)
    found, tried = [np.zeros((2, 0), int)], 0
    for span in sorted({*spans[spans < longest].tolist(), longest}) if longest >= shortest else ():
        stride = max(span // constants.STRETCH_STEPS, 1)
        first = np.arange((longest - span) % stride, longest - span + 1, stride)
        tried += len(first)
        if len(first) > _CANDIDATES:
            ends = running[..., first[0] + span :: stride], running[..., first[0] : -span : stride]
            surplus, information = np.subtract(*ends)
            surprise = (surplus**2 / np.maximum(information, 1e-9)).max(axis=(0, 1))
            first = first[np.argpartition(surprise, -_CANDIDATES)[-_CANDIDATES:]]
        found.append(np.stack([first, first + span]))
    starts, stops = np.hstack(found)
    return starts, stops, tried
