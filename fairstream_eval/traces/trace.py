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
    codes: NDArray[np.integer]  # positions in levels, or -1 for a missing value
    levels: tuple[Any, ...]
    ordered: bool = False  # true for numbers and for periods, which ascend


@dataclass(frozen=True, eq=False)
class Trace:
    """Checked and encoded rows in stream order. Every score is computed from one of these.

    Attributes:
        groups: Each row's position in `group_names`, or 255 if it has no group.
        labels: True for the positive class, and false also where there is no label.
        predictions: 1, 0, or -1 where there is none.
        group_names: The groups.
        protected: The group that stands against the others.
        changepoints: The true change points, or None if they are unknown.
        warmup: How many leading rows are not scored.
        times: A date or number for each row, ascending.
        probes: What frozen copies of a learner answered.
        notes: What a reader of the scores should know about the rows.
        labelled: Which rows have a label, or None if all do.
        ids: A code from 0 for the person that each row is about.
        weights: Each row's survey weight.
        harmful: Whether a positive prediction is bad news, or None if that is unknown.
        in_order: True for a learner's run, whose order is time even without `times`.
        probabilities: Each row's score for the positive class, or NaN.
        seconds: The time that the learner took, without the probes.
        model_bytes: The size of the final model, pickled.
        label_delay: The rows after which nearly all labels have reached the learner.
        best_accuracies: The best balanced accuracy within the limit, in each true segment.
        source_rows: Each row's position in the input, if sorting or counts have moved rows.
        reference: The group that each other one is compared with.
        strata: The levels within which groups are compared.
        subgroup_columns: The columns to search for a subgroup that is harmed.
        provenance: What a report says of the log's files, columns, options and positive class.
        id_values: The id that each code in `ids` stands for, if those were kept.
    """

    groups: NDArray[np.uint8]
    labels: NDArray[np.bool_]
    predictions: NDArray[np.int8]
    group_names: tuple[str, ...]
    protected: str | None = None
    changepoints: tuple[int, ...] | None = None
    warmup: int = 0
    times: NDArray[Any] | None = None
    probes: Probes | None = None
    notes: tuple[str, ...] = ()
    labelled: NDArray[np.bool_] | None = None
    ids: NDArray[np.int32] | None = None
    weights: NDArray[np.float64] | None = None
    harmful: bool | None = None
    in_order: bool = False
    probabilities: NDArray[np.float64] | None = None
    seconds: float | None = None
    model_bytes: int | None = None
    label_delay: int = 0
    best_accuracies: tuple[float, ...] | None = None
    source_rows: NDArray[np.int32] | None = None
    reference: str | None = None
    strata: Factor | None = None
    subgroup_columns: tuple[Factor, ...] = ()
    provenance: Mapping[str, str] = field(default_factory=dict)
    id_values: Sequence[object] | None = None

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
