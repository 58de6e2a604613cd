from fairstream_eval.report.audit import *  # noqa: F403  FORWARD
