"""The fairness notions. Each is one or two acceptance rates, and a contrast between groups."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairstream_eval.errors import unknown
from fairstream_eval.scores.metrics.counts import Floats, Ints, share

# The true labels of the rows that enter each rate.
_LABELS = {
    "acceptance rate": slice(0, 2),
    "true-positive rate": slice(1, 2),
    "false-positive rate": slice(0, 1),
}


@dataclass(frozen=True)
class Metric:
    name: str
    rates: tuple[str, ...]
    ratio: bool = False
    protected: bool = False  # group 0 is the protected one and group 1 the reference

    def for_sides(self, protected: bool) -> Self:
        return replace(self, protected=protected)

    def as_gap(self) -> Self:
        return replace(self, ratio=False)

    def events(self, counts: Ints) -> Ints:
        """From group x label x prediction to (accepted, all) x rate x group."""
        events = np.empty((2, len(self.rates), len(counts), *counts.shape[3:]), counts.dtype)
        for index, rate in enumerate(self.rates):
            refused, accepted = counts[:, _LABELS[rate]].sum(axis=1).swapaxes(0, 1)
            events[:, index] = accepted, accepted + refused
        return events

    def contrasts(self, rates: Floats) -> Floats:
        """The contrast for each rate, among the groups for which that rate is defined."""
        if self.ratio and self.protected:
            return np.abs(1 - share(rates[:, 0], rates[:, 1]))
        highest, lowest = np.fmax.reduce(rates, axis=1), np.fmin.reduce(rates, axis=1)
        contrast = 1 - share(lowest, highest) if self.ratio else highest - lowest
        return np.where((~np.isnan(rates)).sum(axis=1) > 1, contrast, np.nan)

    def value(self, rates: Floats) -> Floats:
        """The score of each segment, from rate x group x segments. NaN is undefined."""
        return self.contrasts(rates).max(axis=0)

    def plain(self, counts: Ints) -> Floats:
        """The score of each segment at its observed rates, with no correction for noise."""
        return self.value(share(*self.events(counts)))

    def signs(self, rates: Floats) -> Floats:
        """+1 at the highest and -1 at the lowest of the rates that decide each segment's value."""
        groups = np.arange(rates.shape[1])[:, None]
        highest = groups == np.nan_to_num(rates, nan=-2).argmax(axis=1)[:, None]
        lowest = groups == np.where(highest | np.isnan(rates), 2, rates).argmin(axis=1)[:, None]
        contrasts = self.contrasts(rates)
        deciding = np.arange(len(rates))[:, None] == contrasts.argmax(axis=0)
        return (highest * 1.0 - lowest) * (deciding & (contrasts.max(axis=0) > 0))[:, None]


FAIRNESS = {
    notion.name: notion
    for notion in (
        Metric("demographic_parity", ("acceptance rate",)),
        Metric("disparate_impact", ("acceptance rate",), ratio=True),
        Metric("equal_opportunity", ("true-positive rate",)),
        Metric("equal_fpr", ("false-positive rate",)),
        Metric("equalized_odds", ("true-positive rate", "false-positive rate")),
    )
}


def find_metric(name: str) -> Metric:
    if not isinstance(name, str) or name not in FAIRNESS:
        raise unknown("metric", name, FAIRNESS)
    return FAIRNESS[name]
