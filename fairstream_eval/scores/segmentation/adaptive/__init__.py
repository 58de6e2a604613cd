"""The adaptive score: it follows the metric's own rates, and corrects for noise.

docs/statistics.md gives the method and its measured error.
"""
