"""The tables of scores that the terminal, the documents and the page share."""

import math
from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np

from fairstream_eval.comparison.criterion import Criterion
from fairstream_eval.comparison.paired import differences
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report.audit import (
    ACCURACY,
    BALANCED_ACCURACY,
    WORST,
    Audit,
    Reported,
    audits_in,
    by_learner,
    findings,
    has_score,
    judged_segmentations,
    leading_metrics,
    outcomes_in,
    scored_measures,
    scored_metrics,
    scored_segmentations,
)
from fairstream_eval.report.table import Row, TextTable
from fairstream_eval.report.wording import (
    bounds,
    capitalised,
    counted,
    definitions,
    limit_text,
    limit_word,
    metric_name,
    number,
)
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import LEFT_OUT, Sides, share, tally_trace
from fairstream_eval.scores.performance import Measure
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.scores.verdict import MIN_COVERAGE, Verdict

_MOST_MEASURES = 4  # side by side


def score_tables(items: Sequence[Reported]) -> list[TextTable]:
    """Each log's scorecard; for learners, a table for each metric and the comparison."""
    outcomes = outcomes_in(items)
    tables = [scorecard_table(audit, scored_metrics([audit])) for audit in audits_in(items)]
    tables += [_metric_table(outcomes, metric) for metric in scored_metrics(outcomes)]
    tables += [*measures_tables(outcomes), comparison_table(outcomes)]
    return [table for table in tables if table.rows]


def shown_metrics(items: Sequence[Reported]) -> list[Metric | Measure]:
    """All that a full report shows, and so has to define."""
    return [*scored_metrics(items), *scored_measures(items), *accuracies(items)]


def accuracies(items: Sequence[Reported]) -> list[Measure]:
    """Those that a report on these items shows beside fairness."""
    labelled = [item for item in items if any(card.has_labels for card in item.cards)]
    return [ACCURACY] * bool(audits_in(labelled)) + [BALANCED_ACCURACY] * bool(labelled)


def balanced_accuracy(item: Reported) -> float:
    return fmean([card.balanced_accuracy for card in item.cards] or [math.nan])


def headings(items: Sequence[Reported], segmentations: Sequence[str]) -> list[str]:
    return [name + " [95%]" * (name in judged_segmentations(items)) for name in segmentations]


def score_entry(
    item: Reported, metric: Metric | Measure, segmentation: str, digits: int = 3, sd: bool = False
) -> tuple[str, str]:
    """The mean over seeds, with its interval if it is the judged score, or else its spread."""
    if not has_score(item, metric, segmentation):
        return "", ""
    score = item.summary(metric.name, segmentation)
    digits = metric.digits if isinstance(metric, Measure) else digits
    value = number(score.value, digits) + "*" * (0 < score.coverage < MIN_COVERAGE)
    if segmentation == item.judged:
        return value, bounds(score.low, score.high, digits)
    return value, f"± {number(score.sd, digits)}" if sd and not math.isnan(score.sd) else ""


def footnote(rows: Sequence[Row]) -> str:
    """What the star means, if `score_entry` put one in these rows."""
    starred = any(isinstance(e, tuple) and e[0].endswith("*") for row in rows for e in row)
    return f"* undefined on over {1 - MIN_COVERAGE:.0%} of the rows." * starred


def limits_of(items: Sequence[Reported], metric: Metric) -> set[float]:
    return {found[metric.name].limit for found in map(findings, items) if metric.name in found}


def metric_status(outcome: Outcome, metric: Metric) -> str:
    """The verdict on one metric, or on the accuracy if that is graver. Empty if unjudged."""
    found = findings(outcome)
    if outcome.error or metric.name not in found:
        return "crashed" if outcome.error else ""
    own = found[metric.name]
    return Verdict((own, found.get(BALANCED_ACCURACY.name, own))).status


def seeds_phrase(outcomes: Sequence[Outcome]) -> str:
    counts = sorted({len(outcome.runs) for outcome in outcomes if outcome.runs}) or [0]
    return (f"{counts[0]} to " if len(counts) > 1 else "") + counted(counts[-1], "seed")


def scorecard_table(audit: Audit, fairness: Sequence[Metric]) -> TextTable:
    metrics: list[Metric | Measure] = [*fairness, *scored_measures([audit])]
    segmentations = scored_segmentations([audit]) or ["full"]
    rows: list[Row] = []
    for metric in metrics:
        cells = [audit.cells.get((metric.name, name)) for name in segmentations]
        entries = [score_entry(audit, metric, name) for name in segmentations]
        rows.append([metric_name(metric.name), *entries])
        # One stretch that was picked for its gap has neither.
        cells = [None if c and c.segmentation == WORST else c for c in cells]
        if isinstance(metric, Metric):
            rows.append(
                ["  noise floor", *((number(c.noise_floor) if c else "", "") for c in cells)]
            )
        if any(cell and cell.coverage < 0.995 for cell in cells):
            rows.append(["  coverage", *((f"{c.coverage:.0%}" if c else "", "") for c in cells)])
    caption = "Scores, as fractions. The noise floor is what a fair model would have scored."
    header = ["metric", *headings([audit], segmentations)]
    defined = definitions([*metrics, *accuracies([audit])])
    return TextTable(f"{caption} {footnote(rows)}".strip(), header, rows, defined)


def measures_tables(outcomes: Sequence[Outcome]) -> list[TextTable]:
    """The figures beside fairness that were asked for, in tables that fit a page."""
    measures = scored_measures(outcomes)
    starts = range(0, len(measures), _MOST_MEASURES)
    return [_measures_table(outcomes, measures[start:][:_MOST_MEASURES]) for start in starts]


def _measures_table(outcomes: Sequence[Outcome], measures: Sequence[Measure]) -> TextTable:
    rows: list[Row] = []
    for learner, group in by_learner(outcomes).items():
        rows.append(learner)
        rows += [
            [o.scenario, *(score_entry(o, m, m.segmentations[0], sd=True) for m in measures)]
            for o in group
        ]
    caption = f"Other figures for the whole stream: {averaging(outcomes)}. {footnote(rows)}"
    header = ["scenario", *(metric_name(measure.name) for measure in measures)]
    return TextTable(caption.strip(), header, rows, definitions(measures))


def comparison_table(outcomes: Sequence[Outcome]) -> TextTable:
    """Each learner against the first, in the leading metric and in balanced accuracy."""
    first = next((outcome.learner for outcome in outcomes if outcome.runs), "")
    judged = judged_segmentations(outcomes)
    criteria = [Criterion(m, name) for m in leading_metrics(outcomes)[:1] for name in judged]
    criteria.append(Criterion(BALANCED_ACCURACY, "full"))
    rows: list[Row] = []
    for learner, group in by_learner(outcomes).items():
        pair = [outcome for outcome in outcomes if outcome.learner in (first, learner)]
        columns = [{d.scenario: d for d in differences(pair, [c], first)} for c in criteria]
        rows += [f"{learner} minus {first}"] if columns[-1] else []
        for scenario in (outcome.scenario for outcome in group if outcome.scenario in columns[-1]):
            entries = [
                (number(d.difference, sign="+"), bounds(d.low, d.high, sign="+")) if d else ("", "")
                for d in (column.get(scenario) for column in columns)
            ]
            rows.append([scenario, *entries])
    header = [f"{metric_name(c.name)} ({c.segmentation})" for c in criteria]
    caption = "Paired differences on the same seeds, with 95% intervals."
    return TextTable(caption, ["scenario", *header], rows)


def averaging(outcomes: Sequence[Outcome]) -> str:
    several = any(len(outcome.runs) > 1 for outcome in outcomes)
    return "mean and standard deviation over " * several + seeds_phrase(outcomes)


def _metric_table(outcomes: Sequence[Outcome], metric: Metric) -> TextTable:
    segmentations, limits = scored_segmentations(outcomes), limits_of(outcomes, metric)
    judged = bool(limits) or any(outcome.error for outcome in outcomes)
    rows: list[Row] = []
    for learner, group in by_learner(outcomes).items():
        rows.append(learner)
        for outcome in group:
            scores = [score_entry(outcome, metric, name, sd=True) for name in segmentations]
            accuracy = number(balanced_accuracy(outcome)) if outcome.runs else ""
            status = metric_status(outcome, metric) + own_limit(outcome, metric, limits)
            rows.append([outcome.scenario, *scores, (accuracy, ""), *[status] * judged])
    caption = f"{capitalised(metric_name(metric.name))}, as a fraction: {averaging(outcomes)}."
    if len(limits) == 1:
        caption += f" The {limit_word(metric)} is {limit_text(*limits)}."
    header = ["scenario", *headings(outcomes, segmentations), "bal. acc.", *["verdict"] * judged]
    defined = definitions([metric, BALANCED_ACCURACY])
    return TextTable(f"{caption} {footnote(rows)}".strip(), header, rows, defined)


def own_limit(outcome: Outcome, metric: Metric, limits: set[float]) -> str:
    """What a row adds to its verdict where the rows of a table have different limits."""
    finding = findings(outcome).get(metric.name)
    return f" at {limit_text(finding.limit)}" if finding and len(limits) > 1 else ""


_MOST_NAMED = 6


def describe_log(audit: Audit) -> str:
    if audit.trace.protected is not None:
        groups = " against ".join(audit.groups)
    else:
        groups = counted(len(audit.groups), "group")
        groups += f": {', '.join(audit.groups)}" * (len(audit.groups) <= _MOST_NAMED)
    plain, balanced = number(audit.accuracy), number(audit.balanced_accuracy)
    facts = f"{audit.name}, {counted(audit.n_rows, 'row')}, {groups}"
    return facts + f"; accuracy {plain}, balanced accuracy {balanced}" * audit.has_labels


def groups_table(
    card: Scorecard, metrics: Sequence[Metric], most: int | None = None, named: Collection[str] = ()
) -> TextTable:
    """The rates that these metrics compare. The named groups lead, and then the largest."""
    trace, everyone = card.trace, Sides.of(card.trace.group_names, None)
    rates: dict[str, list[float]] = {}
    for metric in sorted(metrics, key=lambda metric: metric.needs_labels):
        if card.sides == everyone and (metric.name, "full") in card:
            counts = card[metric.name, "full"].parts.counts
        else:  # the scores have merged some groups, or left them out
            counts = tally_trace(trace, everyone, metric.needs_labels).before(
                np.array([card.n_rows])
            )
        rates |= dict(
            zip(metric.rates, share(*metric.events(counts[..., 0])).tolist(), strict=True)
        )
    sizes = [card.group_sizes[name] for name in everyone.names]
    partial = [
        field
        for field in ("answered", "labelled")[: 1 + card.has_labels]
        if any(getattr(size, field) < size.rows for size in sizes)
    ]
    order = sorted(
        range(len(sizes)), key=lambda g: (everyone.names[g] not in named, -sizes[g].rows)
    )
    rows: list[Row] = [
        [
            everyone.names[group] + " (left out)" * (card.sides.of_group[group] == LEFT_OUT),
            *((f"{getattr(sizes[group], field):,}", "") for field in ("rows", *partial)),
            *((number(rate[group]), "") for rate in rates.values()),
        ]
        for group in order[:most]
    ]
    weighted = "weighted " * (trace.weights is not None)
    caption = f"Each group's count and {weighted}rates, over all the rows."
    if len(rows) < len(sizes):
        caption += f" These are {len(rows)} of the {len(sizes)} groups."
    return TextTable(caption, ["group", "rows", *partial, *rates], rows)
