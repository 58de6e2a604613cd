"""The stretch of rows with the largest proven gap."""

import math
from dataclasses import replace

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints, share_or_zero
from fairstream_eval.scores.metrics.intervals import TAIL, Estimate, Evidence, normal_quantile
from fairstream_eval.scores.metrics.noise import noise_floor, overestimate
from fairstream_eval.scores.metrics.proof import prove
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.totals import Totals, as_events
from fairstream_eval.scores.segmentation.search import union

_MOST_CELLS = 2**20  # positions times groups
_CANDIDATES = 256  # of each length, that are worth the cost of a bound


def worst_stretch(rows: ScoredRows, totals: Totals, least_rows: int, bias: float) -> Cell:
    """Bonferroni's bound over all stretches that are tried, so the lower end allows for the search.

    `bias` is what a cycle may have added to the metric.
    """
    metric, length = totals.metric, rows.length
    step = max(-(-least_rows // constants.STRETCH_STEPS), length * rows.n_groups // _MOST_CELLS)
    positions = np.append(np.arange(0, max(length - step + 1, 1), step), length)
    running, common = _against_segments(totals, positions)
    sizes = as_events(running[..., -1])[1]

    def events(starts: Ints | slice, stops: Ints | slice) -> Floats:
        found = running[..., stops] - running[..., starts]
        rate = share_or_zero(common[..., stops] - common[..., starts], found[1].sum(axis=1))
        found[0] += found[1] * rate[:, None]
        return np.clip(as_events(found), 0, None)

    starts, stops, tried = [], [], 0
    for span in _spans(-(-least_rows // step), len(positions) - 1) if length >= least_rows else ():
        stride = max(span // constants.STRETCH_STEPS, 1)
        first = np.arange((len(positions) - 1 - span) % stride, len(positions) - span, stride)
        tried += len(first)
        if len(first) > _CANDIDATES:
            found = (
                running[..., first[0] + span :: stride] - running[..., first[0] : -span : stride]
            )
            surprise = (found[0] ** 2 / np.maximum(found[-1], 1e-9)).max(axis=(0, 1))
            first = first[np.argpartition(surprise, -_CANDIDATES)[-_CANDIDATES:]]
        starts.append(first)
        stops.append(first + span)
    best = np.zeros(0, int)
    first, after = np.concatenate([best, *starts]), np.concatenate([best, *stops])
    found = np.minimum((found := events(first, after)), found[1])
    bounds = prove(metric, found, TAIL / max(tried, 1), sizes).bounds
    if not np.isnan(bounds).all():
        best = np.array([np.nanargmax(bounds)])
    parts = rows.segments(metric, positions[first[best]], positions[after[best]])
    parts = replace(parts, effective=found[..., best])
    if not len(best):
        nothing = Estimate(math.nan, math.nan)
        return Cell(metric.name, "worst", math.nan, 0, Evidence(nothing, nothing), parts, metric)
    over, proven = overestimate(metric, found[..., best], np.ones(1)), bounds[best[0]] - bias
    (segment,) = parts.describe(metric)
    # Of many groups, the value is that of the two that prove the gap.
    pair = [[segment.rates[name or parts.groups[0]]] for name in (segment.higher, segment.lower)]
    value = (
        over.value
        if rows.n_groups == 2 or not segment.higher
        else float(metric.value(np.array([pair]))[0])
    )
    error = min(max(value - proven, 0), 1) / normal_quantile(TAIL)
    under = Estimate(proven + normal_quantile(TAIL) * error, error)
    floor = noise_floor(metric, found[..., best], np.ones(1))
    coverage = rows.coverage(metric, parts)
    evidence = Evidence(under, over, metric.most)
    return Cell(
        metric.name,
        "worst",
        metric.shown(value),
        coverage,
        evidence,
        parts,
        metric,
        metric.shown(floor),
    )


def _against_segments(totals: Totals, positions: Ints) -> tuple[Floats, Floats]:
    """Totals whose acceptances are those above each segment's common rate; and all acceptances.

    A stretch may then span a change in the groups' shares without showing a false gap.
    """
    cuts = union(*(rate.required for rate in totals.rates))
    at_cuts, running = totals.before(cuts), totals.before(positions).astype(float)
    pieces = np.diff(at_cuts)
    rates = share_or_zero(*pieces[:2].sum(axis=2, keepdims=True))
    expected = (pieces[1] * rates).cumsum(axis=-1) - at_cuts[1, ..., 1:] * rates
    common = running[0].sum(axis=1)
    lengths = np.diff(np.append(positions.searchsorted(cuts[:-1]), len(positions)))
    running[0] -= np.repeat(expected, lengths, -1) + running[1] * np.repeat(rates, lengths, -1)
    return running, common


def _spans(shortest: int, longest: int) -> list[int]:
    count = math.ceil(math.log(max(longest / shortest, 1), constants.STRETCH_GROWTH))
    spans = np.rint(shortest * constants.STRETCH_GROWTH ** np.arange(count)).astype(int)
    return sorted({*spans[spans < longest].tolist(), longest})
