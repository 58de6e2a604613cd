from fairstream_eval.harness.watchdog import *  # noqa: F403  FORWARD
