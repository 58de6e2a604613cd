"""Stretches of rows with their counts, and each one described for a reader."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints, share
from fairstream_eval.scores.metrics.fairness import Metric, Rate
from fairstream_eval.scores.metrics.intervals import TAIL, Z, prove, score_variances, wilson

_KINDS = ("tn", "fp", "fn", "tp")


@dataclass(frozen=True, eq=False)
class Segment:
    """One stretch of rows, scored plainly, with no correction for noise.

    Attributes:
        start: Its first row.
        stop: The row after its last.
        rows: How many rows it has. Under `within`, other strata's rows may lie between them.
        label: The name of its stratum or calendar period, if it has one.
        counts: Each group's "tn", "fp", "fn" and "tp".
        rate: The name of the rate that decides the value.
        rates: Each group's rate. NaN is undefined.
        intervals: The 95% interval of each group's rate.
        sizes: How many of each group's rows enter the rate.
        gap: Of two groups, the first (or protected) less the second. Of more, the range.
        value: The metric on these rows.
        low: The lower end of the value's 95% interval.
        high: Its upper end.
        higher: The higher of the two groups whose gap is best proven, if their rates differ.
        lower: The lower of those two.
        proven: The unfairness that those two prove. It does not allow for a search for the rows.
        favoured: The one of those two that is better off, if `harmful` is known.
        harmed: The other one.
    """

    start: int
    stop: int
    rows: int
    label: str | None
    counts: dict[str, dict[str, int]]
    rate: str
    rates: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    sizes: dict[str, int]
    gap: float
    value: float
    low: float
    high: float
    higher: str | None
    lower: str | None
    proven: float
    favoured: str | None
    harmed: str | None


@dataclass(frozen=True, eq=False)
class Segments:
    """Stretches of rows and their counts, as side x label x prediction x segment."""

    starts: Ints
    stops: Ints
    counts: NDArray[Any]  # total weights, if the rows have weights
    groups: tuple[str, ...]
    harmful: bool | None = None
    # One metric's events as independent rows would give them, if weights or repeats change them.
    effective: Floats | None = None
    labels: Sequence[str] = ()  # each one's stratum or period, if they have such names
    rows: Ints | None = None  # how many each has, if other strata's rows lie between them

    @property
    def lengths(self) -> Ints:
        """The rows in each segment."""
        return self.stops - self.starts if self.rows is None else self.rows

    @property
    def scored_rows(self) -> NDArray[Any]:
        """The rows in each segment that were compared, or their weight."""
        return self.counts.sum(axis=(0, 1, 2))

    def events(self, metric: Metric) -> NDArray[Any]:
        """The metric's parts and wholes, counted for what they are worth as evidence."""
        return metric.events(self.counts) if self.effective is None else self.effective

    def values(self, metric: Metric) -> Floats:
        """Each segment's plain unfairness."""
        return metric.value(share(*self.events(metric)))

    def describe(self, metric: Metric, tail: float = TAIL) -> Iterator[Segment]:
        """Each segment for a reader. `tail` is the chance that its `proven` is too high."""
        events, values = self.events(metric), self.values(metric)
        all_rates, proof = share(*events), prove(metric, events, tail)
        least = np.clip(prove(metric, events, 2 * TAIL).bounds, 0, values)
        most = np.minimum(values + Z * np.sqrt(score_variances(metric, events)), metric.most)
        most[np.isinf(values)] = np.inf
        lows, highs = np.sort([metric.shown(least), metric.shown(most)], axis=0).tolist()
        ends, sizes = np.stack(wilson(events, Z), -1).clip(0, 1), metric.events(self.counts)[1]
        for index, (deciding, rows) in enumerate(zip(proof.rate, self.lengths, strict=True)):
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
                rows=int(rows),
                label=self.labels[index] if self.labels else None,
                counts=self._by_group(dict(zip(_KINDS, own, strict=True)) for own in counts),
                rate=metric.rates[deciding],
                rates=self._by_group(rates.tolist()),
                intervals=self._by_group(map(tuple, ends[deciding, :, index].tolist())),
                sizes=self._by_group(map(round, sizes[deciding, :, index])),
                gap=float(rates[0] - rates[1] if len(rates) == 2 else gap),
                value=metric.shown(float(values[index])),
                low=lows[index],
                high=highs[index],
                higher=pair[0],
                lower=pair[1],
                proven=float(np.maximum(proof.bounds[index], 0)),
                favoured=favoured,
                harmed=harmed,
            )

    def _by_group(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.groups, values, strict=True))

    def _favoured_and_harmed(
        self, rate: Rate, higher: str | None, lower: str | None
    ) -> tuple[str | None, str | None]:
        """Only a rate of one prediction is good or bad news. Precision, say, is neither."""
        counted, among = ({kind % 2 for kind in kinds} for kinds in (rate.part, rate.whole))
        if self.harmful is None or counted == among:
            return None, None
        return (lower, higher) if counted == {self.harmful} else (higher, lower)
