"""Laws that compare a metric with itself: changes to a log that must not change its value."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fairstream_eval.conformance.metrics import fixed_logs as fixed
from fairstream_eval.conformance.metrics.calling import CONTAINERS, MetricUnderTest, mismatch
from fairstream_eval.conformance.metrics.definition import RATES
from fairstream_eval.conformance.metrics.log import GROUP, LABEL, PREDICTION, SEGMENT, Log
from fairstream_eval.conformance.metrics.search import counterexample, drawn

Variants = Iterator[tuple[str, Log]]  # what was done to the log, and the result
_COLUMNS = {LABEL: "y_true", PREDICTION: "y_pred"}


def row_order(metric: MetricUnderTest) -> str | None:
    """Rates are counts, so the order of the rows within a segment does not matter."""

    def reordered(log: Log) -> Variants:
        segments = log.rows[:, SEGMENT]
        backwards = np.lexsort((-np.arange(len(log)), segments))
        yield "the rows reversed", log.with_rows(log.rows[backwards])
        by_prediction = np.lexsort((log.rows[:, GROUP], log.y_pred, segments))
        yield "the rows sorted by y_pred and group", log.with_rows(log.rows[by_prediction])

    return _affected_by(metric, reordered)


def repetition(metric: MetricUnderTest) -> str | None:
    """Repeating every row leaves every rate as it was."""

    def repeated(log: Log) -> Variants:
        yield "each row repeated 3 times", log.with_rows(np.repeat(log.rows, 3, axis=0))

    return _affected_by(metric, repeated)


def group_names(metric: MetricUnderTest) -> str | None:
    """A value that depends on the groups' names can flip, and then cancel across segments."""
    protected = metric.convention.protected

    def renamed(log: Log) -> Variants:
        kept, count = 0 if protected is None else 1, log.rows[:, GROUP].max() + 1
        namings = [log.names[kept:count][::-1]]
        if not isinstance(protected, int):
            # One name begins another, and all begin alike.
            namings.append(tuple(f"group {10**k}" for k in range(kept, count)))
        if protected is None:
            namings.append((0, 7, -1, 300, 2)[:count])
        for naming in namings:
            names = (*log.names[:kept], *naming)
            yield f"the groups {log.names[:count]} renamed {names}", replace(log, names=names)

    return _affected_by(metric, renamed)


def independence(metric: MetricUnderTest) -> str | None:
    """What the notion does not look at has no effect on its value."""
    convention = metric.convention
    labels, *other_rates = RATES[convention.notion]

    def reweighted(log: Log) -> Variants:
        repeated = np.repeat(log.rows, 1 + log.y_true, axis=0)
        yield "each row with y_true 1 repeated", log.with_rows(repeated)

    def flipped(log: Log) -> Variants:
        given, counted = (PREDICTION, LABEL) if convention.on_accepted_rows else (LABEL, PREDICTION)
        # One group at a time: a flip in all of them would leave a gap in any rate as it was.
        for group, name in enumerate(log.names[:2]):
            rows, chosen = log.rows.copy(), log.rows[:, GROUP] == group
            if len(labels) == 2:
                rows[chosen, LABEL] ^= 1
                change = f"y_true flipped in group {name}"
            else:
                rows[chosen & (rows[:, given] != labels[0]), counted] ^= 1
                where = f"{_COLUMNS[given]} is {1 - labels[0]}"
                change = f"{_COLUMNS[counted]} flipped in group {name} where {where}"
            yield change, log.with_rows(rows)

    return _affected_by(metric, reweighted if other_rates else flipped)


def repeatable(metric: MetricUnderTest) -> str | None:
    """The same rows give the same value, whatever was scored before."""

    def after_other_rows(log: Log) -> Variants:
        metric(log.with_rows(log.rows ^ [0, 0, 0, 1]))
        yield "a call on other rows in between", log

    return _affected_by(metric, after_other_rows)


def inputs_unchanged(metric: MetricUnderTest) -> str | None:
    """The caller goes on to use the same columns for other metrics."""
    return counterexample(metric, _changes_inputs, *_logs(metric))


def _changes_inputs(metric: MetricUnderTest, log: Log) -> str | None:
    names = "y_true", "y_pred", "sensitive_features", "changepoints"
    for container in dict.fromkeys([metric.container, *CONTAINERS[:2]]):
        columns, changepoints = metric.columns(log, container), log.changepoints
        metric.call(columns, changepoints)
        originals = [*metric.columns(log, np.ndarray.tolist), log.changepoints]
        for name, before, given in zip(names, originals, [*columns, changepoints], strict=True):
            if (after := np.asarray(given).tolist()) != before:
                return f"After the call, {name} is:\nexpected: {before}\nactual:   {after}"
    return None


def _affected_by(metric: MetricUnderTest, variants: Callable[[Log], Variants]) -> str | None:
    def differs(metric: MetricUnderTest, log: Log) -> str | None:
        expected = metric(log)
        for change, variant in variants(log):
            actual = metric(variant)
            refused = actual.error and type(variant.names[0]) is not type(log.names[0])
            if not refused and not actual.matches(expected, metric.convention.precision):
                return mismatch([expected], actual, f"With {change}:")
        return None

    return counterexample(metric, differs, *_logs(metric))


def _logs(metric: MetricUnderTest) -> tuple[Iterator[Log], Iterator[Log]]:
    more = drawn(metric, 3, max_segments=3 if metric.convention.drift_aware else 1)
    return fixed.logs(metric, fixed.UNEVEN, fixed.LOPSIDED), more
