from fairstream_eval.scores.monitor import *  # noqa: F403  FORWARD
