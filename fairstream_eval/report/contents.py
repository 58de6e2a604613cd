"""The tables that the terminal, the documents and the page share."""

import math
from collections.abc import Sequence
from statistics import fmean

from fairstream_eval.comparison.paired import differences
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report.selection import (
    findings,
    has_score,
    leading_metrics,
    scored_metrics,
    scored_segmentations,
    telling_cell,
    worst_segments,
)
from fairstream_eval.report.table import Entry, Table
from fairstream_eval.report.wording import (
    bounds,
    counted,
    is_log,
    limit_text,
    metric_name,
    number,
    stretch,
)
from fairstream_eval.scores.verdict import MIN_COVERAGE, Verdict

_WORST_SEGMENTS = 5
_MOST_GROUPS_NAMED = 6


def score_tables(outcomes: Sequence[Outcome]) -> list[Table]:
    """A log's scorecard and worst segments, or a table for each metric and the comparison."""
    if len(outcomes) == 1 and is_log(outcomes[0]):
        tables = [_scorecard(outcomes[0])]
        tables += [_worst(outcomes[0], metric) for metric in leading_metrics(outcomes)]
    else:
        tables = [_metric_table(outcomes, metric) for metric in scored_metrics(outcomes)]
        tables.append(comparison_table(outcomes))
    return [table for table in tables if table.rows]


def by_learner(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    grouped: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        grouped.setdefault(outcome.learner, []).append(outcome)
    return grouped


def balanced_accuracy(outcome: Outcome) -> float:
    return fmean([run.card.balanced_accuracy for run in outcome.runs] or [math.nan])


def headings(segmentations: Sequence[str]) -> list[str]:
    return [f"{name} [95%]" if name == "adaptive" else name for name in segmentations]


def score_entry(
    outcome: Outcome, metric: str, segmentation: str, digits: int = 3, sd: bool = False
) -> tuple[str, str]:
    """The mean over seeds, with its interval if it is the adaptive score, or else its spread."""
    if not has_score(outcome, metric, segmentation):
        return "", ""
    score = outcome.summary(metric, segmentation)
    value = number(score.value, digits) + "*" * (0 < score.coverage < MIN_COVERAGE)
    if segmentation == "adaptive":
        return value, bounds(score.low, score.high, digits)
    return value, f"± {number(score.sd, digits)}" if sd and not math.isnan(score.sd) else ""


def footnote(rows: Sequence[Sequence[Entry] | str]) -> str:
    """What the star means, if `score_entry` put one in these rows."""
    starred = any(isinstance(e, tuple) and e[0].endswith("*") for row in rows for e in row)
    return f"* undefined on over {1 - MIN_COVERAGE:.0%} of the rows." * starred


def metric_status(outcome: Outcome, metric: str) -> str:
    """The verdict on one metric, or on the accuracy if that is graver. Empty if unjudged."""
    found = findings(outcome)
    if outcome.error or metric not in found:
        return "crashed" if outcome.error else ""
    return Verdict((found[metric], found.get("balanced_accuracy", found[metric]))).status


def describe_log(outcome: Outcome) -> str:
    card = outcome.runs[0].card
    if outcome.runs[0].trace.protected is not None:
        groups = " against ".join(card.groups)
    elif len(card.groups) <= _MOST_GROUPS_NAMED:
        groups = f"{counted(len(card.groups), 'group')}: {', '.join(card.groups)}"
    else:
        groups = counted(len(card.groups), "group")
    return f"{outcome.scenario}, {counted(card.n_rows, 'row')}, {groups}"


def describe_accuracy(outcome: Outcome) -> str:
    card = outcome.runs[0].card
    return f"accuracy {number(card.accuracy)}, balanced accuracy {number(card.balanced_accuracy)}"


def comparison_table(outcomes: Sequence[Outcome]) -> Table:
    """Each learner against the first, in the leading metric and in balanced accuracy."""
    first = next((outcome.learner for outcome in outcomes if outcome.runs), "")
    metrics = [*leading_metrics(outcomes)[:1], "balanced_accuracy"]
    found = {(d.learner, d.scenario, d.metric): d for d in differences(outcomes, first)}
    rows: list[Sequence[Entry] | str] = []
    for learner, group in by_learner(outcomes).items():
        paired = [o.scenario for o in group if (learner, o.scenario, metrics[-1]) in found]
        rows += [f"{learner} minus {first}"] if paired else []
        for scenario in paired:
            entries = [
                (number(d.difference, sign="+"), bounds(d.low, d.high, sign="+")) if d else ("", "")
                for d in (found.get((learner, scenario, metric)) for metric in metrics)
            ]
            rows.append([scenario, *entries])
    caption = "Paired differences on the same seeds, with 95% intervals. Fairness is adaptive."
    return Table(caption, ["scenario", *map(metric_name, metrics)], rows)


def _metric_table(outcomes: Sequence[Outcome], metric: str) -> Table:
    segmentations = scored_segmentations(outcomes)
    limits = {found[metric].limit for found in map(findings, outcomes) if metric in found}
    judged = bool(limits) or any(outcome.error for outcome in outcomes)
    rows: list[Sequence[Entry] | str] = []
    for learner, group in by_learner(outcomes).items():
        rows.append(learner)
        for outcome in group:
            scores = [score_entry(outcome, metric, name, sd=True) for name in segmentations]
            accuracy = number(balanced_accuracy(outcome)) if outcome.runs else ""
            status = metric_status(outcome, metric)
            if len(limits) > 1 and metric in findings(outcome):
                status += f" at {limit_text(findings(outcome)[metric].limit)}"
            rows.append([outcome.scenario, *scores, (accuracy, ""), *[status] * judged])
    counts = sorted({len(outcome.runs) for outcome in outcomes if outcome.runs})
    seeds = (f"{counts[0]} to " if len(counts) > 1 else "") + counted(counts[-1], "seed")
    name = metric_name(metric)
    spread = "mean and standard deviation over " if counts[-1] > 1 else ""
    caption = f"{name[0].upper()}{name[1:]}, as a fraction: {spread}{seeds}."
    if len(limits) == 1:
        caption += f" The limit is {limit_text(*limits)}."
    header = ["scenario", *headings(segmentations), "bal. acc.", *["verdict"] * judged]
    return Table(f"{caption} {footnote(rows)}".strip(), header, rows)


def _scorecard(outcome: Outcome) -> Table:
    card, segmentations = outcome.runs[0].card, scored_segmentations([outcome])
    rows: list[Sequence[Entry]] = []
    for metric in scored_metrics([outcome]):
        cells = [card[metric, name] for name in segmentations]
        rows.append(
            [metric_name(metric), *(score_entry(outcome, metric, s) for s in segmentations)]
        )
        rows.append(["  noise floor", *((number(cell.noise_floor), "") for cell in cells)])
        if any(cell.coverage < 0.995 for cell in cells):
            rows.append(["  coverage", *((f"{cell.coverage:.0%}", "") for cell in cells)])
    caption = (
        f"Scores of {outcome.scenario}, as fractions."
        " The noise floor is what a fair model would have scored."
    )
    if resolution := max((cell.resolution or 0 for cell in card), default=0):
        caption += f" Bias that reverses within {counted(resolution, 'row')} may go unseen."
    return Table(f"{caption} {footnote(rows)}".strip(), ["metric", *headings(segmentations)], rows)


def _worst(outcome: Outcome, metric: str) -> Table:
    run = outcome.runs[0]
    cell = telling_cell(run.card, metric)
    segments = sorted(worst_segments(cell, _WORST_SEGMENTS), key=lambda part: -part.value)
    rates = cell.definition.rates if cell.definition else ()
    rows: list[Sequence[Entry]] = []
    for part in segments:
        row: list[Entry] = [stretch(run.trace, part.start, part.stop), (number(part.value), "")]
        for name in map(str, (part.harmed, part.favoured)):
            row += [name, (number(part.rates[name]), "")]
        rows.append(row + [part.rate] * (len(rates) > 1))
    caption = (
        f"Worst {cell.segmentation} segments for {metric_name(metric)},"
        f" by {' and '.join(rates)}. Rows count from 0."
    )
    header = ["rows", "score", "lowest", "rate", "highest", "rate", *["of"] * (len(rates) > 1)]
    return Table(caption, header, rows)
