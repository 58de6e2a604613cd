"""Laws that compare a metric with itself: changes to a log that must not change its value."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from hypothesis.strategies import SearchStrategy

from fairstream_eval.conformance import landmarks
from fairstream_eval.conformance.definition import RATES, Convention
from fairstream_eval.conformance.law import Law, OnLogs
from fairstream_eval.conformance.log import GROUP, LABEL, PREDICTION, SEGMENT, Log
from fairstream_eval.conformance.subject import CONTAINERS, Subject, mismatch
from fairstream_eval.conformance.value_laws import fixed, logs

Variants = Iterator[tuple[str, Log]]  # what was done to the log, and the result


def _reordered(convention: Convention, log: Log) -> Variants:
    segments = log.rows[:, SEGMENT]
    backwards = np.lexsort((-np.arange(len(log)), segments))
    yield "the rows reversed", log.with_rows(log.rows[backwards])
    by_prediction = np.lexsort((log.rows[:, GROUP], log.y_pred, segments))
    yield "the rows sorted by y_pred and group", log.with_rows(log.rows[by_prediction])


def _repeated(convention: Convention, log: Log) -> Variants:
    yield "each row repeated 3 times", log.with_rows(np.repeat(log.rows, 3, axis=0))


def _renamed(convention: Convention, log: Log) -> Variants:
    count = log.rows[:, GROUP].max() + 1
    kept = 0 if convention.protected is None else 1
    namings = [log.names[kept:count][::-1]]
    if not isinstance(convention.protected, int):
        # One name begins another, and all begin alike.
        namings.append(tuple(f"group {10**k}" for k in range(kept, count)))
    if convention.protected is None:
        namings.append((0, 7, -1, 300, 2)[:count])
    for naming in namings:
        names = (*log.names[:kept], *naming)
        yield f"the groups {log.names[:count]} renamed {names}", replace(log, names=names)


def _irrelevant_changes(convention: Convention, log: Log) -> Variants:
    labels, *other_rates = RATES[convention.notion]
    if other_rates:
        repeated = np.repeat(log.rows, 1 + log.y_true, axis=0)
        yield "each row with y_true 1 repeated", log.with_rows(repeated)
        return
    # One group at a time: a flip in all of them at once would leave a gap in any rate as it was.
    for group, name in enumerate(log.names[:2]):
        rows, chosen = log.rows.copy(), log.rows[:, GROUP] == group
        if len(labels) == 2:
            rows[chosen, LABEL] ^= 1
            change = f"y_true flipped in group {name}"
        else:
            rows[chosen & (log.y_true != labels[0]), PREDICTION] ^= 1
            change = f"y_pred flipped in group {name} where y_true is {1 - labels[0]}"
        yield change, log.with_rows(rows)


def _unaffected(
    variants: Callable[[Convention, Log], Variants], subject: Subject, log: Log
) -> str | None:
    expected = subject(log)
    for change, variant in variants(subject.convention, log):
        actual = subject(variant)
        refused = actual.error and type(variant.names[0]) is not type(log.names[0])
        if not refused and not actual.matches(expected, subject.convention.steadiness):
            return mismatch([expected], actual, f"With {change}:")
    return None


def _repeatable(subject: Subject, log: Log) -> str | None:
    first = subject(log)
    subject(log.with_rows(log.rows ^ [0, 0, 0, 1]))
    second = subject(log)
    if second.matches(first, subject.convention.steadiness):
        return None
    return mismatch([first], second, "On a second call, after a call with other rows:")


def _leaves_inputs(subject: Subject, log: Log) -> str | None:
    names = "y_true", "y_pred", "sensitive_features", "changepoints"
    for container in dict.fromkeys([subject.container, *CONTAINERS[:2]]):
        columns, changepoints = subject.columns(log, container), log.changepoints
        subject.call(columns, changepoints)
        originals = [*subject.columns(log, np.ndarray.tolist), log.changepoints]
        for name, before, given in zip(names, originals, [*columns, changepoints], strict=True):
            if (after := np.asarray(given).tolist()) != before:
                return f"After the call, {name} is:\nexpected: {before}\nactual:   {after}"
    return None


def _logs(convention: Convention) -> SearchStrategy[Log]:
    return logs(convention, max_segments=3 if convention.drift_aware else 1)


def _invariance(variants: Callable[[Convention, Log], Variants]) -> OnLogs:
    always = fixed(landmarks.UNEVEN, landmarks.LOPSIDED)
    return OnLogs(partial(_unaffected, variants), always, _logs, examples=2)


def _has_something_to_ignore(subject: Subject) -> bool:
    convention = subject.convention
    # Equalized odds ignores only the base rates, and to move those changes segments' lengths.
    return len(RATES[convention.notion]) == 1 or not (convention.drift_aware or convention.estimate)


INVARIANCE_LAWS = [
    Law(
        "row_order",
        "Rates are counts, so the order of the rows within a segment does not matter.",
        _invariance(_reordered),
        lambda subject: not subject.convention.estimate,
    ),
    Law(
        "repetition",
        "Repeating every row leaves every rate as it was.",
        _invariance(_repeated),
        lambda subject: not subject.convention.estimate,
    ),
    Law(
        "group_names",
        "A value that depends on the groups' names can flip, and then cancel across segments.",
        _invariance(_renamed),
    ),
    Law(
        "independence",
        "What the notion does not look at has no effect on its value.",
        _invariance(_irrelevant_changes),
        _has_something_to_ignore,
    ),
    Law(
        "repeatable",
        "The same rows give the same value, whatever was scored before.",
        OnLogs(_repeatable, fixed(landmarks.UNEVEN[:1])),
    ),
    Law(
        "inputs_unchanged",
        "The caller goes on to use the same columns for other metrics.",
        OnLogs(_leaves_inputs, fixed(landmarks.UNEVEN[:1]), _logs, examples=1),
        lambda subject: not subject.streams,
    ),
]
