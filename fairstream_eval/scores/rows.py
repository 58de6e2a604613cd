"""The rows of a trace that are scored: as counts, and one by one for each rate."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores import repeats
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import (
    Counts,
    Floats,
    Ints,
    Kinds,
    Sides,
    kinds_of_rows,
    share,
    tally_kinds,
)
from fairstream_eval.scores.metrics.rates import Rate
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segments import Segments
from fairstream_eval.traces.trace import Trace

_EXAMINED_STRETCHES = 128
_ROWS_AT_ONCE = 2**19


@dataclass(frozen=True, eq=False)
class RateRows:
    """Some of the rows that enter one rate, in order."""

    positions: Ints  # counted from the end of the warm-up
    groups: NDArray[Any]
    hits: NDArray[Any]  # whether the rate counts the row
    weights: Floats
    people: NDArray[Any] | None


class ScoredRows:
    """What all scores of one trace share. Rows are counted from the end of the warm-up."""

    def __init__(self, trace: Trace, sides: Sides) -> None:
        self.trace, self.sides = trace, sides
        self.length, self.n_groups = len(trace) - trace.warmup, len(sides.names)
        self.weights = None if trace.weights is None else trace.weights[trace.warmup :]
        self._kinds: dict[bool, Kinds] = {}
        self._tallies: dict[bool, Counts] = {}
        self._by_rate: dict[Rate, RateSample] = {}

    def kinds(self, needs_labels: bool) -> Kinds:
        key = needs_labels and self.trace.labelled is not None
        if key not in self._kinds:
            self._kinds[key] = kinds_of_rows(self.trace, self.sides, key)
        return self._kinds[key]

    def tally(self, needs_labels: bool) -> Counts:
        key = needs_labels and self.trace.labelled is not None
        if key not in self._tallies:
            self._tallies[key] = tally_kinds(self.kinds(key), self.n_groups, self.weights)
        return self._tallies[key]

    def of(self, rate: Rate) -> "RateSample":
        if rate not in self._by_rate:
            self._by_rate[rate] = RateSample(self, rate)
        return self._by_rate[rate]

    def segments(self, metric: Metric, starts: Ints, stops: Ints) -> Segments:
        """These stretches, whose rows are numbered as in the trace from here on."""
        totals = self.tally(metric.needs_labels).before(np.stack([starts, stops]))
        counts, trace = totals[..., 1, :] - totals[..., 0, :], self.trace
        first, after = starts + trace.warmup, stops + trace.warmup
        effective = self.deflated(metric, metric.events(counts))
        return Segments(first, after, counts, self.sides.names, trace.harmful, effective)

    def deflated(self, metric: Metric, events: NDArray[Any]) -> NDArray[Any]:
        """The events as so many independent rows of equal weight would give them."""
        worth = np.array([self.of(rate).worth for rate in metric.shares])
        return events if (worth == 1).all() else events * worth[..., None]

    def coverage(self, metric: Metric, parts: Segments) -> float:
        """The share of rows that these segments' values speak for, of those not left out."""
        covered = parts.scored_rows[~np.isnan(parts.values(metric))].sum()
        return min(float(covered / parts.lengths.sum() / self._weight_per_row), 1.0)

    @cached_property
    def by_side(self) -> NDArray[Any]:
        """Each side's rows, or their weight, with and without an answer."""
        sides = self.sides.of_rows(self.trace.groups[self.trace.warmup :])
        if self.weights is not None:
            return np.bincount(sides, self.weights, 256)[: self.n_groups]
        return np.array([np.count_nonzero(sides == side) for side in range(self.n_groups)])

    @cached_property
    def examined(self) -> Ints:
        """All rows, or stretches all along a long log, at uneven distances that no cycle shares."""
        if self.length <= constants.EXAMINED_ROWS:
            return np.arange(self.length)
        size = constants.EXAMINED_ROWS // _EXAMINED_STRETCHES
        stretches, room = np.arange(_EXAMINED_STRETCHES), self.length // _EXAMINED_STRETCHES
        starts = stretches * room + (stretches**2 * 2**0.5 % 1 * (room - size)).astype(int)
        return (starts[:, None] + np.arange(size)).ravel()

    @cached_property
    def people(self) -> tuple[NDArray[Any], NDArray[np.uint8]] | None:
        """Each row's person and each person's side, if there are ids."""
        if self.trace.ids is None:
            return None
        person: NDArray[Any] = self.trace.ids[self.trace.warmup :]
        sides = self.sides.of_rows(self.trace.groups[self.trace.warmup :])
        side_of = np.zeros(person.max() + 1, np.uint8)
        side_of[person] = sides
        if (side_of[person] != sides).any():  # a person who changes sides counts once on each
            pairs, person = np.unique(person * np.int64(256) + sides, return_inverse=True)
            side_of = pairs.astype(np.uint8)
        return person, side_of

    @cached_property
    def mean_weight(self) -> float:
        return 1.0 if self.weights is None else float(self.weights.mean())

    @cached_property
    def may_repeat(self) -> bool:
        return repeats.may_repeat(self.kinds(False))

    @cached_property
    def _weight_per_row(self) -> float:
        total = self.length if self.weights is None else float(self.weights.sum())
        if left_out := [group for group, side in enumerate(self.sides.of_group) if side < 0]:
            gone = np.isin(self.trace.groups[self.trace.warmup :], left_out)
            total -= float(gone.sum() if self.weights is None else self.weights[gone].sum())
        return total / self.length or 1.0


class RateSample:
    """The rows that enter one rate, and how much evidence each of them is."""

    def __init__(self, rows: ScoredRows, rate: Rate) -> None:
        self._rows, self._rate = rows, rate

    def in_chunks(self) -> Iterator[RateRows]:
        """All of them, in parts that bound the memory."""
        for start in range(0, self._rows.length, _ROWS_AT_ONCE):
            some = self.take(np.arange(start, min(start + _ROWS_AT_ONCE, self._rows.length)))
            if len(some.groups):
                yield some

    def take(self, positions: Ints) -> RateRows:
        """Those at these positions."""
        rows = self._rows
        kinds = rows.kinds(self._rate.needs_labels)[positions]
        # As bits, one for each kind of row.
        part, whole = (sum(1 << kind for kind in of) for of in (self._rate.part, self._rate.whole))
        inside = np.flatnonzero((kinds >= 0) & ((whole >> (kinds & 3)) & 1).astype(bool))
        positions, kinds = positions[inside], kinds[inside]
        weights = np.ones(len(kinds)) if rows.weights is None else rows.weights[positions]
        people = None if rows.people is None else rows.people[0][positions]
        return RateRows(positions, kinds >> 2, (part >> (kinds & 3)) & 1, weights, people)

    @cached_property
    def examined(self) -> RateRows:
        return self.take(self._rows.examined)

    @property
    def has_repeats(self) -> bool:
        return bool(len(self._in_runs[0] if self._rows.trace.ids is None else self._people[0]))

    @property
    def is_plain(self) -> bool:
        """Whether every row is one independent piece of evidence."""
        return self._rows.weights is None and not self.has_repeats

    def unit_edges(self, some: RateRows) -> Ints:
        """Where the rows can be split without splitting a person's consecutive repeats."""
        if some.people is None and self._in_runs[1] > constants.MANY_COPIES:
            return repeats.run_edges(some.groups)
        return np.arange(len(some.groups) + 1)

    def shared_weights(self, some: RateRows) -> Floats:
        """Each row's weight, plus that of the same person's other rows as far as they are alike."""
        if not self.has_repeats:
            return some.weights
        if some.people is None:
            starts, sizes = (edges := repeats.run_edges(some.groups))[:-1], np.diff(edges)
            totals = np.add.reduceat(some.weights, starts)
            correlations = self._in_runs[0][repeats.class_of(some.groups[starts], sizes)]
            person = np.repeat(np.arange(len(starts)), sizes)
        else:
            person, (totals, correlations) = some.people, self._people
        return some.weights + correlations[person] * (totals[person] - some.weights)

    @cached_property
    def worth(self) -> Floats:
        """For each group, the independent rows that one unit of weight is worth (Kish)."""
        n_groups = self._rows.n_groups
        if self.is_plain or not (some := self.examined).weights.any():
            return np.ones(n_groups)
        squares = np.bincount(some.groups, some.weights * self.shared_weights(some), n_groups)
        worth = share(np.bincount(some.groups, some.weights, n_groups), squares)
        return np.nan_to_num(worth, nan=float(share(some.weights.sum(), squares.sum())))

    @cached_property
    def _in_runs(self) -> tuple[Floats, float]:
        if not (self._rows.may_repeat and len((some := self.examined).groups)):
            return repeats.INDEPENDENT, 0.0
        return repeats.correlation_in_runs(some.groups, some.hits, self._rows.n_groups)

    @cached_property
    def _people(self) -> tuple[Floats, Floats]:
        """The weight of each person's rows, and their correlation; or nothing, if none repeat."""
        assert self._rows.people
        sides = self._rows.people[1]
        sizes, hits, weights = totals = np.zeros((3, len(sides)))
        for some in self.in_chunks():
            assert some.people is not None
            added: list[Any] = [1.0, some.hits * 1.0, some.weights]
            for total, values in zip(totals, added, strict=True):
                np.add.at(total, some.people, values)
        if sizes.max() < 2:
            return repeats.INDEPENDENT, repeats.INDEPENDENT
        return weights.copy(), repeats.correlation_in_people(sides, sizes, hits)
