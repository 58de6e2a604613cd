from fairstream_eval.report.charts import *  # noqa: F403  FORWARD
