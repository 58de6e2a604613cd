from fairstream_eval.learners.loading import *  # noqa: F403  FORWARD
