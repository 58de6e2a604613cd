from fairstream_eval.scores.scoring import *  # noqa: F403  FORWARD
