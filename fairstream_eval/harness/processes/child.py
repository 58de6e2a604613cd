from fairstream_eval.harness.schedule import *  # noqa: F403  FORWARD
