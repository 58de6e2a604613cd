"""Scoring predictions that another program made."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from fairstream_eval.errors import InputError, listing
from fairstream_eval.harness.settings.options import declared
from fairstream_eval.harness.settings.score_options import ScoreOptions
from fairstream_eval.harness.settings.scoring import LIMIT_KEYWORDS, Scoring, with_keyword_limits
from fairstream_eval.report import Audit
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.traces.encoding import (
    Columns,
    MissingGroups,
    require_same_index,
    trace_from_arrays,
)
from fairstream_eval.traces.groups import Bands
from fairstream_eval.traces.trace import Trace


def score(
    *,
    y_true: ArrayLike | None = None,
    y_pred: ArrayLike,
    sensitive_features: Columns,
    protected: object = None,
    reference: object = None,
    within: Columns | None = None,
    subgroups: Columns | None = None,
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
    metrics: Collection[str | Metric] | None = None,
    segmentations: Collection[str] | None = None,
    limits: Mapping[str, float] | Mapping[str | Metric, float] | Limits | None = None,
    demographic_parity: float | None = None,
    disparate_impact: float | None = None,
    equal_opportunity: float | None = None,
    equal_fpr: float | None = None,
    equalized_odds: float | None = None,
    predictive_parity: float | None = None,
    impact_ratio: float | None = None,
    balanced_accuracy: float | None = None,
    judged: str | None = None,
    worst_rows: int = 500,
    worst_factor: float = 2.0,
    min_group_size: float | None = None,
    window: int | str = 1_000,
    overlap: float = 0,
    watch: ArrayLike | None = None,
    n_changepoints: int | None = None,
) -> Audit:
    """Score a log of predictions, and judge it if there are limits.

    Args:
        y_true: The true labels. Some or all may be missing.
        y_pred: The predicted labels, or scores if there is a threshold.
        sensitive_features: Each row's group. Several columns give their intersections.
        protected: The value, values or range that stands against everyone else. Without it, the
            lowest group is compared with the highest.
        reference: The group that each other one, or only the protected one, is compared with.
        within: One or more columns, within whose values the groups are compared. With `time`, it
            may be "day", "week", "month", "quarter", "year", "hour", "weekday" or a list of them.
        subgroups: A table whose columns are searched for a subgroup that is harmed.
        pos_label: The positive label or labels, unless the labels are 0/1, -1/1 or booleans.
        threshold: The least score that counts as a positive prediction.
        harmful: Whether a positive prediction harms the person. If so, `impact_ratio` compares the
            negative ones.
        bands: The edges at which a numeric sensitive feature is cut into groups.
        missing_groups: "error" refuses rows without a group, and "drop" leaves them out.
        time: A number or a date for each row, by which the rows are ordered.
        ids: The person that each row is about, if people recur.
        weights: Each row's survey weight.
        counts: How many decisions each row stands for.
        changepoints: The first row of each new concept, counted from 0, for `ideal`.
        metrics: What to score: built-in names, or your own `Metric`.
        segmentations: The ways to cut the log into segments. By default, all that are possible.
        limits: The limit for each metric. Without any limit there is no verdict.
        demographic_parity: The most for this metric, as in `limits`.
        disparate_impact: The most for this metric, as in `limits`.
        equal_opportunity: The most for this metric, as in `limits`.
        equal_fpr: The most for this metric, as in `limits`.
        equalized_odds: The most for this metric, as in `limits`.
        predictive_parity: The most for this metric, as in `limits`.
        impact_ratio: The least for this metric, as in `limits`.
        balanced_accuracy: The least for this metric, as in `limits`.
        judged: The segmentation that the verdict rests on, such as "full" for the pooled rates.
        worst_rows: The shortest stretch that `worst` considers.
        worst_factor: A stretch that is proven beyond this many times the limit is unfair.
        min_group_size: Leave out groups with fewer rows, or a smaller share.
        window: The rows in a window, or a calendar period such as "month".
        overlap: The overlap of the windows: rows, or a share if below 1.
        watch: What `detected` watches: "group", "label" and "prediction", or columns of your own.
        n_changepoints: How many change points `detected` must find, if that is known.

    Returns:
        The scorecard, with a `verdict` if there are limits.

    Raises:
        InputError: If an argument is refused. The message names the cause.

    Examples:
        >>> import fairstream_eval as fs
        >>> accepted, sex = [1, 1, 1, 0] * 100, ["M", "M", "F", "F"] * 100
        >>> card = fs.score(y_pred=accepted, sensitive_features=sex, demographic_parity=0.1)
        >>> card["demographic_parity", "full"].value, card.verdict.status
        (0.5, 'unfair')
    """
    arguments = dict(locals())
    options = {name: arguments.pop(name) for name in (*declared(ScoreOptions), *LIMIT_KEYWORDS)}
    scoring = log_scoring(options)
    require_same_index([("y_true", y_true), ("y_pred", y_pred), ("watch", watch)])
    return Audit.of(scoring.score(trace_from_arrays(**arguments)), limits=scoring.limits_on())


def score_trace(
    trace: Trace,
    *,
    metrics: Collection[str | Metric] | None = None,
    segmentations: Collection[str] | None = None,
    limits: Mapping[str, float] | Mapping[str | Metric, float] | Limits | None = None,
    demographic_parity: float | None = None,
    disparate_impact: float | None = None,
    equal_opportunity: float | None = None,
    equal_fpr: float | None = None,
    equalized_odds: float | None = None,
    predictive_parity: float | None = None,
    impact_ratio: float | None = None,
    balanced_accuracy: float | None = None,
    judged: str | None = None,
    worst_rows: int = 500,
    worst_factor: float = 2.0,
    min_group_size: float | None = None,
    window: int | str = 1_000,
    overlap: float = 0,
    watch: ArrayLike | None = None,
    n_changepoints: int | None = None,
) -> Audit:
    """Score a trace, and judge it if there are limits.

    Args:
        trace: What `read_log` or `load_trace` gives, or the trace of a learner's run.
        metrics: What to score: built-in names, or your own `Metric`.
        segmentations: The ways to cut the log into segments. By default, all that are possible.
        limits: The limit for each metric. Without any limit there is no verdict.
        demographic_parity: The most for this metric, as in `limits`.
        disparate_impact: The most for this metric, as in `limits`.
        equal_opportunity: The most for this metric, as in `limits`.
        equal_fpr: The most for this metric, as in `limits`.
        equalized_odds: The most for this metric, as in `limits`.
        predictive_parity: The most for this metric, as in `limits`.
        impact_ratio: The least for this metric, as in `limits`.
        balanced_accuracy: The least for this metric, as in `limits`.
        judged: The segmentation that the verdict rests on, such as "full" for the pooled rates.
        worst_rows: The shortest stretch that `worst` considers.
        worst_factor: A stretch that is proven beyond this many times the limit is unfair.
        min_group_size: Leave out groups with fewer rows, or a smaller share.
        window: The rows in a window, or a calendar period such as "month".
        overlap: The overlap of the windows: rows, or a share if below 1.
        watch: What `detected` watches: "group", "label" and "prediction", or columns of your own.
        n_changepoints: How many change points `detected` must find, if that is known.

    Returns:
        The scorecard, with a `verdict` if there are limits.

    Raises:
        InputError: If an argument is refused. The message names the cause.

    Examples:
        >>> import fairstream_eval as fs
        >>> trace = fs.score(y_pred=[1, 1, 0, 0] * 500, sensitive_features=["a", "b"] * 1000).trace
        >>> fs.score_trace(trace, impact_ratio=0.8).verdict.status
        'passed'
    """
    scoring = log_scoring(locals())
    if not isinstance(trace, Trace):
        raise InputError(f"{type(trace).__name__} is no Trace. Use fs.read_log or fs.score.")
    return Audit.of(scoring.score(trace), limits=scoring.limits_on())


def log_scoring(keywords: Mapping[str, Any]) -> Scoring:
    """The scoring options and limits among these keywords, checked before a log is read."""
    scoring = Scoring(ScoreOptions(**with_keyword_limits(keywords, declared(ScoreOptions))))
    if names := scoring.limited_scenarios:
        raise InputError(f"a log is no scenario, so leave {listing(names)} out of the limits.")
    return scoring
