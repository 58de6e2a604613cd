"""A verdict in words: whose rate was higher, where and when, or what is missing to tell."""

import math
import re
from collections.abc import Iterator, Sequence
from statistics import fmean

from fairstream_eval.report import selection
from fairstream_eval.report.audit import Audit, Reported
from fairstream_eval.report.wording import (
    bounds,
    counted,
    definitions,
    group_name,
    joined,
    limit_text,
    limit_word,
    metric_name,
    moment,
    number,
    printable_block,
    row_range,
    status_word,
)
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.scorecard import Scorecard, Summary
from fairstream_eval.scores.segments import Segment
from fairstream_eval.scores.subgroups import Subgroup
from fairstream_eval.scores.verdict import Finding
from fairstream_eval.text_table import one_line
from fairstream_eval.traces.trace import Trace

# No learner can answer before its first labels, so a few such rows are not worth a note.
_USUAL_UNPREDICTED = 0.02

_LOG = {
    "passed": "pass the check of {}: on average, the groups differ by no more than the limit",
    "unfair": "fail the check of {}: they are proven to treat the groups unequally",
    "inaccurate": "fail the check of accuracy: too many of them are wrong",
    "inconclusive": "do not pass the check of {}: they are proven neither fair nor unfair",
    "scored": "were measured but not judged, because no limit was set",
}


def explain(outcome: Reported) -> str:
    """Put a verdict into words, as pytest does for a failure.

    Args:
        outcome: A learner's outcome, or the audit of a log.

    Returns:
        The verdict and its reasons, or the crash report. A last line gives the command that repeats
        the run, if there is one.
    """
    if outcome.error:
        lines = [printable_block(outcome.error)]
    else:
        # pytest's short summary shows only the start of the first line.
        first, *others = ["no limit was set"] * (outcome.verdict is None) + account(outcome)
        seeds = "" if isinstance(outcome, Audit) else f", {counted(len(outcome.runs), 'seed')}"
        others += [f"  {line}" for line in definitions(selection.judged_metrics([outcome]))]
        headline = f"{status_word(outcome.status)}: {first} ({outcome.name}{seeds})"
        lines = list(map(one_line, [headline, *others]))
    if outcome.rerun:
        lines.append(f"rerun: {one_line(outcome.rerun)}")
    return "\n".join(lines)


def reasons(item: Reported) -> Iterator[str]:
    """A line for each limit that failed or has a remark, or else for all, with indented details."""
    every = selection.findings(item).values()
    told = [found for found in every if found.status != "passed" or gist(item, found)]
    for finding in sorted(told or every, key=lambda found: found.status != item.status):
        yield _statement(item, finding)
        yield from (f"  {line}" for line in _details(item, finding) if line)
    for metric in selection.leading_metrics([item]) if item.verdict is None else ():
        yield from (f"largest proven gap: {line}" for line in stretch_lines(item, metric))
    if item.expected_failure:
        yield expectation(item)


def gist(item: Reported, finding: Finding) -> str:
    """The reason in a line or so, for a reader who sees the scores. A plain pass has none."""
    metric = selection.metric_of(item, finding)
    if metric is None and finding.status == "inaccurate":
        return finding.advice or f"accuracy is below its floor: {_acceptance(item)}"
    where = ""
    if metric and finding.status != "passed":
        run = selection.worst_run(item, metric)
        stretches = selection.named_stretches(item, metric, 2)
        phrases = [_phrase(each, metric, item.cards[run]) for each in stretches]
        where = _seed(item, run) + ", ".join(phrases) if phrases else ""
    told = ". ".join(filter(None, [where, _seeds_beyond(item, finding), finding.advice]))
    return told or _statement(item, finding) * (finding.status != "passed")


def stretch_lines(item: Reported, metric: Metric) -> list[str]:
    run = selection.worst_run(item, metric)
    stretches = selection.named_stretches(item, metric)
    return [_seed(item, run) + _describe(each, item.cards[run]) for each in stretches]


def expectation(item: Reported) -> str:
    surprise = ", but passed" if item.status == "passed" else ""
    return f"expected to fail{surprise}: {item.expected_failure}"


def notes(item: Reported) -> list[str]:
    """What a reader of the scores should know about the rows behind them."""
    found = [note for card in item.cards for note in card.notes]
    if item.verdict is not None:
        found += item.verdict.notes
    elif not all(card.has_labels for card in item.cards):
        found.append("there are no labels, so accuracy was not judged")
    if warmup := max((card.trace.warmup for card in item.cards), default=0):
        found.append(f"a warm-up of {counted(warmup, 'row')} is not scored")
    usual = 0 if isinstance(item, Audit) else _USUAL_UNPREDICTED
    if counts := [c.unpredicted for c in item.cards if c.unpredicted > usual * c.n_rows]:
        most = "in a run, up to " * (len(item.cards) > 1)
        found.append(f"{most}{counted(max(counts), 'row')} had no prediction to score")
    return list(dict.fromkeys(found))


def note_lines(note: str, where: str = "") -> list[str]:
    """The note, and apart from it each line of code that it ends with."""
    return re.split(r"\n(?=    )", f"note{where}: {note}")


def account(item: Reported) -> list[str]:
    """The reasons for a verdict, the subgroups and the notes.

    Details are indented by two spaces, and the code with which a note may end by four.
    """
    noted = [line for note in notes(item) for line in note_lines(note)]
    return [*reasons(item), *subgroup_lines(item), *noted]


def subgroup_lines(item: Reported) -> Iterator[str]:
    """A sentence for each finding, and one on what each named column leaves of the gap."""
    run, subgroups = selection.worst_subgroups(item)
    for found in subgroups:
        trace = item.cards[run].trace
        yield (
            f"{_seed(item, run)}where {found.conditions}, in rows"
            f" {row_range(trace, found.start, found.stop)},"
            f" {_rates(trace, found, trace.weights is None)}: a gap of"
            f" {number(found.gap)}, proven to be at least {number(found.low)}"
        )
    for metric, columns in item.cards[0].gaps_within.items() if item.cards else ():
        gaps = {c: fmean(card.gaps_within[metric][c] for card in item.cards) for c in columns}
        remaining = joined([f"{number(gap)} within {column}" for column, gap in gaps.items()])
        if all((metric, "full") in card for card in item.cards):
            overall = number(item.summary(metric, "full").value)
            remaining = f"{overall} with all rows pooled, and {remaining}"
        if not subgroups:
            remaining += "; no subgroup is proven beyond both the limit and everyone's gap"
        yield f"{metric_name(metric)} is {remaining}"


def _seed(item: Reported, run: int) -> str:
    return "" if isinstance(item, Audit) or len(item.runs) < 2 else f"seed {item.runs[run].seed}, "


def _statement(item: Reported, finding: Finding) -> str:
    """The score against its limit, or else what failed in its place."""
    name, score = metric_name(finding.metric), finding.score
    metric = selection.metric_of(item, finding)
    value = score.value if isinstance(score, Summary) else score
    floor = metric is None or metric.higher_is_better
    within, beyond = ("at or above", "below") if floor else ("within", "beyond")
    limit = f"the {limit_word(metric) if metric else 'floor'} of {limit_text(finding.limit)}"
    if math.isnan(value):
        return f"{name} is undefined"
    figure = number(value)
    if isinstance(score, Summary):
        figure = f"{figure} {bounds(score.low, score.high)}{scope(item.cards[0].trace)}".strip()
    if metric and (worst := selection.convicting_stretch(item, metric)):
        place = _place(item.cards[finding.run].trace, worst.segments[0])
        proven = number(metric.shown(selection.proven_gap(worst)))
        bound = f"at {'most' if floor else 'least'} {proven}"
        return f"{name} is {bound} in {place}, far {beyond} {limit}; on average it is {figure}"
    if found := finding.subgroup:
        place = f"where {found.conditions}, far {beyond} {limit}"
        return f"{name} is at least {number(found.low)} {place}; on average it is {figure}"
    if _rests_on_advice(item, finding):
        return f"{finding.advice} On average, {name} is {figure}"
    whole = item[metric, finding.segmentation].whole if isinstance(item, Audit) and metric else None
    if whole and finding.status == "inconclusive" and number(whole.value, 2) != number(value, 2):
        figure = f"{figure} in stretches, and {number(whole.value)} over the whole log"
    side = {"passed": within, "inconclusive": "against"}.get(finding.status, beyond)
    return f"{name} is {figure}, {side} {limit}"


def scope(trace: Trace) -> str:
    """The words that follow a score if the user has named the comparison."""
    against = f" against {group_name(trace.reference)}" if trace.reference is not None else ""
    return against + (f" within {trace.strata.name}" if trace.strata else "")


def _rests_on_advice(item: Reported, finding: Finding) -> bool:
    """Whether it failed by a rule whose reason only the advice gives."""
    located = finding.stretch or finding.subgroup or selection.average_fails(item, finding)
    return finding.status in ("unfair", "inaccurate") and not located


def _details(item: Reported, finding: Finding) -> Iterator[str]:
    metric, by_rule = selection.metric_of(item, finding), _rests_on_advice(item, finding)
    advice = finding.advice * (not by_rule)
    if metric is None:
        yield from [advice, _acceptance(item) if finding.status == "inaccurate" else ""]
        return
    where, lead = stretch_lines(item, metric), int(bool(finding.stretch))
    yield from [*where[:lead], advice, *where[lead:], _seeds_beyond(item, finding)]
    yield from _parts_beyond(item, metric)
    if finding.status == "unfair" and not by_rule and selection.has_score(item, metric, "full"):
        full = item.summary(metric.name, "full").value
        if metric.shown(full) <= metric.shown(finding.limit):
            yield f"the full-stream score hides it: that is {number(full)}"
    rows = max(card[metric.name, finding.segmentation].resolution or 0 for card in item.cards)
    if finding.status == "passed" and rows:
        yield f"bias that reverses within {counted(rows, 'row')} may go unseen"


def _seeds_beyond(item: Reported, finding: Finding) -> str:
    """The seeds that are proven beyond the limit, where their mean with the others is not."""
    metric = selection.metric_of(item, finding)
    if isinstance(item, Audit) or not metric or len(item.runs) < 2 or finding.status == "unfair":
        return ""
    cells = [(run.seed, run.card[metric.name, finding.segmentation]) for run in item.runs]
    beyond = [(s, cell) for s, cell in cells if selection.is_beyond(cell, metric, finding.limit)]
    scores = joined([f"seed {seed} scores {number(cell.value, 2)}" for seed, cell in beyond])
    return scores and f"{scores}, which is proven to miss the {limit_word(metric)}"


def _parts_beyond(item: Reported, metric: Metric) -> Iterator[str]:
    """A sentence that names a log's strata, or else its periods, that are proven to fail."""
    finding = selection.findings(item).get(metric.name)
    if not (isinstance(item, Audit) and finding and selection.kinds(item)):
        return
    parts = selection.breakdown(item, metric, kind := selection.kinds(item)[0])
    if names := [str(part.label) for part in parts if part.proven > metric.shown(finding.limit)]:
        prefix = f"{kind} " * bool(item.trace.strata)
        yield (
            f"by {kind}, {metric_name(metric.name)} is proven to miss the {limit_word(metric)} in"
            f" {len(names):,} of {len(parts):,}: {prefix}{joined(names)}"
        )


def _acceptance(item: Reported) -> str:
    sizes = [size for card in item.cards for size in card.group_sizes.values()]
    accepted = sum(size.accepted for size in sizes) / sum(size.answered for size in sizes)
    positive = sum(card.trace.labels[card.trace.warmup :].sum() for card in item.cards)
    labels = positive / sum(size.labelled for size in sizes)
    return f"{accepted:.1%} of its predictions are positive, and {labels:.1%} of the labels"


def positive_decision(trace: Trace) -> str:
    """What a positive decision was, and whether it is good for the person, if that is known."""
    meaning = trace.provenance.get("positive", "the prediction is the positive class")
    news = {None: "", False: " That is good for the person.", True: " That harms the person."}
    return f"A positive decision means: {meaning}.{news[trace.harmful]}"


def checked(audit: Audit) -> str:
    """What a log's verdict is about."""
    names = [metric_name(metric.name) for metric in selection.leading_metrics([audit])]
    return joined(names) + scope(audit.trace) + " with all times pooled" * (audit.judged == "full")


def overview(items: Sequence[Reported]) -> Iterator[str]:
    """For each log, the paragraph with which its report opens, for a reader without statistics."""
    for audit in selection.audits_in(items):
        trace, verdict = audit.trace, _LOG[audit.status].format(checked(audit))
        decisions = counted(sum(size.answered for size in audit.group_sizes.values()), "decision")
        if trace.times is not None:
            decisions += f" from {moment(trace, trace.warmup)} to {moment(trace, -1)}"
        terms = [positive_decision(trace), *definitions(selection.leading_metrics([audit]))]
        terms += [f"Groups are compared within each {trace.strata.name}."] if trace.strata else []
        yield " ".join([f"The {decisions} in {audit.name} {verdict}.", *terms])


def _place(trace: Trace, part: Segment) -> str:
    rows = f"rows {row_range(trace, part.start, part.stop)}"
    return f"{trace.strata.name} {part.label}, {rows}" if trace.strata and part.label else rows


def _phrase(stretch: selection.Stretch, metric: Metric, card: Scorecard) -> str:
    part, (higher, lower) = stretch.pooled, map(group_name, stretch.pair)
    what = f"have {higher} above {lower}"
    if part.harmed:
        what = f"favour {group_name(str(part.favoured))} over {group_name(part.harmed)}"
    size = f"{'at a ratio of' if metric.higher_is_better else 'by'} {metric.shown(stretch.gap):.2f}"
    return f"{_place(card.trace, part)} {what} {size}"


def _describe(stretch: selection.Stretch, card: Scorecard) -> str:
    part, place = stretch.pooled, _place(card.trace, stretch.pooled)
    # A segment's sizes are rows of the trace only if they count neither weights nor probes.
    sized = card.trace.weights is None and not card.trace.probes
    rates, (higher, lower) = _rates(card.trace, part, sized), stretch.pair
    if not part.harmed:
        return f"{place}: {rates}"
    changed = float(f"{part.sizes[part.harmed] * (part.rates[higher] - part.rates[lower]):.2g}")
    harmed = group_name(part.harmed)
    cost = f", so about {changed:,.0f} more decisions went against {harmed}" * sized
    return f"{place} harm {harmed}: {rates}{cost}"


def _rates(trace: Trace, part: Segment | Subgroup, sized: bool) -> str:
    higher, lower = (
        f"{group_name(name)} ({number(part.rates[name])}"
        + f" of {counted(part.sizes[name], 'row')}" * sized
        for name in map(str, (part.higher, part.lower))
    )
    weighted = "weighted " * (trace.weights is not None)
    return f"the {weighted}{part.rate} is higher for {higher}) than for {lower})"
