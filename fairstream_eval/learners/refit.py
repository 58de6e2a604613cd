from fairstream_eval.learners.adapters import *  # noqa: F403  FORWARD
