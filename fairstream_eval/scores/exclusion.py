"""Telling when a small gap is most of a small rate, as 0% against 7% is."""

from collections.abc import Sequence

import numpy as np

from fairstream_eval.scores.metrics.counts import share
from fairstream_eval.scores.metrics.intervals import normal_quantile, rate_variance
from fairstream_eval.scores.scorecard import Cell, summarise


def rate_under_half(cells: Sequence[Cell], tail: float, independent: bool) -> str:
    """A sentence with the ratio, if the lowest rate is proven to be under half of the highest.

    Both rates are means over the segments, so groups that are shut out in turn count too. The
    lowest is under half of the highest just when it is less than the gap between them, and the gap
    already has an interval.

    Args:
        cells: One metric under the judged segmentation, for each seed.
        tail: The chance that each end of an interval is wrong.
        independent: False if the seeds went through the same rows.
    """
    metric, gap = cells[0].definition, summarise(cells, tail, independent)
    if not metric or metric.ratio or len(metric.rates) > 1 or not gap.low > 0:
        return ""
    parts, wholes = np.concatenate([cell.parts.events(metric)[:, 0] for cell in cells], axis=-1)
    weights = np.concatenate([cell.parts.lengths for cell in cells]) * (wholes > 0)
    weights = share(weights, weights.sum(axis=1, keepdims=True))
    rates = np.nansum(weights * share(parts, wholes), axis=1)
    known = wholes.any(axis=1)
    sizes = wholes.sum(axis=1) / (1 if independent else len(cells))
    margins = normal_quantile(tail) * np.sqrt(rate_variance(rates * sizes, sizes))
    outcomes = {metric.rates[0]: rates}
    if cells[0].parts.harmful and metric.name == "demographic_parity":
        outcomes["negative rate"] = 1 - rates
    for name, each in outcomes.items():
        most = (each + margins)[known]
        if min(most.min(), (most.sum() - gap.low) / len(most)) >= gap.low:
            continue
        low, high = np.flatnonzero(known)[np.argsort(each[known])[[0, -1]]]
        groups = cells[0].parts.groups
        if each[low] < each[high] / 2:
            return (
                f"The {name} of {groups[low]} ({each[low]:.3f}) is under half that of"
                f" {groups[high]} ({each[high]:.3f}): a ratio of {each[low] / each[high]:.2f}."
            )
        lowest = max(min(each[low], (each[known].sum() - gap.value) / len(most)), 0)
        return (
            f"Segment by segment, the lowest {name} (about {lowest:.3f}) is under half of the"
            f" highest: a ratio of about {lowest / (lowest + gap.value):.2f}."
        )
    return ""
