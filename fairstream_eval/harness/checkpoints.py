from fairstream_eval.harness.probing import *  # noqa: F403  FORWARD
