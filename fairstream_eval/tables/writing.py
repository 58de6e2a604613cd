from fairstream_eval.tables.frames import *  # noqa: F403  FORWARD
