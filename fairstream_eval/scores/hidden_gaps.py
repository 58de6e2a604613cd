"""Tests for a gap that the plain rates of long stretches do not show.

They may withhold a pass. They never grant one, make a log unfair or change its figure.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints, share, share_or_zero
from fairstream_eval.scores.metrics.fairness import Metric
from fairstream_eval.scores.metrics.intervals import TAIL, prove
from fairstream_eval.scores.rows import RateRows, ScoredRows
from fairstream_eval.scores.search import sliding_stretches
from fairstream_eval.scores.stretches import MIN_ROWS, deviations

_REMEDY = "To judge it, probe the learner on a scenario, or name the shifts with within."
_BLOCK_SIZES = (4, 16, 64)
_REVERSALS_Z = 3.3
_MOST_CELLS = 2**19  # blocks times groups
# How many recent rows a quota may be steering by. It shows only in a window close to its own.
_QUOTA_WINDOWS = (1, 3, *(round(8 * 1.25**step) for step in range(22)), 2_000, 4_000)
_QUOTA_Z = 3.8  # these windows overlap so much that this keeps a false sign at about 1%
_ROWS_AHEAD = (
    8  # which tell a group's share just now. Fewer add noise, and more lag behind a cycle.
)
_ROUND = 12  # rows that hold whole rounds of two, three or four groups that take turns
_LARGEST_GROUPS = 4  # smaller ones cannot show a quota


class HiddenGap(NamedTuple):
    """An unfairness that a finer test has found, and the sentences that tell a reader of it."""

    size: float
    cause: str
    in_a_stretch: bool = False  # if so, it is held against the limit for one stretch


def hidden_gaps(rows: ScoredRows, metric: Metric, cuts: Ints, shown: float) -> Iterator[HiddenGap]:
    """The gaps that are clearly larger than the stretches show.

    Args:
        rows: The log, by strata.
        metric: What is scored.
        cuts: The edges of its stretches.
        shown: The plain unfairness of the stretches.
    """
    yield from _in_short_blocks(rows, metric, cuts, shown)
    if rows.runs is None:  # rows that repeat, or are sorted, foretell each other anyway
        yield from _under_a_quota(rows, metric, cuts, shown)
    if len(rows.strata) > 2:
        yield from _across_strata(rows, metric)


def _in_short_blocks(
    rows: ScoredRows, metric: Metric, cuts: Ints, shown: float
) -> Iterator[HiddenGap]:
    """Short blocks show a gap that a cycle in the groups' shares hides, or that keeps reversing."""
    stretches = rows.segments(metric, cuts[:-1], cuts[1:]).events(metric)
    rates = share(*stretches.sum(axis=(2, 3)))[:, None]
    for size in _BLOCK_SIZES:
        starts = rows.examined[:-size:size]
        starts = starts[:: len(starts) * rows.n_groups // _MOST_CELLS + 1]
        events = rows.segments(metric, starts, starts + size).events(metric)
        compared = _clipped(_compared_within(events).sum(axis=-1, keepdims=True))
        proof = prove(metric, compared, TAIL)
        # Where the groups hardly meet within a block, as in a sorted log, blocks show nothing.
        if compared[1].sum() < events[1].sum() / 3:
            continue
        if proof.bounds[0] > shown:
            yield HiddenGap(
                found := float(proof.values[0]),
                f"Among rows that came together the score is {metric.shown(found):.2f}. Longer"
                " stretches hide that, as when one group comes at hours that are better for all."
                " To judge it, name what those rows share with within, such as --within hour.",
            )
        # The mean square of a gap needs no knowledge of where it changes sides.
        (fine, error), (coarse, _) = _mean_square(events), _mean_square(stretches)
        hidden = (fine - coarse) * (fine - coarse > _REVERSALS_Z * error) * rates * (1 - rates)
        if (most := np.nan_to_num(hidden / rates**2 if metric.ratio else hidden).max()) > 0:
            yield HiddenGap(
                found := math.hypot(shown, math.sqrt(most)),
                f"The gap keeps changing sides. Blocks of {size} rows show an unfairness of about"
                f" {found:.2f}, which cancels in longer stretches. {_REMEDY}",
            )


def _mean_square(events: NDArray[Any]) -> tuple[Floats, Floats]:
    """Of each group's gap to the rest, in variances of one outcome, and its standard error."""
    squares, information, votes = deviations(events)
    excess, total = (squares - 1) * (votes > 0), information.sum(axis=-1)
    return share(excess.sum(axis=-1), total), share(np.linalg.norm(excess, axis=-1), total)


def _across_strata(rows: ScoredRows, metric: Metric) -> Iterator[HiddenGap]:
    """A bad stretch of time may leave too few rows in any one stratum to show there."""
    steps = min(_MOST_CELLS // (rows.n_groups * len(rows.strata)), 4 * rows.length // MIN_ROWS) or 1
    edges = np.arange(steps + 1) * rows.length // steps
    parts = rows.segments(metric, *rows.in_each_stratum(edges[:-1], edges[1:]))
    compared = _compared_within(parts.events(metric))
    running = np.zeros((*compared.shape[:-1], steps + 1))
    np.add.at(running.T, edges.searchsorted(parts.starts - rows.trace.warmup, "right"), compared.T)
    running, positions = running.cumsum(axis=-1), np.arange(steps + 1)
    tried = sliding_stretches(steps, -(-MIN_ROWS * steps // rows.length))
    first, after = np.hstack([[[0], [steps]], *([positions[a], positions[b]] for a, b in tried)])
    events = _clipped(running[..., after] - running[..., first])
    bounds = np.nan_to_num(prove(metric, events, TAIL / len(first), running[1, ..., -1]).bounds)
    start, stop = edges[[first[bounds.argmax()], after[bounds.argmax()]]] + rows.trace.warmup
    yield HiddenGap(
        found := float(bounds.max()),
        f"Taken over all strata, rows {start:,} to {stop - 1:,} are proven to score"
        f" {metric.shown(found):.2f} or worse within them. Score those rows alone to judge them.",
        in_a_stretch=True,
    )


def _compared_within(events: NDArray[Any]) -> Floats:
    """Events that keep only the gaps within each segment, and can be added up (Mantel-Haenszel)."""
    (accepted, rows), overall = events, events.sum(axis=-1, keepdims=True)
    total, everyone = rows.sum(axis=1, keepdims=True), overall.sum(axis=2, keepdims=True)
    surplus = accepted - rows * share_or_zero(accepted.sum(axis=1, keepdims=True), total)
    others = 1 - share_or_zero(overall[1], everyone[1])
    whole = share_or_zero(rows * (1 - share_or_zero(rows, total)), others)
    return np.stack([surplus + whole * share_or_zero(*everyone), whole])


def _clipped(events: Floats) -> Floats:
    return np.stack([events[0].clip(0, events[1]), events[1]]).round(9)


def _under_a_quota(
    rows: ScoredRows, metric: Metric, cuts: Ints, shown: float
) -> Iterator[HiddenGap]:
    """A gap that keeps reversing cancels in any stretch, but the recent gap then foretells it.

    The score is at least the mean of sign times gap, for any signs chosen from the past alone.
    """
    for rate in metric.shares:
        sample = rows.of(rate)
        some = sample.take(rows.examined)
        if len(some.groups) < MIN_ROWS:
            continue
        # People who return in the same order repeat the same chance patterns.
        repeats = (
            1 if rows.trace.ids is None else sample.shared_weights(some).sum() / some.weights.sum()
        )
        for size, error in _foretold_gaps(some, cuts):
            unit = min(some.hits.mean() + size, 1) if metric.ratio else 1
            if size > max(_QUOTA_Z * error * math.sqrt(repeats), shown * unit):
                yield HiddenGap(
                    3 * size / unit,  # a window that is a little off shows only a part of it
                    "The gap swings back whenever it leans one way, as under a quota or a steered"
                    f" threshold. That alone shows an unfairness of about {size / unit:.2f}, which"
                    f" cancels in longer stretches. {_REMEDY}",
                )


def _foretold_gaps(some: RateRows, cuts: Ints) -> Iterator[tuple[float, float]]:
    """For each large group, the mean gap that runs against the recent one, and its error."""
    n_rows = (len(some.groups) - _ROWS_AHEAD) // _ROUND * _ROUND
    lengths = np.diff(some.positions.searchsorted(cuts))
    starts, lengths = (lengths.cumsum() - lengths)[lengths > 0], lengths[lengths > 0]

    def in_segment(values: NDArray[Any]) -> Floats:
        return np.repeat(np.add.reduceat(values, starts, dtype=float) / lengths, lengths)[:n_rows]

    outcomes, sizes = some.hits[:n_rows] - in_segment(some.hits), np.bincount(some.groups)
    for group in np.argsort(-sizes)[: _LARGEST_GROUPS if len(sizes) > 2 else 1]:
        member = some.groups == group
        shares, seen = in_segment(member), member.cumsum()
        apart = member[:n_rows] - shares
        # Later rows cannot depend on this decision, and their share follows any cycle.
        ahead = (seen[_ROWS_AHEAD:] - seen[:-_ROWS_AHEAD])[:n_rows] / _ROWS_AHEAD
        spread = np.maximum(shares * (1 - shares), 0.02)  # or a rare group would swamp the sums
        past, gaps = apart * outcomes, (member[:n_rows] - ahead) * outcomes / (spread * n_rows)
        # If the groups take turns, the past foretells the next row's group, so only rounds count.
        alike = min(np.einsum("i,i", apart[lag:], apart[:-lag]) for lag in (1, 2))
        if alike < -3 * apart.var() * math.sqrt(n_rows):
            past, gaps = (each.reshape(-1, _ROUND).sum(axis=1) for each in (past, gaps))
        count = len(gaps)
        before = np.concatenate([np.zeros(count + 1), past.cumsum().round(9)[:-1]])
        sums = [
            np.einsum("i,i", gaps, np.sign(before[count:] - before[count - window : -window]))
            for window in (*_QUOTA_WINDOWS, count)
            if window <= count
        ]
        yield -min(sums), math.sqrt(np.square(gaps).sum())
