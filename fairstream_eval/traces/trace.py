"""What a learner did on a stream: one group, label and prediction per row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.traces.probes import Probes

NO_PREDICTION = -1
MAX_GROUPS = 250
NO_GROUP = 255  # of a row that is left out because its group is missing


@dataclass(frozen=True, eq=False)
class Factor:
    """A column with a few levels, as one code for each row."""

    name: str
    codes: NDArray[np.integer]  # positions in levels
    levels: tuple[Any, ...]
    ordered: bool = False  # true for ranges of numbers and for periods, which ascend


@dataclass(frozen=True, eq=False)
class Trace:
    """Checked and encoded rows in stream order. Every score is computed from one of these."""

    groups: NDArray[np.uint8]  # positions in group_names, or NO_GROUP
    labels: NDArray[np.bool_]  # true for the positive class, and false where there is no label
    predictions: NDArray[np.int8]  # 1, 0 or NO_PREDICTION
    group_names: tuple[str, ...]
    protected: str | None = None
    changepoints: tuple[int, ...] | None = None  # None when unknown, () when there are none
    warmup: int = 0  # leading rows that are not scored
    times: NDArray[Any] | None = None  # a date or number per row, ascending
    probes: Probes | None = None
    notes: tuple[str, ...] = ()  # what a reader of the scores should know about the rows
    labelled: NDArray[np.bool_] | None = None  # which rows have a label; None when all do
    ids: NDArray[np.int32] | None = None  # a code from 0 for the person that each row is about
    weights: NDArray[np.float64] | None = None  # survey weights, finite and not negative
    harmful: bool | None = None  # whether a positive prediction is bad news; None when unknown
    in_order: bool = False  # true for a learner's run, whose order is time even without `times`
    probabilities: NDArray[np.float64] | None = None  # of the positive class, or NaN
    seconds: float | None = None  # that the learner took, without the probes
    model_bytes: int | None = None  # the size of the final model, pickled
    label_delay: int = 0  # the rows after which nearly all labels have reached the learner
    best_accuracies: tuple[float, ...] | None = None  # of each true segment, within the limit
    # Each row's position in the input, if sorting by time or expanding counts has moved rows.
    source_rows: NDArray[np.int32] | None = None
    reference: str | None = None  # the group that each other one is compared with
    strata: Factor | None = None  # groups are compared only within its levels
    subgroup_columns: tuple[Factor, ...] = ()  # those to search for a subgroup that is harmed
    # What a report says of the log's origin: its files, columns and options, and what was positive.
    provenance: Mapping[str, str] = field(default_factory=dict)
    id_values: Sequence[object] | None = None  # the id that each code in `ids` stands for, if kept

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def unpredicted(self) -> int:
        """How many rows after the warm-up have a group but no prediction."""
        unanswered = (self.predictions == NO_PREDICTION) & (self.groups != NO_GROUP)
        return int(np.count_nonzero(unanswered[self.warmup :]))


def check_changepoints(changepoints: Iterable[object], n_rows: int) -> tuple[int, ...]:
    """The change points as whole numbers, if they ascend within a stream of `n_rows`."""
    if isinstance(changepoints, str) or not isinstance(changepoints, Iterable):
        raise InputError(f"changepoints must be a list of row numbers, not {changepoints!r:.80}.")
    name = f"a change point (the first row of a new segment, in {n_rows:,} rows)"
    given = (int(r) if isinstance(r, float) and r.is_integer() else r for r in changepoints)
    rows = tuple(whole_number(name, row, 1, n_rows - 1) for row in given)
    for earlier, later in pairwise(rows):
        if earlier >= later:
            raise InputError(f"change points must increase, but {later} follows {earlier}.")
    return rows
