"""Scoring predictions that another program made."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from fairstream_eval.api.keywords import gather_limits, listing_options
from fairstream_eval.errors import InputError, listing
from fairstream_eval.harness.settings.score_options import ScoreOptions
from fairstream_eval.harness.settings.scoring import Scoring
from fairstream_eval.report import Audit
from fairstream_eval.traces.arrays import require_same_index, trace_from_arrays
from fairstream_eval.traces.trace import Trace

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fairstream_eval.traces.encoding import MissingGroups
    from fairstream_eval.traces.groups import Bands


@listing_options(ScoreOptions)
def score(
    *,
    y_true: ArrayLike | None = None,
    y_pred: ArrayLike,
    sensitive_features: ArrayLike | Mapping[str, ArrayLike],
    protected: object = None,
    pos_label: object = None,
    threshold: float | None = None,
    harmful: bool | None = None,
    bands: Bands | None = None,
    missing_groups: MissingGroups = "error",
    time: ArrayLike | None = None,
    ids: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    changepoints: Iterable[int] | None = None,
    within: ArrayLike | Mapping[str, ArrayLike] | None = None,
    reference: object = None,
    subgroups: ArrayLike | Mapping[str, ArrayLike] | None = None,
    **options: object,
) -> Audit:
    """Score a log of predictions, and judge it if there are limits.

    y_true: The true labels. Some or all may be missing.
    y_pred: The predicted labels, or scores if there is a threshold.
    sensitive_features: Each row's group. Several columns give their intersections.
    protected: The value, values or range that stands against everyone else. Without it, the
        lowest group is compared with the highest.
    pos_label: The positive label or labels, unless the labels are 0/1, -1/1 or booleans.
    threshold: The least score that counts as a positive prediction.
    harmful: Whether a positive prediction harms the person, so that reports can say who is harmed.
    bands: The edges at which a numeric sensitive feature is cut into groups.
    missing_groups: "error" refuses rows without a group, and "drop" leaves them out.
    time: A number or a date for each row, by which the rows are ordered.
    ids: The person that each row is about, if people recur.
    weights: Each row's survey weight.
    counts: How many decisions each row stands for.
    changepoints: The first row of each new concept, counted from 0, for `ideal`.
    """
    scoring = log_scoring(options)
    require_same_index([("y_true", y_true), ("y_pred", y_pred), ("watch", options.get("watch"))])
    trace = trace_from_arrays(
        y_true,
        y_pred,
        sensitive_features,
        protected=protected,
        pos_label=pos_label,
        threshold=threshold,
        harmful=harmful,
        bands=bands,
        missing_groups=missing_groups,
        time=time,
        ids=ids,
        weights=weights,
        counts=counts,
        changepoints=changepoints,
        within=within,
        reference=reference,
        subgroups=subgroups,
    )
    return Audit.of(scoring.score(trace), limits=scoring.limits_on())


@listing_options(ScoreOptions)
def score_trace(trace: Trace, **options: object) -> Audit:
    """Score a trace, and judge it if there are limits.

    trace: What `read_log` or `load_trace` gives, or the trace of a learner's run.
    """
    if not isinstance(trace, Trace):
        raise InputError(f"{type(trace).__name__} is no Trace. Use fs.read_log or fs.score.")
    scoring = log_scoring(options)
    return Audit.of(scoring.score(trace), limits=scoring.limits_on())


def log_scoring(options: Mapping[str, Any]) -> Scoring:
    """These options, checked before a log is read."""
    scoring = Scoring(ScoreOptions(**gather_limits(options, ScoreOptions)))
    if names := scoring.limited_scenarios:
        raise InputError(f"a log is no scenario, so leave {listing(names)} out of the limits.")
    return scoring
