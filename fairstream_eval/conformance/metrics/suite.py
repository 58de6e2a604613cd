"""The laws for metrics, bound to one metric under the convention that its author declares."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from fairstream_eval.conformance.checks import Check, Report, expecting, run_checks
from fairstream_eval.conformance.metrics import (
    input_laws,
    invariance_laws,
    streaming_laws,
    value_laws,
)
from fairstream_eval.conformance.metrics.calling import MetricUnderTest
from fairstream_eval.conformance.metrics.definition import RATES, Convention
from fairstream_eval.conformance.metrics.signatures import Methods, parameter_names
from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.learners.importing import import_object

_SETUP_REASON = "A metric that gives no value on an ordinary log keeps no law."
_SETUP_ADVICE = (
    "Give its arguments as params={...}, its methods' names as add=... and get=..., the order of"
    " update's arguments as update=[...], the group's key in x as sensitive=..., and the groups'"
    " names as protected=... and reference=..."
)


def metric_checks(
    metric: object,
    notion: str = "demographic_parity",
    *,
    params: Mapping[str, object] | None = None,
    update: Sequence[str] | None = None,
    sensitive: str = "group",
    add: str = "update",
    get: str = "get",
    protected: str | int | None = None,
    reference: str | int | None = None,
    signed: bool = False,
    ratio: bool = False,
    reverse: bool = False,
    two_groups: bool = False,
    drift_aware: bool | None = None,
    estimate: bool = False,
    validates: bool = False,
    tolerance: float | None = None,
    expected_failures: Mapping[str, str] | None = None,
    seed: int = 0,
) -> list[Check]:
    """One check for each law that applies, or only "setup" if the metric gives no value at all.

    Args:
        metric: A function `(y_true, y_pred, sensitive_features=...)`; or the class, a factory or
            an unused instance of a streaming metric, with `update` and `get`; or the
            "module:attr" of one.
        notion: What it measures. By default that is the lowest group against the highest.
        params: Keyword arguments for the class, the factory or the function.
        update: What `update` takes, in order: some of "y_true", "y_pred", "group" and "x". By
            default the first three, unless its parameters have these very names.
        sensitive: The key under which the dict `x` holds the group.
        add: The name of the method that takes a row.
        get: The name of the method or property that gives the value.
        protected: The group that it sets against everyone else. The logs use this name.
        reference: The name of the one other group, if it knows only that one.
        signed: It gives the protected group's rate minus the others', with the sign.
        ratio: It gives the lowest rate over the highest, or the protected group's over the others'.
        reverse: It subtracts or divides the other way round, with the others' rate first.
        two_groups: It is never given more than two groups.
        drift_aware: It takes `changepoints=`. By default, whether it has such a parameter.
        estimate: It finds change points itself, and is right only within `tolerance` on long logs.
        validates: It takes users' data as it comes, so it also gets other labels and bad input.
        tolerance: 1e-10 by default, and 0.03 for an estimate. float32 needs 1e-6.
        expected_failures: A reason for each law that it is known to break. It must break those.
        seed: Another seed draws other logs.
    """
    found: Any = import_object(metric)[0] if isinstance(metric, str) else metric
    named = getattr(found, "func", found)  # a partial has no name of its own
    title = f"{getattr(named, '__name__', type(named).__name__)}:{notion}"
    if params is not None:
        if not (isinstance(params, Mapping) and callable(found)):
            raise InputError("params must map names to the arguments of a class or a function.")
        found = partial(found, **params)
    methods = Methods(add, update, sensitive, get)
    if drift_aware is None:
        segmented = not (estimate or signed or ratio or methods.takes_rows(found))
        drift_aware = segmented and "changepoints" in parameter_names(found)
    convention = Convention(
        notion,
        protected=protected,
        reference=reference,
        signed=signed,
        ratio=ratio,
        reverse=reverse,
        two_groups=two_groups,
        drift_aware=drift_aware,
        estimate=estimate,
        validates=validates,
        tolerance=tolerance,
    )
    tested = MetricUnderTest(found, convention, whole_number("seed", seed, 0), methods)
    if math.isnan((answer := tested.on_ordinary_log()).value):
        problem = f"It could not be built or called: {answer.error or 'it gave no number'}"
        return [Check(title, "setup", _SETUP_REASON, lambda: f"{problem}\n{_SETUP_ADVICE}")]
    checks = [Check.of(title, law, partial(law, tested)) for law in _laws(tested)]
    return expecting(checks, expected_failures)


def check_metric(metric: object, notion: str = "demographic_parity", **options: Any) -> Report:
    """Run the laws of the `notion` on the `metric`. The `options` are those of `metric_checks`."""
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
        invariance_laws.group_names: convention.reference is None,
        # Equalized odds ignores only the base rates, and moving those changes segments' lengths.
        invariance_laws.independence: len(RATES[convention.notion]) == 1 or not segmented,
        invariance_laws.repeatable: True,
        invariance_laws.inputs_unchanged: not metric.streams,
        streaming_laws.row_by_row: metric.streams,
        streaming_laws.revert: metric.streams and hasattr(metric.fresh(), "revert"),
        input_laws.label_encodings: convention.validates,
        input_laws.binary_predictions: convention.validates,
        input_laws.missing_groups: convention.validates,
        input_laws.aligned_columns: convention.validates and not metric.streams,
    }
    return (law for law, applies in laws.items() if applies)
