"""Where and on which rows frozen copies of a learner are questioned."""

import math
import random
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scenario import Stream
from fairstream_eval.traces.trace import NO_PREDICTION

CHECKPOINTS = 50
LEAST_PER_PHASE = 4  # so that a short burst, and the learner's answer to it, are seen
ROWS_PER_PROBE = 10_000


@dataclass(frozen=True)
class Checkpoint:
    start: int
    stop: int
    row: int  # the model that is about to predict this row speaks for rows start to stop
    seed: int  # of its fresh rows


def plan_checkpoints(stream: Stream, warmup: int, seed: int) -> list[Checkpoint]:
    """One checkpoint in each stretch of the scored rows. No stretch spans a change point."""
    phases = [warmup, *(row for row in stream.changepoints if row > warmup), len(stream)]
    edges = [warmup]
    for start, stop in pairwise(phases):
        share = (stop - start) / (len(stream) - warmup)
        count = min(stop - start, max(LEAST_PER_PHASE, math.ceil(CHECKPOINTS * share)))
        edges += [start + (stop - start) * (k + 1) // count for k in range(count)]
    # A drawn row, unlike the middle one, cannot fall in step with a learner that works in chunks.
    draw = random.Random(f"probes {seed}").random
    return [
        Checkpoint(start, stop, start + int(draw() * (stop - start)), int(draw() * 2**32))
        for start, stop in pairwise(edges)
    ]


def count_answers(sample: Stream, predictions: NDArray[np.int8]) -> NDArray[np.int64]:
    """Counts by group, label and prediction, of the rows that have a prediction."""
    cells = sample.group_codes.astype(np.int64) * 4 + sample.labels * 2 + predictions
    n_cells = len(sample.schema.groups) * 4
    return np.bincount(cells[predictions != NO_PREDICTION], minlength=n_cells).reshape(-1, 2, 2)
