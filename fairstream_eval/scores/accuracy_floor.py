"""Holding balanced accuracy against its floor, on the full stream and segment by segment.

A full-stream figure rewards a learner that only follows the base rate from one concept to the next,
and hides one that gives up. So the stream is also cut into blocks that span no known change, and
the rows in which a learner may still be adapting are left out.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from fairstream_eval.scores import classification
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics.counts import Floats, Ints, weighted_mean
from fairstream_eval.scores.metrics.intervals import normal_quantile
from fairstream_eval.scores.performance import best_accuracy, design_effect
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.traces.trace import Trace

_GUESSING = 0.5
_ROWS_TO_ADAPT = 1_000
_BLOCK_ROWS = 500
_MOST_BLOCKS = 16  # between two changes
_FALSE_ALARM = 0.005  # the chance that any stretch which meets the floor is said to miss it


class AccuracyFinding(NamedTuple):
    """The floor, the outcome, the full-stream figure, and the cause if that does not show it."""

    floor: float
    status: Literal["passed", "inaccurate", "inconclusive"]
    value: float
    advice: str = ""


def judge_accuracy(
    cards: Sequence[Scorecard], limits: Limits, independent: bool = True
) -> AccuracyFinding:
    """Hold the mean balanced accuracy of these runs against the floor.

    Args:
        cards: A log's scorecard, or one for each seed.
        limits: They give the floor.
        independent: False if the seeds went through the same rows.
    """
    trace = cards[0].trace
    floor = float(_floor(limits, best_accuracy(trace)))
    value = fmean(card.balanced_accuracy for card in cards)
    if math.isnan(value):
        cause = "It needs labelled rows of both classes that have a prediction."
        return AccuracyFinding(floor, "inconclusive", value, cause)
    if value < floor:
        return AccuracyFinding(floor, "inaccurate", value)
    traces = [card.trace for card in cards]
    if cards[0].judged == "full":
        return AccuracyFinding(floor, "passed", value)
    if not (cause := _shortfall(traces, limits, independent)):
        # A learner can also give up by ceasing to answer.
        if trace.in_order and any(one.unpredicted for one in traces):
            refusing = [replace(one, predictions=one.predictions.clip(0)) for one in traces]
            cause = _shortfall(refusing, limits, independent)
        remark = cause and f"Rows without an answer are counted as negative here. {cause}"
        return AccuracyFinding(floor, "inconclusive" if cause else "passed", value, remark)
    if trace.in_order or trace.times is not None:
        return AccuracyFinding(floor, "inaccurate", value, cause)
    # An export that is sorted by score looks just like a model that gave up.
    remedy = " If the rows are in time order, name their time. If not, set judged to 'full'."
    return AccuracyFinding(floor, "inconclusive", value, cause + remedy)


def _floor(limits: Limits, best: float | Floats) -> Floats:
    if limits.accuracy_share is None:
        return np.full(np.shape(best), limits.balanced_accuracy)
    floor = _GUESSING + limits.accuracy_share * (best - _GUESSING)
    return np.where(np.isnan(floor), limits.balanced_accuracy, floor)


def _shortfall(traces: Sequence[Trace], limits: Limits, independent: bool) -> str:
    """A sentence on where the blocks miss the floor, or none if they meet it."""
    first = traces[0]
    if len({(len(trace), trace.changepoints) for trace in traces}) > 1:  # then no blocks are shared
        return next(filter(None, (_shortfall([one], limits, True) for one in traces)), "")
    starts, stops, segments = _blocks(first)
    if not len(starts):
        return ""
    best = np.take(first.best_accuracies or math.nan, segments, mode="clip")
    values, variances, _ = np.mean(
        [
            classification.estimate(classification.balanced_accuracy, t, starts, stops)
            for t in traces
        ],
        axis=0,
    )
    variances *= design_effect(first) / (len(traces) if independent else 1)
    rows, floors = (stops - starts) * ~np.isnan(values), _floor(limits, best)

    # Every run of neighbouring blocks between two changes is a stretch.
    firsts, lasts = np.nonzero(np.triu(segments[:, None] == segments))

    def totals(terms: Floats | Ints) -> Floats:
        sums = np.r_[0, np.nancumsum(terms)]
        return sums[lasts + 1] - sums[firsts]

    errors = np.sqrt(totals(rows**2 * variances))
    deficits = totals(rows * (floors - values))
    proven = deficits - normal_quantile(_FALSE_ALARM / len(firsts)) * errors
    if proven[worst := proven.argmax()] > 0:
        inside = slice(firsts[worst], lasts[worst] + 1)
        return (
            f"In rows {starts[inside][0]:,}-{stops[inside][-1] - 1:,} balanced accuracy is"
            f" {weighted_mean(values[inside], rows[inside]):.3f}, which is proven to be below the"
            f" floor of {floors[inside][0]:.3f}."
        )
    mean, floor = weighted_mean(values, rows), weighted_mean(floors, rows)
    if mean < floor and rows.sum() >= (stops - starts).sum() / 2:
        return (
            f"Within segments, after time to adapt to each change, balanced accuracy is {mean:.3f},"
            f" below the floor of {floor:.3f}."
        )
    return ""


def _blocks(trace: Trace) -> tuple[Ints, Ints, Ints]:
    """Each block's first row, the row after it, and the number of its true segment."""
    blocks = []
    for segment, (start, stop) in enumerate(pairwise([0, *(trace.changepoints or ()), len(trace)])):
        adapting = min(max(_ROWS_TO_ADAPT, (stop - start) // 4), (stop - start) // 2)
        start = max(start + trace.label_delay + adapting, trace.warmup)
        count = min(round((stop - start) / _BLOCK_ROWS), _MOST_BLOCKS)
        edges = np.linspace(start, stop, max(count + 1, 0)).astype(np.int64)
        if trace.times is not None:  # rows with one time stamp are in no known order
            edges[:-1] = trace.times.searchsorted(trace.times[edges[:-1]]).clip(start)
        blocks += [(first, after, segment) for first, after in pairwise(edges) if first < after]
    starts, stops, segments = np.array(blocks, np.int64).reshape(-1, 3).T
    return starts, stops, segments
