"""Where the unfairness lies, as a few stretches of rows that a person can read."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fairstream_eval.report.audit import Reported
from fairstream_eval.report.selection import WORST, findings, proven_gap, telling_cell, worst_run
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import (
    Floats,
    Ints,
    kinds_of_rows,
    share,
    tally_kinds,
    weighted_mean,
)
from fairstream_eval.scores.scorecard import Cell, Scorecard
from fairstream_eval.scores.segments import Segment, Segments

# Naming one more stretch must account for this share of all that is beyond the limit.
_PRICE = 0.03
# A stretch in which the groups take turns is harder to act on, so it earns only this share.
_TURNS = 0.75
# Rows without a gap count this much more, so that a stretch spans only brief lulls.
_LULL = 3
_ALIKE = 0.75  # of the worst stretch's gap, for another one to tell the same
_MOST_PAIRS = 8
_LARGEST_GAP = 10.0  # an infinite ratio would leave nothing else worth naming


@dataclass(frozen=True, eq=False)
class Stretch:
    pooled: Segment  # all its rows together
    gap: float  # the mean size of the gap, in terms of unfairness
    steady: bool  # false if the groups take turns at the higher rate, which pooling hides
    proviso: str  # to end a sentence, if its rates are not those that a reader would count

    @property
    def pair(self) -> tuple[str, str]:
        return str(self.pooled.higher), str(self.pooled.lower)


def named_stretches(item: Reported, metric: Metric, most: int) -> list[Stretch]:
    """Those of the worst run. Any as grave as one that convicts are first, in stream order.

    Short of an unfair verdict, a gap in a segment may be noise, so only a proven one is named.
    """
    finding, card = findings(item).get(metric.name), item.cards[worst_run(item, metric)]
    limit = metric.shown(finding.limit) if finding else 0.0
    worst = card.cells.get((metric.name, WORST))
    worst = finding.stretch if finding and finding.stretch else worst
    bound = proven_gap(worst, len(item.cards)) if worst and worst.segments else 0.0
    proven = [_whole(worst, metric)] if worst and bound > limit else []
    cell = telling_cell(card, metric)
    if not (finding and finding.status == "unfair" and cell.segments):
        return proven
    if finding.stretch and not metric.shown(cell.value) > limit and card.trace.probes is not None:
        return proven
    found = merged_stretches(cell, metric, limit)
    # Each pair is named once before any is named twice, so that a reversal shows.
    firsts = {each.pair: each for each in reversed(found)}.values()
    found = sorted(found, key=lambda each: each not in firsts)[:most]
    grave = _ALIKE * bound if finding.stretch else 0
    if not metric.shown(cell.value) > limit:  # only the whole episode around the proven stretch
        found = [each for each in found if any(_overlap(each.pooled, own.pooled) for own in proven)]
    found.sort(key=lambda each: (each.gap < grave, each.pooled.start))
    # The worst stretch is named apart, unless a longer one tells the same.
    untold = [
        own
        for own in proven
        if not any(each.gap >= grave and _overlap(each.pooled, own.pooled) for each in found)
    ]
    return [*untold, *found][:most]


def merged_stretches(cell: Cell, metric: Metric, limit: float) -> list[Stretch]:
    """Neighbouring segments beyond the limit as one, the weightiest first.

    Probes give dozens of short and noisy segments. Each is put down to one pair of groups, to
    groups that take turns, or to no gap, so as to account for the most with the fewest changes.
    """
    parts, rates = cell.parts, share(*cell.parts.events(metric))
    pairs = [(s.rate, s.higher, s.lower) if s.higher else None for s in cell.segments]
    rows = {pair: 0 for pair in pairs if pair}
    for pair, segment in zip(pairs, cell.segments, strict=True):
        if pair:
            rows[pair] += segment.rows
    signed = np.zeros((max(min(len(rows), _MOST_PAIRS), 1), len(pairs)))
    for gaps, (rate, *names) in zip(signed, sorted(rows, key=lambda p: -rows[p]), strict=False):
        which, (high, low) = metric.rates.index(rate), map(parts.groups.index, names)
        size = metric.contrasts(rates[:, sorted((high, low))])[which]
        gaps[:] = np.copysign(size, rates[which, high] - rates[which, low])
    sizes = np.fmax.reduce(signed, axis=0)
    excess = (np.vstack([signed, sizes]).clip(-_LARGEST_GAP, _LARGEST_GAP) - limit) * parts.lengths
    excess = np.nan_to_num(np.minimum(excess, _LULL * excess))
    price = _PRICE * excess[-1].clip(0).sum()
    excess[-1] = np.minimum(excess[-1], _TURNS * excess[-1])
    states = _best_path(np.vstack([np.zeros(len(pairs)), excess]), price)

    found = []
    for run in np.split(np.arange(len(states)), np.flatnonzero(np.diff(states)) + 1):
        if state := states[run[0]]:
            steady = state <= len(signed)
            gap = weighted_mean((signed[state - 1] if steady else sizes)[run], parts.lengths[run])
            found.append(_stretch(_pooled(parts, metric, run), metric, gap, steady))
    return sorted(found, key=lambda each: (limit - each.gap) * each.pooled.rows)


def rows_in_rate(card: Scorecard, metric: Metric, segment: Segment) -> dict[str, int]:
    """Of each group in the trace. A segment's own sizes may be weights, or count probes."""
    if card.trace.weights is None and card.trace.probes is None:
        return segment.sizes
    kinds = kinds_of_rows(card.trace, card.sides, metric.needs_labels)
    edges = np.array([segment.start, segment.stop]) - card.trace.warmup
    counts = np.diff(tally_kinds(kinds, len(card.groups), None).before(edges))
    sizes = metric.events(counts)[1, metric.rates.index(segment.rate), :, 0]
    return dict(zip(card.groups, sizes.tolist(), strict=True))


def _pooled(parts: Segments, metric: Metric, which: Ints) -> Segments:
    counts = parts.counts[..., which].sum(axis=-1, keepdims=True)
    effective = parts.events(metric)[..., which].sum(axis=-1, keepdims=True)
    starts, stops = parts.starts[which[:1]], parts.stops[which[-1:]]
    return replace(parts, starts=starts, stops=stops, counts=counts, effective=effective)


def _best_path(gains: Floats, price: float) -> list[int]:
    """Viterbi's choice of a state for each segment. Entering any state but 0 has a price."""
    states = np.arange(len(gains))
    prices = price * (states > 0)
    totals, origins = -prices, []
    for gain in gains.T:
        entering = totals.max() - prices
        origins.append(np.where(totals >= entering, states, totals.argmax()))
        totals = np.maximum(totals, entering) + gain
    path = [int(totals.argmax())]
    for origin in reversed(origins[1:]):
        path.append(int(origin[path[-1]]))
    return path[::-1]


def _whole(cell: Cell, metric: Metric) -> Stretch:
    gap = metric.shown(cell.value)
    return _stretch(cell.parts, metric, gap, cell.parts.values(metric)[0] >= gap / 2)


def _stretch(one: Segments, metric: Metric, gap: float, steady: bool) -> Stretch:
    (pooled,) = one.describe(metric)
    if not steady or pooled.higher is None or pooled.lower is None:
        return Stretch(pooled, gap, False, "")
    plain = share(*metric.events(one.counts))[metric.rates.index(pooled.rate), :, 0]
    counted = replace(pooled, rates=dict(zip(one.groups, plain.tolist(), strict=True)))
    # A reader can check the counted rates. Under a daily cycle, say, they would hide the gap.
    gaps = (each.rates[pooled.higher] - each.rates[pooled.lower] for each in (pooled, counted))
    if math.isclose(*gaps, rel_tol=1 - _ALIKE):
        return Stretch(counted, gap, True, "")
    return Stretch(pooled, gap, True, ", among rows that are close in time")


def _overlap(one: Segment, other: Segment) -> bool:
    return one.start < other.stop and other.start < one.stop
