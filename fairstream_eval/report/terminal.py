"""Reports for a terminal of 100 columns. They end with the verdicts, which then stay in view."""

import math
import re
from collections.abc import Iterator, Sequence
from textwrap import TextWrapper

from fairstream_eval.harness.results import Outcome
from fairstream_eval.report import contents, explanation, selection
from fairstream_eval.report.audit import Audit, Reported
from fairstream_eval.report.wording import (
    definitions,
    limit_text,
    limit_word,
    metric_name,
    status_word,
)
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.text_table import WIDTH, TextTable, one_line

# The scores that a table gives up, in this order, where it would otherwise be too wide.
_DISPENSABLE = ("window", "detected")


def as_text(items: Sequence[Reported], verbose: bool, explained: float = math.inf) -> str:
    """`explained` is for how many scenarios of each learner a failure gets its remarks."""
    audits, outcomes = selection.audits_in(items), selection.outcomes_in(items)
    blocks = [block for audit in audits for block in _log_blocks(audit, verbose)]
    if outcomes:
        blocks += _learner_blocks(outcomes, verbose, explained)
    text = "\n\n".join("\n".join(block) for block in blocks if block)
    return (text or "fairstream: nothing was run") + "\n"


def _log_blocks(audit: Audit, verbose: bool) -> Iterator[list[str]]:
    # Without a limit there is no verdict to keep in view, and the scores are all there is.
    everything = verbose or audit.verdict is None
    metrics = (selection.scored_metrics if everything else selection.requested_metrics)([audit])
    scores = contents.scorecard_table(audit, metrics)
    facts = [explanation.positive_decision(audit.trace), *contents.origin_lines(audit)]
    facts += [f"note: {note}" for note in explanation.notes(audit)]
    yield _wrapped(f"fairstream: {contents.describe_log(audit)}", *facts)
    yield from map(_table, [*contents.log_tables(audit, metrics, brief=not verbose), scores])
    yield _wrapped(*scores.definitions)
    yield _wrapped(*explanation.subgroup_lines(audit))
    verdict = [] if audit.verdict is None else [f"verdict: {status_word(audit.status)}"]
    yield _wrapped(*explanation.reasons(audit), *verdict)


def _learner_blocks(
    outcomes: Sequence[Outcome], verbose: bool, explained: float
) -> Iterator[list[str]]:
    metrics = (selection.scored_metrics if verbose else selection.requested_metrics)(outcomes)
    yield _wrapped(*definitions(contents.defined(outcomes, metrics)))
    yield from map(_table, contents.measures_tables(outcomes))
    yield _table(contents.comparison_table(outcomes)) if verbose else []
    groups = selection.by_learner(outcomes)
    for group in groups.values():
        leading = selection.leading_metrics(group)
        others = [m for m in selection.scored_metrics(group) if m in metrics and m not in leading]
        for metric in others:
            yield list(_metric_block(group, metric, False, verbose, explained))
    for group in groups.values():
        # Without any fairness score there are still crashes and accuracies to show.
        for index, lead in enumerate([*selection.leading_metrics(group)] or [None]):
            yield list(_metric_block(group, lead, index == 0, verbose, explained))
    if len(outcomes) > 1:
        tallies = (f"{learner}: {contents.tally(group)}" for learner, group in groups.items())
        yield _wrapped(f"verdicts: {'; '.join(tallies)}")


def _metric_block(
    group: Sequence[Outcome], metric: Metric | None, first: bool, verbose: bool, explained: float
) -> Iterator[str]:
    """One learner's table for one metric. Its first also tells of crashes and accuracy."""
    title = [contents.learner_name(group)]
    if metric:
        limits = " or ".join(map(limit_text, sorted(contents.limits_of(group, metric))))
        title += [metric_name(metric.name), contents.seeds_phrase(group)]
        title.append(f"{limit_word(metric)} {limits}" if limits else "no limit")
    yield from _wrapped(f"fairstream: {', '.join(title)}")

    shown = [outcome for outcome in group if first or outcome.runs]
    table = _scores_table(shown, metric, verbose)
    head, *lines = table.lines()
    yield head
    before: list[str] = []
    for outcome, line in zip(shown, lines, strict=True):
        told = _wrapped(*(f"  {remark}" for remark in _remarks(outcome, metric, first) if remark))
        explained -= bool(told)
        if explained < 0 and not outcome.error:
            told = []
        if len(told) > 1 and told == before:
            yield f"{line}, as above"
        else:
            yield from [line, *told]
        before = told
        failed = outcome.status not in ("passed", "scored") and not outcome.expected_failure
        if verbose and first and failed and outcome.rerun:
            yield f"  rerun: {one_line(outcome.rerun)}"  # It stays unbroken, to be pasted.
    expected = [o for o in group if first and o.expected_failure and o.status != "passed"]
    yield from _wrapped(contents.footnote(table.rows), *(_notes(group) if first else ()))
    yield from _wrapped(*dict.fromkeys(map(explanation.expectation, expected)))


def _scores_table(outcomes: Sequence[Outcome], metric: Metric | None, verbose: bool) -> TextTable:
    shown = selection.scored_segmentations(outcomes, worst=verbose)
    for spare in (None, *_DISPENSABLE):
        shown = [name for name in shown if name != spare or name == outcomes[0].judged]
        table = TextTable("", *contents.outcome_rows(outcomes, metric, shown, brief=True))
        if verbose or max(map(len, table.lines())) <= WIDTH:
            break
    return table


def _remarks(outcome: Outcome, metric: Metric | None, first: bool) -> Iterator[str]:
    if first and outcome.error:
        headline, *rest = outcome.error.strip().splitlines()
        exceptions = [line for line in rest if re.match(r"[\w.]+(: |$)", line)]
        # The row names the learner and scenario. Without them, a repeated cause is told once.
        cause = headline.removeprefix(f"{outcome.learner} crashed on {outcome.scenario}, ")
        yield from [cause, *(exceptions or rest)[-1:]]
    names = (metric and metric.name, first and "balanced_accuracy")
    for name, finding in selection.findings(outcome).items():
        yield explanation.gist(outcome, finding) if name in names else ""
    yield from explanation.subgroup_lines(outcome) if first else ()


def _notes(group: Sequence[Outcome]) -> Iterator[str]:
    """Each note on one learner once, with the scenarios that it is about unless it is about all."""
    for note in dict.fromkeys(note for outcome in group for note in explanation.notes(outcome)):
        about = [outcome.scenario for outcome in group if note in explanation.notes(outcome)]
        where = f" on {', '.join(about)}" * (len(about) < len(group))
        yield from explanation.note_lines(note, where)


def _table(table: TextTable) -> list[str]:
    return [*_wrapped(table.caption), *table.lines()] if table.rows else []


def _wrapped(*paragraphs: str) -> list[str]:
    wrapper, lines = TextWrapper(WIDTH, break_long_words=False, break_on_hyphens=False), []
    for text in paragraphs:
        wrapper.subsequent_indent = " " * (len(text) - len(text.lstrip()) + 2)
        lines += wrapper.wrap(one_line(text))
    return lines
