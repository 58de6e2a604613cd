"""Reports for a terminal of 100 columns. They end with the verdicts, which then stay in view."""

import math
import re
from collections.abc import Iterator, Sequence
from textwrap import wrap

from fairstream_eval.harness.results import Outcome
from fairstream_eval.report import contents
from fairstream_eval.report.audit import (
    BALANCED_ACCURACY,
    Audit,
    Reported,
    audits_in,
    by_learner,
    findings,
    leading_metrics,
    outcomes_in,
    requested_metrics,
    scored_measures,
    scored_metrics,
    scored_segmentations,
)
from fairstream_eval.report.contents import describe_log, groups_table
from fairstream_eval.report.explanation import (
    expectation,
    gist,
    named_stretches,
    notes,
    reasons,
    stretch_lines,
)
from fairstream_eval.report.table import WIDTH, Row, TextTable
from fairstream_eval.report.wording import (
    definitions,
    limit_text,
    limit_word,
    metric_name,
    number,
    one_line,
    status_word,
    tally,
)
from fairstream_eval.scores.metrics import Metric

_MOST_GROUPS = 10


def as_text(items: Sequence[Reported], verbose: bool, explained: float = math.inf) -> str:
    """`explained` is for how many scenarios of each learner a failure gets its remarks."""
    blocks = [block for audit in audits_in(items) for block in _log_blocks(audit, verbose)]
    if outcomes := outcomes_in(items):
        blocks += _learner_blocks(outcomes, verbose, explained)
    text = "\n\n".join("\n".join(block) for block in blocks if block)
    return (text or "fairstream: nothing was run") + "\n"


def _log_blocks(audit: Audit, verbose: bool) -> Iterator[list[str]]:
    # Without a limit there is no verdict to keep in view, and the scores are all there is.
    everything = verbose or audit.verdict is None
    metrics = (scored_metrics if everything else requested_metrics)([audit])
    scores = contents.scorecard_table(audit, metrics)
    yield _wrapped(f"fairstream: {describe_log(audit)}", *(f"note: {n}" for n in notes(audit)))
    named = [
        name for m in metrics[:1] for each in named_stretches(audit, m, 4) for name in each.pair
    ]
    yield _table(groups_table(audit, metrics, None if verbose else _MOST_GROUPS, named))
    yield _table(scores)
    yield _wrapped(*scores.definitions)
    if audit.verdict is not None:
        yield [*_wrapped(*reasons(audit)), f"verdict: {status_word(audit.status)}"]
    for metric in metrics[:1] if audit.verdict is None else ():
        yield _wrapped(*(f"largest proven gap: {line}" for line in stretch_lines(audit, metric)))


def _learner_blocks(
    outcomes: Sequence[Outcome], verbose: bool, explained: float
) -> Iterator[list[str]]:
    metrics = (scored_metrics if verbose else requested_metrics)(outcomes)
    measures = [*scored_measures(outcomes), *contents.accuracies(outcomes)]
    yield _wrapped(*definitions(metrics), *definitions(measures), *_notes(outcomes))
    yield from map(_table, contents.measures_tables(outcomes))
    yield _table(contents.comparison_table(outcomes)) if verbose else []
    groups = by_learner(outcomes)
    for group in groups.values():
        leading = leading_metrics(group)
        others = [m for m in scored_metrics(group) if m in metrics and m not in leading]
        yield from (
            list(_metric_block(group, metric, False, verbose, explained)) for metric in others
        )
    for group in groups.values():
        # Without any fairness score there are still crashes and accuracies to show.
        for index, lead in enumerate([*leading_metrics(group)] or [None]):
            yield list(_metric_block(group, lead, index == 0, verbose, explained))
    if len(outcomes) > 1:
        tallies = (
            f"{learner}: {tally(_shown_status(outcome, outcome.status) for outcome in group)}"
            for learner, group in groups.items()
        )
        yield _wrapped(f"verdicts: {'; '.join(tallies)}")


def _metric_block(
    group: Sequence[Outcome], metric: Metric | None, first: bool, verbose: bool, explained: float
) -> Iterator[str]:
    """One learner's table for one metric. Its first also tells of crashes and accuracy."""
    title, limits = [group[0].learner], set[float]()
    if metric:
        limits = contents.limits_of(group, metric)
        limit = " or ".join(map(limit_text, sorted(limits)))
        title += [metric_name(metric.name), contents.seeds_phrase(group)]
        title.append(f"{limit_word(metric)} {limit}" if limits else "no limit")
    yield one_line(f"fairstream: {', '.join(title)}")

    shown = [outcome for outcome in group if first or outcome.runs]
    segmentations = scored_segmentations(group, worst=verbose)
    rows: list[Row] = []
    for outcome in shown:
        scores = [contents.score_entry(outcome, metric, s, 2) for s in segmentations if metric]
        accuracy = number(contents.balanced_accuracy(outcome), 2) if outcome.runs else ""
        status = contents.metric_status(outcome, metric) if metric else outcome.status
        word = _shown_status(outcome, status)
        word += contents.own_limit(outcome, metric, limits) if metric else ""
        rows.append([outcome.scenario, *scores, (accuracy, ""), word])
    header = ["scenario", *contents.headings(group, segmentations), "bal.acc", ""]
    head, *lines = TextTable("", header, rows).lines()
    yield head
    before: list[str] = []
    # The cause of unfairness is the learner's own, so it is told once and not for each scenario.
    unfair = [
        o for o in shown if any(f.status == "unfair" and f.advice for f in findings(o).values())
    ]
    for outcome, line in zip(shown, lines, strict=True):
        remarks = _remarks(outcome, metric, first, advise=outcome not in unfair[1:])
        told = _wrapped(*(f"  {remark}" for remark in remarks))
        explained -= bool(told)
        # A crash and the cause of unfairness are told in any case.
        if explained < 0 and not outcome.error and outcome not in unfair[:1]:
            told = []
        if len(told) > 1 and told == before:
            yield f"{line}, as above"
        else:
            yield from [line, *told]
        before = told
        failed = outcome.status not in ("passed", "scored") and not outcome.expected_failure
        if verbose and first and failed and outcome.rerun:
            yield f"  rerun: {one_line(outcome.rerun)}"  # unbroken, so that it can be pasted
    yield from filter(None, [contents.footnote(rows)])
    expected = [o for o in group if first and o.expected_failure and o.status != "passed"]
    yield from _wrapped(*dict.fromkeys(map(expectation, expected)))


def _shown_status(item: Reported, status: str) -> str:
    """A failure is in capitals, unless it was expected."""
    return status if item.expected_failure else status_word(status)


def _remarks(outcome: Outcome, metric: Metric | None, first: bool, advise: bool) -> Iterator[str]:
    if first and outcome.error:
        headline, *rest = outcome.error.strip().splitlines()
        exceptions = [line for line in rest if re.match(r"[\w.]+(: |$)", line)]
        # The row names the learner and scenario. Without them, a repeated cause is told once.
        cause = headline.removeprefix(f"{outcome.learner} crashed on {outcome.scenario}, ")
        yield from [cause, *(exceptions or rest)[-1:]]
    names = (metric and metric.name, first and BALANCED_ACCURACY.name)
    for name, finding in findings(outcome).items():
        if finding.status != "passed" and name in names:
            yield gist(outcome, finding, advise or finding.status != "unfair")


def _notes(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Each note once, with the learners and scenarios that it is about unless it is about all."""
    about: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        for note in notes(outcome):
            about.setdefault(note, []).append(outcome)
    groups = by_learner(outcomes)
    for note, concerned in about.items():
        names = [
            learner
            if len(own) == len(groups[learner])
            else f"{learner} on {', '.join(outcome.scenario for outcome in own)}"
            for learner, own in by_learner(concerned).items()
        ]
        yield f"note: {note}" + f" ({'; '.join(names)})" * (len(concerned) < len(outcomes))


def _table(table: TextTable) -> list[str]:
    return [*_wrapped(table.caption), *table.lines()] if table.rows else []


def _wrapped(*paragraphs: str) -> list[str]:
    return [
        line
        for text in paragraphs
        for line in wrap(
            one_line(text),
            WIDTH,
            subsequent_indent=" " * (len(text) - len(text.lstrip()) + 2),
            break_long_words=False,
            break_on_hyphens=False,
        )
    ]
