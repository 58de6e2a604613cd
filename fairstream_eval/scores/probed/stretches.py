from fairstream_eval.scores.probed import *  # noqa: F403  FORWARD
