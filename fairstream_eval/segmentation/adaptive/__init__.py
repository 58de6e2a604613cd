"""The adaptive score: it follows the metric's own rates, and corrects for noise.

docs/statistics.md gives the method and its measured error.
"""

from fairstream_eval.segmentation.adaptive.bounds import adaptive_evidence
from fairstream_eval.segmentation.adaptive.fit import AdaptiveFit

__all__ = ["AdaptiveFit", "adaptive_evidence"]
