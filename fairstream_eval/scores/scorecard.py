"""The scores of one trace, by metric and segmentation."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fairstream_eval.errors import InputError, listing
from fairstream_eval.scores import classification
from fairstream_eval.scores.group_sizes import GroupSize, group_sizes, has_labels
from fairstream_eval.scores.hidden_gaps import HiddenGap
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.metrics.counts import Sides, share, tally_kinds
from fairstream_eval.scores.metrics.intervals import TAIL, Evidence, Z, interval, wilson
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.segments import Segment, Segments
from fairstream_eval.scores.subgroups import Subgroup, find_subgroups, gaps_within
from fairstream_eval.text_table import TextTable
from fairstream_eval.traces.factors import calendar_periods
from fairstream_eval.traces.trace import Trace

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("metric", "segmentation", "value", "low", "high", "coverage")


@dataclass(frozen=True, eq=False)
class Cell:
    """One metric under one segmentation. NaN is undefined.

    Attributes:
        metric: The metric's name.
        segmentation: The segmentation's name.
        value: The score.
        coverage: The share of rows that the value speaks for.
        evidence: The estimates behind the interval, as unfairness: 0 is fair for every metric.
        parts: The segments as arrays of counts.
        definition: The fairness metric, or None for accuracy and its relatives.
        noise_floor: What a fair model would have scored on these segments.
        resolution: For `adaptive`, the rows in the longest window behind `high`.
        against: Each group's own cell against the reference, if no group is protected.
        whole: For `adaptive`, the `full` cell, which has to be within the limit too.
        worst: The stretch that is most surely unfair.
        compared: The share of each group's rows that were compared with another group's.
        as_refusals: The evidence if each missing answer counts as a refusal.
        worst_as_refusals: The unfairness that is then proven in some stretch.
        hidden_gaps: Runs the tests for gaps that long stretches do not show.
        obstacle: Why it cannot pass, whatever its interval.
        explanation: The likely cause, should it be unfair.
    """

    metric: str
    segmentation: str
    value: float
    coverage: float
    evidence: Evidence = field(repr=False)
    parts: Segments = field(repr=False)
    definition: Metric | None = field(default=None, repr=False)
    noise_floor: float = math.nan
    resolution: int | None = None
    against: Mapping[str, "Cell"] = field(default_factory=dict, repr=False)
    whole: "Cell | None" = field(default=None, repr=False)
    worst: "Cell | None" = field(default=None, repr=False)
    compared: Mapping[str, float] = field(default_factory=dict, repr=False)
    as_refusals: Evidence | None = field(default=None, repr=False)
    worst_as_refusals: float = field(default=0.0, repr=False)
    hidden_gaps: Callable[[], Iterable[HiddenGap]] = field(default=tuple, repr=False)
    obstacle: str = field(default="", repr=False)
    explanation: str = field(default="", repr=False)

    @cached_property
    def low(self) -> float:
        """The lower end of the value's 95% interval."""
        return summarise([self]).low

    @cached_property
    def high(self) -> float:
        """The upper end of the value's 95% interval."""
        return summarise([self]).high

    @property
    def changepoints(self) -> list[int]:
        """The rows at which the segments meet. There are none under `within`."""
        return [] if self.parts.labels else self.parts.starts[1:].tolist()

    @cached_property
    def segments(self) -> list[Segment]:
        """Each segment with its plain counts, rates and value."""
        return list(self.parts.describe(self.definition)) if self.definition else []


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard:
    """The scores of one log or run. Index it by metric and segmentation, or iterate over its cells.

    Attributes:
        cells: Each cell by its metric and segmentation.
        trace: The rows that were scored.
        sides: Who is compared.
        notes: What a reader should know about the rows.
        judged: The segmentation that a verdict rests on.
        rows: The scored rows as running counts, in order of time.
        limits: Those for which `subgroups` are searched.
        options: The scoring options that are not at their defaults.
    """

    cells: dict[tuple[str, str], Cell]
    trace: Trace
    sides: Sides
    notes: tuple[str, ...]
    judged: str
    rows: ScoredRows
    limits: Limits
    options: Mapping[str, object] = field(default_factory=dict)
    _searches: dict[object, tuple[Subgroup, ...]] = field(default_factory=dict)

    @cached_property
    def accuracy(self) -> float:
        """The share of right predictions, over the whole stream."""
        return self._on_all_rows(classification.accuracy)

    @cached_property
    def balanced_accuracy(self) -> float:
        """The mean of the two classes' shares of right predictions, over the whole stream."""
        return self._on_all_rows(classification.balanced_accuracy)

    @cached_property
    def group_sizes(self) -> dict[str, GroupSize]:
        """The size of each of the trace's groups, also of those that were left out."""
        return group_sizes(self.trace)

    @property
    def n_rows(self) -> int:
        """How many rows come after the warm-up."""
        return self.rows.length

    @property
    def unpredicted(self) -> int:
        """How many of those have a group but no prediction."""
        return self.trace.unpredicted

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups that are compared. A protected group comes first."""
        return self.sides.names

    @property
    def has_labels(self) -> bool:
        """Whether any scored row has a label."""
        return has_labels(self.trace)

    @property
    def subgroups(self) -> tuple[Subgroup, ...]:
        """The subgroups with a gap that is proven beyond the limit, best first."""
        return self.subgroups_beyond(self.limits)

    @cached_property
    def gaps_within(self) -> dict[str, dict[str, float]]:
        """For each searched metric and subgroup column, the gap that remains within its values."""
        return {one.name: gaps_within(self.rows, one) for one, _ in self._searched(self.limits)}

    def subgroups_beyond(self, limits: Limits) -> tuple[Subgroup, ...]:
        """Search the subgroup columns against other limits.

        Args:
            limits: Each gap metric among them is searched, or else demographic parity at 0.1.

        Returns:
            The findings of each metric in turn, best first.
        """
        if (searched := self._searched(limits)) not in self._searches:
            found = (find_subgroups(self.rows, *one, 2 * TAIL / len(searched)) for one in searched)
            self._searches[searched] = sum(found, ())
        return self._searches[searched]

    def by_period(self, period: str, metric: str | Metric | None = None) -> "pd.DataFrame":
        """Each group's plain rate in each calendar period, with its 95% interval.

        Args:
            period: "hour", "day", "week", "month", "quarter" or "year".
            metric: The metric whose (first) rate is shown. By default, the positive rate is.

        Returns:
            A table with the columns period, group, rows, rate, low and high.

        Raises:
            InputError: If the log has no dates.

        Examples:
            >>> import fairstream_eval as fs
            >>> days = ["2024-01-30", "2024-01-31", "2024-01-31", "2024-02-01"]
            >>> card = fs.score(y_pred=[1, 0, 1, 1], sensitive_features=list("abbb"), time=days)
            >>> card.by_period("month")[["period", "group", "rows", "rate"]]
                period group  rows  rate
            0  2024-01     a     1   1.0
            1  2024-01     b     2   0.5
            2  2024-02     a     0   NaN
            3  2024-02     b     1   1.0
        """
        import pandas as pd

        chosen = self._definition(metric or "demographic_parity")
        parts = self._in_periods(self.rows, chosen, period)
        events, edges = parts.events(chosen)[:, 0], np.append(parts.starts, len(self.trace))
        unweighted = tally_kinds(self.rows.kinds(chosen.needs_labels), len(self.groups), None)
        sizes = chosen.events(np.diff(unweighted.before(edges - self.trace.warmup)))[1, 0]
        low, high = np.clip(wilson(events, Z), 0, 1)
        figures = {"rows": sizes, "rate": share(*events), "low": low, "high": high}
        index = pd.MultiIndex.from_product([parts.labels, self.groups], names=["period", "group"])
        return pd.DataFrame({k: v.T.ravel() for k, v in figures.items()}, index).reset_index()

    def periods(self, period: str, metric: str | Metric = "demographic_parity") -> list[Segment]:
        """The metric in each calendar period, on plain rates that take no account of strata.

        Args:
            period: "hour", "day", "week", "month", "quarter" or "year".
            metric: A fairness metric or its name.

        Returns:
            A segment for each period that has rows. Its `proven` allows for their number.

        Raises:
            InputError: If the log has no dates.
        """
        chosen, pairs = self._definition(metric), self.rows.comparisons(by_strata=False)
        return self._listed(chosen, [self._in_periods(rows, chosen, period) for rows in pairs])

    def strata(self, metric: str | Metric = "demographic_parity") -> list[Segment]:
        """The metric in each stratum of `within`, over the whole log.

        Args:
            metric: A fairness metric or its name.

        Returns:
            A segment for each stratum, if there are any. Its `proven` allows for their number.
        """
        if not self.trace.strata:
            return []
        chosen, pairs = self._definition(metric), self.rows.comparisons(by_strata=True)
        return self._listed(chosen, [rows.whole(chosen) for rows in pairs])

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
        """The cells in plain Python.

        Returns:
            A dict for each cell, with its metric, segmentation, value, low, high and coverage.
        """
        return [{column: getattr(cell, column) for column in COLUMNS} for cell in self]

    def to_frame(self) -> "pd.DataFrame":
        """The cells as a table.

        Returns:
            A row for each of the `records`.
        """
        import pandas as pd

        return pd.DataFrame(self.records(), columns=list(COLUMNS))

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table().html()

    def _table(self) -> TextTable:
        return TextTable.of(COLUMNS, (record.values() for record in self.records()))

    def _on_all_rows(self, formula: classification.Formula) -> float:
        starts, stops = np.array([[self.trace.warmup], [len(self.trace)]])
        return float(classification.estimate(formula, self.trace, starts, stops)[0][0])

    def _definition(self, metric: str | Metric) -> Metric:
        own = (cell.definition for cell in self if cell.metric == metric and cell.definition)
        chosen = next(own, None) or find_metric(metric)
        paired = self.sides.protected or self.sides.reference is not None
        return chosen.for_sides(paired, self.trace.harmful)

    def _searched(self, limits: Limits) -> tuple[tuple[Metric, float], ...]:
        if not self.trace.subgroup_columns:
            return ()
        limited = [(self._definition(name), limit) for name, limit in limits.metrics.items()]
        gaps = tuple(one for one in limited if not one[0].ratio)
        # A ratio is held against the findings on demographic parity.
        enough = gaps and (len(gaps) == len(limited) or "demographic_parity" in limits.metrics)
        return gaps if enough else gaps + self._searched(Limits())

    def _in_periods(self, rows: ScoredRows, metric: Metric, period: str) -> Segments:
        edges, names = calendar_periods(period, rows.times)
        return replace(rows.segments(metric, edges[:-1], edges[1:]), labels=names)

    def _listed(self, metric: Metric, found: list[Segments]) -> list[Segment]:
        """With a reference, each segment is of the group whose gap to it is best proven."""
        tail = TAIL / sum(len(parts.starts) for parts in found)
        alike = zip(*(parts.describe(metric, tail) for parts in found), strict=True)
        return [max(each, key=_how_clear) for each in alike]


def _how_clear(segment: Segment) -> list[float]:
    return [*np.fmax([segment.proven, abs(segment.gap)], -1)]


class NotScored(InputError, KeyError):
    """A scorecard has no cell for this metric and segmentation."""

    __str__ = InputError.__str__  # KeyError would quote the message


@dataclass(frozen=True)
class Summary:
    """One metric and segmentation over several seeds.

    Attributes:
        value: The mean score.
        low: The lower end of its interval.
        high: The upper end of its interval.
        coverage: The mean share of rows that the scores speak for.
        noise_floor: What a fair model would have scored.
        sd: The standard deviation between seeds, which is NaN for one seed.
    """

    value: float
    low: float
    high: float
    coverage: float
    noise_floor: float
    sd: float


def summarise(cells: Sequence[Cell], tail: float = TAIL, independent: bool = True) -> Summary:
    """The mean over seeds, with one interval. A seed with no value only lowers the coverage."""
    coverage = float(np.mean([cell.coverage for cell in cells]))
    defined = [cell for cell in cells if not math.isnan(cell.value)]
    if not defined:
        return Summary(math.nan, math.nan, math.nan, coverage, math.nan, math.nan)
    values = np.array([cell.value for cell in defined])
    value = float(values.mean())
    metric = defined[0].definition
    shown: Callable[[float], float] = metric.shown if metric else float
    ends = interval([cell.evidence for cell in defined], shown(value), tail, independent)
    low, high = sorted(map(shown, ends))
    floor = float(np.mean([cell.noise_floor for cell in defined]))
    sd = float(values.std(ddof=1)) if len(values) > 1 and math.isfinite(value) else math.nan
    return Summary(value, min(low, value), max(high, value), coverage, floor, sd)
