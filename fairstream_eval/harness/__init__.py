"""One learner on one scenario at one seed: test, then train."""

from fairstream_eval.harness.options import RunOptions
from fairstream_eval.harness.run import run_learner

__all__ = ["RunOptions", "run_learner"]
