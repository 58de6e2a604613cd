"""The laws for fairness metrics."""
