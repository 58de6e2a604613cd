"""The laws for metrics, and the search for a small log that breaks one.

Each law gives a counterexample or None, and its docstring tells the user why it matters.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairstream_eval.conformance import fixed_logs as fixed
from fairstream_eval.conformance.calling import (
    CONTAINERS,
    Answer,
    MetricUnderTest,
    Row,
    as_series,
    mismatch,
)
from fairstream_eval.conformance.definition import RATES, Convention, Exact
from fairstream_eval.conformance.logs import (
    GROUP,
    LABEL,
    PREDICTION,
    SEGMENT,
    Log,
    cancelling_stream,
    random_log,
    shifting_stream,
    table,
)

Filter = Callable[[Convention, Log], bool]
# Shrinking stops after this many calls of a metric, or rows given to it.
_SHRINK_CALLS, _SHRINK_ROWS = 120, 600_000


def laws_for(metric: MetricUnderTest) -> Iterator[Callable[[MetricUnderTest], str | None]]:
    """The laws that apply to this kind of metric."""
    convention = metric.convention
    exact, segmented = not convention.estimate, convention.drift_aware or convention.estimate
    laws = {
        tiny_logs: exact,
        long_logs: True,
        near_equal_rates: exact,
        extreme_rates: exact,
        many_groups: exact and convention.max_groups > 2,
        range_: True,
        one_group: True,
        undefined_rates: convention.ratio or convention.notion != "demographic_parity",
        no_cancellation: segmented,
        length_weighting: segmented,
        composition_shift: segmented,
        undefined_segments: convention.drift_aware,
        row_order: exact,
        repetition: exact,
        group_names: convention.reference is None,
        # Equalized odds ignores only the base rates, and moving those changes segments' lengths.
        independence: len(RATES[convention.notion]) == 1 or not segmented,
        repeatable: True,
        inputs_unchanged: not metric.streams,
        row_by_row: metric.streams,
        revert: metric.streams and hasattr(metric.fresh(), "revert"),
        label_encodings: convention.validates,
        binary_predictions: convention.validates,
        missing_groups: convention.validates,
        aligned_columns: convention.validates and not metric.streams,
    }
    return (law for law, applies in laws.items() if applies)


def has_value(convention: Convention, log: Log) -> bool:
    """Whether the definition gives this log exactly one value."""
    return convention.value(log) is not None


def counterexample(
    metric: MetricUnderTest,
    test: Callable[[MetricUnderTest, Log], str | None],
    *sources: Iterable[Log],
    only: Filter = has_value,
) -> str | None:
    """The first log of which `test` complains, made small, and the complaint.

    `only` picks the logs that concern the law, so that each fault is reported under its own name.
    """
    convention = metric.convention

    def complain(log: Log) -> str | None:
        return test(metric, log) if only(convention, log) else None

    for log in (convention.named(convention.exchanged(log)) for logs in sources for log in logs):
        if log.rows[:, GROUP].max(initial=0) < convention.max_groups and (found := complain(log)):
            # On fewer rows an estimate may be off by more than its tolerance.
            if not (convention.estimate and len(log) > 1_000):
                log, found = _shrink(log, found, complain)
            return f"{log}\n\n{found}"
    return None


def drawn(
    metric: MetricUnderTest, count: int = 5, make: Callable[..., Log] = random_log, **sizes: int
) -> Iterator[Log]:
    """Random logs, which depend on the seed alone."""
    if make is random_log:
        sizes["max_groups"] = min(sizes.get("max_groups", 4), metric.convention.max_groups)
    draw = random.Random(metric.seed).randint
    return (make(draw, **sizes) for _ in range(count))


def _shrink(log: Log, complaint: str, complain: Callable[[Log], str | None]) -> tuple[Log, str]:
    candidates, rows_spent = log.smaller(), 0
    for _ in range(_SHRINK_CALLS):
        candidate = next(candidates, None)
        if candidate is None or rows_spent > _SHRINK_ROWS:
            break
        rows_spent += len(candidate)
        if found := complain(candidate):
            log, complaint, candidates = candidate, found, candidate.smaller()
    return log, complaint


def tiny_logs(metric: MetricUnderTest) -> str | None:
    """On a few rows the value is the definition's, with nothing smoothed, rounded or dropped."""
    logs = fixed.logs(metric.convention, fixed.TINY, fixed.OPPOSITE_GAPS)
    return counterexample(metric, _agrees, logs, drawn(metric, 40, max_groups=3))


def long_logs(metric: MetricUnderTest) -> str | None:
    """On thousands of rows no count overflows and no row is skipped."""
    logs, more = (
        fixed.logs(metric.convention, fixed.LONG),
        drawn(metric, min_count=20, max_count=600),
    )
    return _disagreement(metric, fixed.STEADY_FOR_ESTIMATES, logs, more, only=has_value)


def near_equal_rates(metric: MetricUnderTest) -> str | None:
    """A small gap is still a gap, and equal rates have none."""
    return counterexample(metric, _agrees, fixed.logs(metric.convention, fixed.NEAR_EQUAL))


def extreme_rates(metric: MetricUnderTest) -> str | None:
    """Rates at or near 0 and 1, and groups of one row, are not clipped or ignored."""
    return counterexample(metric, _agrees, fixed.logs(metric.convention, fixed.EXTREME))


def many_groups(metric: MetricUnderTest) -> str | None:
    """Every group takes part in the comparison, however many there are."""
    more = drawn(metric, min_groups=3, max_groups=7)
    return counterexample(metric, _agrees, fixed.logs(metric.convention, fixed.MANY_GROUPS), more)


def range_(metric: MetricUnderTest) -> str | None:
    """A value outside the notion's range cannot be held against a limit."""
    logs = fixed.logs(metric.convention, fixed.TINY[:2], fixed.OPPOSITE_GAPS)
    return counterexample(metric, _in_range, logs, drawn(metric))


def one_group(metric: MetricUnderTest) -> str | None:
    """With nobody to compare a group with, any number would vouch for fairness unseen."""
    logs = fixed.logs(metric.convention, [], *fixed.ONE_GROUP, fixed.NO_PROTECTED_ROWS)
    return counterexample(metric, _agrees, logs, only=_lacks_a_side)


def undefined_rates(metric: MetricUnderTest) -> str | None:
    """A rate over no rows, or a ratio of 0 to 0, is undefined and is not 0."""
    logs = fixed.logs(metric.convention, [], *fixed.UNDEFINED_RATES)
    return counterexample(metric, _agrees, logs, only=_lacks_a_rate)


def no_cancellation(metric: MetricUnderTest) -> str | None:
    """Favouring one group and later the other is unfair twice."""
    logs, more = (
        fixed.logs(metric.convention, fixed.CANCELLING),
        drawn(metric, make=cancelling_stream),
    )
    return _disagreement(metric, fixed.CANCELLING_FOR_ESTIMATES, logs, more, only=_cancels)


def length_weighting(metric: MetricUnderTest) -> str | None:
    """Each segment counts in proportion to its length."""
    logs = fixed.logs(metric.convention, fixed.UNEVEN_SEGMENTS)
    more = drawn(metric, min_segments=2, max_segments=4, min_count=1)
    return _disagreement(metric, fixed.UNEVEN_FOR_ESTIMATES, logs, more, only=_segments_have_values)


def composition_shift(metric: MetricUnderTest) -> str | None:
    """A shift in the groups' shares alone is no gap."""
    logs, more = (
        fixed.logs(metric.convention, fixed.COMPOSITION),
        drawn(metric, make=shifting_stream),
    )
    return _disagreement(metric, fixed.SHIFT_FOR_ESTIMATES, logs, more, only=_only_shares_move)


def undefined_segments(metric: MetricUnderTest) -> str | None:
    """A segment with no value is left out of the average: it is not 0, and not fatal."""
    logs = fixed.logs(metric.convention, fixed.UNDEFINED_SEGMENTS, fixed.ONE_ROW_AT_THE_END)
    more = drawn(metric, min_segments=2, max_segments=4, max_count=1)
    return counterexample(metric, _agrees, logs, more, only=lambda _, log: bool(log.changepoints))


def _disagreement(
    metric: MetricUnderTest, for_estimates: list[fixed.Stream], *logs: Iterable[Log], only: Filter
) -> str | None:
    if metric.convention.estimate:
        return counterexample(metric, _agrees, fixed.logs(metric.convention, for_estimates))
    return counterexample(metric, _agrees, *logs, only=only)


def _agrees(metric: MetricUnderTest, log: Log) -> str | None:
    allowed, actual = set(metric.convention.readings(log)), metric(log)
    if actual.error and math.inf in allowed:  # to refuse a division by zero claims nothing wrong
        return None
    if any(actual.matches(value, metric.convention.accuracy) for value in allowed):
        return None
    return mismatch(allowed, actual)


def _in_range(metric: MetricUnderTest, log: Log) -> str | None:
    (low, high), slack = metric.convention.bounds, metric.convention.precision
    actual = metric(log)
    if math.isnan(actual.value) or low - slack <= actual.value <= high + slack:
        return None
    return f"expected: from {low} to {high}\nactual:   {actual}"


def _lacks_a_side(convention: Convention, log: Log) -> bool:
    groups = set(log.rows[:, GROUP].tolist())
    return len(groups) < 2 or (convention.protected is not None and 0 not in groups)


def _lacks_a_rate(convention: Convention, log: Log) -> bool:
    allowed = set(convention.readings(log))
    # An estimate of a case that the definition leaves open has nothing to be held to.
    undefined = allowed == {None} if convention.estimate else None in allowed
    return undefined and not _lacks_a_side(convention, log)


def _segments_have_values(convention: Convention, log: Log) -> bool:
    segments = [Log.from_counts(counts) for counts in log.counts() if counts.any()]
    return len(segments) > 1 and all(has_value(convention, segment) for segment in segments)


def _cancels(convention: Convention, log: Log) -> bool:
    return bool(convention.value(log)) and convention.value(log.unsegmented()) == 0


def _only_shares_move(convention: Convention, log: Log) -> bool:
    return convention.value(log) == 0 and bool(convention.value(log.unsegmented()))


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
        any_names = metric.convention.groups is None
        if any_names and not isinstance(protected, int):
            # One name begins another, and all begin alike.
            namings.append(tuple(f"group {10**k}" for k in range(kept, count)))
        if any_names and protected is None:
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
    return fixed.logs(metric.convention, fixed.UNEVEN, fixed.LOPSIDED), more


_LENGTHS = (3, 4, 5, 6, 8, 10, 14, 20)  # of the random sequences of calls


def row_by_row(metric: MetricUnderTest) -> str | None:
    """Rows fed one by one give the value of the same rows in one batch."""
    return counterexample(
        metric, _differs_by_row, fixed.logs(metric.convention, fixed.UNEVEN), drawn(metric)
    )


def revert(metric: MetricUnderTest) -> str | None:
    """Revert undoes update, or a rolling window keeps rows that have left it."""
    every_kind = Log.from_counts(np.ones((min(3, metric.convention.max_groups), 2, 2), int))
    rows = list(zip(*metric.columns(metric.convention.named(every_kind)), strict=True))
    choices, generator = [*rows, *[None] * (len(rows) // 2)], random.Random(metric.seed)
    sequences = [generator.choices(choices, k=length) for length in _LENGTHS]
    # Whatever the seed, each kind of row is reverted from a log that has a value, and added again.
    sequences.append([*rows, *rows, *[None] * (2 * len(rows)), *rows])
    return next(filter(None, (_replay(metric, calls) for calls in sequences)), None)


def _differs_by_row(metric: MetricUnderTest, log: Log) -> str | None:
    def read_after_each_row() -> Any:
        instance = metric.fresh()
        for row in zip(*metric.columns(log), strict=True):
            Answer.of(instance.get)
            instance.update(*row)
        return instance.get()

    expected, actual = metric(log), Answer.of(read_after_each_row)
    if actual.matches(expected, metric.convention.precision):
        return None
    return mismatch([expected], actual, "Fed row by row, with get() between the rows:")


def _replay(metric: MetricUnderTest, calls: Sequence[Row | None]) -> str | None:
    """Add each row, or for None revert the newest, and compare with a fresh instance each time."""
    instance = metric.fresh()
    held: list[Row] = []
    made: list[tuple[Any, ...]] = []

    def call(method: str, row: Row) -> None:
        made.append((method, *row))
        getattr(instance, method)(*row)

    for row in calls:
        if row:
            held.append(row)
            failure = Answer.of(partial(call, "update", row))
        elif held:
            failure = Answer.of(partial(call, "revert", held.pop()))
        if len(made) > len(held):  # until the first revert, other laws are in charge
            actual = failure if failure.error else Answer.of(instance.get)
            expected = metric.call([[row[k] for row in held] for k in range(3)])
            if failure.error or not actual.matches(expected, metric.convention.precision):
                headers = ["call", "y_true", "y_pred", "group"]
                shown = table(dict(zip(headers, zip(*made, strict=True), strict=True)))
                return f"{shown}\n\n{mismatch([expected], actual)}"
    return None


# Labels, predictions and groups; and the log that they can be read as, if they are not refused.
Cases = Iterator[tuple[list[Any], Log | None]]
_SAMPLE = [[[1, 1], [0, 2]], [[2, 1], [2, 1]]]
_ENCODINGS = (-1, 1), (False, True), (0.0, 1.0), ("0", "1"), ("no", "yes"), ("<=50K", ">50K")


def label_encodings(metric: MetricUnderTest) -> str | None:
    """Labels spelled another way give the value that 0 and 1 give, or an error."""

    def cases(log: Log) -> Cases:
        for classes in map(np.array, _ENCODINGS):
            columns = classes[log.y_true], classes[log.y_pred], log.sensitive_features
            yield list(map(metric.container, columns)), log

    return _misread(metric, cases)


def binary_predictions(metric: MetricUnderTest) -> str | None:
    """Probabilities or a third class are a mistake, and a number would hide it."""

    def cases(log: Log) -> Cases:
        probabilities, third_class = np.where(log.y_pred, 0.9, 0.2), np.r_[log.y_pred[:-1], 2]
        for y_pred in (probabilities, third_class):
            yield list(map(metric.container, (log.y_true, y_pred, log.sensitive_features))), None

    return _misread(metric, cases)


def missing_groups(metric: MetricUnderTest) -> str | None:
    """A row with no group is refused or left out: it joins no group and forms none."""

    def cases(log: Log) -> Cases:
        for missing in (None, np.nan):
            groups = log.sensitive_features.astype(object)
            groups[-1] = missing
            columns = log.y_true, log.y_pred, groups
            yield list(map(metric.container, columns)), log.with_rows(log.rows[:-1])

    return _misread(metric, cases)


def aligned_columns(metric: MetricUnderTest) -> str | None:
    """Columns of different lengths or indexes cannot be matched by position."""

    def cases(log: Log) -> Cases:
        y_true, y_pred, groups = metric.columns(log)
        yield [y_true, y_pred[:-1], groups], None
        y_true, y_pred, groups = metric.columns(log, as_series)
        yield [y_true, y_pred.sort_values(kind="stable"), groups], log

    return _misread(metric, cases)


def _misread(metric: MetricUnderTest, cases: Callable[[Log], Cases]) -> str | None:
    convention = metric.convention
    sample = Log.from_counts(_SAMPLE)
    # Sorted, so that the last row is one that every notion's value depends on.
    for last_label in (1, 0):
        order = np.lexsort((sample.y_pred, sample.y_true == last_label))
        for columns, meaning in cases(convention.named(sample.with_rows(sample.rows[order]))):
            shown = _show(columns)
            allowed: list[Exact | Answer] = [None]
            if meaning is not None:
                # An estimate on so few rows can be compared only with itself.
                allowed.append(
                    metric(meaning) if convention.estimate else convention.value(meaning)
                )
            actual = metric.call(columns, [])
            if not any(actual.matches(value, convention.precision) for value in allowed):
                return f"{shown}\n\n{mismatch(allowed, actual)}"
    return None


def _show(columns: list[Any]) -> str:
    y_true, y_pred, groups = ([repr(v) for v in np.array(column, object)] for column in columns)
    shown: dict[str, Any] = {"group": groups, "y_true": y_true, "y_pred": y_pred}
    if hasattr(columns[1], "iloc"):
        shown["index of y_pred"] = list(columns[1].index)
    return table(shown)
