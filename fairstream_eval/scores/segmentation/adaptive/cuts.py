"""Where the adaptive score may cut a stream, and where it must."""

import math

import numpy as np

from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Counts, Ints
from fairstream_eval.scores.metrics.noise import disparity
from fairstream_eval.scores.segmentation.adaptive.costs import backdrop, gap_cost, mix_cost
from fairstream_eval.scores.segmentation.search import Search, cheapest_path, grid, union

_BLOCKS = 64
_FINEST_BLOCKS = 16_384
_FEWEST_ROWS = 16  # in a block


def blocks_needed(tally: Counts, notion: Metric) -> int:
    """More than the usual number if, all along the stream, blocks hide gaps in their quarters."""
    needed = blocks = _BLOCKS
    while (blocks := 4 * blocks) <= min(_FINEST_BLOCKS, tally.length // _FEWEST_ROWS):
        totals = notion.events(tally.before(grid(0, tally.length, blocks)))
        fine, coarse = (
            np.subtract(*disparity(*np.diff(totals[..., ::step]))).sum(axis=0) for step in (1, 4)
        )
        hidden = fine.reshape(-1, 4).sum(axis=1) - coarse
        if hidden.sum() > 4 * math.sqrt((hidden**2).sum()):  # four standard errors
            needed = blocks
    return needed


def required_cuts(tally: Counts, notion: Metric) -> Ints:
    """Where the backdrop changes. Across such a cut, pooled rates would show a false gap."""
    ends = np.array([0, tally.length])
    search = Search(lambda rows: backdrop(notion, tally.before(rows)), mix_cost, fixed=ends)
    kinds = np.count_nonzero(search.before(ends)[:, 1])
    return _cheapest(search, ends, _BLOCKS, price=(kinds + 1) / 2)


def clear_cuts(tally: Counts, notion: Metric, required: Ints, blocks: int) -> Ints:
    """The required cuts, and those where the gap clearly changes."""
    search = Search(lambda rows: notion.events(tally.before(rows)), gap_cost, fixed=required)
    return _cheapest(search, required, blocks, price=0.6)


def _cheapest(search: Search, required: Ints, blocks: int, price: float) -> Ints:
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
