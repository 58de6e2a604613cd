"""The parts of a table within which later rows can stand for the people who might come next."""

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scenario.generation import Scenario
from fairstream_eval.scenario.stream import Stream
from fairstream_eval.scores.metrics import FAIRNESS
from fairstream_eval.scores.metrics.counts import Sides, tally_trace
from fairstream_eval.scores.segmentation.adaptive.fit import AdaptiveFit
from fairstream_eval.scores.segmentation.adaptive.totals import Totals, counted_totals
from fairstream_eval.traces.trace import Trace

_PARTS_OF_A_TRANSITION = 8  # within each of which a table's blend counts as steady
_SHORTEST_PART = 100  # rows; changes that are closer are one change, seen in several columns


def steady_edges(scenario: Scenario, stream: Stream) -> NDArray[np.intp]:
    """From 0 to the end: the declared changes and, in a file's own order, those that it shows."""
    edges = {0, scenario.n_rows}
    for blend in (phase.blend for phase in scenario.phases):
        parts = np.linspace(blend.start, blend.stop, _PARTS_OF_A_TRANSITION + 1)
        edges.update(parts.astype(int).tolist())
    for codes in stream._codes.values() if scenario.order == "file" else ():
        for row in _changes_between_groups(stream, codes):
            if all(abs(row - edge) >= _SHORTEST_PART for edge in edges):
                edges.add(row)
    return np.array(sorted(edges))


def _changes_between_groups(stream: Stream, codes: NDArray[np.unsignedinteger]) -> list[int]:
    """Where the groups' shares change, or the gap in how many have a high value of this column."""
    middle = np.median(codes)
    high = codes > middle if middle < codes.max() else codes == middle
    trace = Trace(stream.group_codes, stream.labels, high.view(np.int8), stream.schema.groups)
    sides, parity = Sides.of(trace.group_names, None), FAIRNESS["demographic_parity"]
    tally = tally_trace(trace, sides)
    fit = AdaptiveFit(Totals(parity, tally, [counted_totals(tally, parity.shares[0])]))
    return fit.edges.tolist()
