"""Counts, the fairness metrics, and their uncertainty.

Arrays here put the short axes (group, label, prediction, rate) first and segments last, because
NumPy reduces over leading axes many times faster. `events` are (part, whole) x rate x group.
"""

from fairstream_eval.scores.metrics.fairness import FAIRNESS, Metric, find_metric

DEFAULT_METRICS = (
    "demographic_parity",
    "disparate_impact",
    "equal_opportunity",
    "equal_fpr",
    "equalized_odds",
    "accuracy",
    "balanced_accuracy",
)

__all__ = ["DEFAULT_METRICS", "FAIRNESS", "Metric", "find_metric"]
