"""What is done with several results: paired differences, ranks, recovery and baselines."""

from fairstream_eval.comparison.paired import Comparison, Difference, compare

__all__ = ["Comparison", "Difference", "compare"]
