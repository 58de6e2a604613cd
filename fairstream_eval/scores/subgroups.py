"""The search for who is harmed, and when.

A candidate has up to three conditions on the named columns, and a stretch of time. Each candidate
is given a share of the error rate beforehand, and simple ones get more, so a finding holds however
it was found. A coarse scan of all sets of columns gives starting points, from which the search
changes one condition, or the stretch, at a time for as long as the evidence grows.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, share, weighted_mean
from fairstream_eval.scores.metrics.rates import Rate
from fairstream_eval.scores.likelihood import Comparison, compare, surprise
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.traces.columns import unwrapped
from fairstream_eval.traces.trace import Factor

MAX_COLUMNS, MAX_VALUES, MAX_FINDINGS = 32, 10_000, 5
_MAX_CONDITIONS = 3
_MAX_COUNTS = 1_000  # Strata times groups, each of which has a count in every candidate.
_RANGES, _BLOCKS = 20, 32  # The finest cuts of a column of numbers, and of time.
_LEAST_ROWS, _LEAST_SHARE = 30, 0.005  # A value with fewer rows is rare.
_STARTS = 3
_SCANNED_CELLS = 2_000  # A set of columns with more is reached from its subsets.
_SCANNED_ROWS = 10  # Of each group. Fewer make a cell's gap too noisy to start from.
Mask = NDArray[np.bool_]

# Every stretch of whole blocks, as its first block and the one after its last.
_STRETCHES = np.array(list(combinations(range(_BLOCKS + 1), 2)))
_LENGTHS = _STRETCHES[:, 1] - _STRETCHES[:, 0]
_IN_STRETCH = (_STRETCHES[:, :1] <= np.arange(_BLOCKS)) & (np.arange(_BLOCKS) < _STRETCHES[:, 1:])
_TIME_PRICES = np.log(np.where(_LENGTHS == _BLOCKS, 2, 2 * len(_STRETCHES)))
# The scan takes a sixteenth, an eighth and so on of the time, and overlaps these by half.
_SCANNED = np.flatnonzero(
    np.isin(_LENGTHS, (2, 4, 8, 16, 32)) & (_STRETCHES[:, 0] % np.maximum(_LENGTHS // 2, 2) == 0)
)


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

    A later finding is either proven without the rows of the earlier ones, or proven to be worse than
    the one in which it lies. So is any finding where everyone's gap is beyond the limit.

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
    price = math.log(len(metric.shares) / tail)
    searches = (_Search(rows, columns, metric.name, rate, price) for rate in metric.shares)
    found = [finding for search in searches for finding in search.findings(limit)]
    gravest = sorted(found, key=lambda finding: -finding.low)[:MAX_FINDINGS]
    return tuple(sorted(gravest, key=lambda finding: len(finding.where)))


def gaps_within(rows: ScoredRows, metric: Metric) -> dict[str, float]:
    """For each subgroup column, the size of the gap within its values, averaged by rows.

    This is the `full` score with the column's values, in the search's ranges, as further strata.
    """
    kinds, gaps = rows.kinds(metric.needs_labels), {}
    scored, (strata, n_strata) = kinds >= 0, _strata(rows)
    weights = None if rows.weights is None else rows.weights[scored]
    for column in _columns(rows):
        n_cells = n_strata * column.members.shape[1]
        cells = column.bins[rows.trace.warmup :] * np.int64(n_strata) + strata
        cells += kinds * np.int64(n_cells)
        counts = np.bincount(cells[scored], weights, rows.n_groups * 4 * n_cells)
        counts = counts.reshape(-1, 2, 2, n_cells)
        reference = _reference(rows)
        pairs = [[group, reference] for group in range(len(counts)) if group != reference]
        sides = [counts] if reference is None else [counts[pair] for pair in pairs]
        means = [weighted_mean(metric.plain(own), own.sum(axis=(0, 1, 2))) for own in sides]
        gaps[column.name] = float(np.fmax.reduce(means, initial=np.nan))
    return gaps


class _Column:
    """A column in bins, and its conditions. Each is a set of bins, and the first is all of them."""

    def __init__(self, factor: Factor) -> None:
        self.name = factor.name
        sizes = np.bincount(factor.codes[factor.codes >= 0], minlength=len(factor.levels))
        cut = _ranges if factor.ordered and sizes.any() else _categories
        bins, spans, self.values = cut(factor.levels, sizes)
        n_bins = int(bins.max(initial=-1)) + 1
        self.bins = np.append(bins, n_bins).astype(np.uint8)[factor.codes]
        if sizes.sum() < len(factor.codes):
            spans, self.values = [*spans, (n_bins, n_bins + 1)], [*self.values, None]
        every = np.arange(n_bins + (sizes.sum() < len(factor.codes)))
        starts, stops = np.array([(0, len(every)), *spans]).T[..., None]
        self.members: Mask = (starts <= every) & (every < stops)
        # A range with an open end is simpler than one with two bounds, and so costs less.
        simple = ((starts == 0) | (stops >= n_bins) | (cut is _categories))[1:, 0]
        shares = np.where(simple, 1 / simple.sum(), 1 / max((~simple).sum(), 1))
        self.prices = np.append(0, np.log(shares.sum() / shares))
        # The scan takes each category, or the quarters and halves of a column of many numbers.
        self.scanned, self.coarse = np.flatnonzero(self.members[1:].sum(axis=1) == 1) + 1, every
        if cut is _ranges and n_bins > 4:
            edges = np.arange(6) * n_bins // 4
            parts = [(0, 1), (1, 2), (2, 3), (3, 4), (0, 2), (2, 4)]
            wanted = {(edges[a], edges[b]) for a, b in parts} | {(n_bins, n_bins + 1)}
            self.scanned = np.flatnonzero([span in wanted for span in spans]) + 1
            self.coarse = edges[1:5].searchsorted(every, "right")


def _ranges(levels: Any, sizes: Ints) -> tuple[Ints, list[tuple[int, int]], list[Any]]:
    """Each number's bin, of about equal rows, and every run of bins with its name."""
    ranks = np.arange(len(sizes))
    if len(sizes) > _RANGES:
        ranks = ((sizes.cumsum() - sizes / 2) * _RANGES // sizes.sum()).astype(int)
    _, firsts, bins = np.unique(ranks, return_index=True, return_inverse=True)
    lasts, padded = np.append(firsts[1:], len(sizes)) - 1, np.r_[np.array(levels, float), np.nan]
    lows = [_shortest(padded[k], padded[k - 1]) for k in firsts]
    highs = [_shortest(padded[k], padded[k + 1]) for k in lasts]
    spans, names = list(combinations(range(len(firsts) + 1), 2)), []
    for first, after in spans:
        low, high = lows[first], highs[after - 1]
        name = f"{low} to {high}" if after < len(firsts) else f"at least {low}"
        name = name if first else f"at most {high}"
        names.append(
            unwrapped(levels[firsts[first]]) if firsts[first] == lasts[after - 1] else name
        )
    return bins, spans, names


def _shortest(bound: float, outside: float) -> str:
    """A range's bound, rounded as far as it can be while the nearest number `outside` stays so."""
    rounded = (float(f"{bound:.{digits}g}") for digits in range(3, 17))
    fits = (one for one in rounded if min(bound, outside) < one < max(bound, outside))
    return repr(next(fits, float(bound))).removesuffix(".0")


def _categories(levels: Any, sizes: Ints) -> tuple[Ints, list[tuple[int, int]], list[Any]]:
    """A bin for each common value, and one for all the rare ones."""
    common = sizes >= max(_LEAST_ROWS, _LEAST_SHARE * sizes.sum())
    common |= (~common).sum() == 1
    names = [levels[code] for code in np.flatnonzero(common)] + ["a rare value"] * (
        not common.all()
    )
    bins = np.where(common, common.cumsum() - 1, common.sum())
    return bins, [(k, k + 1) for k in range(len(names))], names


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
    return list(map(_Column, factors))


def _strata(rows: ScoredRows) -> tuple[NDArray[Any], int]:
    if (strata := rows.trace.strata) is None:
        return np.zeros(rows.length, np.int8), 1
    return strata.codes[rows.trace.warmup :], len(strata.levels)


def _reference(rows: ScoredRows) -> int | None:
    names, reference = rows.sides.names, rows.trace.reference
    return names.index(reference) if reference in names else None


class _Candidate(NamedTuple):
    conditions: tuple[int, ...]  # One for each column, where 0 is none.
    stretch: int


class _Search:
    """The search among the rows that enter one rate."""

    def __init__(
        self, rows: ScoredRows, columns: list[_Column], metric: str, rate: Rate, price: float
    ) -> None:
        self._rows, self._columns, self._names = rows, columns, (metric, rate.name)
        self._some = some = rows.of(rate).take(np.arange(rows.length))
        self._shared = rows.of(rate).shared_weights(some)
        self._bins = [column.bins[rows.trace.warmup :][some.positions] for column in columns]
        self._edges = -(np.arange(_BLOCKS + 1) * -rows.length // _BLOCKS)
        if (times := rows.trace.times) is not None:  # Rows of one time are in no known order.
            times = times[rows.trace.warmup :]
            self._edges[:-1] = times.searchsorted(times[self._edges[:-1].clip(max=len(times) - 1)])
        self._blocks = self._edges.searchsorted(some.positions, "right") - 1
        strata, self._n_strata = _strata(rows)
        self._strata = strata[some.positions].astype(int)
        self._cells = (self._strata * rows.n_groups + some.groups) * 2 + some.hits
        # The error rate is shared among the numbers of conditions, and then the sets of columns.
        sets = [max(math.comb(len(columns), size), 1) for size in range(_MAX_CONDITIONS + 1)]
        self._prices = np.append(price + np.log(sets) + math.log(len(sets)), np.inf)

    def findings(self, limit: float) -> Iterator[Subgroup]:
        """Those that are proven, as `find_subgroups` describes."""
        everyone, seen = self._some.weights > 0, set()
        # Each task has the rows to start from, the rows that count, and the gap to exceed.
        tasks = deque([(everyone, everyone, limit)])
        while tasks and sum(any(one.conditions) for one in seen) < MAX_FINDINGS:
            inside, counted, level = tasks.popleft()
            climbs = (self._climb(start, counted, level) for start in self._scan(inside, level))
            _, best = max(climbs, default=(0, None))
            if best is None or best in seen or self._prove(best, counted)[1] <= level:
                continue
            seen.add(best)
            own, (comparison, low) = self._select(best, everyone), self._prove(best, everyone)
            if low > limit and any(best.conditions):
                yield self._describe(best, own, comparison, low)
            gap = max(comparison.rates[0, 0] - comparison.rates[1, 0], level)
            tasks += [(inside & ~own, counted & ~own, level), (inside & own, counted, gap)]

    def _scan(self, inside: Mask, level: float) -> list[_Candidate]:
        """The few coarse candidates in which some group is furthest beyond the level, by z-score."""
        some, n_groups, kept = self._some, self._rows.n_groups, np.flatnonzero(inside)
        if len(kept) < 2 * _SCANNED_ROWS:
            return []
        strata, weights, hits = self._strata[kept], some.weights[kept], some.hits[kept]
        means = share(np.bincount(strata, weights * hits), np.bincount(strata, weights))
        residuals = hits - means[strata]
        worth = weights.sum() / (weights @ self._shared[kept])
        variance = max(np.average(residuals**2, weights=weights), 1e-6)
        # One complex sum carries both the rows and their residuals.
        terms = (worth * weights * (1 + 1j * residuals)).astype(np.complex64)
        width = n_groups * _BLOCKS // 2
        base = some.groups[kept] * np.int32(_BLOCKS // 2) + self._blocks[kept].astype(np.int32) // 2
        coarse, spreads = [], []
        for column, bins in zip(self._columns, self._bins, strict=True):
            coarse.append(column.coarse.astype(np.int32)[bins[kept]])
            firsts = np.unique(column.coarse, return_index=True)[1]
            spreads.append(column.members[column.scanned][:, firsts].astype(np.float32))
        stretches, reference = _IN_STRETCH[_SCANNED, ::2].T.astype("f"), _reference(self._rows)
        best = []

        def visit(chosen: tuple[int, ...], cells: NDArray[Any], size: int) -> None:
            table = np.zeros(size, np.complex64)
            np.add.at(table, cells, terms)
            sums = np.stack([table.real, table.imag]).reshape(2, -1, width)
            done = 2
            for k in reversed(chosen):
                sums = spreads[k] @ sums.reshape(done, spreads[k].shape[1], -1)
                done *= len(spreads[k])
            sums = sums.reshape(2, -1, n_groups, _BLOCKS // 2).transpose(2, 0, 1, 3) @ stretches
            own = sums[:1] if n_groups == 2 else sums
            rest = (
                sums.sum(axis=0) - own if reference is None or n_groups == 2 else sums[[reference]]
            )
            rows, other_rows = own[:, 0] + 1e-3, np.abs(rest[:, 0]) + 1e-3
            excess = np.abs(own[:, 1] / rows - rest[:, 1] / other_rows) - np.float32(level)
            scores = excess * np.sqrt(rows * other_rows / (rows + other_rows))
            scores *= np.minimum(rows, other_rows) >= _SCANNED_ROWS
            shape = (len(own), *(len(spreads[k]) for k in reversed(chosen)), len(_SCANNED))
            _, *picks, stretch = np.unravel_index(scores.argmax(), shape)
            conditions = [0] * len(coarse)
            for k, pick in zip(reversed(chosen), picks, strict=True):
                conditions[k] = self._columns[k].scanned[pick]
            score = float(scores.max()) ** 2 / variance / 2 - self._prices[len(chosen)] / 2
            best.append((score, _Candidate(tuple(conditions), _SCANNED[stretch])))
            for k in range(max(chosen, default=-1) + 1, len(coarse)):
                wider = size * spreads[k].shape[1]
                if len(chosen) < _MAX_CONDITIONS and wider <= _SCANNED_CELLS * width:
                    visit((*chosen, k), cells + coarse[k] * size, wider)

        visit((), base, width)
        return [candidate for _, candidate in sorted(best, reverse=True)[:_STARTS]]

    def _climb(self, start: _Candidate, counted: Mask, level: float) -> tuple[float, _Candidate]:
        """Make the best single change for as long as one helps. Returns the score too."""
        score, (conditions, stretch) = -np.inf, start
        while True:
            tables, prices = [], []
            for k, column in enumerate(self._columns):
                others = _Candidate((*conditions[:k], 0, *conditions[k + 1 :]), stretch)
                kept = np.flatnonzero(self._select(others, counted))
                tables.append(self._count(kept, self._bins[k], column.members))
                size = np.count_nonzero(others.conditions)
                added = (
                    self._prices[size + (np.arange(len(column.prices)) > 0)] - self._prices[size]
                )
                prices.append(self._price(others) + added + column.prices)
            always = _Candidate(conditions, int(_LENGTHS.argmax()))
            kept = np.flatnonzero(self._select(always, counted))
            tables.append(self._count(kept, self._blocks, _IN_STRETCH))
            prices.append(self._price(always) - _TIME_PRICES[always.stretch] + _TIME_PRICES)
            ways = self._compare(np.concatenate(tables, axis=-1))
            scores = np.max([way.log_ratio(level) - way.price for way in ways], axis=0)
            scores -= np.concatenate(prices)
            if scores[move := int(scores.argmax())] <= score + 1e-6:
                return score, _Candidate(conditions, stretch)
            score, firsts = scores[move], np.cumsum([0, *map(len, prices)])
            k = int(firsts.searchsorted(move, "right")) - 1
            choices = [*conditions, stretch]
            choices[k] = move - firsts[k]
            conditions, stretch = tuple(choices[:-1]), choices[-1]

    def _prove(self, candidate: _Candidate, counted: Mask) -> tuple[Comparison, float]:
        """The comparison among the counted rows, and the greatest gap that it proves."""
        some, kept = self._some, np.flatnonzero(self._select(candidate, counted))
        shared = self._shared
        if some.people is not None:  # A person's rows outside the candidate add no noise to it.
            total = np.bincount(some.people, some.weights)
            inside = np.bincount(some.people[kept], some.weights[kept], len(total))
            part = share(inside[some.people] - some.weights, total[some.people] - some.weights)
            shared = some.weights + (shared - some.weights) * np.nan_to_num(
                part, posinf=0, neginf=0
            )
        levels = np.arange(1_000) / 1_000
        table = self._count(kept, self._blocks, np.ones((1, _BLOCKS), bool), shared)
        proofs = []
        for way in self._compare(table):
            every = replace(way, rates=way.rates.repeat(1_000, 1), sizes=way.sizes.repeat(1_000, 1))
            proven = surprise(every.log_ratio(levels)) >= way.price + self._price(candidate)
            proofs.append((way, float(levels[proven].max(initial=0))))
        return max(proofs, key=lambda proof: proof[1])

    def _select(self, candidate: _Candidate, counted: Mask) -> Mask:
        first, after = self._blocks.searchsorted(_STRETCHES[candidate.stretch])
        mask = np.zeros_like(counted)
        mask[first:after] = counted[first:after]
        for column, bins, k in zip(self._columns, self._bins, candidate.conditions, strict=True):
            if k:
                mask[first:after] &= column.members[k].take(bins[first:after])
        return mask

    def _price(self, candidate: _Candidate) -> float:
        """Minus the logarithm of its share of the error rate."""
        own = sum(c.prices[k] for c, k in zip(self._columns, candidate.conditions, strict=True))
        size = np.count_nonzero(candidate.conditions)
        return float(own + self._prices[size] + _TIME_PRICES[candidate.stretch])

    def _count(
        self, kept: Ints, bins: NDArray[Any], members: Mask, shared: Floats | None = None
    ) -> Floats:
        """The weights, and what they add to the variance, by stratum, group, outcome and set."""
        shape = (self._n_strata, self._rows.n_groups, 2, members.shape[1])
        cells, weights = self._cells[kept] * shape[-1] + bins[kept], self._some.weights[kept]
        terms = weights, weights * (self._shared if shared is None else shared)[kept]
        sums = np.array([np.bincount(cells, term, math.prod(shape)) for term in terms], float)
        return (sums.reshape(-1, shape[-1]) @ members.T.astype(float)).reshape(2, *shape[:-1], -1)

    def _compare(self, table: Floats) -> list[Comparison]:
        rows, squares = table.sum(axis=3)
        worth = rows / np.maximum(squares, 1e-300)
        return compare(table[0, :, :, 1], rows, worth, _reference(self._rows))

    def _describe(self, found: _Candidate, own: Mask, way: Comparison, low: float) -> Subgroup:
        some, trace, rates, sizes = self._some, self._rows.trace, {}, {}
        for group in way.pair[way.weights[:, 0].argmax(), :, 0]:
            name, rows = self._rows.sides.names[group], own & (some.groups == group)
            rates[name] = float(np.average(some.hits[rows], weights=some.weights[rows]))
            sizes[name] = int(rows.sum())
        named = [pair for pair in zip(self._columns, found.conditions, strict=True) if pair[1]]
        where = {column.name: column.values[k - 1] for column, k in named}
        mask = np.logical_and.reduce([column.members[k][column.bins] for column, k in named])
        start, stop = (self._edges[_STRETCHES[found.stretch]] + trace.warmup).tolist()
        rates = dict(sorted(rates.items(), key=lambda item: -item[1]))
        gap = float(way.rates[0, 0] - way.rates[1, 0])
        return Subgroup(*self._names, where, start, stop, rates, sizes, gap, low, mask)
