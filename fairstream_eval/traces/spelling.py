from fairstream_eval.traces.columns import *  # noqa: F403  FORWARD
