from fairstream_eval.comparison.significance import *  # noqa: F403  FORWARD
