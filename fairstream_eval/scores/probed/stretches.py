"""The stretch of a run in which the probes prove the largest gap."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints, weighted_mean
from fairstream_eval.scores.metrics.intervals import TAIL, Estimate, Evidence, normal_quantile
from fairstream_eval.scores.probed.gaps import ProbedGaps
from fairstream_eval.scores.scorecard import Cell

# The chance that any stretch's bound is wrong. A verdict may look at a dozen runs.
_WRONG = 0.001
_GROWTH = math.sqrt(2)  # from one length that is tried to the next


class _Stretches(NamedTuple):
    """Runs of neighbouring checkpoints, with their mean gaps, which err low."""

    firsts: Ints
    sizes: Ints
    gaps: Floats
    variances: Floats


def worst_probed(gaps: ProbedGaps, least_rows: int) -> Cell | None:
    """The stretch with the largest proven gap, if any has so many rows and can be scored."""
    metric = gaps.metric
    found = _stretches(gaps, least_rows)
    if not len(found.gaps):
        return None
    # As for the whole run, allow for one more checkpoint at which the model is fair.
    errors = np.sqrt(found.variances + (found.gaps / found.sizes) ** 2)
    margins = errors * normal_quantile(_WRONG / len(errors))
    best = np.argmax(found.gaps - margins)
    inside = slice(found.firsts[best], found.firsts[best] + found.sizes[best])
    error, lengths = float(margins[best]) / normal_quantile(TAIL), gaps.lengths[inside]
    over = weighted_mean(gaps.over[inside], lengths)
    value = min(max(weighted_mean(gaps.values[inside], lengths), 0), over)
    evidence = Evidence(
        Estimate(float(found.gaps[best]), error), Estimate(over, error), metric.most
    )
    parts = gaps.segments()
    counts = parts.counts[..., inside].sum(axis=-1, keepdims=True)
    whole = replace(
        parts, starts=parts.starts[inside][:1], stops=parts.stops[inside][-1:], counts=counts
    )
    return Cell(metric.name, "worst", metric.shown(value), 1.0, evidence, whole, metric)


def suspected_gap(gaps: ProbedGaps, least_rows: int) -> float:
    """The largest unfairness of a stretch that more checkpoints are likely to prove."""
    found = _stretches(gaps, least_rows)
    return float(np.max(found.gaps - normal_quantile(TAIL) * np.sqrt(found.variances), initial=0))


def _stretches(gaps: ProbedGaps, least_rows: int) -> _Stretches:
    n_checkpoints, lengths = len(gaps.lengths), gaps.lengths
    tried = np.unique(np.rint(_GROWTH ** np.arange(2, math.log(n_checkpoints + 1, _GROWTH))))
    firsts, sizes = (grid.ravel() for grid in np.meshgrid(range(n_checkpoints), tried.astype(int)))
    fits = firsts + sizes <= n_checkpoints
    firsts, sizes = firsts[fits], sizes[fits]

    def total(values: Floats) -> Floats:
        sums = np.r_[0, np.cumsum(values)]
        return np.asarray(sums[firsts + sizes] - sums[firsts])

    under, rows = np.nan_to_num(gaps.under), total(1.0 * lengths)
    means = total(under * lengths) / rows
    spread = (total(under**2 * lengths) / rows - means**2) * sizes / (sizes - 1)
    variances = np.maximum(spread, total(gaps.variances) / sizes) * total(lengths**2.0) / rows**2
    variances += gaps.table_variance * lengths.sum() / rows
    kept = (rows >= least_rows) & (total(1.0 * gaps.defined) == sizes)
    return _Stretches(firsts[kept], sizes[kept], means[kept], variances[kept])
