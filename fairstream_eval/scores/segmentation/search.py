from fairstream_eval.scores.search import *  # noqa: F403  FORWARD
