"""The rows of a trace that are scored, and how much evidence each of them is.

Rows with uneven weights, and the rows of one person, are worth fewer independent rows (Kish).
Without ids, a run of one group's rows counts as a person if such runs are clearly alike. Runs that
cannot be people come from a sort, which spoils the stretches but leaves the whole log as it was.

Running totals are (part, whole) x rate x group x position. If the rows are not plain, a third layer
sums their squared weights, from which `as_events` gets the independent rows that they are worth.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import (
    Counts,
    Floats,
    Ints,
    Kinds,
    Sides,
    Tally,
    kinds_of_rows,
    share,
    share_or_zero,
    tally_kinds,
)
from fairstream_eval.scores.metrics.fairness import Metric, Rate
from fairstream_eval.scores.search import nearest, union
from fairstream_eval.scores.segments import Segments
from fairstream_eval.traces.trace import NO_GROUP, Trace

# A longer log is examined for repeats and hidden gaps on this many rows, in this many stretches.
_EXAMINED_ROWS, _EXAMINED_STRETCHES = 2**18, 128
_REPEATS_Z = 3  # standard errors by which runs must be alike to count as people
_PERSON_ROWS = 128  # a longer run is taken for several people
_PERSON_LIKENESS = 0.25  # the least share of changes that long runs of people lack
_SIZE_CLASSES = 32
REACH = 250  # the most rows by which a cut is moved so that it falls between two dates
_SAMPLED_ROWS = 2**19  # beyond which the likeness of a person's rows is taken from a sample
_TABLE_CELLS = 2**18  # the most positions times groups in a table of running totals


def as_events(totals: NDArray[Any]) -> NDArray[Any]:
    """From differences of running totals to the events of independent rows."""
    if len(totals) == 2:
        return totals
    accepted, rows, squares = totals
    # Differences of large sums leave rounding errors where there are no rows.
    worth = np.where(rows > 1e-7, rows / np.maximum(squares, 1e-300), 0) * (squares > 0)
    return np.stack([np.clip(accepted, 0, np.maximum(rows, 0)), rows]) * worth


@dataclass(frozen=True, eq=False)
class RateRows:
    """Some of the rows that enter one rate, in order."""

    positions: Ints
    groups: NDArray[Any]
    hits: NDArray[Any]  # whether the rate counts the row
    weights: Floats
    people: NDArray[Any] | None


class ScoredRows:
    """What all scores of one trace share. Positions are counted from the end of the warm-up.

    With `by_strata`, the rows stand one stratum after another, each in order of time.
    """

    def __init__(self, trace: Trace, sides: Sides, by_strata: bool = False) -> None:
        self.trace, self.sides = trace, sides
        self.length, self.n_groups = len(trace) - trace.warmup, len(sides.names)
        self.order: Ints | None = None  # each row's position in time, if the strata have moved it
        self.strata = np.array([0, self.length])  # the edges, which no segment may cross
        if by_strata and trace.strata:
            codes = trace.strata.codes[trace.warmup :]
            self.order = np.argsort(codes, kind="stable")
            self.strata = _run_edges(codes[self.order])
        self.weights = None if trace.weights is None else self.column(trace.weights)
        self.mean_weight = 1.0 if self.weights is None else float(self.weights.mean())
        self.times = None if trace.times is None else self.column(trace.times)
        self._kinds: dict[bool, Kinds] = {}
        self._tallies: dict[bool, Counts] = {}
        self._at_times: dict[bytes, Ints] = {}
        # A RateSample is not kept, as a circle of references would hold a large log's memory.
        self.rate_tallies: dict[Rate, Counts] = {}
        self.rate_tables: dict[Rate, tuple[Ints, Floats]] = {}

    def comparisons(self, by_strata: bool) -> list["ScoredRows"]:
        """These rows for each group beside the reference, or else for all groups at once."""
        if not (self.sides.pairs() or (by_strata and self.trace.strata)):
            return [self]
        return [
            ScoredRows(self.trace, one, by_strata) for one in self.sides.pairs() or [self.sides]
        ]

    def column(self, values: NDArray[Any]) -> NDArray[Any]:
        """One of the trace's columns, in the order of these rows."""
        scored = values[self.trace.warmup :]
        return scored if self.order is None else scored[self.order]

    def kinds(self, needs_labels: bool) -> Kinds:
        """As `kinds_of_rows` gives them."""
        key = needs_labels and self.trace.labelled is not None
        if key not in self._kinds:
            kinds = kinds_of_rows(self.trace, self.sides, key)
            self._kinds[key] = kinds if self.order is None else kinds[self.order]
        return self._kinds[key]

    def tally(self, needs_labels: bool) -> Counts:
        """Running counts, or weights, as side x label x prediction."""
        key = needs_labels and self.trace.labelled is not None
        if key not in self._tallies:
            self._tallies[key] = tally_kinds(self.kinds(key), self.n_groups, self.weights)
        return self._tallies[key]

    def of(self, rate: Rate) -> "RateSample":
        """The rows that enter this rate."""
        if rate not in self.rate_tallies:
            tally = self.tally(rate.needs_labels)
            tally = tally.regrouped(rate.events) if isinstance(tally, Tally) else tally
            self.rate_tallies[rate] = tally
        return RateSample(self, rate)

    def before(self, metric: Metric, rows: Ints) -> NDArray[Any]:
        """The metric's running totals in front of these positions."""
        rows = rows if self.runs is None else self.allowed_cuts(rows, REACH)
        return np.stack([self.of(rate).before(rows) for rate in metric.shares], axis=1)

    def segments(self, metric: Metric, starts: Ints, stops: Ints) -> Segments:
        """These stretches, whose rows are numbered as in the trace from here on."""
        ends, trace, effective = np.stack([starts, stops], axis=1), self.trace, None
        counts = np.diff(self.tally(metric.needs_labels).before(ends))[..., 0]
        if not self.is_plain:
            effective = metric.events(counts) * [self.of(one).worth(ends) for one in metric.shares]
        rows, labels = None, []
        if trace.strata and self.order is not None:
            rows, starts, stops = stops - starts, self.order[starts], self.order[stops - 1] + 1
            labels = [trace.strata.levels[k] for k in trace.strata.codes[starts + trace.warmup]]
        spans, names = (starts + trace.warmup, stops + trace.warmup), self.sides.names
        return Segments(*spans, counts, names, trace.harmful, effective, labels, rows)

    def whole(self, metric: Metric) -> Segments:
        """All rows as one segment, or as one for each stratum."""
        return (self._unsorted or self).segments(metric, self.strata[:-1], self.strata[1:])

    def in_each_stratum(self, starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
        """The positions of each stratum's rows within each of these stretches of time."""
        if self.order is None:
            return starts, stops
        starts, stops = self.at_times(starts), self.at_times(stops)
        return starts[stops > starts], stops[stops > starts]

    def at_times(self, times: Ints) -> Ints:
        """For each stratum, the position that it has reached at each of these rows of the trace."""
        if (key := times.tobytes()) not in self._at_times:
            offsets = np.arange(len(self.strata) - 1)[:, None] * self.length
            self._at_times[key] = self._keys.searchsorted(offsets + times)
        return self._at_times[key]

    @cached_property
    def _keys(self) -> Ints:
        """Each row's stratum and position in time, as one ascending number."""
        assert self.order is not None
        keys = (np.arange(len(self.strata) - 1) * self.length).repeat(np.diff(self.strata))
        return np.add(keys, self.order, out=keys)

    def allowed_cuts(self, rows: Ints, reach: float = math.inf) -> Ints:
        """Move each position out of any run that may be a person, and to a change of time in reach.

        The order within a run or a time may be that of a sort, which would show or hide a gap.
        """
        if self.runs is not None:
            rows, reach = nearest(self.runs, rows), 4 * reach
        if self.time_edges is None:
            return rows
        moved = nearest(self.time_edges, rows)
        return np.where(abs(moved - rows) <= reach, moved, rows)

    def coverage(self, metric: Metric, parts: Segments) -> tuple[float, dict[str, float]]:
        """The share of rows that these segments' values speak for, in all and on each side.

        Groups that were left out on purpose do not lower it. Rows without a group do.
        """
        defined = ~np.isnan(parts.values(metric))
        present = defined & (parts.events(metric)[1] > 0).all(axis=0)
        # Windows may overlap, and `worst` is a part of the rows, so both are scaled to the whole.
        counts = parts.counts.sum(axis=(1, 2)) * self.length / max(parts.lengths.sum(), 1)
        sizes, grouped = self._sizes
        covered = float(share_or_zero(counts[:, defined].sum(), sizes.sum())) * grouped
        compared = share_or_zero((counts * present).sum(axis=-1), sizes).tolist()
        return min(covered, 1.0), dict(zip(self.sides.names, compared, strict=True))

    @property
    def is_plain(self) -> bool:
        """Whether every row is one independent piece of evidence."""
        return self.weights is None and self.people is None

    @property
    def examined(self) -> Ints:
        """All rows, or stretches all along a long log, at uneven distances that no cycle shares."""
        if self.length <= _EXAMINED_ROWS:
            return np.arange(self.length)
        size, room = _EXAMINED_ROWS // _EXAMINED_STRETCHES, self.length // _EXAMINED_STRETCHES
        stretches = np.arange(_EXAMINED_STRETCHES)
        starts = stretches * room + (stretches**2 * 2**0.5 % 1 * (room - size)).astype(int)
        return (starts[:, None] + np.arange(size)).ravel()

    @cached_property
    def runs(self) -> Ints | None:
        """The edges of the runs of one group's rows, if those are more alike than chance allows."""
        if not max(self._likeness[:2]) > _REPEATS_Z:
            return None
        sides = self.sides.of_rows(self.column(self.trace.groups))
        return union(self.strata, _likely_people(sides, self.kinds(False) & 1))

    @cached_property
    def _unsorted(self) -> "ScoredRows | None":
        """These rows without their runs, if those come from a sort.

        Most rows then lie in long runs of one decision, or in long runs of one group that are only
        faintly alike. Runs that are too few to tell are taken for a sort too.
        """
        if self.runs is None:
            return None
        by_runs, _, likeness = self._likeness
        kinds = self.kinds(False)[self.examined] | (2 if likeness > _PERSON_LIKENESS else 3)
        sizes = np.diff(_run_edges(kinds))  # whatever the label, or the prediction as well
        if 2 * sizes[sizes > _PERSON_ROWS].sum() < len(kinds) and by_runs > _REPEATS_Z:
            return None
        rows = ScoredRows(self.trace, self.sides, self.order is not None)
        rows.runs, rows._kinds, rows._tallies = None, self._kinds, self._tallies
        return rows

    @cached_property
    def people(self) -> NDArray[Any] | None:
        """A code for each row's person, or None if no one has several rows."""
        if self.trace.ids is not None:
            return self.column(self.trace.ids) if self._rows_of_each.max() > 1 else None
        runs = self.runs
        return None if runs is None else np.arange(len(runs) - 1).repeat(np.diff(runs))

    @cached_property
    def sampled(self) -> tuple[Ints, NDArray[Any] | None, Floats]:
        """The rows that show how alike a person's rows are, their people, and what each stands for.

        Of very many people a sample is enough, beside the few who have far more rows than most.
        """
        if self.people is None or self.weights is not None or self.length < _SAMPLED_ROWS:
            return np.arange(self.length), self.people, np.ones(self.length)
        sizes = np.bincount(self.people) if self.trace.ids is None else self._rows_of_each
        count = int(np.count_nonzero(sizes))
        heavy = sizes > 8 * self.length / count
        every = min(self.length // _SAMPLED_ROWS, count // 2**13) + 1
        lots = np.random.RandomState(0).randint(every, size=len(sizes), dtype=np.int16)
        kept = heavy | (lots == 0)
        positions = np.flatnonzero(kept[self.people])
        person = self.people[positions]
        return positions, kept.cumsum(dtype=np.int32)[person], np.where(heavy[person], 1.0, every)

    @cached_property
    def _rows_of_each(self) -> Ints:
        assert self.trace.ids is not None
        return np.bincount(self.trace.ids[self.trace.warmup :])

    @cached_property
    def time_edges(self) -> Ints | None:
        """Where the time changes, if most rows share theirs with a neighbour."""
        if self.times is None:
            return None
        changes = self.times[1:] != self.times[:-1]
        if 2 * np.count_nonzero(changes) > self.length:
            return None
        return union(self.strata, np.flatnonzero(changes) + 1)

    @cached_property
    def _sizes(self) -> tuple[NDArray[Any], float]:
        """Each side's rows with or without an answer, and the share of rows that have a group."""
        groups = self.trace.groups[self.trace.warmup :]
        if self.trace.weights is not None:
            sizes = np.bincount(groups, self.trace.weights[self.trace.warmup :], NO_GROUP + 1)
        else:
            codes = (*range(len(self.sides.of_group)), NO_GROUP)
            sizes = np.array([np.count_nonzero(groups == code) for code in codes])
        grouped = float(1 - sizes[-1] / sizes.sum())
        return self.sides.merge(sizes[: len(self.sides.of_group)]), grouped

    @cached_property
    def _likeness(self) -> list[float]:
        """How many fewer changes of prediction a group's runs hold: two z scores, and a share.

        A run is set against its group's next and last one, so a gap or a drift is no likeness.
        """
        kinds = self.kinds(False)[self.examined]
        groups, hits = np.divmod(kinds[kinds >= 0], 4)
        # A quick first look asks whether neighbouring rows are alike more often than distant ones.
        lag = min(257, len(kinds) // 2) or 1
        near, far = (np.sum(np.roll(kinds, step) == kinds) for step in (1, lag))
        if near - far <= math.sqrt(near + far) or not len(groups):
            return [0, 0, 0]
        edges, hits = _likely_people(groups, hits & 1), hits & 1
        order = np.argsort(groups[edges[:-1]], kind="stable")
        starts, stops = edges[:-1][order], edges[1:][order]
        totals, changes = np.append(0, hits.cumsum()), np.append(0, (np.diff(hits) != 0).cumsum())
        sizes, accepted = stops - starts, totals[stops] - totals[starts]
        expected = (sizes - 1) * _chance_of_differing(groups[starts], sizes, accepted)
        lacking = expected - (changes[stops - 1] - changes[starts])
        # The first score needs many runs. The second, on the count of changes, also sees a few.
        errors = np.sqrt([np.square(lacking).sum(), 4 * expected.sum()])
        return [*share_or_zero(lacking.sum(), np.append(errors, expected.sum()))]


class RateSample:
    """The rows that enter one rate, and how much evidence each of them is."""

    def __init__(self, rows: ScoredRows, rate: Rate) -> None:
        self._rows, self._rate, self._unit = rows, rate, rows.mean_weight
        self._tally = rows.rate_tallies[rate]

    def take(self, positions: Ints) -> RateRows:
        """Those of the rows at these positions that enter the rate."""
        rows = self._rows
        kinds = rows.kinds(self._rate.needs_labels)[positions]
        # As bits, one for each kind of row.
        part, whole = (sum(1 << kind for kind in of) for of in (self._rate.part, self._rate.whole))
        inside = np.flatnonzero((kinds >= 0) & ((whole >> (kinds & 3)) & 1).astype(bool))
        positions, kinds = positions[inside], kinds[inside]
        weights = np.ones(len(kinds)) if rows.weights is None else rows.weights[positions]
        people = None if rows.people is None else rows.people[positions]
        return RateRows(positions, kinds >> 2, (part >> (kinds & 3)) & 1, weights, people)

    def shared_weights(self, some: RateRows) -> Floats:
        """Each row's weight, plus that of the same person's other rows as far as they are alike.

        That likeness is estimated by side and by size, since a long run is likely several people.
        """
        if (person := some.people) is None or not len(person):
            return some.weights
        sides = np.zeros(person.max() + 1, np.uint8)
        sides[person] = some.groups
        if (sides[person] != some.groups).any():  # a person who changes sides counts once on each
            pairs, person = np.unique(person * np.int64(256) + some.groups, return_inverse=True)
            sides = pairs.astype(np.uint8)
        sizes, hits = np.bincount(person), np.bincount(person, some.hits)
        classes = sides * np.int32(_SIZE_CLASSES) + np.frexp(sizes)[1]
        order = np.flatnonzero(sizes)[np.argsort(sides[sizes > 0], kind="stable")]
        sizes, hits = sizes[order], hits[order]
        differing = _chance_of_differing(sides[order], sizes, hits)
        within = np.bincount(classes[order], 2 * hits * (sizes - hits))
        between = np.bincount(classes[order], sizes * (sizes - 1.0) * differing)
        correlations = np.nan_to_num(1 - share(within, between), nan=1).clip(0, 1)[classes[person]]
        others = np.bincount(person, some.weights)[person] - some.weights
        return some.weights + correlations * others

    def before(self, rows: Ints) -> NDArray[Any]:
        """The running totals in front of these positions."""
        if self._rows.is_plain:
            return self._counts(rows)
        if self._rate not in self._rows.rate_tables:
            self._rows.rate_tables[self._rate] = self._table()
        edges, table = self._rows.rate_tables[self._rate]
        return table.take(edges.searchsorted(rows), axis=-1)

    def worth(self, ends: Ints) -> Floats:
        """The independent rows that a unit of weight is worth, between each start and its stop."""
        _, rows, squares = np.diff(self.before(np.vstack([ends, [0, self._rows.length]])))[..., 0]
        worth = np.where((rows > 1e-7) & (squares > 0), share(rows, squares), np.nan)
        # A stretch that falls between two positions of the table is taken to be like the whole.
        worth = np.where(np.isnan(worth), np.nan_to_num(worth[:, -1:], nan=1), worth)
        return worth[:, :-1] / self._unit

    def _counts(self, rows: Ints) -> NDArray[Any]:
        counts = self._tally.before(rows)
        return counts if isinstance(self._tally, Tally) else self._rate.events(counts)

    def _table(self) -> tuple[Ints, Floats]:
        """Positions that are a few rows apart, and the running totals in front of each."""
        rows, (positions, people, factors) = self._rows, self._rows.sampled
        step = max(min(rows.length // 2**14, 32), rows.length * rows.n_groups // _TABLE_CELLS, 1)
        edges, some = union(np.arange(0, rows.length, step), rows.strata), self.take(positions)
        kept = positions.searchsorted(some.positions)
        shared = self.shared_weights(replace(some, people=None if people is None else people[kept]))
        excess = factors[kept] * some.weights / self._unit * (shared / self._unit - 1)
        cells = some.groups * np.int64(len(edges)) + edges.searchsorted(some.positions, "right")
        sums = np.bincount(cells, excess, rows.n_groups * len(edges)).reshape(-1, len(edges))
        accepted, whole = self._counts(edges) / self._unit
        return edges, np.stack([accepted, whole, whole + sums.cumsum(axis=-1)])


def _run_edges(codes: NDArray[Any]) -> Ints:
    """Where each run of equal codes starts, and where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1], [True]]))


def _likely_people(groups: NDArray[Any], hits: NDArray[Any]) -> Ints:
    """The edges of the runs of one group. One with many changes is no person, and is split up."""
    edges, cuts = _run_edges(groups), np.arange(0, len(groups), 64)
    changes = np.add.reduceat(np.append(hits[1:] != hits[:-1], False), edges[:-1], dtype=np.int32)
    crowded = (changes > 8) & (np.diff(edges) > 64)
    return union(edges, cuts[crowded[edges.searchsorted(cuts, "right") - 1]])


def _chance_of_differing(groups: NDArray[Any], sizes: NDArray[Any], hits: NDArray[Any]) -> Floats:
    """The chance that a row of each person differs from one of the group's last or next person."""
    rates, together = hits / sizes, groups[1:] == groups[:-1]
    between = (rates[1:] + rates[:-1] - 2 * rates[1:] * rates[:-1]) * together
    chances, neighbours = np.zeros((2, len(sizes)))
    for side in (slice(1, None), slice(None, -1)):
        chances[side] += between
        neighbours[side] += together
    return chances / np.maximum(neighbours, 1)
