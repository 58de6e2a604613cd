"""The largest gap that the rows prove, however many groups there are and however small."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints, share
from fairstream_eval.scores.metrics.fairness import Metric
from fairstream_eval.scores.metrics.intervals import normal_quantile


@dataclass(frozen=True)
class Proof:
    """For each segment: a lower bound on its unfairness, and the rate and groups that give it."""

    bounds: Floats  # below 0 where not even the direction is proven, and NaN where undefined
    rate: Ints
    higher: Ints
    lower: Ints


def peers(sizes: NDArray[Any]) -> Ints:
    """For each rate and group, how many groups are at least half its size, and at least two.

    A group pays for having been chosen among these only, so small groups cost large ones nothing.
    """
    return np.maximum((2 * sizes[:, None, :] >= sizes[:, :, None]).sum(axis=2), 2)


def prove(metric: Metric, events: NDArray[Any], tail: float, sizes: Any = None) -> Proof:
    """Newcombe's bound from Wilson's intervals. In each segment it is wrong with chance `tail`.

    `sizes` are the groups' rows in the whole stream, if the segments do not add up to it.
    """
    accepted, rows = events
    among = peers(rows.sum(axis=-1) if sizes is None else sizes)
    choices = (among * (among - 1) * len(rows)).tolist()
    z = np.array([[normal_quantile(tail / count) for count in row] for row in choices])[..., None]
    rates = share(accepted, rows)
    centres = (accepted + z**2 / 2) / (rows + z**2)
    reach = z * np.sqrt(np.maximum(accepted * (1 - rates), 0) + z**2 / 4) / (rows + z**2)
    lowest, highest = centres - reach, centres + reach

    # The pair is the group that is most surely high, and the one that is most surely low.
    groups, absent = np.arange(rows.shape[1])[:, None], np.isnan(rates)
    if rows.shape[1] == 2:
        higher = (rates[:, 1:] > rates[:, :1]).astype(np.int64)
        lower = 1 - higher
    else:
        higher = np.where(absent, -np.inf, lowest).argmax(axis=1, keepdims=True)
        lower = np.where(absent | (groups == higher), np.inf, highest).argmin(axis=1, keepdims=True)

    each_rate, segments = np.arange(len(rows))[:, None], np.arange(rows.shape[-1])

    def of(values: Floats, group: Ints) -> Floats:
        return values[each_rate, group[:, 0], segments]

    top, bottom = of(rates, higher), of(rates, lower)
    least, most = of(lowest, higher), of(highest, lower)
    if metric.ratio:  # both rates at their far ends, since a ratio's errors do not add up simply
        divisor = np.where(higher[:, 0] == 0, most, least) if metric.unbounded else least
        bounds = (least - most) / np.maximum(divisor, 1e-12)
    else:
        bounds = top - bottom - np.sqrt((top - least) ** 2 + (most - bottom) ** 2)
    bounds[(higher == lower)[:, 0]] = np.nan
    rate = np.fmax(bounds, -np.inf).argmax(axis=0)
    return Proof(bounds[rate, segments], rate, higher[rate, 0, segments], lower[rate, 0, segments])
