from fairstream_eval.traces.groups import *  # noqa: F403  FORWARD
