from fairstream_eval.scenario.concepts import *  # noqa: F403  FORWARD
