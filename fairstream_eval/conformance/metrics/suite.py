"""The laws for metrics, bound to one metric under the convention that its author declares."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fairstream_eval.conformance.checks import Check, Report, expecting, run_checks
from fairstream_eval.conformance.metrics import (
    input_laws,
    invariance_laws,
    streaming_laws,
    value_laws,
)
from fairstream_eval.conformance.metrics.calling import MetricUnderTest, takes_changepoints
from fairstream_eval.conformance.metrics.definition import RATES, Convention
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
    if isinstance(metric, str):
        metric = import_object(metric)[0]
    if drift_aware is None:
        drift_aware = not (estimate or signed or ratio) and takes_changepoints(metric)
    convention = Convention(
        notion, protected, signed, ratio, two_groups, drift_aware, estimate, validates, tolerance
    )
    tested = MetricUnderTest(metric, convention, whole_number("seed", seed, 0))
    named = getattr(metric, "func", metric)  # a partial has no name of its own
    title = f"{getattr(named, '__name__', type(named).__name__)}:{notion}"
    checks = [Check.of(title, law, tested) for law in _laws(tested)]
    return expecting(checks, expected_failures)


def check_metric(metric: Any, notion: str = "demographic_parity", **options: Any) -> Report:
    """Run every law that applies to the metric. The options are those of `metric_checks`."""
    return run_checks(metric_checks(metric, notion, **options))


def _laws(metric: MetricUnderTest) -> Iterator[Callable[[MetricUnderTest], str | None]]:
    convention = metric.convention
    exact, segmented = not convention.estimate, convention.drift_aware or convention.estimate
    laws = {
        value_laws.tiny_logs: exact,
        value_laws.long_logs: True,
        value_laws.near_equal_rates: exact,
        value_laws.extreme_rates: exact,
        value_laws.many_groups: exact and convention.max_groups > 2,
        value_laws.range_: True,
        value_laws.one_group: True,
        value_laws.undefined_rates: convention.ratio or convention.notion != "demographic_parity",
        value_laws.no_cancellation: segmented,
        value_laws.length_weighting: segmented,
        value_laws.composition_shift: segmented,
        value_laws.undefined_segments: convention.drift_aware,
        invariance_laws.row_order: exact,
        invariance_laws.repetition: exact,
        invariance_laws.group_names: True,
        # Equalized odds ignores only the base rates, and moving those changes segments' lengths.
        invariance_laws.independence: len(RATES[convention.notion]) == 1 or not segmented,
        invariance_laws.repeatable: True,
        invariance_laws.inputs_unchanged: not metric.streams,
        streaming_laws.row_by_row: metric.streams,
        streaming_laws.revert: metric.offers("revert"),
        input_laws.label_encodings: convention.validates,
        input_laws.binary_predictions: convention.validates,
        input_laws.missing_groups: convention.validates,
        input_laws.aligned_columns: convention.validates and not metric.streams,
    }
    return (law for law, applies in laws.items() if applies)
