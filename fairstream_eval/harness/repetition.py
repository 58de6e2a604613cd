from fairstream_eval.harness.run import *  # noqa: F403  FORWARD
