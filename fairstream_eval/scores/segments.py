"""Stretches of rows with their counts, and each one described for a reader."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, share
from fairstream_eval.scores.metrics.intervals import TAIL
from fairstream_eval.scores.metrics.proof import prove
from fairstream_eval.scores.metrics.rates import Rate


@dataclass(frozen=True, eq=False)
class Segment:
    """One stretch of rows, scored plainly: with no correction for noise."""

    start: int
    stop: int  # the first row after it
    counts: dict[str, dict[str, int]]  # by group: "tn", "fp", "fn" and "tp"
    rate: str  # the name of the rate that decides the value
    rates: dict[str, float]  # by group; NaN is undefined
    sizes: dict[str, int]  # by group: the rows that enter the rate
    gap: float  # of two groups, the first (or protected) less the second; of more, the range
    value: float
    higher: str | None  # of the two groups whose gap is best proven, if their rates differ
    lower: str | None
    proven: float  # the unfairness that they prove here, had the stretch been chosen beforehand
    favoured: str | None  # one of those two, if it is known which outcome is the good one
    harmed: str | None

    @property
    def rows(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True, eq=False)
class Segments:
    """Stretches of rows and their counts, as side x label x prediction x segment."""

    starts: Ints
    stops: Ints
    counts: NDArray[Any]  # total weights, if the rows have weights
    groups: tuple[str, ...]
    harmful: bool | None = None
    # One metric's events, allowing for weights, repeated people and cycles, if that changes them.
    effective: Floats | None = None

    @property
    def lengths(self) -> Ints:
        return self.stops - self.starts

    @property
    def scored_rows(self) -> NDArray[Any]:
        return self.counts.sum(axis=(0, 1, 2))

    def events(self, metric: Metric) -> NDArray[Any]:
        return metric.events(self.counts) if self.effective is None else self.effective

    def values(self, metric: Metric) -> Floats:
        """Each segment's plain unfairness."""
        return metric.value(share(*self.events(metric)))

    def describe(self, metric: Metric) -> Iterator[Segment]:
        events = self.events(metric)
        all_rates, proof = share(*events), prove(metric, events, TAIL)
        values, sizes = metric.shown(metric.value(all_rates)), metric.events(self.counts)[1]
        for index, deciding in enumerate(proof.rate):
            rates = all_rates[deciding, :, index]
            high, low = proof.higher[index], proof.lower[index]
            differ = rates[high] > rates[low]
            pair = (self.groups[high], self.groups[low]) if differ else (None, None)
            favoured, harmed = self._favoured_and_harmed(metric.shares[deciding], *pair)
            counts = self.counts[..., index].reshape(-1, 4).tolist()
            known = rates[~np.isnan(rates)]
            gap = np.ptp(known) if len(known) > 1 else math.nan
            yield Segment(
                start=int(self.starts[index]),
                stop=int(self.stops[index]),
                counts={
                    name: dict(zip(("tn", "fp", "fn", "tp"), cells, strict=True))
                    for name, cells in zip(self.groups, counts, strict=True)
                },
                rate=metric.rates[deciding],
                rates=dict(zip(self.groups, rates.tolist(), strict=True)),
                sizes=dict(zip(self.groups, map(round, sizes[deciding, :, index]), strict=True)),
                gap=float(rates[0] - rates[1] if len(rates) == 2 else gap),
                value=float(values[index]),
                higher=pair[0],
                lower=pair[1],
                proven=float(np.maximum(proof.bounds[index], 0)),
                favoured=favoured,
                harmed=harmed,
            )

    def _favoured_and_harmed(
        self, rate: Rate, higher: str | None, lower: str | None
    ) -> tuple[str | None, str | None]:
        """Only a rate of one prediction is good or bad news. Precision, say, is neither."""
        counted, among = ({kind % 2 for kind in kinds} for kinds in (rate.part, rate.whole))
        if self.harmful is None or counted == among:
            return None, None
        return (lower, higher) if counted == {self.harmful} else (higher, lower)
