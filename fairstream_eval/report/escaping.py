from fairstream_eval.text_table import *  # noqa: F403  FORWARD
