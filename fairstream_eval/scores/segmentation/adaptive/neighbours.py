"""Comparing groups only within short blocks of rows, as Mantel and Haenszel do within strata.

If group shares and the common rate move together, by the hour say, pooled rates show a gap that
no row has, or hide one. Within a block that is shorter than the cycle, both stand still.
"""

import math

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints, share
from fairstream_eval.scores.repeats import run_edges
from fairstream_eval.scores.rows import RateRows
from fairstream_eval.scores.segmentation.adaptive import constants

_PARTS = 4  # of the log, each tested too, since a bias may reverse and cancel


def within_blocks(
    groups: Ints, weights: Floats, accepted: Floats, blocks: Ints
) -> tuple[Floats, Floats]:
    """Each entry's acceptances above its block's rate, and the other groups' share of the block."""
    totals = np.maximum(np.bincount(blocks, weights), 1e-300)
    keys = blocks * (int(groups.max()) + 1) + groups
    if keys[-1] > 16 * len(keys):  # with many groups, most are absent from a block
        keys = np.unique(keys, return_inverse=True)[1]
    surplus = accepted - weights * (np.bincount(blocks, accepted) / totals)[blocks]
    return surplus, 1 - np.bincount(keys, weights)[keys] / totals[blocks]


def blocks_of(segments: Ints, runs: Ints, runs_per_block: int) -> Ints:
    """Each entry's block. Blocks count runs of one group, so that each holds two groups."""
    return runs // runs_per_block + segments


def choose_blocks(
    rows: RateRows, shared: Floats, cuts: Ints, n_groups: int
) -> tuple[int | None, float]:
    """The longest blocks whose gaps no shorter ones contradict, or None for whole segments.

    Also gives the bias that may be left. `shared` is `RateSample.shared_weights`.
    """
    edges = run_edges(rows.groups)
    starts, runs = edges[:-1], np.arange(len(edges) - 1)
    # Two runs hold only two groups, which wastes too much if there are more.
    sizes = [n for n in constants.RUNS_PER_BLOCK if 8 * n <= len(runs) and (n > 2 or n_groups < 3)]
    if not sizes:
        return None, 0.0
    groups, segments = rows.groups[starts], cuts.searchsorted(rows.positions[starts], "right")
    weights, accepted, squares = (
        np.add.reduceat(rows.weights * factor, starts) for factor in (1, rows.hits, shared)
    )
    cells = runs * _PARTS // len(runs) * n_groups + groups
    rate = float(share(accepted.sum(), weights.sum()))

    def by_part(values: Floats) -> Floats:
        parts = np.bincount(cells, values, _PARTS * n_groups).reshape(_PARTS, n_groups)
        return np.vstack([parts.sum(axis=0), parts])

    gaps, variances = [], []  # of each group against the rest, in the whole log and in its parts
    for blocks in (segments, *(blocks_of(segments, runs, size) for size in sizes)):
        surplus, others = within_blocks(groups, weights, accepted, blocks)
        information = by_part(weights * others)
        gaps.append(share(by_part(surplus), information))
        variances.append(share(rate * (1 - rate) * by_part(squares * others), information**2))
    tests = np.array([[1], *[[2 * _PARTS]] * _PARTS]) * max(n_groups - 1, 1)
    threshold = constants.CYCLE_Z**2 + 2 * np.log(tests)

    def contradicts(fine: int, coarse: int) -> bool:
        # Hausman's test: if both are right, their difference has the difference of the variances.
        with np.errstate(invalid="ignore"):
            variance = np.maximum(variances[fine] - variances[coarse], variances[coarse] / 100)
            return bool(((gaps[fine] - gaps[coarse]) ** 2 > threshold * variance + 1e-12).any())

    last = len(sizes)
    level = next(
        k for k in range(last + 1) if not any(contradicts(j + 1, k) for j in range(k, last))
    )
    if level < last:
        return sizes[level - 1] if level else None, 0.0
    # Even the shortest blocks straddle some changes. Halving them again would remove about as
    # much bias as the last step did.
    step = (
        np.abs(gaps[last][0] - gaps[last - 1][0])
        * sizes[-1]
        / (sizes[-2] - sizes[-1] if last > 1 else math.inf)
    )
    largest = np.argsort(-np.bincount(groups, weights, n_groups))[:2]
    return sizes[-1], float(np.nan_to_num(step[largest]).max())
