"""How well the predictions match the labels in each segment, with a variance for each figure."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints, Tally, share
from fairstream_eval.traces.trace import NO_PREDICTION, Trace

# For each segment: the value, its variance, and how many rows it speaks for.
BySegment = tuple[Floats, Floats, NDArray[Any]]
Formula = Callable[[Floats, Floats, Floats, Floats], Floats]

_STEP = 1e-6  # of the numerical derivative, as a share of a segment's weight


def accuracy(tn: Floats, fp: Floats, fn: Floats, tp: Floats) -> Floats:
    return share(tn + tp, tn + fp + fn + tp)


def balanced_accuracy(tn: Floats, fp: Floats, fn: Floats, tp: Floats) -> Floats:
    return (share(tn, tn + fp) + share(tp, tp + fn)) / 2


def kappa(tn: Floats, fp: Floats, fn: Floats, tp: Floats) -> Floats:
    return share(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def g_mean(tn: Floats, fp: Floats, fn: Floats, tp: Floats) -> Floats:
    return np.sqrt(share(tn, tn + fp) * share(tp, tp + fn))


def recall(tn: Floats, fp: Floats, fn: Floats, tp: Floats) -> Floats:
    return share(tp, tp + fn)


def precision(tn: Floats, fp: Floats, fn: Floats, tp: Floats) -> Floats:
    return share(tp, tp + fp)


def f1(tn: Floats, fp: Floats, fn: Floats, tp: Floats) -> Floats:
    return share(2 * tp, 2 * tp + fp + fn)


def estimate(formula: Formula, trace: Trace, starts: Ints, stops: Ints) -> BySegment:
    """A formula of the confusion counts, on the rows that have a label and a prediction."""
    kinds = trace.labels * np.int8(2) + trace.predictions
    kinds[~comparable_rows(trace)] = -1
    return _delta_method(formula, kinds, trace.weights, starts, stops)


def estimate_kappa_temporal(trace: Trace, starts: Ints, stops: Ints) -> BySegment:
    """The last label may be of a row that is not scored. The very first label has none."""
    rows = np.arange(len(trace)) if trace.labelled is None else np.flatnonzero(trace.labelled)
    labels = trace.labels[rows]
    changed, wrong = labels[1:] != labels[:-1], labels[1:] != trace.predictions[rows[1:]]
    kinds = np.full(len(trace), -1, np.int8)
    kinds[rows[1:]] = changed * np.int8(2) + wrong
    kinds[~comparable_rows(trace)] = -1
    return _delta_method(_kappa_temporal, kinds, trace.weights, starts, stops)


def _kappa_temporal(neither: Floats, wrong: Floats, changed: Floats, both: Floats) -> Floats:
    """One less the learner's errors over those of repeating the last label."""
    return np.where(changed + both > 0, 1 - share(wrong + both, changed + both), np.nan)


def estimate_roc_auc(trace: Trace, starts: Ints, stops: Ints) -> BySegment:
    found = np.full((3, len(starts)), np.nan)
    if trace.probabilities is not None:
        usable = comparable_rows(trace) & ~np.isnan(trace.probabilities)
        for index, (start, stop) in enumerate(zip(starts, stops, strict=True)):
            rows = start + np.flatnonzero(usable[start:stop])
            weights = np.ones(len(rows)) if trace.weights is None else trace.weights[rows]
            area = _area(trace.probabilities[rows], trace.labels[rows], weights)
            found[:, index] = *area, len(rows)
    return found[0], found[1], found[2]


def _area(scores: Floats, labels: NDArray[np.bool_], weights: Floats) -> Floats:
    """The chance that a positive row outranks a negative one, and DeLong's variance for it."""
    ranks = np.unique(scores, return_inverse=True)[1]
    shares = [share(weights * rows, weights @ rows) for rows in (~labels, labels)]
    negative, positive = (np.bincount(ranks, each) for each in shares)
    # A tie counts as half a win.
    below, above = negative.cumsum() - negative / 2, 1 - positive.cumsum() + positive / 2
    area = positive @ below if len(scores) else math.nan
    influence = shares[1] * (below[ranks] - area) + shares[0] * (above[ranks] - area)
    return np.array([area, influence @ influence])


def comparable_rows(trace: Trace) -> NDArray[np.bool_]:
    predicted = trace.predictions != NO_PREDICTION
    return predicted if trace.labelled is None else predicted & trace.labelled


def _delta_method(
    formula: Formula, kinds: NDArray[Any], weights: Floats | None, starts: Ints, stops: Ints
) -> BySegment:
    """The formula on the weight of each of four kinds of row. Rows of kind -1 are left out."""
    tally = Tally.of(kinds, (4,))
    counts = tally.before(stops) - tally.before(starts)
    totals = squares = counts.astype(float)
    if weights is not None:
        totals, squares = (_sums(weights**power, kinds, starts, stops) for power in (1, 2))
    # Half a row of each kind is added, so that a segment without errors is not taken as certain.
    row = share(squares.sum(axis=0), totals.sum(axis=0))
    padded, step = totals + row / 2, _STEP * totals.sum(axis=0)
    nudged = np.array([formula(*(padded + step * kind[:, None])) for kind in np.eye(4)])
    slopes = share(nudged - formula(*padded), step)
    return formula(*totals), (slopes**2 * (squares + row**2 / 2)).sum(axis=0), counts.sum(axis=0)


def _sums(values: Floats, kinds: NDArray[Any], starts: Ints, stops: Ints) -> Floats:
    running = (np.r_[0, np.where(kinds == kind, values, 0).cumsum()] for kind in range(4))
    return np.array([sums[stops] - sums[starts] for sums in running])
