from fairstream_eval.traces.encoding import *  # noqa: F403  FORWARD
