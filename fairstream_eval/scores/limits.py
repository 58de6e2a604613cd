"""The limits that a verdict holds scores against."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.scores.metrics import FAIRNESS, Metric
from fairstream_eval.scores.metrics.fairness import DEFINED_NAMES

_DEFAULT = {"demographic_parity": 0.10}
OTHER_LIMITS = ("balanced_accuracy", "worst_factor", "half_rate_rule", "accuracy_share")


@dataclass(init=False)
class Limits:
    """What a learner or a log has to meet.

    Args:
        metrics: The most that each fairness metric may score, or the least for `impact_ratio`. A
            key is a metric or its name. The default is 0.10 for demographic parity.
        balanced_accuracy: The least balanced accuracy, or 0 for any.
        worst_factor: A stretch that is proven beyond this many times a limit is unfair by itself.
            With infinity, only the average is judged.
        half_rate_rule: Whether a positive rate that is proven to be under half of another group's
            is unfair, however small the gap. By default it is, unless you give `metrics`.
        accuracy_share: The floor as a share of the best fair rule's lead over guessing. It replaces
            `balanced_accuracy` on a scenario whose best accuracy is known.

    Raises:
        InputError: If a metric is unknown, or a limit is out of its range.
    """

    metrics: Mapping[str, float]
    balanced_accuracy: float
    worst_factor: float
    half_rate_rule: bool
    accuracy_share: float | None

    def __init__(
        self,
        metrics: Mapping[Any, float] | None = None,
        balanced_accuracy: float = 0.55,
        worst_factor: float = 2.0,
        half_rate_rule: bool | None = None,
        accuracy_share: float | None = None,
    ) -> None:
        self.half_rate_rule = metrics is None if half_rate_rule is None else bool(half_rate_rule)
        if accuracy_share is not None:
            check_limit("accuracy_share", accuracy_share, None, most=1)
        self.accuracy_share = accuracy_share
        self.metrics = {}
        for key, limit in (_DEFAULT if metrics is None else metrics).items():
            name = key.name if isinstance(key, Metric) else key
            if not isinstance(key, Metric) and name not in DEFINED_NAMES:
                raise unknown("metric", name, [*sorted(DEFINED_NAMES), "balanced_accuracy"])
            check_limit(name, limit, key if isinstance(key, Metric) else FAIRNESS.get(name))
            self.metrics[name] = limit
        check_limit("balanced_accuracy", balanced_accuracy, None, most=1)
        if not _within(worst_factor, 1, math.inf):
            raise InputError(f"worst_factor must be a number of at least 1, not {worst_factor!r}.")
        self.balanced_accuracy, self.worst_factor = balanced_accuracy, worst_factor

    @classmethod
    def of(cls, limits: Mapping[Any, float]) -> Self:
        """Make limits from one flat mapping.

        Args:
            limits: Metrics and their limits, beside any of the other arguments of `Limits`. Naming
                a fairness metric replaces the default one.

        Returns:
            The checked limits.
        """
        metrics = dict(limits)
        others: dict[str, Any] = {key: metrics.pop(key) for key in OTHER_LIMITS if key in metrics}
        return cls(metrics or None, **others)


def check_limit(name: str, limit: float, metric: Metric | None, most: float = math.inf) -> None:
    """Refuse a limit that the metric cannot reach, or that was surely meant for another."""
    if metric and metric.contrast != "relative":
        most = 1
    if not _within(limit, 0, most):
        raise InputError(f"the limit for {name} must be a fraction such as 0.1, not {limit!r}.")
    if metric and is_mistaken(metric, limit):
        raise InputError(
            f"a limit of {limit:g} for {name} would let almost any gap pass. For the four-fifths"
            " rule write impact_ratio=0.8, which is a floor on the lowest rate over the highest."
            " disparate_impact is the distance from 1, so its limit is a ceiling such as 0.2."
        )


def is_mistaken(metric: Metric, limit: float) -> bool:
    """Whether a ratio such as 0.8 or 1.25 is given for a distance from 1, or the reverse."""
    if metric.contrast == "relative":
        return 0.65 <= limit < 1 or 1 < limit <= 1.25
    return metric.higher_is_better and 0 < limit <= 0.25


def _within(value: object, least: float, most: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most
