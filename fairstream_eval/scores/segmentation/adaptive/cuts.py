"""Where the adaptive score may cut a stream, and where it must."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scores.metrics.counts import Floats, Ints
from fairstream_eval.scores.segmentation.adaptive import constants
from fairstream_eval.scores.segmentation.adaptive.model import deviations, mix_cost
from fairstream_eval.scores.segmentation.search import Search, cheapest_path, grid, union

Before = Callable[[Ints], NDArray[Any]]  # running totals in front of rows


def blocks_needed(events_between: Before, length: int, finest: int) -> int:
    """More than the usual number if, all along the stream, blocks hide gaps in their quarters."""

    def excess(blocks: int) -> Floats:
        squares, _, votes = deviations(events_between(grid(0, length, blocks)))
        return (votes * (squares - 1)).sum(axis=(0, 1))

    needed = blocks = constants.BLOCKS
    coarse = excess(blocks)
    while (blocks := 4 * blocks) <= finest:
        fine = excess(blocks)
        hidden, coarse = fine.reshape(-1, 4).sum(axis=1) - coarse, fine
        # Repeats pull the excess below zero, and more so in longer blocks, which is no gap.
        if min(hidden.sum(), fine.sum()) > constants.FINER_BLOCKS_Z * math.sqrt(hidden @ hidden):
            needed = blocks
    return needed


def changes_in_mix(counts: Before, fixed: Ints) -> Ints:
    """The fixed edges, and those where the shares of these counts change."""
    kinds = np.count_nonzero(counts(fixed[-1:]))
    search = Search(counts, mix_cost, fixed=fixed)
    return cheapest_cuts(search, fixed, constants.BLOCKS, price=(kinds + 1) / 2)


def cheapest_cuts(search: Search, required: Ints, blocks: int, price: float) -> Ints:
    """The cheapest edges, when each costs `price` times the log of the stream's length."""
    length = int(required[-1])
    penalty, reach = price * math.log(max(length, 2)), -(-length // blocks)
    edges = search.candidates(union(required, grid(0, length, blocks)))
    # A change inside a block can draw a cut on each side. Once its row is known, one of them goes.
    for _ in range(2):
        edges = search.refine(edges[cheapest_path(search.matrix(edges) + penalty)], reach)
        if len(edges) == len(required):
            break
    return edges
