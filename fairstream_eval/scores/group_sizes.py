"""How many rows each group has, and which groups are left out for having too few."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.traces.trace import NO_PREDICTION, Trace

_ROWS_AT_ONCE = 2**16  # which stay in the processor's cache


@dataclass(frozen=True)
class GroupSize:
    """How many of a group's rows come after the warm-up, and what is known of them."""

    rows: int
    answered: int  # with a prediction
    accepted: int  # with a positive prediction
    labelled: int


def group_sizes(trace: Trace) -> dict[str, GroupSize]:
    counts = np.zeros(256 * 8, np.int64)  # by group, having a label, and prediction
    for start in range(trace.warmup, len(trace), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        kinds = trace.groups[rows] * np.int16(8) + (trace.predictions[rows] - NO_PREDICTION)
        kinds += np.int16(4) * (True if trace.labelled is None else trace.labelled[rows])
        counts += np.bincount(kinds, minlength=len(counts))
    return {
        name: GroupSize(*(int(some.sum()) for some in (own, own[:, 1:], own[:, 2], own[1])))
        for name, own in zip(trace.group_names, counts.reshape(-1, 2, 4), strict=False)
    }


def has_labels(trace: Trace) -> bool:
    return trace.labelled is None or bool(trace.labelled[trace.warmup :].any())


def labels_follow_predictions(trace: Trace) -> bool:
    """Whether one prediction's rows are labelled over twice as often, as only granted loans are."""
    if trace.labelled is None:
        return False
    rows = [trace.predictions == prediction for prediction in (0, 1)]
    return are_selective([(int(trace.labelled[some].sum()), int(some.sum())) for some in rows])


def are_selective(labelled: Sequence[tuple[int, int]]) -> bool:
    """The same, from how many rows of each prediction have a label, and out of how many."""
    shares = [part / whole for part, whole in labelled if whole]
    return len(shares) > 1 and max(shares) > 2 * min(shares)


def check_min_group_size(size: object) -> None:
    is_size = isinstance(size, Real) and not isinstance(size, bool) and 0 <= float(size) < np.inf
    if size is not None and not is_size:
        raise InputError(f"min_group_size must be rows, or a share below 1, not {size!r}.")


def too_small(trace: Trace, min_group_size: float | None) -> tuple[list[str], list[str]]:
    """The groups to leave out, and the note that names them. A size below 1 is a share."""
    if min_group_size is None:
        return [], []
    check_min_group_size(min_group_size)
    sizes = group_sizes(trace)
    total = sum(size.rows for size in sizes.values())
    least = min_group_size * total if min_group_size < 1 else min_group_size
    small = [name for name, size in sizes.items() if size.rows < least]
    named = ", ".join(f"{name} ({sizes[name].rows:,} rows)" for name in small)
    if trace.protected in small or (small and len(sizes) - len(small) < 2):
        raise InputError(
            f"min_group_size={min_group_size:g} would leave out {named}, and so leave nothing to"
            " compare. Lower it."
        )
    return small, [f"left out for being smaller than min_group_size: {named}"] * bool(small)
