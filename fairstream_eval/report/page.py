from fairstream_eval.report.documents import *  # noqa: F403  FORWARD
