from fairstream_eval.scores.metrics.intervals import *  # noqa: F403  FORWARD
