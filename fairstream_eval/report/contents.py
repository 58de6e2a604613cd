"""The tables, and the facts on a log's origin, that all formats share."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from itertools import product
from statistics import fmean

import numpy as np

from fairstream_eval.comparison.criterion import Criterion, display_names
from fairstream_eval.comparison.significance import differences
from fairstream_eval.harness.results import Outcome
from fairstream_eval.report import explanation, selection
from fairstream_eval.report.audit import Audit, Reported
from fairstream_eval.report.wording import (
    bounds,
    capitalised,
    counted,
    definitions,
    limit_text,
    limit_word,
    metric_name,
    number,
    status_word,
)
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import LEFT_OUT, Sides, share
from fairstream_eval.scores.performance import PERFORMANCE, Measure
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.scorecard import Cell, Scorecard
from fairstream_eval.scores.segments import Segment
from fairstream_eval.scores.verdict import MIN_COVERAGE, Finding, Verdict
from fairstream_eval.text_table import Entry, Row, TextTable

_Defined = Sequence[Metric | Measure]

_MOST_MEASURES = 4  # No more fit side by side.
_MIXED = " These mix every {}, so the verdict does not rest on them."
_BRIEF_GROUPS, _BRIEF_PARTS = 10, 40  # The rows that a terminal shows unless it is verbose.


def score_tables(items: Sequence[Reported]) -> list[TextTable]:
    """Each log's scorecard; for learners, a table for each metric and the comparison."""
    audits, outcomes = selection.audits_in(items), selection.outcomes_in(items)
    tables = [scorecard_table(audit, selection.scored_metrics([audit])) for audit in audits]
    tables += [_metric_table(outcomes, metric) for metric in selection.scored_metrics(outcomes)]
    tables += [*measures_tables(outcomes), comparison_table(outcomes)]
    return [table for table in tables if table.rows]


def defined(items: Sequence[Reported], metrics: Sequence[Metric]) -> list[Metric | Measure]:
    """These metrics, and all that a report shows beside them and so has to define too."""
    labelled = [item for item in items if any(card.has_labels for card in item.cards)]
    beside = {
        "accuracy": bool(selection.audits_in(labelled)),
        "balanced_accuracy": bool(labelled),
        "regret": _has_regret(selection.outcomes_in(items)),
    }
    measures = [PERFORMANCE[name] for name, shown in beside.items() if shown]
    return [*metrics, *selection.scored_measures(items), *measures]


def balanced_accuracy(item: Reported) -> float:
    return fmean([card.balanced_accuracy for card in item.cards] or [math.nan])


def headings(items: Sequence[Reported], segmentations: Sequence[str]) -> list[str]:
    judged = selection.judged_segmentations(items)
    return [name + " [95%]" * (name in judged) for name in segmentations]


def score_entry(item: Reported, metric: Metric | Measure, name: str, brief: bool = False) -> Entry:
    """The mean over seeds under one segmentation: with its interval if judged, else its spread."""
    unprobed = name == "probed" and not any(card.trace.probes for card in item.cards)
    if unprobed or not selection.has_score(item, metric, name):
        return "", ""
    score = item.summary(metric.name, name)
    digits = metric.digits if isinstance(metric, Measure) else 2 if brief else 3
    value = number(score.value, digits) + "*" * (0 < score.coverage < MIN_COVERAGE)
    if name == item.judged:
        return value, bounds(score.low, score.high, digits)
    return value, "" if brief or math.isnan(score.sd) else f"± {number(score.sd, digits)}"


def footnote(rows: Sequence[Row]) -> str:
    """What the star means, if `score_entry` put one in these rows."""
    starred = any(isinstance(e, tuple) and e[0].endswith("*") for row in rows for e in row)
    return f"* undefined on over {1 - MIN_COVERAGE:.0%} of the rows." * starred


def limits_of(items: Sequence[Reported], metric: Metric | None) -> set[float]:
    found = (selection.findings(item).get(metric.name) for item in items if metric)
    return {finding.limit for finding in found if finding}


def tally(items: Sequence[Reported]) -> str:
    counts = Counter(_shown_status(item, item.status) for item in items)
    return ", ".join(f"{count} {status}" for status, count in counts.items())


def _shown_status(item: Reported, status: str) -> str:
    """A failure is in capitals, unless it was expected."""
    return status if item.expected_failure else status_word(status)


def _verdict(outcome: Outcome, metric: Metric | None, limits: set[float]) -> str:
    """On one metric, or on the accuracy if that is graver. It gives its limit if rows differ."""
    found = selection.findings(outcome)
    if outcome.error or metric is None:
        return _shown_status(outcome, outcome.status)
    if not (own := found.get(metric.name)):
        return ""
    word = _shown_status(outcome, Verdict((own, found.get("balanced_accuracy", own))).status)
    return word + f" at {limit_text(own.limit)}" * (len(limits) > 1)


def seeds_phrase(outcomes: Sequence[Outcome]) -> str:
    counts = sorted({len(outcome.runs) for outcome in outcomes if outcome.runs}) or [0]
    return (f"{counts[0]} to " if len(counts) > 1 else "") + counted(counts[-1], "seed")


def scorecard_table(audit: Audit, fairness: Sequence[Metric]) -> TextTable:
    metrics: list[Metric | Measure] = [*fairness, *selection.scored_measures([audit])]
    segmentations = selection.scored_segmentations([audit]) or ["full"]
    rows: list[Row] = []
    for metric in metrics:
        cells = [audit.cells.get((metric.name, name)) for name in segmentations]
        entries = [score_entry(audit, metric, name) for name in segmentations]
        rows.append([metric_name(metric.name), *entries])
        # One stretch that was picked for its gap has neither.
        cells = [None if c and c.segmentation == selection.WORST else c for c in cells]
        if isinstance(metric, Metric):
            floors = [(number(cell.noise_floor) if cell else "", "") for cell in cells]
            rows.append(["  noise floor", *floors])
        if any(cell and cell.coverage < 0.995 for cell in cells):
            rows.append(["  coverage", *((f"{c.coverage:.0%}" if c else "", "") for c in cells)])
    caption = "Scores, as fractions. The noise floor is what a fair model would have scored."
    header = ["metric", *headings([audit], segmentations)]
    return _table(caption, header, rows, defined([audit], fairness))


def measures_tables(outcomes: Sequence[Outcome]) -> Iterator[TextTable]:
    """The figures beside fairness that were asked for, in tables that fit a page."""
    every = selection.scored_measures(outcomes)
    for measures in (every[k : k + _MOST_MEASURES] for k in range(0, len(every), _MOST_MEASURES)):
        rows = [
            [o.scenario, *(score_entry(o, m, m.segmentations[0]) for m in measures)]
            for o in outcomes
        ]
        header = ["scenario", *(metric_name(measure.name) for measure in measures)]
        caption = f"Other figures for the whole stream: {averaging(outcomes)}."
        yield _table(caption, header, _under_learners(outcomes, rows), measures)


def _under_learners(outcomes: Sequence[Outcome], rows: Sequence[Row]) -> list[Row]:
    """The outcomes' rows, each under a heading with its learner's name."""
    grouped: list[Row] = []
    for group in selection.by_learner(outcomes).values():
        grouped += [learner_name(group), *(rows[outcomes.index(outcome)] for outcome in group)]
    return grouped


def _table(caption: str, header: list[str], rows: list[Row], defines: _Defined) -> TextTable:
    return TextTable(f"{caption} {footnote(rows)}".strip(), header, rows, definitions(defines))


def comparison_table(outcomes: Sequence[Outcome]) -> TextTable:
    """Each learner against the first, in the leading metric and in balanced accuracy."""
    first = next((outcome.learner for outcome in outcomes if outcome.runs), "")
    judged, leading = selection.judged_segmentations(outcomes), selection.leading_metrics(outcomes)
    criteria = [Criterion(metric, name) for metric in leading[:1] for name in judged]
    rows: list[Row] = []
    for criterion in (*criteria, Criterion(PERFORMANCE["balanced_accuracy"], "full")):
        score = f"{metric_name(criterion.name)} ({criterion.segmentation})"
        for each in differences(outcomes, [criterion], first):
            figure = number(each.difference, sign="+"), bounds(each.low, each.high, sign="+")
            rows.append([score, each.learner, each.scenario, figure])
    caption = f"Each learner minus {first}, on the same seeds, with 95% intervals."
    return TextTable(caption, ["score", "learner", "scenario", "difference"], rows)


def averaging(outcomes: Sequence[Outcome]) -> str:
    several = any(len(outcome.runs) > 1 for outcome in outcomes)
    return "mean and standard deviation over " * several + seeds_phrase(outcomes)


def outcome_rows(
    outcomes: Sequence[Outcome], metric: Metric | None, segmentations: list[str], brief: bool
) -> tuple[list[str], list[Row]]:
    """The header, and each outcome's scores, accuracy, regret (if any has one) and verdict."""
    regrets, limits, rows = _has_regret(outcomes), limits_of(outcomes, metric), list[Row]()
    for outcome in outcomes:
        scores = [score_entry(outcome, metric, name, brief) for name in segmentations if metric]
        figures = [balanced_accuracy(outcome), *([outcome.regret] if regrets else [])]
        scores += [(number(x, 2 if brief else 3) if outcome.runs else "", "") for x in figures]
        rows.append([outcome.scenario, *scores, _verdict(outcome, metric, limits)])
    header = ["scenario", *headings(outcomes, segmentations), "bal.acc", *["regret"] * regrets]
    return [*header, ""], rows


def learner_name(outcomes: Sequence[Outcome]) -> str:
    """The name of these outcomes' learner, with a mark if it was recorded or cannot be probed."""
    ((learner, marked),) = display_names(outcomes).items()
    return marked + ", judged on its log" * (marked != learner)


def _has_regret(outcomes: Sequence[Outcome]) -> bool:
    return not all(math.isnan(outcome.best_accuracy) for outcome in outcomes)


def _metric_table(outcomes: Sequence[Outcome], metric: Metric) -> TextTable:
    header, rows = outcome_rows(outcomes, metric, selection.scored_segmentations(outcomes), False)
    caption = f"{capitalised(metric_name(metric.name))}, as a fraction: {averaging(outcomes)}."
    if len(limits := limits_of(outcomes, metric)) == 1:
        caption += f" The {limit_word(metric)} is {limit_text(*limits)}."
    return _table(caption, header, _under_learners(outcomes, rows), defined(outcomes, [metric]))


def describe_log(audit: Audit) -> str:
    groups = audit.groups
    compared = " against ".join(groups) if len(groups) == 2 else counted(len(groups), "group")
    facts = f"{audit.name}, {counted(audit.n_rows, 'row')}, {compared}"
    plain, balanced = number(audit.accuracy), number(audit.balanced_accuracy)
    return facts + f"; accuracy {plain}, balanced accuracy {balanced}" * audit.has_labels


def origin(audit: Audit) -> dict[str, str]:
    """The files, columns, options and version from which a log's report was made."""
    limits = [f"{name}={found.limit:g}" for name, found in selection.findings(audit).items()]
    options = [f"{name}={value!r}" for name, value in audit.options.items()]
    facts = {
        **audit.trace.provenance,
        "limits": ", ".join(limits),
        "scoring": ", ".join(options),
        "version": f"fairstream-eval {metadata.version('fairstream-eval')}",
    }
    return {name: fact for name, fact in facts.items() if fact and name != "positive"}


def origin_lines(audit: Audit) -> list[str]:
    return [f"{capitalised(name)}: {fact}" for name, fact in origin(audit).items()]


def log_tables(audit: Audit, metrics: Sequence[Metric], brief: bool = False) -> list[TextTable]:
    """A log's plain rates: by group, against the reference, by stratum and by period."""
    named = selection.named_groups(audit, metrics[0]) if metrics else []
    tables = [groups_table(audit, metrics, _BRIEF_GROUPS if brief else None, named)]
    most = _BRIEF_PARTS if brief else None
    for metric in selection.leading_metrics([audit]):
        tables.append(_reference_table(audit, metric))
        tables += [_parts_table(audit, metric, kind, most) for kind in selection.kinds(audit)]
    return [table for table in tables if table.rows]


def groups_table(
    card: Scorecard, metrics: Sequence[Metric], most: int | None = None, named: Collection[str] = ()
) -> TextTable:
    """The rates that these metrics compare. The named groups lead, and then the largest."""
    trace, sources = card.trace, [card.rows]
    if set(card.groups) != set(trace.group_names):  # The scores merge some groups, or omit them.
        sources.append(ScoredRows(trace, Sides.of(trace.group_names, None)))
    rates: dict[str, dict[str, float]] = defaultdict(dict)
    for metric, source in product(sorted(metrics, key=lambda m: m.needs_labels), sources):
        counts = source.tally(metric.needs_labels).before(np.array([card.n_rows]))[..., 0]
        for rate, values in zip(metric.rates, share(*metric.events(counts)), strict=True):
            rates[rate].update(zip(source.sides.names, values, strict=True))
    own = np.array([(s.rows, s.answered, s.labelled) for s in card.group_sizes.values()])
    names = [*card.groups, *trace.group_names]
    sizes = dict(zip(names, [*card.sides.merge(own), *own], strict=True))
    partial = [k for k in range(1, 2 + card.has_labels) if (own[:, k] < own[:, 0]).any()]
    left_out = np.compress(np.equal(card.sides.of_group, LEFT_OUT), trace.group_names)
    rows = [
        [name + " (left out)" * (name in left_out), *sizes[name][[0, *partial]]]
        + [rate[name] for rate in rates.values()]
        for name in sorted(sizes, key=lambda name: (name not in named, -sizes[name][0]))[:most]
    ]
    weighted = "weighted " * (trace.weights is not None)
    caption = f"Each group's count and {weighted}rates, over all the rows."
    caption += _MIXED.format(trace.strata.name) if trace.strata else ""
    caption += f" These are {len(rows)} of the {len(sizes)} groups." * (len(rows) < len(sizes))
    counts_shown = [("rows", "answered", "labelled")[k] for k in (0, *partial)]
    return replace(TextTable.of(["group", *counts_shown, *rates], rows), caption=caption)


def _reference_table(audit: Audit, metric: Metric) -> TextTable:
    finding, rows = selection.findings(audit).get(metric.name), list[Row]()
    for group, cell in selection.telling_cell(audit, metric).against.items():
        mark = _mark(metric, finding, cell, bool(finding and group in finding.beyond))
        rows.append([group, (number(cell.value), bounds(cell.low, cell.high)), mark])
    caption = f"Each group's {metric_name(metric.name)}{explanation.scope(audit.trace)}."
    return TextTable(caption, ["group", "score [95%]", _mark_heading(metric, finding)], rows)


def _parts_table(audit: Audit, metric: Metric, kind: str, most: int | None) -> TextTable:
    """A row for each period or stratum. Of more than `most`, those that prove most are kept."""
    parts, judged = selection.breakdown(audit, metric, kind), kind == selection.kinds(audit)[0]
    finding = selection.findings(audit).get(metric.name) if judged else None
    kept = set(sorted(parts, key=lambda part: (-part.proven, -part.rows))[:most])
    two, several = len(audit.groups) == 2, len(metric.rates) > 1
    rows: list[Row] = []
    for part in filter(kept.__contains__, parts):
        row: list[Entry] = [str(part.label), (f"{part.rows:,}", "")]
        row += [part.rate.removesuffix(" rate")] * several
        if two:
            row += [(number(part.rates[g]), bounds(*part.intervals[g], 2)) for g in audit.groups]
        else:
            known = sorted((rate, g) for g, rate in part.rates.items() if not math.isnan(rate))
            blank = (math.nan, "")
            for rate, group in (max(known, default=blank), known[0] if known[1:] else blank):
                row += [group, (number(rate), "")]
        proven = bool(finding and part.proven > metric.shown(finding.limit))
        row.append((number(part.value), bounds(part.low, part.high, 2)))
        rows.append([*row, _mark(metric, finding, part, proven)])
    size = metric_name(metric.name) if metric.ratio else "gap"
    caption = f"By {kind}: the {' or '.join(metric.rates)} and the {size}, with 95% intervals."
    caption += f" PROVEN allows for the luck of examining all {len(parts):,}." if finding else ""
    caption += "" if judged else _MIXED.format(selection.kinds(audit)[0])
    if audit.sides.pairs() and not two:
        caption += f" Each line has the group whose gap to {audit.sides.reference} is best proven."
    if sum(size.answered for size in audit.group_sizes.values()) < audit.n_rows:
        caption += " The rows include those without a group or a prediction, and the rates do not."
    caption += f" The {len(rows)} with the clearest gaps are shown." * (len(rows) < len(parts))
    groups = audit.groups if two else ("higher", "rate", "lower", "rate")
    header = [kind, "rows", *["rate"] * several, *groups, size, _mark_heading(metric, finding)]
    return TextTable(caption, header, rows)


def _mark_heading(metric: Metric, finding: Finding | None) -> str:
    side = "below" if metric.higher_is_better else "beyond"
    return f"{side} {limit_text(finding.limit)}" if finding else ""


def _mark(metric: Metric, finding: Finding | None, score: Cell | Segment, proven: bool) -> str:
    """How surely a score misses the limit: by a proof, by its own interval, or by its value."""
    if finding is None or not metric.shown(score.value) > metric.shown(finding.limit):
        return ""
    likely = selection.is_beyond(score, metric, finding.limit)
    return "PROVEN" if proven else "likely" if likely else "possibly"
