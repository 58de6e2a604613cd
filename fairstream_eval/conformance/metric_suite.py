"""The laws for metrics, bound to one metric under the convention that its author declares."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import Any

from fairstream_eval.conformance.calling import (
    USUAL_ORDER,
    Methods,
    MetricUnderTest,
    parameter_names,
)
from fairstream_eval.conformance.checks import Check, Report, expecting, run_checks
from fairstream_eval.conformance.definition import Convention
from fairstream_eval.conformance.metric_laws import laws_for
from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.learners.user_code import import_object

_SETUP_REASON = "A metric that cannot be called as it expects keeps no law."
_SETUP_ADVICE = (
    "Give its arguments as params={...}, its methods' names as add=... and get=..., the order of"
    " its arguments as update=[...], the group's key in x as sensitive=..., and the groups'"
    " names as protected=..., reference=... or groups=[...]."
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
    groups: Sequence[str] | Sequence[int] | None = None,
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
    """List the laws that a fairness metric must keep, as checks that have not run yet.

    Args:
        metric: A function `(y_true, y_pred, sensitive_features=...)`; or the class, a factory or
            an unused instance of a streaming metric, with `update` and `get`; or the
            "module:attr" of one.
        notion: What it measures. By default that is the lowest group against the highest.
        params: Keyword arguments for the class, the factory or the function.
        update: What the function or its `update` takes, in order: some of "y_true", "y_pred",
            "group", "x", "is_protected", "is_other" and "estimator". By default the first three.
        sensitive: The key under which `x` holds the group.
        add: The name of the method that takes a row.
        get: The name of the method or property that gives the value.
        protected: The group that it sets against everyone else. The logs use this name.
        reference: The name of the one other group, if it knows only that one.
        groups: The only names that its groups may have, such as `[0, 1]`.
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

    Returns:
        One check for each law that applies, or only "setup" if the metric cannot be called.
    """
    found: Any = import_object(metric)[0] if isinstance(metric, str) else metric
    named = getattr(found, "func", found)  # a partial has no name of its own
    title = f"{getattr(named, '__name__', type(named).__name__)}:{notion}"
    if params is not None:
        if not (isinstance(params, Mapping) and callable(found)):
            raise InputError("params must map names to the arguments of a class or a function.")
        found = partial(found, **params)
    methods = Methods(add, update, sensitive, get, protected)
    if drift_aware is None:
        segmented = not (estimate or signed or ratio or methods.takes_rows(found))
        drift_aware = segmented and "changepoints" in parameter_names(found)
    convention = Convention(
        notion,
        protected=protected,
        reference=reference,
        groups=groups,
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
    if problem := _setup_problem(tested):
        return [Check(title, "setup", _SETUP_REASON, lambda: problem)]
    checks = [Check.of(title, law, partial(law, tested)) for law in laws_for(tested)]
    return expecting(checks, expected_failures)


def check_metric(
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
    groups: Sequence[str] | Sequence[int] | None = None,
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
) -> Report:
    """Check that a fairness metric keeps its laws.

    Args:
        metric: A function `(y_true, y_pred, sensitive_features=...)`; or the class, a factory or
            an unused instance of a streaming metric, with `update` and `get`; or the
            "module:attr" of one.
        notion: What it measures. By default that is the lowest group against the highest.
        params: Keyword arguments for the class, the factory or the function.
        update: What the function or its `update` takes, in order: some of "y_true", "y_pred",
            "group", "x", "is_protected", "is_other" and "estimator". By default the first three.
        sensitive: The key under which `x` holds the group.
        add: The name of the method that takes a row.
        get: The name of the method or property that gives the value.
        protected: The group that it sets against everyone else. The logs use this name.
        reference: The name of the one other group, if it knows only that one.
        groups: The only names that its groups may have, such as `[0, 1]`.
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

    Returns:
        The laws that were kept, and a small counterexample for each that was broken.

    Examples:
        >>> def parity(y_true, y_pred, sensitive_features):
        ...     rates = [y_pred[sensitive_features == g].mean() for g in set(sensitive_features)]
        ...     return max(rates) - min(rates)
        >>> [failure.name for failure in check_metric(parity).failures]
        ['one_group']
    """
    return run_checks(metric_checks(**locals()))


def _setup_problem(metric: MetricUnderTest) -> str | None:
    """Why no law can be tried, as one cause would break many of them."""
    # A metric that says it takes the labels first, and then uses them wrongly, breaks the laws.
    is_declared = parameter_names(metric.metric)[:1] in (["y_true"], ["y"])
    if not (is_declared or metric.convention.estimate or metric.is_right_on_ordinary_logs()):
        for order in (*permutations(USUAL_ORDER[1:]), *permutations(USUAL_ORDER)):
            reordered = replace(metric, methods=replace(metric.methods, order=order))
            if reordered.is_right_on_ordinary_logs():
                return (
                    f"It is right only if its arguments are given as update={list(order)}. Declare"
                    " that order, unless the metric has mixed its arguments up."
                )
    if math.isnan((answer := metric.on_ordinary_log()).value):
        cause = answer.error or "it gave no number"
        return f"It could not be built or called: {cause}\n{_SETUP_ADVICE}"
    return None
