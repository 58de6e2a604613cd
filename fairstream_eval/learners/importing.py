from fairstream_eval.learners.user_code import *  # noqa: F403  FORWARD
