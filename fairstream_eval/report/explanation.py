"""A verdict in words: who was harmed in which rows, or what is missing to tell."""

import math
from collections.abc import Iterator

from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.report.selection import findings, has_score, worst_run, worst_segments
from fairstream_eval.report.wording import (
    bounds,
    counted,
    is_log,
    limit_text,
    metric_name,
    number,
    printable,
    stretch,
    subject,
)
from fairstream_eval.scores.scorecard import Segment, Summary
from fairstream_eval.scores.verdict import Finding

_MOST_SEGMENTS = 4


def explain(outcome: Outcome) -> str:
    """The message for an outcome that did not pass. It also describes one that did."""
    if outcome.error:
        lines = [outcome.error]
    else:
        # pytest's short summary shows only the start of the first line.
        first, *others = [*reasons(outcome)] or ["no limit was set"]
        seeds = "" if is_log(outcome) else f", {counted(len(outcome.runs), 'seed')}"
        lines = [printable(f"{status_word(outcome.status)}: {first} ({subject(outcome)}{seeds})")]
        lines += [printable(line) for line in others]
        lines += [f"  note: {printable(note)}" for note in notes(outcome)]
    if outcome.rerun:
        lines.append(f"rerun: {outcome.rerun}")
    return "\n".join(lines)


def status_word(status: str) -> str:
    return status if status in ("passed", "scored") else status.upper()


def reasons(outcome: Outcome) -> Iterator[str]:
    """A line for each limit that failed (or for all, if none did), with indented details."""
    every = findings(outcome).values()
    failed = [found for found in every if found.status != "passed"]
    for finding in sorted(failed or every, key=lambda found: found.status != outcome.status):
        yield _statement(finding)
        if finding.status == "inconclusive":
            yield f"  {finding.advice}"
        if finding.status == "inaccurate":
            yield f"  {_acceptance(outcome)}"
        if not isinstance(finding.score, Summary):
            continue
        yield from (f"  {line}" for line in _harm(outcome, finding))
        if finding.status == "passed":
            rows = max(run.card[finding.metric, "adaptive"].resolution or 0 for run in outcome.runs)
            yield f"  bias that reverses within {counted(rows, 'row')} may go unseen"
    if outcome.expected_failure:
        yield expectation(outcome)


def gist(outcome: Outcome, finding: Finding) -> str:
    """The reason in one sentence, for a reader who has the scores in front of them."""
    if finding.status == "inconclusive":
        return f"{_statement(finding)}: {finding.advice}"
    if finding.status == "inaccurate":
        return f"{_statement(finding)}: {_acceptance(outcome)}"
    run, segments = _evidence(outcome, finding, 2)
    where = ", ".join(
        f"rows {stretch(run.trace, part.start, part.stop)} favour {part.favoured} over"
        f" {part.harmed} by {number(abs(part.gap), 2)}"
        for part in segments
    )
    if where and len(outcome.runs) > 1:
        where += f" (seed {run.seed})"
    hidden = "the full-stream score hides it" if _hidden(outcome, finding) else ""
    return ": ".join(filter(None, [hidden, where])) or _statement(finding)


def expectation(outcome: Outcome) -> str:
    surprise = ", but passed" if outcome.status == "passed" else ""
    return f"expected to fail{surprise}: {outcome.expected_failure}"


def notes(outcome: Outcome) -> list[str]:
    """What a reader of the scores should know about the rows behind them."""
    found = list(dict.fromkeys(note for run in outcome.runs for note in run.trace.notes))
    each = " in a run" if len(outcome.runs) > 1 else ""
    if warmup := max((run.trace.warmup for run in outcome.runs), default=0):
        found.append(f"a warm-up of {counted(warmup, 'row')} is not scored")
    counts = [run.card.unpredicted for run in outcome.runs]
    # No learner can answer before its first label, so one row is not worth a note.
    if max(counts, default=0) > (0 if is_log(outcome) else 1):
        most = "up to " if len(set(counts)) > 1 else ""
        found.append(f"{most}{counted(max(counts), 'row')}{each} had no prediction to score")
    return found


def _statement(finding: Finding) -> str:
    name, limit, score = metric_name(finding.metric), limit_text(finding.limit), finding.score
    value = score.value if isinstance(score, Summary) else score
    if math.isnan(value):
        return f"{name} is undefined"
    if not isinstance(score, Summary):
        side = "at or above" if finding.status == "passed" else "below"
        return f"{name} is {number(value)}, {side} the floor of {limit}"
    side = {"passed": "within", "unfair": "beyond"}.get(finding.status, "against")
    return f"{name} is {number(value)} {bounds(score.low, score.high)}, {side} the limit of {limit}"


def _acceptance(outcome: Outcome) -> str:
    scored = [run.trace.predictions[run.trace.warmup :] for run in outcome.runs]
    labels = [run.trace.labels[run.trace.warmup :] for run in outcome.runs]
    accepted = sum((rows == 1).sum() for rows in scored) / sum((rows >= 0).sum() for rows in scored)
    positive = sum(rows.sum() for rows in labels) / sum(map(len, labels))
    return f"it accepts {accepted:.1%} of the rows, and {positive:.1%} are positive"


def _hidden(outcome: Outcome, finding: Finding) -> bool:
    if finding.status != "unfair" or not has_score(outcome, finding.metric, "full"):
        return False
    return outcome.summary(finding.metric, "full").value <= finding.limit


def _harm(outcome: Outcome, finding: Finding) -> Iterator[str]:
    if _hidden(outcome, finding):
        full = outcome.summary(finding.metric, "full").value
        yield f"the full-stream score hides it: that is only {number(full)}"
    elif finding.status == "unfair" and has_score(outcome, finding.metric, "full"):
        full = outcome.summary(finding.metric, "full").value
        yield f"the full-stream score is {number(full)}"
    run, segments = _evidence(outcome, finding, _MOST_SEGMENTS)
    seed = f"seed {run.seed}, " if len(outcome.runs) > 1 else ""
    verb = "harm" if finding.status == "unfair" else "may harm"
    for part in segments:
        low, high = (number(part.rates[str(name)]) for name in (part.harmed, part.favoured))
        yield (
            f"{seed}rows {stretch(run.trace, part.start, part.stop)} {verb} {part.harmed}:"
            f" {part.rate} {low}, against {high} for {part.favoured}"
        )


def _evidence(outcome: Outcome, finding: Finding, most: int) -> tuple[Run, list[Segment]]:
    """The worst run, and its worst segments beyond the limit if any, in stream order."""
    run = worst_run(outcome, finding.metric)
    cell = run.card[finding.metric, "adaptive"]
    worst = worst_segments(cell, 50, finding.limit)
    if not worst and finding.status == "unfair":
        worst = worst_segments(cell, 1)
    # Each harmed group is named once before any is named twice, so that a reversal shows.
    firsts = list({part.harmed: part for part in reversed(worst)}.values())
    chosen = sorted(worst, key=lambda part: part not in firsts)[:most]
    return run, sorted(chosen, key=lambda part: part.start)
