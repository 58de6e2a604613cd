"""Testing one rate in the stretches that end at the newest row, again and again, for ever.

Each stretch has a share of the error rate, and the shares add up to one over all time. Rows are
counted here only if they enter the rate, and stretches end at fixed counts, so the result does not
depend on how the rows are divided into batches.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.likelihood import Pairing, compare, surprise
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, share

STEP = 16  # The rows between two tests of the shortest stretches.
MAX_PEOPLE = 100_000
# A stretch is this many steps long. Each level doubles the step, and so is tested half as often.
_LENGTHS, _LEVELS = np.array([16, 19, 23, 27]), np.arange(40)
_LEVEL_SHARES = 1 / (2 + (_LEVELS - 3.0) ** 2)  # Most goes to stretches of a few thousand rows.
_FIRST_SHARE = 0.3  # For the stretch from the first row, whose bound is Robbins' normal mixture.
_MIXTURE_ROWS = 40
_HALF_SPENT = 16_000  # The row by which the shortest stretches have used half of their share.
_HORIZONS = (256, 1_024, 4_096, 16_384, 65_536, math.inf)  # Over which a person's rows fade.
_CELLS_AT_ONCE = 2**13
Moment = Sequence[Any]  # A row's number in the stream, and its time.


class Claim(NamedTuple):
    """What a stretch is tested against. If `has_reference`, the first group is in every pair."""

    metric: Metric
    limit: float
    alpha: float
    has_reference: bool

    def divides_by_lower(self, way: Pairing) -> NDArray[np.bool_]:
        """Where the metric is relative to the lower rate, because that is the reference's."""
        is_lower = ((way.pair[:, 1] == 0) | (way.weights == 0)).all(axis=0)
        return is_lower & (self.has_reference and self.metric.contrast == "relative")

    def log_ratio(self, way: Pairing) -> Floats:
        """The log-likelihood ratio against the limit."""
        if not self.metric.ratio:
            return way.log_ratio(self.limit)
        slopes = 1 / (1 + self.limit), 1 - self.metric.shown(self.limit)
        return way.log_ratio(0, np.where(self.divides_by_lower(way), *slopes))


# A stretch's first and last row, its comparison, and its hits and rows by stratum and group.
Proof = tuple[Moment, Moment, Pairing, Floats]


@dataclass
class Stretches:
    """Running totals of one rate, at each row from which a stretch may yet start.

    Attributes:
        edges: The numbers of rows at which the totals were taken. The last is all rows so far.
        firsts: For each edge but the last, the row that follows it.
        counts: The hits and the rows, by stratum, group and edge.
        repeats: What `_repeats` counts, by group and edge.
        run: The newest row's group and outcome, and the length and the hits of that group's run.
        people: Each person's newest row and outcome, and their rows so far within each horizon.
    """

    edges: Ints = field(default_factory=lambda: np.zeros(1, int))
    firsts: list[Moment] = field(default_factory=list)
    counts: Floats = field(default_factory=lambda: np.zeros((2, 1, 2, 1)))
    repeats: Floats = field(default_factory=lambda: np.zeros((2 + len(_HORIZONS), 2, 1)))
    run: Sequence[int] = (-1, 0, 0, 0)
    people: dict[str, Sequence[float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not len(self.edges) == len(self.firsts) + 1 == self.counts.shape[-1]:
            raise ValueError("The totals do not match the edges.")

    def evidence(self) -> Floats:
        """For each group, the independent rows that its rows so far are worth."""
        counts, worth = self._between(np.array([0]), np.array([-1]))
        return (counts[1].sum(axis=0) * worth)[:, 0]

    def add(
        self, claim: Claim, rows: Any, ids: Any, moment: Callable[[int], Moment]
    ) -> Proof | None:
        """Add rows, and stop at the first stretch that is proven to be beyond the limit.

        Args:
            claim: What the stretches are tested against.
            rows: An array of the strata, the groups and the outcomes.
            ids: An array of each row's person as text, or None.
            moment: Gives the number and the time of one of these rows.
        """
        done, origin, proof = 0, int(self.edges[-1]), None
        while done < rows.shape[1] and not proof:
            self._make_room(*rows[:2, done].tolist())
            _, n_strata, n_groups, _ = self.counts.shape
            # Many cells are tested less often, so that a row costs about the same.
            step = STEP << ((n_strata * n_groups - 1) // 32).bit_length()
            some = rows[:, done : done + step * max(_CELLS_AT_ONCE // (n_strata * n_groups), 32)]
            unknown = (some[0] >= n_strata) | (some[1] >= n_groups)
            some = some[:, : unknown.argmax()] if unknown.any() else some
            before, done = len(self.edges), done + some.shape[1]
            self._count(some, None if ids is None else ids[done - some.shape[1] : done], step)

            def first(edge: int, before: int = before) -> Moment:
                return self.firsts[edge] if edge < before - 1 else moment(self.edges[edge] - origin)

            if found := self._test(claim, *self._schedule(before, step, claim.alpha)):
                start, stop, way, counts = found
                proof = first(start), moment(self.edges[stop] - origin - 1), way, counts
            edges = self.edges
            needed = (edges % step == 0) & (edges[-1] - edges < _LENGTHS[-1] * (edges & -edges))
            needed[[0, -1]] = True
            self.firsts = list(map(first, np.flatnonzero(needed[:-1]).tolist()))
            self.edges = edges[needed]
            self.counts, self.repeats = self.counts[..., needed], self.repeats[..., needed]
        return proof

    def _make_room(self, stratum: int, group: int) -> None:
        strata = max((1 << stratum.bit_length()) - self.counts.shape[1], 0)
        if (groups := max(group + 1 - self.counts.shape[2], 0)) or strata:
            self.counts = np.pad(self.counts, [(0, 0), (0, strata), (0, groups), (0, 0)])
            self.repeats = np.pad(self.repeats, [(0, 0), (0, groups), (0, 0)])

    def _count(self, rows: NDArray[np.int32], ids: NDArray[Any] | None, step: int) -> None:
        """Append the totals at each multiple of the step, and after the last of the rows."""
        (strata, groups, hits), done = rows, int(self.edges[-1])
        edges = np.arange(done // step + 1, (done + len(hits) - 1) // step + 2) * step
        edges[-1] = done + len(hits)
        (_, n_strata, n_groups, _), n_edges = self.counts.shape, len(edges)
        cells = np.arange(n_edges).repeat(np.diff(edges, prepend=done)) + groups * n_edges
        size = n_groups * n_edges
        flat = np.bincount(cells + (hits * n_strata + strata) * size, None, 2 * n_strata * size)
        counts = flat.reshape(2, n_strata, n_groups, n_edges)[::-1]
        counts[1] += counts[0]
        repeats = [np.bincount(cells, terms, size) for terms in self._repeats(groups, hits, ids)]
        repeats += repeats[-1:] * (len(self.repeats) - len(repeats))
        self.counts, self.repeats = (
            np.concatenate([totals, totals[..., -1:] + new.cumsum(axis=-1)], axis=-1)
            for totals, new in [
                (self.counts, counts),
                (self.repeats, np.reshape(repeats, (-1, n_groups, n_edges))),
            ]
        )
        self.edges = np.concatenate([self.edges, edges])

    def _repeats(self, groups: Any, hits: Any, ids: NDArray[Any] | None) -> Any:
        """For each row: if it is unlike the last, its person's earlier rows that differ, and all.

        Without an id, a run of one group's rows may be a person. With one, the earlier rows are
        counted for each horizon, and they differ if the newest of them does.
        """
        group, hit, length, run_hits = self.run
        new, index = groups != np.append([group], groups[:-1]), np.arange(len(hits))
        earlier = index - np.maximum.accumulate(new * (index + length)) + length
        totals = hits.cumsum() - hits + run_hits
        earlier_hits = totals - np.maximum.accumulate(new * totals)
        differing = earlier_hits + hits * (earlier - 2 * earlier_hits)
        terms = [new | (hits != np.append([hit], hits[:-1])), differing, earlier]
        last = groups[-1], hits[-1], earlier[-1] + 1, earlier_hits[-1] + hits[-1]
        self.run = list(map(int, last))
        if ids is None:
            return terms
        table, first = (
            np.array(terms + [earlier] * (len(_HORIZONS) - 1), float),
            int(self.edges[-1]),
        )
        named = np.flatnonzero(np.not_equal(ids, np.array(None)))
        visits = map(
            self._visit, *(of[named].tolist() for of in (index + first, ids, groups, hits))
        )
        table[1:, named] = np.reshape(list(visits), (-1, len(table) - 1)).T
        return table

    def _visit(self, row: int, person: str, group: int, hit: int) -> list[float]:
        key, differing, earlier = f"{group} {person}", 0.0, [0.0] * len(_HORIZONS)
        if known := self.people.pop(key, None):
            fading = zip(known[2:], _HORIZONS, strict=True)
            earlier = [(rows + 1) * math.exp((known[0] - row) / span) for rows, span in fading]
            differing = earlier[-1] * (hit != known[1])
        elif len(self.people) >= MAX_PEOPLE:  # The tenth that has been away longest is forgotten.
            self.people = dict(list(self.people.items())[MAX_PEOPLE // 10 :])
        self.people[key] = (row, hit, *earlier)
        return [differing, *earlier]

    def _schedule(self, first: int, step: int, alpha: float) -> tuple[Ints, Ints, Floats]:
        """The stretches that end at the new edges, and minus the logarithm of each one's share."""
        looks = first + np.flatnonzero(self.edges[first:] % step == 0)
        steps = STEP << _LEVELS
        levels = _LEVELS[(steps >= step) & (steps * _LENGTHS[0] < self.edges[-1])]
        which, level = np.nonzero(self.edges[looks, None] & (steps[levels] - 1) == 0)
        stops, level = looks[which].repeat(len(_LENGTHS)), levels[level].repeat(len(_LENGTHS))
        begins = self.edges[stops] - steps[level] * np.tile(_LENGTHS, len(which))
        begins, stops, level = begins[begins > 0], stops[begins > 0], level[begins > 0]
        steps, age = steps[level], self.edges[stops] + float(_HALF_SPENT)
        # These shares add up to less than 1 over a level's stretches of one length.
        shares = (_HALF_SPENT + steps * _LENGTHS[0]) / age * steps / (age - steps)
        shares *= (1 - _FIRST_SHARE) * _LEVEL_SHARES[level] / _LEVEL_SHARES.sum() / len(_LENGTHS)
        shares = np.append(np.full(len(looks), _FIRST_SHARE), shares)
        starts = np.append(0 * looks, self.edges.searchsorted(begins))
        return starts, np.append(looks, stops), -np.log(alpha * shares)

    def _test(self, claim: Claim, starts: Ints, stops: Ints, prices: Floats) -> Any:
        """The edges, comparison and counts of the first proven stretch, or of the clearest such."""
        counts, worth = self.counts.take(stops, -1) - self.counts.take(starts, -1), np.ones(1)
        # Repeats only weaken the evidence, so they are looked at only where there is enough.
        for allows_for_repeats in False, True:
            if allows_for_repeats:
                counts, worth = self._between(starts, stops)
            ways = compare(counts[0], counts[1], worth, 0 if claim.has_reference else None)
            ratios = np.array([claim.log_ratio(way) for way in ways])
            needed = np.array([prices + way.price for way in ways])
            growth = 1 + self.edges[stops] / _MIXTURE_ROWS
            mixture = np.log1p(np.sqrt(growth) * np.exp(needed.clip(max=600)) / 2) / (
                1 - 1 / growth
            )
            proven = np.where(starts == 0, ratios >= mixture, surprise(ratios) >= needed)
            if not len(kept := np.flatnonzero(proven.any(axis=0))):
                return None
            ratios = np.where(proven & (stops == stops[kept].min()), ratios, 0)
            starts, stops, prices = starts[kept], stops[kept], prices[kept]
        way, best = np.unravel_index(ratios.argmax(), ratios.shape)
        found = Pairing(*(part[..., [best]] for part in vars(ways[way]).values()))
        return starts[kept.searchsorted(best)], stops.min(), found, counts[..., best]

    def _between(self, starts: Ints, stops: Ints) -> tuple[Floats, Floats]:
        """The counts between these edges, and the independent rows that a group's row is worth."""
        counts, repeats = (of[..., stops] - of[..., starts] for of in (self.counts, self.repeats))
        so_far = _correlation(self.counts[..., stops], self.repeats[..., stops])
        alike = np.fmax(so_far, _correlation(counts, repeats))
        # A group with only one outcome is put halfway between the other groups and all copies.
        unknown = (np.nan_to_num(np.fmax.reduce(alike), nan=1) + 1) / 2
        alike = np.where(np.isnan(alike), unknown, alike)
        # A person's rows from before the stretch should not count, so older rows fade.
        before, length = self.edges[starts], self.edges[stops] - self.edges[starts]
        horizons = np.searchsorted(_HORIZONS, np.where(before < length, np.inf, length / 2))
        rows, copies = counts[1].sum(axis=0).clip(1), 2 * alike * np.choose(horizons, repeats[2:])
        # Where batches are sorted by group and decision, an end may cut through a long streak.
        cut = (rows / repeats[0].clip(1) - 1) ** 2
        return counts, 1 / np.minimum(1 + (copies + cut) / rows, rows)


def _correlation(counts: Floats, repeats: Floats) -> Floats:
    """How alike a person's rows are in each group, or NaN if the group has only one outcome.

    It is 0 unless it stands out from its noise. What does stand out is doubled, because repeats
    come in uneven numbers, which makes extreme rates likelier than their variance says.
    """
    rates, differing, pairs = share(*counts.sum(axis=1)), repeats[1], repeats[-1].clip(1)
    unlike = share(differing, np.where((rates > 0) & (rates < 1), 2 * rates * (1 - rates), np.nan))
    return (2 * (1 - unlike / pairs - 2 / np.sqrt(pairs))).clip(0, 1)
