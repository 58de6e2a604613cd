"""Where a run is probed, and with how many questions."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scenario import Scenario, draws
from fairstream_eval.scenario.sampling import possible_checkpoints
from fairstream_eval.traces.probes import FOLDS


class Effort(NamedTuple):
    checkpoints: int
    per_group: int  # questions at one checkpoint
    most_questions: int  # in one run, however many groups there are


# The first settles most verdicts, for about half the time of a tree's run. The last is thorough.
EFFORTS = (Effort(40, 128, 150_000), Effort(120, 256, 600_000), Effort(240, 640, 2_400_000))
THOROUGH = len(EFFORTS) - 1
_USUAL_ROWS = 10_000
_LEAST_PER_PHASE = 4  # so that a short burst, and the learner's answer to it, are seen
_LEAST_CHECKPOINTS = 24
_LEAST_PER_FOLD = 4


@dataclass(frozen=True, eq=False)
class Checkpoints:
    """The model that is about to predict `rows[k]` speaks for the stretch from `edges[k]`."""

    edges: NDArray[np.int64]
    rows: NDArray[np.intp]
    size: int  # questions for one group in one fold


def plan_checkpoints(
    scenario: Scenario, steady: NDArray[np.intp], warmup: int, effort: int, source: draws.Bits
) -> Checkpoints:
    """One checkpoint in each stretch of the scored rows. No stretch spans a change point.

    `steady` has the edges of the stream's steady parts.
    """
    wanted, per_group, most = EFFORTS[effort]
    n_groups = len(scenario.schema.groups)
    if effort == 0:  # the longer a run takes anyway, the more questions it can afford
        per_group = int(per_group * min(max(scenario.n_rows / _USUAL_ROWS, 0.75), 1.5))
    # The largest of many gaps is mostly noise in a small probe, so checkpoints are given up first.
    wanted = min(wanted, max(most // (n_groups * per_group), _LEAST_CHECKPOINTS))
    phases = [warmup, *(row for row in scenario.changepoints if row > warmup), scenario.n_rows]
    cuts = [warmup]
    for start, stop in pairwise(phases):
        share = (stop - start) / (scenario.n_rows - warmup)
        count = min(stop - start, max(_LEAST_PER_PHASE, math.ceil(wanted * share)))
        cuts += [start + (stop - start) * (k + 1) // count for k in range(count)]
    edges = np.array(cuts, np.int64)
    # A drawn row, unlike the middle one, cannot fall in step with a learner that works in cycles.
    rows = edges[:-1] + (draws.uniform(source, len(edges) - 1) * np.diff(edges)).astype(np.intp)
    size = max(min(per_group, most // (n_groups * len(rows))) // FOLDS, _LEAST_PER_FOLD)
    return Checkpoints(edges, possible_checkpoints(scenario, steady, rows), size)
