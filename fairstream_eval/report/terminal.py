"""Reports for a terminal of 100 columns."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import wrap

from fairstream_eval.harness.results import Outcome
from fairstream_eval.report import contents
from fairstream_eval.report.explanation import expectation, gist, notes, reasons, status_word
from fairstream_eval.report.selection import (
    findings,
    judged_metrics,
    scored_metrics,
    scored_segmentations,
)
from fairstream_eval.report.table import Entry, Table
from fairstream_eval.report.wording import (
    counted,
    is_log,
    limit_text,
    metric_name,
    number,
    printable,
)

WIDTH = 100


def as_text(outcomes: Sequence[Outcome]) -> str:
    single_log = len(outcomes) == 1 and is_log(outcomes[0])
    return (_log_report(outcomes[0]) if single_log else summary_table(outcomes)) + "\n"


def summary_table(outcomes: Sequence[Outcome]) -> str:
    """For each learner a table per metric, the judged ones first; then the learners compared."""
    blocks = []
    for group in contents.by_learner(outcomes).values():
        # Without any fairness score there are still crashes and accuracies to show.
        for index, metric in enumerate(scored_metrics(group) or [""]):
            blocks.append("\n".join(_metric_block(group, metric, first=index == 0)))
    comparison = contents.comparison_table(outcomes)
    if comparison.rows:
        blocks.append("\n".join([comparison.caption, *comparison.lines()]))
    return "\n\n".join(blocks) or "fairstream: nothing was run"


def _metric_block(group: Sequence[Outcome], metric: str, first: bool) -> Iterator[str]:
    judged = first or metric in judged_metrics(group)
    shown = group if first else [outcome for outcome in group if outcome.runs]
    usual = Counter(_conditions(outcome, metric) for outcome in shown if outcome.runs)
    conditions = usual.most_common(1)[0][0] if usual else ()
    title = [group[0].learner, metric_name(metric), *(conditions if judged else ["no limit"])]
    yield printable("fairstream: " + ", ".join(filter(None, title)))

    segmentations = scored_segmentations(group)
    header = ["scenario", *contents.headings(segmentations), *["bal.acc", ""] * judged]
    rows = [_row(outcome, metric, segmentations, first)[: len(header)] for outcome in shown]
    head, *lines = Table("", header, rows).lines()
    yield head
    for outcome, line in zip(shown, lines, strict=True):
        yield line
        if judged:
            own = [text for text in _conditions(outcome, metric) if text not in conditions]
            remarks = [", ".join(own)] if own and outcome.runs else []
            for remark in [*remarks, *_remarks(outcome, metric, first)]:
                yield from _wrapped(remark, "  ")
            failed = outcome.status not in ("passed", "scored") and not outcome.expected_failure
            if first and failed and outcome.rerun:
                yield f"  rerun: {outcome.rerun}"  # unbroken, so that it can be pasted
    yield from filter(None, [contents.footnote(rows)])
    if first:
        yield from _notes(group)


def _row(outcome: Outcome, metric: str, segmentations: list[str], first: bool) -> list[Entry]:
    scores = [contents.score_entry(outcome, metric, name, digits=2) for name in segmentations]
    accuracy = number(contents.balanced_accuracy(outcome), 2) if outcome.runs else ""
    status = contents.metric_status(outcome, metric)
    if first and not judged_metrics([outcome]) and outcome.verdict is not None:
        status = outcome.status
    word = status if outcome.expected_failure else status_word(status)
    return [outcome.scenario, *scores, (accuracy, ""), word]


def _conditions(outcome: Outcome, metric: str) -> tuple[str, ...]:
    finding = findings(outcome).get(metric)
    seeds = [] if is_log(outcome) else [counted(len(outcome.runs), "seed")]
    return *seeds, f"limit {limit_text(finding.limit)}" if finding else "no limit"


def _remarks(outcome: Outcome, metric: str, first: bool) -> Iterator[str]:
    if first and outcome.error:
        headline, *rest = outcome.error.strip().splitlines()
        exceptions = [line for line in rest if re.match(r"[\w.]+(: |$)", line)]
        yield from [headline, *(exceptions or rest)[-1:]]
    for name, finding in findings(outcome).items():
        if finding.status != "passed" and name in (metric, first and "balanced_accuracy"):
            yield gist(outcome, finding)
    if first and outcome.expected_failure:
        yield expectation(outcome)


def _notes(group: Sequence[Outcome]) -> Iterator[str]:
    where: dict[str, list[str]] = {}
    for outcome in group:
        for note in notes(outcome):
            where.setdefault(note, []).append(outcome.scenario)
    for note, scenarios in where.items():
        some = f" ({', '.join(scenarios)})" if len(scenarios) < len(group) else ""
        yield from _wrapped(f"note: {note}{some}")


def _log_report(outcome: Outcome) -> str:
    lines = _wrapped(f"fairstream: {contents.describe_log(outcome)}")
    lines.append(contents.describe_accuracy(outcome))
    for note in notes(outcome):
        lines += _wrapped(f"note: {note}")
    for table in contents.score_tables([outcome]):
        lines += ["", *_wrapped(table.caption), *table.lines()]
    if outcome.verdict is not None:
        lines += ["", f"verdict: {status_word(outcome.status)}"]
        for reason in reasons(outcome):
            lines += _wrapped(reason, "  ")
    return "\n".join(lines)


def _wrapped(text: str, indent: str = "") -> list[str]:
    hanging = indent + " " * (len(text) - len(text.lstrip()) + 2)
    return wrap(
        printable(text),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )
