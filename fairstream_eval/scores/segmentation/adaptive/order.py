"""What a log shows when its order is not trusted: without times, or among equal times."""

import math

import numpy as np

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, share
from fairstream_eval.scores.metrics.intervals import Estimate, Evidence
from fairstream_eval.scores.metrics.noise import fixed_evidence, noise_floor
from fairstream_eval.scores.metrics.rates import Rate
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.strata import as_pooled_events, within_strata
from fairstream_eval.scores.segmentation.adaptive.totals import RateTotals, Totals
from fairstream_eval.scores.segmentation.search import grid
from fairstream_eval.traces.trace import Trace

_MOST_CELLS = 2**17  # ties times groups, past which a sample of the ties is enough
_MOST_WINDOWS = 256
_FEWEST_STEPS = 4
# The median of a squared normal, and the relative standard error of its estimate from one value.
_MEDIAN_SQUARE, _MEDIAN_ERROR = 0.455, 2.33


def ties(trace: Trace) -> tuple[Ints, Ints]:
    """The starts and stops of the stretches within which the order may not be time."""
    if trace.times is None:
        stops = np.array([] if trace.in_order else [len(trace) - trace.warmup], int)
        return 0 * stops, stops
    times, lag = trace.times[trace.warmup :], constants.SHORTEST_TIE - 1
    edges = np.flatnonzero(np.diff(times[lag:] == times[:-lag], prepend=False, append=False))
    return edges[::2], edges[1::2] + lag


def pooled_evidence(rows: ScoredRows, metric: Metric, starts: Ints, stops: Ints) -> Evidence | None:
    """The score when groups are compared within each of these ties, or None without any."""
    if not len(starts):
        return None
    part = float((stops - starts).sum() / rows.length)
    some = slice(None, None, -(-len(starts) * rows.n_groups // _MOST_CELLS))
    tally = rows.tally(metric.needs_labels)
    counted = metric.events(tally.before(stops[some]) - tally.before(starts[some]))
    compared, n_ties = within_strata(counted), counted.shape[-1]

    def evidence(windows: int) -> Evidence:
        sums, counts = np.add.reduceat([compared, counted], grid(0, n_ties, windows)[:-1], -1)
        events = rows.deflated(metric, as_pooled_events(sums, counts))
        weights = counts[1].sum(axis=(0, 1))
        return fixed_evidence(metric, events, weights, noise_floor(metric, events, weights))

    filled = int((stops - starts)[some].sum()) // constants.TIE_WINDOW_ROWS
    most = min(n_ties, filled, _MOST_WINDOWS)
    found = [evidence(windows) for windows in sorted({1, most // 16, most // 4, most} - {0})]
    under = max((each.under for each in found), key=lambda each: each.value - 2 * each.error)
    under, over = (Estimate(part * e.value, part * e.error) for e in (under, found[0].over))
    return Evidence(under, over, metric.most)


def excess_variance(rows: ScoredRows, metric: Metric, starts: Ints, stops: Ints) -> float:
    """How many times more the gap varies from one tie to the next than chance would have it.

    Sorting hides that people repeat, but not from this. The median passes over a change of sides.
    """
    tally, some = rows.tally(metric.needs_labels), slice(_MOST_CELLS // rows.n_groups)
    events = metric.events(tally.before(stops[some]) - tally.before(starts[some]))
    events = rows.deflated(metric, events)
    surplus, information = within_strata(events)[:, :, events[1].sum(axis=(0, 2)).argmax()]
    information[information < 1e-9] = math.nan  # the tie has one group
    common = share(*events.sum(axis=2))
    variances = share(common * (1 - common), information)
    steps = share(np.diff(share(surplus, information)) ** 2, variances[:, 1:] + variances[:, :-1])
    if len(steps := steps[np.isfinite(steps)]) < _FEWEST_STEPS:
        return 1.0
    found = float(np.median(steps)) / _MEDIAN_SQUARE
    return found if found > 1 + _MEDIAN_ERROR / math.sqrt(len(steps)) else 1.0


def pooled_totals(rows: ScoredRows, metric: Metric, starts: Ints, stops: Ints) -> Totals:
    """Running totals that take each tie in at once, so that no stretch depends on its order."""
    tally = rows.tally(metric.needs_labels)

    def of(rate: Rate) -> RateTotals:
        def before(at: Ints) -> Floats:
            tie = starts.searchsorted(at) - 1
            accepted, sizes = rate.events(tally.before(np.maximum(at, stops[tie] * (tie >= 0))))
            return np.stack([accepted, sizes, sizes / rows.of(rate).worth[:, None]])

        return RateTotals(before, lambda _: [], np.array([0, rows.length]))

    return Totals(metric, tally, [of(rate) for rate in metric.shares])
