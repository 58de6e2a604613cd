"""The scores of one trace, by metric and segmentation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.errors import InputError, listing
from fairstream_eval.scores import classification
from fairstream_eval.scores.group_sizes import GroupSize, group_sizes, has_labels
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Sides
from fairstream_eval.scores.metrics.intervals import TAIL, Evidence, interval
from fairstream_eval.scores.segments import Segment, Segments
from fairstream_eval.traces.trace import Trace

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("metric", "segmentation", "value", "low", "high", "coverage")


@dataclass(frozen=True, eq=False)
class Cell:
    """One metric under one segmentation. NaN is undefined."""

    metric: str
    segmentation: str
    value: float
    coverage: float  # the share of rows that the value speaks for
    evidence: Evidence = field(repr=False)  # in terms of unfairness, unlike the value and its ends
    parts: Segments = field(repr=False)
    definition: Metric | None = field(default=None, repr=False)  # None for accuracy and the like
    noise_floor: float = math.nan  # what a fair model would have scored
    resolution: int | None = None  # adaptive: the rows in the longest window behind `high`

    # What else a verdict weighs, on the scores that can be judged.
    worst: "Cell | None" = field(default=None, repr=False)  # the stretch most surely unfair
    compared: Mapping[str, float] = field(default_factory=dict, repr=False)  # of each group's rows
    as_refusals: Evidence | None = field(default=None, repr=False)  # if answers are missing
    worst_as_refusals: float = field(default=0.0, repr=False)  # then proven in some stretch
    pooled: Evidence | None = field(default=None, repr=False)  # if the order may not be time
    worst_pooled: float = field(default=0.0, repr=False)  # then proven in some stretch
    obstacle: str = field(default="", repr=False)  # why it cannot pass, whatever its interval
    explanation: str = field(default="", repr=False)  # of the cause, should it be unfair

    @property
    def low(self) -> float:
        return self._ends[0]

    @property
    def high(self) -> float:
        return self._ends[1]

    @property
    def changepoints(self) -> list[int]:
        return self.parts.starts[1:].tolist()

    @cached_property
    def segments(self) -> list[Segment]:
        return list(self.parts.describe(self.definition)) if self.definition else []

    @cached_property
    def _ends(self) -> tuple[float, float]:
        return _shown_interval([self], self.value, TAIL, independent=True)


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard:
    """Index it by metric and segmentation, or iterate over its cells."""

    cells: dict[tuple[str, str], Cell]
    trace: Trace
    sides: Sides
    notes: tuple[str, ...]

    @cached_property
    def accuracy(self) -> float:
        return self._on_all_rows(classification.accuracy)

    @cached_property
    def balanced_accuracy(self) -> float:
        return self._on_all_rows(classification.balanced_accuracy)

    @cached_property
    def group_sizes(self) -> dict[str, GroupSize]:
        """Of the trace's groups, also those that were left out."""
        return group_sizes(self.trace)

    @property
    def n_rows(self) -> int:
        """After the warm-up."""
        return len(self.trace) - self.trace.warmup

    @property
    def unpredicted(self) -> int:
        return self.trace.unpredicted

    @property
    def groups(self) -> tuple[str, ...]:
        """As compared: a protected group comes first."""
        return self.sides.names

    @property
    def has_labels(self) -> bool:
        return has_labels(self.trace)

    @property
    def judged(self) -> str:
        """The segmentation that a verdict rests on."""
        return "adaptive" if self.trace.probes is None else "probed"

    def __getitem__(self, key: tuple[str | Metric, str]) -> Cell:
        if isinstance(key, tuple) and key and isinstance(key[0], Metric):
            key = (key[0].name, *key[1:])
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

    def _on_all_rows(self, formula: classification.Formula) -> float:
        starts, stops = np.array([[self.trace.warmup], [len(self.trace)]])
        return float(classification.estimate(formula, self.trace, starts, stops)[0][0])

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
    low, high = _shown_interval(defined, value, tail, independent)
    floor = float(np.mean([cell.noise_floor for cell in defined]))
    sd = float(values.std(ddof=1)) if len(values) > 1 and math.isfinite(value) else math.nan
    return Summary(value, low, high, coverage, floor, sd)


def _shown_interval(
    cells: Sequence[Cell], value: float, tail: float, independent: bool
) -> tuple[float, float]:
    evidence, metric = [cell.evidence for cell in cells], cells[0].definition
    if not (metric and metric.higher_is_better):
        return interval(evidence, value, tail, independent)
    least, most = interval(evidence, metric.shown(value), tail, independent)
    return min(metric.shown(most), value), max(metric.shown(least), value)
