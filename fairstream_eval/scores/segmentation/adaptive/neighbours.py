"""Comparing groups only within short blocks of rows, as Mantel and Haenszel do within strata.

If group shares and the common rate move together, by the hour say, pooled rates show a gap that
no row has, or hide one. Within a block that is shorter than the cycle, both stand still.
"""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from fairstream_eval.scores.metrics.counts import Floats, Ints, share, share_or_zero
from fairstream_eval.scores.metrics.intervals import Estimate
from fairstream_eval.scores.metrics.rates import Rate
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.local_shares import LocalShare, local_share

NO_BIAS = Estimate(0.0, 0.0)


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


@dataclass(frozen=True)
class Blocks:
    """Which rows are compared with each other."""

    size: int  # in units, which are rows or, if people repeat, runs of them
    bias: Estimate  # that is left, from the blocks that straddle a change
    local: LocalShare | None  # if the rows are first arranged by that


def choose_blocks(scored: ScoredRows, rate: Rate, cuts: Ints) -> Blocks | None:
    """The blocks to compare groups in, or None if whole segments show no cycle."""
    sample, n_groups = scored.of(rate), scored.n_groups
    local = local_share(scored, sample)
    rows = local.arrange(sample.examined, cuts) if local else sample.examined
    starts = sample.unit_edges(rows)[:-1]
    sizes = [size for size in constants.BLOCK_SIZES if 16 * size <= len(starts)]
    if len(sizes) < 2 or not (_moves(rows.groups) or _moves(rows.hits)):
        return None
    units, groups = np.arange(len(starts)), rows.groups[starts].astype(np.intp)
    # Rows that are arranged by share are out of order only within a segment.
    segments = np.repeat(
        np.arange(len(cuts) - 1), np.diff(rows.positions[starts].searchsorted(cuts))
    )
    weights, accepted, squares = (
        values if len(values) == len(starts) else np.add.reduceat(values, starts)
        for values in (
            rows.weights,
            rows.weights * rows.hits,
            rows.weights * sample.shared_weights(rows),
        )
    )
    parts = units * constants.CYCLE_PARTS // len(units)
    cells = parts * n_groups + groups
    common = float(share(accepted.sum(), weights.sum()))

    def by_part(values: Floats) -> Floats:
        sums = np.bincount(cells, values, constants.CYCLE_PARTS * n_groups).reshape(
            constants.CYCLE_PARTS, n_groups
        )
        return np.vstack([sums.sum(axis=0), sums])

    @cache
    def gaps(size: int) -> tuple[Floats, Floats, Floats]:
        """Of each group against the rest, in the log and its parts; and how rows weigh in them."""
        blocks = units // size + segments + parts * (size <= len(units))
        surplus, others = within_blocks(groups, weights, accepted, blocks)
        information = by_part(weights * others)
        information[information < 1e-9] = math.nan
        if size > len(units):  # blocks that span parts say nothing of one part
            information[1:] = math.nan
        return by_part(surplus) / information, information, others

    def change(fine: int, coarse: int) -> tuple[Floats, Floats]:
        """How much the gaps change from the shorter blocks to the longer, and its variance."""
        (finer, less, near), (coarser, more, far) = gaps(fine), gaps(coarse)
        if sample.is_plain:  # then it is the difference of their variances (Hausman)
            variance = np.maximum(1 / less - 1 / more, 1 / (4 * fine * more))
        else:
            variance = by_part(squares * near**2) / less**2 + by_part(squares * far**2) / more**2
            variance -= 2 * by_part(squares * near * far) / (less * more)
            # The other groups' rows weigh in too, and differently in each block.
            others = variance[:, ::-1] if n_groups == 2 else by_part(squares) / more**2 / fine
            variance = variance + others
        return coarser - finer, common * (1 - common) * variance + 1e-12

    def contradicts(fine: int, coarse: int, z: float) -> bool:
        tests = np.array([[1], *[[2 * constants.CYCLE_PARTS]] * constants.CYCLE_PARTS]) * max(
            n_groups - 1, 1
        )
        difference, variance = change(fine, coarse)
        return bool((difference**2 > (z**2 + 2 * np.log(tests)) * variance).any())

    first_looks = {sizes[1], sizes[(len(sizes) + 1) // 2]}
    pooled = (len(units) + 1, len(units))  # whole segments, and segments within each part
    if not any(contradicts(*pair, constants.CYCLE_Z) for pair in product(first_looks, pooled)):
        return None
    # The bias grows with the block. It goes unnoticed up to the first size that a shorter one
    # contradicts, so stay well below that.
    refuted = (
        k
        for k, size in enumerate(sizes)
        if any(contradicts(fine, size, constants.BLOCK_SIZE_Z) for fine in sizes[:k])
    )
    level = next(refuted, len(sizes))
    size = sizes[0 if level == 1 else max(level - 3, 1 if len(sizes) > 2 else 0)]
    # It is in proportion to the block's size plus one, so doubling the size shows how large it is.
    factor, (step, variance) = (size + 1) / size, change(size, 2 * size)
    shares = share_or_zero(np.bincount(groups, weights, n_groups), weights.sum())
    large = shares >= np.sort(shares)[-2] / 4

    def as_gap(changes: Floats) -> float:
        return float(np.ptp(np.nan_to_num(changes[0] * (1 - shares))[large]))

    bias = factor * as_gap(step)
    if local:  # what is taken out is in proportion to what is seen of the share
        bias += local.missed * as_gap(change(size, len(units) + 1)[0])
    error = math.sqrt(((1 + factor) ** 2 - 1) * np.nan_to_num(variance[0, large]).max())
    return Blocks(size, Estimate(bias, error), local)


def _moves(codes: Ints) -> bool:
    """Whether the codes' shares vary between blocks by more than chance. A cycle moves them."""
    n_codes, shortest = int(codes.max()) + 1, constants.BLOCK_SIZES[2]
    size = shortest * (1 + n_codes // 32)  # which bounds the table of counts
    keys = codes[: len(codes) // size * size].reshape(-1, size).astype(np.intp)
    keys += n_codes * np.arange(len(keys))[:, None]
    counts = np.bincount(keys.ravel(), minlength=n_codes * len(keys)).reshape(-1, n_codes)
    while len(counts) >= shortest:
        expected = counts.mean(axis=0)
        degrees = (len(counts) - 1) * (np.count_nonzero(expected) - 1)
        statistic = share_or_zero(((counts - expected) ** 2).sum(axis=0), expected).sum()
        if statistic - degrees > constants.MOVING_Z * math.sqrt(2 * degrees):
            return True
        counts = (
            counts[: len(counts) // shortest * shortest].reshape(-1, shortest, n_codes).sum(axis=1)
        )
    return False
