"""Counts, the fairness notions, and their uncertainty.

Arrays here put the short axes (group, label, prediction, rate) first and segments last, because
NumPy reduces over leading axes many times faster.
"""

from fairstream_eval.metrics.notions import NOTIONS, Notion, find_notion
from fairstream_eval.metrics.performance import PERFORMANCE

__all__ = ["NOTIONS", "PERFORMANCE", "Notion", "find_notion"]
