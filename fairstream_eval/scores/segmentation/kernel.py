from fairstream_eval.scores.detector import *  # noqa: F403  FORWARD
