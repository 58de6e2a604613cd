"""How many rows each group has, and which groups are left out for having too few."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.scores.metrics.counts import Ints, share
from fairstream_eval.traces.trace import NO_PREDICTION, Trace

_ROWS_AT_ONCE = 2**16  # so few rows stay in the processor's cache
# Labels follow the predictions if one gets them 1.25 times as often, by five standard errors.
_SELECTIVE, _CLEAR = 1.25, 5


@dataclass(frozen=True)
class GroupSize:
    """How many of a group's rows come after the warm-up, and what is known of them.

    Attributes:
        rows: All of them.
        answered: Those with a prediction.
        accepted: Those with a positive prediction.
        labelled: Those with a label.
    """

    rows: int
    answered: int
    accepted: int
    labelled: int


def group_sizes(trace: Trace) -> dict[str, GroupSize]:
    """The size of each of the trace's groups."""
    return {
        name: GroupSize(*(int(some.sum()) for some in (own, own[:, 1:], own[:, 2], own[1])))
        for name, own in zip(trace.group_names, _counts(trace), strict=True)
    }


def _counts(trace: Trace) -> Ints:
    """Rows by group, by whether they have a label, and by prediction: none, 0 or 1."""
    counts = np.zeros(256 * 8, np.int64)
    for start in range(trace.warmup, len(trace), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        kinds = trace.groups[rows] * np.int16(8) + (trace.predictions[rows] - NO_PREDICTION)
        kinds += np.int16(4) * (True if trace.labelled is None else trace.labelled[rows])
        counts += np.bincount(kinds, minlength=len(counts))
    return counts.reshape(-1, 2, 4)[: len(trace.group_names)]


def has_labels(trace: Trace) -> bool:
    """Whether any row after the warm-up has a label."""
    return trace.labelled is None or bool(trace.labelled[trace.warmup :].any())


def labels_follow_predictions(trace: Trace) -> bool:
    """Whether one prediction's rows are labelled more often, as only granted loans are."""
    if trace.labelled is None:
        return False
    counts = _counts(trace)[..., 1:3]
    labelled, rows = counts[:, 1], counts.sum(axis=1)
    shares = labelled.sum(axis=0) / rows.sum(axis=0).clip(1)
    # Even in a short log, it is no accident if one prediction has no label at all.
    return are_selective(labelled, rows) or bool(
        rows.any(axis=0).all() and shares.min() == 0 < shares.max()
    )


def are_selective(labelled: Ints, rows: Ints) -> bool:
    """Whether labels clearly follow predictions, from counts by group and prediction."""
    labelled, rows = (np.vstack([counts, counts.sum(axis=0)]) for counts in (labelled, rows))
    shares, common = share(labelled, rows), share(labelled.sum(axis=1), rows.sum(axis=1))
    error = np.sqrt(common * (1 - common) * (1 / rows.clip(1)).sum(axis=1))
    least, most = shares.min(axis=1), shares.max(axis=1)
    return bool(((most > _SELECTIVE * least) & (most - least > _CLEAR * error)).any())


def check_min_group_size(size: object) -> None:
    """Refuse a size that is neither rows nor a share."""
    is_size = isinstance(size, Real) and not isinstance(size, bool) and 0 <= float(size) < np.inf
    if size is not None and not is_size:
        raise InputError(f"min_group_size must be rows, or a share below 1, not {size!r:.80}.")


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
    if {trace.protected, trace.reference} & {*small} or (small and len(sizes) - len(small) < 2):
        raise InputError(
            f"min_group_size={min_group_size:g} would leave out {named}, and so leave nothing to"
            " compare. Lower it."
        )
    return small, [f"left out for being smaller than min_group_size: {named}"] * bool(small)
