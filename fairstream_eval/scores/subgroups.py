"""The search for who is harmed, and when.

A candidate has up to three conditions on the named columns, and a stretch of time. Each candidate
is given a share of the error rate beforehand, and simple ones get more, so a finding holds however
it was found. A coarse scan of all sets of columns gives starting points, from which the search
changes one condition, or the stretch, at a time for as long as the evidence grows.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scores.likelihood import Pairing, compare, surprise
from fairstream_eval.scores.metrics.counts import Floats, Ints, share, share_or_zero, weighted_mean
from fairstream_eval.scores.metrics.fairness import Metric, Rate
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.traces.trace import Factor

MAX_COLUMNS, MAX_VALUES, MAX_FINDINGS = 32, 10_000, 5
_MAX_CONDITIONS = 3
_MAX_COUNTS = 1_000  # Strata times groups, each of which has a count in every candidate.
_RANGES, _BLOCKS = 24, 32  # The finest cuts of a column of numbers, and of time.
_LEAST_ROWS, _LEAST_SHARE = 30, 0.005  # A value with fewer rows is rare.
_STARTS = 3
_SCANNED_COUNTS = 20_000  # A set of columns with a larger table is reached from its subsets.
_SCANNED_ROWS = 10  # Of each group. Fewer make a gap too noisy to start from.
_LEVELS = np.arange(1_000) / 1_000  # The lower bounds that are tried.
Mask = NDArray[np.bool_]
Span = tuple[int, int]  # A run of bins: the first, and the one after the last.
Candidate = tuple[int, ...]  # A condition for time and then for each column, where 0 is none.


@dataclass(frozen=True)
class Subgroup:
    """People, and a stretch of time, for whom a gap is proven to be beyond the limit.

    Attributes:
        metric: The metric's name.
        rate: The rate that differs, such as "positive rate".
        where: Each condition's column and value. A range of numbers is text, such as "30 to 44".
            A missing value is None.
        start: The stretch's first row, counted from 0.
        stop: The row after its last.
        rates: The plain rates there of the higher group and then the lower one.
        sizes: The rows behind each of the two rates.
        gap: The difference of the two rates. Under `within`, its average size in the strata.
        low: A lower bound on the gap that allows for the whole search.
        mask: Which of the trace's rows meet the conditions, at any time.
    """

    metric: str
    rate: str
    where: dict[str, Any]
    start: int
    stop: int
    rates: dict[str, float]
    sizes: dict[str, int]
    gap: float
    low: float
    mask: Mask = field(repr=False, compare=False)

    @property
    def higher(self) -> str:
        """The group with the higher rate."""
        return next(iter(self.rates))

    @property
    def lower(self) -> str:
        """The group with the lower rate."""
        return next(reversed(self.rates))

    @property
    def conditions(self) -> str:
        """The conditions in words, such as "region is east and age is 30 to 44"."""
        values = {name: "missing" if one is None else one for name, one in self.where.items()}
        return " and ".join(f"{name} is {value}" for name, value in values.items())


def find_subgroups(
    rows: ScoredRows, metric: Metric, limit: float, tail: float = 0.05
) -> tuple[Subgroup, ...]:
    """Search the trace's subgroup columns.

    A finding is proven to be beyond both the limit and the overall gap. A later one is either
    proven without the rows of the earlier ones, or proven to be worse than the one around it.

    Args:
        rows: The scored rows.
        metric: A gap metric.
        limit: The largest gap that is fair.
        tail: The chance that any finding's `low` is too high.

    Returns:
        At most five findings: those with the fewest conditions first, and then the gravest.

    Raises:
        InputError: If there are too many columns, values or strata.
    """
    if not (columns := _columns(rows)) or rows.n_groups < 2:
        return ()
    searches = (_Search(rows, columns, rate, tail / len(metric.shares)) for rate in metric.shares)
    found = [finding for search in searches for finding in search.findings(metric.name, limit)]
    gravest = sorted(found, key=lambda finding: -finding.low)[:MAX_FINDINGS]
    return tuple(sorted(gravest, key=lambda finding: len(finding.where)))


def gaps_within(rows: ScoredRows, metric: Metric) -> dict[str, float]:
    """For each subgroup column, the size of the gap within its values, averaged by rows.

    This is the `full` score with the column's values, in the search's ranges, as further strata.
    """
    kinds, reference, gaps = rows.kinds(metric.needs_labels), _reference(rows), {}
    scored, (strata, n_strata) = kinds >= 0, _strata(rows)
    weights = None if rows.weights is None else rows.weights[scored]
    groups = range(rows.n_groups)
    pairs = [groups] if reference is None else [[k, reference] for k in groups if k != reference]
    for column in _columns(rows):
        shape = (rows.n_groups * 4, n_strata, column.members.shape[1])
        cells = np.ravel_multi_index(
            [of[scored] for of in (kinds, strata, rows.column(column.bins))], shape
        )
        counts = np.bincount(cells, weights, math.prod(shape)).reshape(rows.n_groups, 2, 2, -1)
        means = [weighted_mean(metric.plain(counts[k]), counts[k].sum((0, 1, 2))) for k in pairs]
        gaps[column.name] = float(np.fmax.reduce(means, initial=np.nan))
    return gaps


class _Column:
    """A column in bins, and the conditions on it. Each is a run of bins, and the first is all.

    Attributes:
        values: What each condition is called.
        members: Whether each condition holds each bin.
        scanned: The conditions that the scan tries.
        coarse: For each bin, one of the fewest wider bins that tell those apart.
        spread: Whether each scanned condition holds each wider bin.
    """

    def __init__(
        self, name: str, bins: NDArray[Any], spans: dict[Span, Any], scanned: set[Span]
    ) -> None:
        self.name, self.bins = name, bins
        self.values: list[Any] = [None, *spans.values()]
        every = np.arange(max(stop for _, stop in spans))
        starts, stops = np.array([(0, len(every)), *spans]).T[..., None]
        self.members: Mask = (starts <= every) & (every < stops)
        self.scanned = np.flatnonzero([span in scanned for span in spans]) + 1
        spread, coarse = np.unique(self.members[self.scanned], axis=1, return_inverse=True)
        self.spread, self.coarse = spread.astype(np.float32), coarse.ravel().astype(np.int32)


def _column(factor: Factor) -> _Column:
    sizes = np.bincount(factor.codes[factor.codes >= 0], minlength=len(factor.levels))
    bins, spans = (_ranges if factor.ordered and sizes.any() else _categories)(factor, sizes)
    n_bins = int(bins.max(initial=-1)) + 1
    # The scan tries each value. Of many numbers it tries quarters and halves.
    has_many = factor.ordered and n_bins > 4
    scanned = {(k, k + 1) for k in range(n_bins) if not has_many or len(sizes) <= _RANGES}
    if has_many:
        quarters = [(0, 1), (1, 2), (2, 3), (3, 4), (0, 2), (2, 4)]
        scanned |= {(first * n_bins // 4, after * n_bins // 4) for first, after in quarters}
    missing = {(n_bins, n_bins + 1): None} if sizes.sum() < len(factor.codes) else {}
    bins = np.append(bins, n_bins).astype(np.uint8)[factor.codes]
    return _Column(factor.name, bins, spans | missing, scanned | set(missing))


def _time(rows: ScoredRows) -> _Column:
    """Time as one more column, whose conditions are called by their first row and their stop."""
    edges = np.arange(_BLOCKS + 1) * rows.length // _BLOCKS
    if (times := rows.times) is not None:  # Rows of one time have no order, so they stay together.
        edges[:-1] = times.searchsorted(times[edges[:-1]])
    bins = np.arange(_BLOCKS, dtype=np.uint8).repeat(np.diff(edges))
    ends = (edges + rows.trace.warmup).tolist()
    spans = {(a, b): (ends[a], ends[b]) for a, b in combinations(range(_BLOCKS + 1), 2)}
    # The scan takes a sixteenth, an eighth and so on of the time, and overlaps these by half.
    scanned = {(a, a + n) for n in (2, 4, 8, 16, 32) for a in range(0, _BLOCKS, max(n // 2, 2))}
    time = _Column("time", bins, spans, scanned)
    time.values[0] = spans[0, _BLOCKS]
    return time


def _ranges(factor: Factor, sizes: Ints) -> tuple[Ints, dict[Span, Any]]:
    """Each number's bin, of about equal rows, and every run of bins with its name."""
    quantiles = (sizes.cumsum() - sizes / 2) * _RANGES // sizes.sum()
    ranks = quantiles if len(sizes) > _RANGES else np.arange(len(sizes))
    _, firsts, bins = np.unique(ranks, return_index=True, return_inverse=True)
    levels, lasts = factor.levels, np.append(firsts[1:], len(sizes)) - 1
    lows = [_shortest(levels, k, k - 1) for k in firsts.tolist()]
    highs = [_shortest(levels, k, k + 1) for k in lasts.tolist()]
    spans = {}
    for first, after in combinations(range(len(firsts) + 1), 2):
        low, high, is_one = lows[first], highs[after - 1], firsts[first] == lasts[after - 1]
        name = f"{low} to {high}" if after < len(firsts) else f"at least {low}"
        name = name if first else f"at most {high}"
        spans[first, after] = levels[firsts[first]] if is_one else name
    return bins, spans


def _shortest(levels: Any, last: int, beyond: int) -> str:
    """A range's bound, rounded as far as it can be while the level `beyond` it stays outside."""
    if not isinstance(bound := levels[last], int | float):  # Dates are not rounded.
        return str(bound)
    outside = levels[beyond] if 0 <= beyond < len(levels) else math.nan
    rounded = (float(f"{bound:.{digits}g}") for digits in range(3, 17))
    fits = (one for one in rounded if min(bound, outside) < one < max(bound, outside))
    return repr(next(fits, float(bound))).removesuffix(".0")


def _categories(factor: Factor, sizes: Ints) -> tuple[Ints, dict[Span, Any]]:
    """A bin for each common value, and one for all the rare ones, if there are several."""
    common = sizes >= max(_LEAST_ROWS, _LEAST_SHARE * sizes.sum())
    common |= (~common).sum() == 1
    if 2 * sizes[~common].sum() > len(factor.codes):
        raise InputError(
            f"most rows have a rare value in the subgroup column {factor.name!r}. Leave it out,"
            " join its values into broader ones, or give numbers or dates such as 2024-01-31."
        )
    names = [*compress(factor.levels, common), *["a rare value"] * (not common.all())]
    bins = np.where(common, common.cumsum() - 1, common.sum())
    return bins, {(k, k + 1): name for k, name in enumerate(names)}


def _columns(rows: ScoredRows) -> list[_Column]:
    factors = rows.trace.subgroup_columns
    if len(factors) > MAX_COLUMNS:
        raise InputError(f"subgroups takes at most {MAX_COLUMNS} columns, not {len(factors):,}.")
    for factor in factors:
        if not factor.ordered and len(factor.levels) > MAX_VALUES:
            raise InputError(
                f"the subgroup column {factor.name!r} has over {MAX_VALUES:,} different values."
                " Leave it out, or join its values into broader ones."
            )
    if factors and _strata(rows)[1] * rows.n_groups > _MAX_COUNTS:
        raise InputError(
            f"subgroups takes at most {_MAX_COUNTS:,} strata times groups. Use broader strata."
        )
    return list(map(_column, factors))


def _strata(rows: ScoredRows) -> tuple[NDArray[Any], int]:
    if (strata := rows.trace.strata) is None:
        return np.zeros(rows.length, np.int8), 1
    return rows.column(strata.codes), len(strata.levels)


def _reference(rows: ScoredRows) -> int | None:
    names, reference = rows.sides.names, rows.trace.reference
    return names.index(reference) if reference in names else None


def _with(found: Candidate, column: int, condition: int) -> Candidate:
    return (*found[:column], condition, *found[column + 1 :])


def _gap(way: Pairing) -> float:
    return float(way.rates[0, 0] - way.rates[1, 0])


class _Search:
    """The search among the rows that enter one rate."""

    def __init__(self, rows: ScoredRows, columns: list[_Column], rate: Rate, tail: float) -> None:
        self._rows, self._rate, self._columns = rows, rate, [_time(rows), *columns]
        self._some = some = rows.of(rate).take(np.arange(rows.length))
        self._shared = rows.of(rate).shared_weights(some)
        # Every column's bins end at the trace's last row, but those of time skip the warm-up.
        self._bins = [column.bins[some.positions - rows.length] for column in self._columns]
        strata, self._n_strata = _strata(rows)
        self._strata = strata[some.positions].astype(int)
        self._cells = (self._strata * rows.n_groups + some.groups) * 2 + some.hits
        # The error rate is shared equally at each step: between all of the time and a stretch,
        # among the numbers of conditions, the sets of columns, and each column's conditions.
        sets = [max(math.comb(len(columns), size), 1) for size in range(_MAX_CONDITIONS + 1)]
        self._prices = np.append(np.log(sets) + math.log(2 * len(sets) / tail), np.inf)

    def findings(self, metric: str, limit: float) -> Iterator[Subgroup]:
        """Those that are proven, as `find_subgroups` describes."""
        everyone, seen = self._some.weights > 0, set[Candidate]()
        overall = self._prove((0,) * len(self._columns), everyone)[0]
        # Each task has the rows to start from, the rows that count, and the gap to exceed.
        tasks = deque([(everyone, everyone, max(_gap(overall), limit))])
        while tasks and sum(any(one[1:]) for one in seen) < MAX_FINDINGS:
            inside, counted, level = tasks.popleft()
            climbs = (self._climb(start, counted, level) for start in self._scan(inside, level))
            _, best = max(climbs, default=(0, ()))
            if not best or best in seen or self._prove(best, counted)[1] <= level:
                continue
            seen.add(best)
            own, (way, low) = self._select(best, everyone), self._prove(best, everyone)
            if low > limit and any(best[1:]):
                yield self._describe(metric, best, own, way, low)
            gap = max(_gap(way), level)
            tasks += [(inside & ~own, counted & ~own, level), (inside & own, counted, gap)]

    def _scan(self, inside: Mask, level: float) -> list[Candidate]:
        """The few coarse candidates in which a group's gap has the highest z-score."""
        some, n_groups, kept = self._some, self._rows.n_groups, np.flatnonzero(inside)
        if len(kept) < 2 * _SCANNED_ROWS:
            return []
        strata, weights, hits = self._strata[kept], some.weights[kept], some.hits[kept]
        residuals = (
            hits - share(np.bincount(strata, weights * hits), np.bincount(strata, weights))[strata]
        )
        variance = max(np.average(residuals**2, weights=weights), 1e-6)
        # One complex sum carries both the independent rows and their residuals. A dot product this
        # long would wake BLAS's threads, which then spin for most of the search.
        terms = weights / np.average(self._shared[kept], weights=weights) * (1 + 1j * residuals)
        terms, columns, reference = terms.astype("F"), self._columns, _reference(self._rows)
        coarse = [one.coarse[bins[kept]] for one, bins in zip(columns, self._bins, strict=True)]
        # Each set of columns waits with the cells, and their number, of all its columns but one.
        waiting, best = [([0], some.groups[kept].astype(np.int32), n_groups)], []
        while waiting:
            chosen, cells, size = waiting.pop()
            cells = cells + coarse[chosen[0]] * size
            size *= columns[chosen[0]].spread.shape[1]
            np.add.at(table := np.zeros(size, np.complex64), cells, terms)
            sums = np.stack([table.real, table.imag])
            for k in chosen:  # Each product turns the first axis of bins into a last of conditions.
                sums = sums.reshape(2, columns[k].spread.shape[1], -1).mT @ columns[k].spread.T
            sums = sums.reshape(2, n_groups, -1)
            own = sums[:, :1] if n_groups == 2 else sums
            rest = sums.sum(axis=1, keepdims=True) - own
            rest = rest if reference is None or n_groups == 2 else sums[:, [reference]]
            rows, others = own[0] + 1e-3, np.abs(rest[0]) + 1e-3
            excess = np.abs(own[1] / rows - rest[1] / others) - np.float32(level)
            excess *= np.minimum(rows, others) >= _SCANNED_ROWS
            scores = (excess * np.sqrt(rows * others / (rows + others))).max(axis=0)
            picks = np.unravel_index(scores.argmax(), [len(columns[k].spread) for k in chosen])
            found = {k: columns[k].scanned[pick] for k, pick in zip(chosen, picks, strict=True)}
            score = max(float(scores.max()), 0) ** 2 / variance - self._prices[len(chosen) - 1]
            best.append((score, tuple(found.get(k, 0) for k in range(len(columns)))))
            for k in range(chosen[0] + 1, len(columns) * (len(chosen) <= _MAX_CONDITIONS)):
                if len(chosen) == 1 or size * columns[k].spread.shape[1] <= _SCANNED_COUNTS:
                    waiting.append(([k, *chosen], cells, size))
        return [candidate for _, candidate in sorted(best, reverse=True)[:_STARTS]]

    def _climb(self, found: Candidate, counted: Mask, level: float) -> tuple[float, Candidate]:
        """Make the best single change for as long as one helps. Returns the score too."""
        moves = [(k, new) for k, one in enumerate(self._columns) for new in range(len(one.values))]
        # A finding has to hold without the rows of the earlier ones, and also with them.
        score, views = -np.inf, [counted] if counted.all() else [counted, np.ones_like(counted)]
        while True:
            scores = np.min([self._evidence(found, view, level) for view in views], axis=0)
            prices = [[self._price(_with(found, k, n)) for n in (0, 1)] for k in range(len(found))]
            scores -= [prices[k][new > 0] for k, new in moves]
            if scores.max() <= score + 1e-6:
                return score, found
            score, found = scores.max(), _with(found, *moves[scores.argmax()])

    def _evidence(self, found: Candidate, counted: Mask, level: float) -> Floats:
        """The log-likelihood ratio of each candidate that differs from this one in one column."""
        own, tables = np.flatnonzero(self._select(found, counted)), []
        for k, condition in enumerate(found):
            kept = np.flatnonzero(self._select(_with(found, k, 0), counted)) if condition else own
            tables.append(self._count(kept, k, self._shared[kept]))
        ways = self._compare(np.concatenate(tables, axis=-1))
        return np.max([way.log_ratio(level) - way.price for way in ways], axis=0)

    def _prove(self, found: Candidate, counted: Mask) -> tuple[Pairing, float]:
        """The comparison among the counted rows, and the greatest gap that it proves."""
        some, kept = self._some, np.flatnonzero(self._select(found, counted))
        weights, shared = some.weights[kept], self._shared[kept]
        if some.people is not None:  # A person's rows outside the candidate add no noise to it.
            people = some.people[kept]
            inside, total = np.bincount(people, weights), np.bincount(some.people, some.weights)
            part = share_or_zero(inside[people] - weights, total[people] - weights)
            shared = weights + (shared - weights) * part
        proofs = []
        for way in self._compare(self._count(kept, 0, shared)[..., :1]):
            proven = surprise(way.log_ratio(_LEVELS)) >= way.price + self._price(found)
            proofs.append((way, float(_LEVELS[proven].max(initial=0))))
        return max(proofs, key=lambda proof: proof[1])

    def _select(self, found: Candidate, counted: Mask) -> Mask:
        masks = (self._columns[k].members[n].take(self._bins[k]) for k, n in enumerate(found) if n)
        return np.logical_and.reduce([counted, *masks])

    def _price(self, found: Candidate) -> float:
        """Minus the logarithm of its share of the error rate."""
        own = sum(math.log(len(column.values) - 1) for column in compress(self._columns, found))
        return float(own + self._prices[np.count_nonzero(found[1:])])

    def _count(self, kept: Ints, k: int, shared: Floats) -> Floats:
        """The weights and their part in the variance, by stratum, group, outcome and condition."""
        members, weights = self._columns[k].members.T.astype(float), self._some.weights[kept]
        shape = (self._n_strata, self._rows.n_groups, 2, len(members))
        cells = self._cells[kept] * len(members) + self._bins[k][kept]
        sums = [np.bincount(cells, term, math.prod(shape)) for term in (weights, weights * shared)]
        return (np.reshape(sums, (-1, len(members))) @ members).reshape(2, *shape[:-1], -1)

    def _compare(self, table: Floats) -> list[Pairing]:
        rows, squares = table.sum(axis=3)
        return compare(table[0, :, :, 1], rows, rows / squares.clip(1e-300), _reference(self._rows))

    def _describe(
        self, metric: str, found: Candidate, own: Mask, way: Pairing, low: float
    ) -> Subgroup:
        some, rates, sizes = self._some, {}, {}
        for group in way.pair[way.weights[:, 0].argmax(), :, 0]:
            name, rows = self._rows.sides.names[group], own & (some.groups == group)
            rates[name] = float(np.average(some.hits[rows], weights=some.weights[rows]))
            sizes[name] = int(rows.sum())
        rates = dict(sorted(rates.items(), key=lambda item: -item[1]))
        named = [(self._columns[k], n) for k, n in enumerate(found) if k and n]
        where = {column.name: column.values[n] for column, n in named}
        mask = np.logical_and.reduce([column.members[n][column.bins] for column, n in named])
        (start, stop), gap = self._columns[0].values[found[0]], _gap(way)
        return Subgroup(metric, self._rate.name, where, start, stop, rates, sizes, gap, low, mask)
