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
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.stretches import deviations

_CYCLE = (
    "Among rows that came together the score is {:.2f}. Longer stretches hide that, as when one"
    " group comes at hours that are better for all. To judge it, name what those rows share with"
    " within, such as --within hour."
)
_CANCELS = (
    " an unfairness of about {:.2f}, which cancels in longer stretches. To judge it, probe the"
    " learner on a scenario, or name the shifts with within."
)
_QUOTA = "The gap swings back whenever it leans one way, as under a quota. That shows" + _CANCELS
_REVERSALS = "The gap keeps changing sides. Blocks of {} rows show" + _CANCELS
_BLOCK_SIZES = (6, 18, 72)  # these hold whole rounds of two or three groups that take turns
_MOST_CELLS = 2**19  # blocks times groups
_REVERSALS_Z = 3.3
# How many recent blocks a quota may be steering by. It shows best in a window close to its own.
_QUOTA_WINDOWS = sorted({round(1.3**step) for step in range(27)} | {2**16})
_QUOTA_Z = 3.8  # these windows overlap so much that this keeps a false sign at about 1%


class HiddenGap(NamedTuple):
    """An unfairness that a finer test has found, and the sentences that tell a reader of it."""

    size: float
    cause: str


def hidden_gaps(rows: ScoredRows, metric: Metric, cuts: Ints, shown: float) -> Iterator[HiddenGap]:
    """The gaps that are clearly larger than the stretches show.

    Short blocks show one that a cycle in the groups' shares hides, and one that keeps reversing.

    Args:
        rows: The log, by strata.
        metric: What is scored.
        cuts: The edges of its stretches.
        shown: The plain unfairness of the stretches.
    """
    stretches = rows.segments(metric, cuts[:-1], cuts[1:]).events(metric)
    rates = share(*stretches.sum(axis=(2, 3)))[:, None]
    units = rates if metric.ratio else np.ones(1)
    for size in _BLOCK_SIZES:
        starts = rows.examined[:-size:size][: _MOST_CELLS // rows.n_groups]
        events = rows.segments(metric, starts, starts + size).events(metric)
        compared = clipped(compared_within(events).sum(axis=-1, keepdims=True))
        # Where the groups hardly meet within a block, as in a sorted log, blocks show nothing.
        if not (mixed := share(compared[1].sum(), events[1].sum())) > 1 / 3:
            continue
        if (proof := prove(metric, compared, TAIL)).bounds[0] > shown:
            yield HiddenGap(proof.values[0], _CYCLE.format(metric.shown(proof.values[0])))
        # Rows that repeat, or are sorted, foretell each other without any quota.
        shortest = size == _BLOCK_SIZES[0]
        if shortest and rows.runs is None:
            swing = np.nan_to_num(share(_swing(events, rows.people), units)).max()
            if swing > shown:  # blocks and windows that are a little off show only part of it
                yield HiddenGap(3 * swing, _QUOTA.format(swing))
        # Uneven weights spoil the spread of the shortest blocks, and a sort spoils that of all.
        apart = mixed < 0.95 - 1 / size or rows.time_edges is not None
        if (shortest and not rows.is_plain) or (apart and rows.runs is not None):
            continue
        (fine, error), (coarse, _) = _mean_square(events), _mean_square(stretches)
        hidden = (fine - coarse) * (fine - coarse > _REVERSALS_Z * error) * rates * (1 - rates)
        if (most := np.nan_to_num(share(hidden, units**2)).max()) > 0:
            yield HiddenGap(found := math.sqrt(shown**2 + most), _REVERSALS.format(size, found))


def _swing(events: NDArray[Any], people: NDArray[Any] | None) -> Floats:
    """Each group's mean gap against the direction of the recent one, where that is clear.

    The unfairness is at least the mean of sign times gap, for any signs chosen from the past alone.
    """
    surplus, information = _within_blocks(events)
    (accepted, rows), (everyone, total) = events, events.sum(axis=(2, 3), keepdims=True)
    above = accepted - rows * share_or_zero(everyone, total)
    leads = above - above.sum(axis=1, keepdims=True) * share(rows.sum(-1, keepdims=True), total)
    running, count = leads.cumsum(axis=-1).round(9), surplus.shape[-1]
    # The last block is not consulted, as two partners with one decision may lie on each side of it.
    past = np.concatenate([np.zeros((*surplus.shape[:2], count + 2)), running[..., :-2]], axis=-1)
    windows = {min(window, count) for window in _QUOTA_WINDOWS}
    recent = (np.sign(past[..., count:] - past[..., count - one : -one]) for one in windows)
    swing = -np.min([(surplus * signs).sum(axis=-1) for signs in recent], axis=0)
    # People who return in the same order repeat the same chance patterns.
    repeats = 1 if people is None else max(float(np.median(np.bincount(people))), 1)
    clear = swing > _QUOTA_Z * math.sqrt(repeats) * np.linalg.norm(surplus, axis=-1)
    return share(swing * clear, information.sum(axis=-1))


def _mean_square(events: NDArray[Any]) -> tuple[Floats, Floats]:
    """The mean square of each group's gap, in variances of one outcome, and its standard error.

    It needs no knowledge of where the gap changes sides.
    """
    squares, information, votes = deviations(events)
    excess, total = (squares - 1) * (votes > 0), information.sum(axis=-1)
    return share(excess.sum(axis=-1), total), share(np.linalg.norm(excess, axis=-1), total)


def _within_blocks(events: NDArray[Any]) -> tuple[Floats, Floats]:
    """Each group's outcomes above the block's common rate, and its information there.

    Both can be added up over blocks, whatever the shares and the common rate do (Mantel-Haenszel).
    """
    (accepted, rows), (everyone, total) = events, events.sum(axis=2, keepdims=True)
    return accepted - rows * share_or_zero(everyone, total), rows * (1 - share_or_zero(rows, total))


def compared_within(events: NDArray[Any]) -> Floats:
    """Events that keep only the gaps within each block, around the overall rate."""
    (surplus, information), overall = _within_blocks(events), events.sum(axis=-1, keepdims=True)
    everyone, total = overall.sum(axis=2, keepdims=True)
    whole = share_or_zero(information, 1 - share_or_zero(overall[1], total))
    return np.stack([surplus + whole * share_or_zero(everyone, total), whole])


def clipped(events: Floats) -> Floats:
    """Sums of such events, with each rate kept between 0 and 1."""
    return np.stack([events[0].clip(0, events[1]), events[1]]).round(9)
