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
from fairstream_eval.scores.metrics.intervals import TAIL, Estimate, Z, prove
from fairstream_eval.scores.rows import RateRows, ScoredRows
from fairstream_eval.scores.search import sliding_stretches
from fairstream_eval.scores.stretches import MIN_ROWS

_BLOCK_SIZES = (8, 64)  # the longer blocks serve a rate that few rows enter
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
        cuts: The edges between which the groups' shares are steady.
        shown: The plain unfairness of the stretches.
    """
    yield from _behind_a_cycle(rows, metric, shown)
    yield from _under_a_quota(rows, metric, cuts, shown)
    if len(rows.strata) > 2:
        yield from _across_strata(rows, metric)


def _behind_a_cycle(rows: ScoredRows, metric: Metric, shown: float) -> Iterator[HiddenGap]:
    """A group that comes at good hours can be worse off at each hour, and yet level in total."""
    for size in _BLOCK_SIZES:
        starts = rows.examined[:-size:size]
        starts = starts[:: len(starts) * rows.n_groups // _MOST_CELLS + 1]
        events = rows.segments(metric, starts, starts + size).events(metric)
        compared = _compared_within(events).sum(axis=-1, keepdims=True)
        proof = prove(metric, _clipped(compared), TAIL)
        # If the groups hardly meet within a block, the few that do stand for nothing.
        if proof.bounds[0] > shown and compared[1].sum() > events[1].sum() / 3:
            yield HiddenGap(
                found := float(proof.values[0]),
                f"Among rows that came together the score is {metric.shown(found):.2f}. Longer"
                " stretches hide that, as when one group comes at hours that are better for all."
                " To judge it, name what those rows share with within, such as --within hour.",
            )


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
        for found in _foretold_gaps(some, cuts):
            size, error = abs(found.value), found.error * math.sqrt(repeats)
            unit = min(some.hits.mean() + size, 1) if metric.ratio else 1
            # Repeats also make a row follow the last ones, and so does a gap that simply lasts.
            lasts = rows.people is None and size - _QUOTA_Z * error > shown * unit
            if lasts if found.value > 0 else size > max(_QUOTA_Z * error, shown * unit):
                how = (
                    "keeps changing sides"
                    if found.value > 0
                    else "swings back whenever it leans one way"
                )
                yield HiddenGap(
                    (size + Z * error) / unit,
                    f"The gap {how}, as under a quota or a steered threshold. That alone shows an"
                    f" unfairness of about {size / unit:.2f}, which cancels in longer stretches. To"
                    " judge it, probe the learner on a scenario, or name the shifts with within.",
                )


def _foretold_gaps(some: RateRows, cuts: Ints) -> Iterator[Estimate]:
    """For each large group, the least and the greatest mean gap when signed as the recent one."""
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
        evenness = share(np.square(apart.reshape(-1, _ROUND).sum(axis=1)).sum(), apart @ apart)
        if evenness < 1 - 3 * math.sqrt(2 * _ROUND / n_rows):
            past, gaps = (each.reshape(-1, _ROUND).sum(axis=1) for each in (past, gaps))
        count = len(gaps)
        before = np.concatenate([np.zeros(count + 1), past.cumsum().round(9)[:-1]])
        sums = [
            np.einsum("i,i", gaps, np.sign(before[count:] - before[count - window : -window]))
            for window in (*_QUOTA_WINDOWS, count)
            if window <= count
        ]
        error = math.sqrt(np.square(gaps).sum())
        yield from (Estimate(min(sums), error), Estimate(max(sums), error))
