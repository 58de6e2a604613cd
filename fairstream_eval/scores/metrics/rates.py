from fairstream_eval.scores.metrics.fairness import *  # noqa: F403  FORWARD
