from fairstream_eval.scenario.generation import *  # noqa: F403  FORWARD
