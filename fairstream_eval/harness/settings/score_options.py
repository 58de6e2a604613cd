"""How a trace is scored and judged, whether it comes from a log or from a learner."""

# ruff: noqa: RUF009 - `option` makes a field
from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fairstream_eval.harness.settings.limits import parse_limits
from fairstream_eval.harness.settings.options import Option, comma_separated, option

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from fairstream_eval.scores.limits import Limits
    from fairstream_eval.scores.metrics import Metric


def _names(help: str, one: bool = False) -> Any:
    """An option that takes names, and changes no score."""
    parse = str if one else comma_separated
    return option(None, Option(help, "NAME", parse, repeatable=not one, changes_scores=False))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ScoreOptions:
    """The options of `score_trace`, `fairstream score` and `evaluate` alike."""

    metrics: Collection[str | Metric] | None = _names(
        "What to score: built-in names, or your own Metric, which text names as module:attr."
    )
    segmentations: Collection[str] | None = _names(
        "The ways to cut the stream into segments. By default, all that are possible."
    )
    limits: Mapping[str, float] | Mapping[str | Metric, float] | Limits | None = option(
        None,
        Option(
            "The most for a fairness metric, or the least for impact_ratio and balanced_accuracy.",
            "[SCENARIO::][METRIC=]VALUE",
            parse_limits,
            repeatable=True,
            flag="limit",
            changes_scores=False,
        ),
    )
    judged: str | None = _names(
        "The segmentation that the verdict rests on, such as full for the pooled rates.", one=True
    )
    worst_rows: int = option(500, Option("The shortest stretch that `worst` considers.", "ROWS"))
    worst_factor: float = option(
        2.0,
        Option(
            "A stretch that is proven beyond this many times the limit is unfair.",
            "X",
            changes_scores=False,
        ),
    )
    min_group_size: float | None = option(
        None, Option("Leave out groups with fewer rows, or a smaller share.", "ROWS|SHARE")
    )
    window: int | str = option(
        1_000,
        Option(
            "Rows in a window, or day, week, month, quarter or year for a log with dates.",
            "ROWS|PERIOD",
        ),
    )
    overlap: float = option(
        0, Option("The overlap of the windows: rows, or a share if below 1.", "ROWS|SHARE")
    )
    watch: ArrayLike | None = option(
        None,
        Option(
            "What `detected` watches: group, label, prediction or a scenario's features."
            " By default, group and label.",
            "COLUMN",
            comma_separated,
            repeatable=True,
        ),
    )
    n_changepoints: int | None = option(
        None, Option("How many change points `detected` must find, if that is known.", "N")
    )
    # A front end that shows only the verdicts need not score the metrics that have no limit.
    only_limited: bool = False
