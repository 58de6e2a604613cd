"""Laws that a fairness metric or a stream learner must keep, as checks that anyone can run."""

from fairstream_eval.conformance.checks import Check, Failure, Report, parametrize_with_checks
from fairstream_eval.conformance.learner_laws import check_learner, learner_checks
from fairstream_eval.conformance.metric_suite import check_metric, metric_checks

__all__ = [
    "Check",
    "Failure",
    "Report",
    "check_learner",
    "check_metric",
    "learner_checks",
    "metric_checks",
    "parametrize_with_checks",
]
