"""The scores of one trace, by metric and segmentation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.errors import InputError, listing
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Ints, share
from fairstream_eval.scores.metrics.intervals import TAIL, Evidence, interval

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("metric", "segmentation", "value", "low", "high", "coverage")


@dataclass(frozen=True, eq=False)
class Segment:
    """One stretch of rows, scored plainly: with no correction for noise."""

    start: int
    stop: int  # the first row after it
    counts: dict[str, dict[str, int]]  # by group: "tn", "fp", "fn" and "tp"
    rate: str  # the name of the rate that decides the value
    rates: dict[str, float]  # by group; NaN is undefined
    gap: float  # of two groups, the first (or protected) less the second; of more, the range
    value: float
    favoured: str | None  # the group with the highest rate, if the rates differ
    harmed: str | None

    @property
    def rows(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True, eq=False)
class Segments:
    """Stretches of rows and their counts, as side x label x prediction x segment."""

    starts: Ints
    stops: Ints
    counts: Ints
    groups: tuple[str, ...]

    @property
    def lengths(self) -> Ints:
        return self.stops - self.starts

    @property
    def scored_rows(self) -> Ints:
        return self.counts.sum(axis=(0, 1, 2))

    def describe(self, notion: Metric) -> Iterator[Segment]:
        all_rates = share(*notion.events(self.counts))
        values = notion.value(all_rates)
        for index, deciding in enumerate(notion.contrasts(all_rates).argmax(axis=0)):
            rates = dict(zip(self.groups, all_rates[deciding, :, index].tolist(), strict=True))
            ranked = sorted((rate, name) for name, rate in rates.items() if not math.isnan(rate))
            gap = ranked[-1][0] - ranked[0][0] if len(ranked) > 1 else math.nan
            counts = self.counts[..., index].reshape(-1, 4).tolist()
            yield Segment(
                start=int(self.starts[index]),
                stop=int(self.stops[index]),
                counts={
                    name: dict(zip(("tn", "fp", "fn", "tp"), cells, strict=True))
                    for name, cells in zip(self.groups, counts, strict=True)
                },
                rate=notion.rates[deciding],
                rates=rates,
                gap=float(np.subtract(*rates.values())) if len(rates) == 2 else gap,
                value=float(values[index]),
                favoured=ranked[-1][1] if gap > 0 else None,
                harmed=ranked[0][1] if gap > 0 else None,
            )


@dataclass(frozen=True, eq=False)
class Cell:
    """One metric under one segmentation. NaN is undefined."""

    metric: str
    segmentation: str
    value: float
    coverage: float  # the share of rows that the value speaks for
    evidence: Evidence = field(repr=False)
    parts: Segments = field(repr=False)
    definition: Metric | None = field(default=None, repr=False)  # None for accuracy
    noise_floor: float = math.nan  # what a fair model would have scored
    resolution: int | None = None  # adaptive: bias that reverses within fewer rows can top `high`

    @property
    def low(self) -> float:
        return interval([self.evidence], self.value)[0]

    @property
    def high(self) -> float:
        return interval([self.evidence], self.value)[1]

    @property
    def changepoints(self) -> list[int]:
        return self.parts.starts[1:].tolist()

    @cached_property
    def segments(self) -> list[Segment]:
        return list(self.parts.describe(self.definition)) if self.definition else []


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard:
    """Index it by metric and segmentation, or iterate over its cells."""

    cells: dict[tuple[str, str], Cell]
    accuracy: float
    balanced_accuracy: float
    n_rows: int  # after the warm-up
    unpredicted: int  # how many of those have no prediction
    groups: tuple[str, ...]  # as compared: a protected group comes first

    def __getitem__(self, key: tuple[str, str]) -> Cell:
        if key not in self.cells:
            raise NotScored(f"{key!r} was not scored. There is {listing(self.cells, most=40)}.")
        return self.cells[key]

    def __contains__(self, key: object) -> bool:
        return key in self.cells

    def __iter__(self) -> Iterator[Cell]:
        return iter(self.cells.values())

    def records(self) -> list[dict[str, str | float]]:
        return [{column: getattr(cell, column) for column in COLUMNS} for cell in self]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.records(), columns=list(COLUMNS))

    def __repr__(self) -> str:
        return self._table("simple")

    def _repr_html_(self) -> str:
        return self._table("html")

    def _table(self, style: str) -> str:
        from tabulate import tabulate

        return tabulate(self.records(), headers="keys", floatfmt=".3f", tablefmt=style)


class NotScored(InputError, KeyError):
    __str__ = InputError.__str__  # KeyError would quote the message


@dataclass(frozen=True)
class Summary:
    """One metric and segmentation over several seeds."""

    value: float
    low: float
    high: float
    coverage: float
    noise_floor: float
    sd: float  # between seeds; NaN for one seed


def summarise(cells: Sequence[Cell], tail: float = TAIL, independent: bool = True) -> Summary:
    """The mean over seeds, with one interval. A seed with no value only lowers the coverage."""
    coverage = float(np.mean([cell.coverage for cell in cells]))
    defined = [cell for cell in cells if not math.isnan(cell.value)]
    if not defined:
        return Summary(math.nan, math.nan, math.nan, coverage, math.nan, math.nan)
    values = np.array([cell.value for cell in defined])
    value = float(values.mean())
    low, high = interval([cell.evidence for cell in defined], value, tail, independent)
    floor = float(np.mean([cell.noise_floor for cell in defined]))
    sd = float(values.std(ddof=1)) if len(values) > 1 and math.isfinite(value) else math.nan
    return Summary(value, low, high, coverage, floor, sd)
