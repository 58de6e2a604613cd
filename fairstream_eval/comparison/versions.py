from fairstream_eval.comparison.baseline import *  # noqa: F403  FORWARD
