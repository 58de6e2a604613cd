"""The laws for metrics, bound to one metric under the convention that its author declares."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from fairstream_eval.conformance.checks import Check, Report, expecting, run_checks
from fairstream_eval.errors import whole_number
from fairstream_eval.learners.importing import import_object


def metric_checks(
    metric: Any,
    notion: str = "demographic_parity",
    *,
    protected: str | int | None = None,
    signed: bool = False,
    ratio: bool = False,
    two_groups: bool = False,
    drift_aware: bool | None = None,
    estimate: bool = False,
    validates: bool = False,
    tolerance: float | None = None,
    expected_failures: Mapping[str, str] | None = None,
    seed: int = 0,
) -> list[Check]:
    """One check for each law that applies. Nothing is scored until a check is called.

    metric: a function `(y_true, y_pred, sensitive_features=...)`; or the class, a factory or an
        unused instance of a streaming metric with `update(y_true, y_pred, group)` and `get()`.
        Or the "module:attr" of one.
    notion: what it measures. By default that is the lowest group against the highest.
    protected: the group that it sets against everyone else instead. The logs use this name.
    signed: it gives the protected group's rate minus the others', with the sign.
    ratio: it gives the lowest rate over the highest, or the protected group's over the others'.
    two_groups: it is never given more.
    drift_aware: it takes `changepoints=`. By default, whether it has a parameter of that name.
    estimate: it finds change points itself, and is right only within `tolerance` on long logs.
    validates: it takes users' data as it comes, so it is also given other labels and bad input.
    tolerance: 1e-10 by default, and 0.03 for an estimate. float32 needs 1e-6.
    expected_failures: a reason for each law that it is known to break. Keeping one is a failure.
    """
    # Checking a learner needs none of these, nor hypothesis.
    from fairstream_eval.conformance.definition import Convention
    from fairstream_eval.conformance.input_laws import INPUT_LAWS
    from fairstream_eval.conformance.invariance_laws import INVARIANCE_LAWS
    from fairstream_eval.conformance.streaming_laws import STREAMING_LAWS
    from fairstream_eval.conformance.subject import Subject, takes_changepoints
    from fairstream_eval.conformance.value_laws import VALUE_LAWS

    if isinstance(metric, str):
        metric = import_object(metric)[0]
    if drift_aware is None:
        drift_aware = not (estimate or signed or ratio) and takes_changepoints(metric)
    convention = Convention(
        notion, protected, signed, ratio, two_groups, drift_aware, estimate, validates, tolerance
    )
    subject, seed = Subject(metric, convention), whole_number("seed", seed, 0)
    named = getattr(metric, "func", metric)  # a partial has no name of its own
    title = f"{getattr(named, '__name__', type(named).__name__)}:{notion}"
    checks = [
        Check(title, law.name, law.reason, partial(law.find_counterexample, subject, seed))
        for law in (*VALUE_LAWS, *INVARIANCE_LAWS, *STREAMING_LAWS, *INPUT_LAWS)
        if law.applies(subject)
    ]
    return expecting(checks, expected_failures)


def check_metric(metric: Any, notion: str = "demographic_parity", **options: Any) -> Report:
    """Run every law that applies to the metric. The options are those of `metric_checks`."""
    return run_checks(metric_checks(metric, notion, **options))
