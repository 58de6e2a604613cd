"""Counts, the fairness notions, and their uncertainty.

Arrays here put the short axes (group, label, prediction, rate) first and segments last, because
NumPy reduces over leading axes many times faster.
"""

from fairstream_eval.scores.metrics.fairness import FAIRNESS, Metric, find_metric
from fairstream_eval.scores.metrics.performance import PERFORMANCE

__all__ = ["FAIRNESS", "PERFORMANCE", "Metric", "find_metric"]
