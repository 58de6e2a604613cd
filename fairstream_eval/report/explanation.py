"""A verdict in words: whose rate was higher in which rows, or what is missing to tell."""

import math
from collections.abc import Iterator

from fairstream_eval.report.audit import Audit, Reported
from fairstream_eval.report.selection import (
    convicting_stretch,
    findings,
    has_score,
    judged_metrics,
    proven_gap,
    worst_run,
)
from fairstream_eval.report.stretches import Stretch, named_stretches, rows_in_rate
from fairstream_eval.report.wording import (
    bounds,
    counted,
    definitions,
    group_name,
    limit_text,
    limit_word,
    metric_name,
    number,
    one_line,
    printable_block,
    row_range,
    status_word,
)
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.scorecard import Scorecard, Summary
from fairstream_eval.scores.verdict import Finding

_MOST_STRETCHES = 4
# No learner can answer before its first labels, so a few such rows are not worth a note.
_USUAL_UNPREDICTED = 0.02


def explain(outcome: Reported) -> str:
    """The message for a verdict that is not a pass. It also describes one that is.

    Args:
        outcome: A learner's outcome, or the audit of a log.
    """
    if outcome.error:
        lines = [printable_block(outcome.error)]
    else:
        # pytest's short summary shows only the start of the first line.
        first, *others = [*reasons(outcome)] or ["no limit was set"]
        seeds = "" if isinstance(outcome, Audit) else f", {counted(len(outcome.runs), 'seed')}"
        others += [f"  note: {note}" for note in notes(outcome)]
        others += [f"  {line}" for line in definitions(judged_metrics([outcome]))]
        headline = f"{status_word(outcome.status)}: {first} ({outcome.name}{seeds})"
        lines = list(map(one_line, [headline, *others]))
    if outcome.rerun:
        lines.append(f"rerun: {one_line(outcome.rerun)}")
    return "\n".join(lines)


def reasons(item: Reported) -> Iterator[str]:
    """A line for each limit that failed (or for all, if none did), with indented details."""
    every = findings(item).values()
    failed = [found for found in every if found.status != "passed"]
    for finding in sorted(failed or every, key=lambda found: found.status != item.status):
        yield _statement(item, finding)
        yield from (f"  {line}" for line in _details(item, finding) if line)
    if item.expected_failure:
        yield expectation(item)


def gist(item: Reported, finding: Finding, advise: bool = True) -> str:
    """The reason in a line or so, for a reader who has the scores in front of them."""
    metric = _metric(item, finding)
    if metric is None:
        return (
            f"{_statement(item, finding)}. {finding.advice}"
            if finding.advice
            else f"accuracy is below its floor: {_acceptance(item)}"
        )
    run = worst_run(item, metric)
    phrases = [_phrase(each, metric, item.cards[run]) for each in named_stretches(item, metric, 2)]
    where = _seed(item, run) + ", ".join(phrases) if phrases else ""
    advice = finding.advice * (advise or not where)
    return ". ".join(filter(None, [where, advice])) or _statement(item, finding)


def stretch_lines(item: Reported, metric: Metric) -> list[str]:
    run = worst_run(item, metric)
    stretches = named_stretches(item, metric, _MOST_STRETCHES)
    return [_seed(item, run) + _describe(each, metric, item.cards[run]) for each in stretches]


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


def _metric(item: Reported, finding: Finding) -> Metric | None:
    """The fairness metric that was judged, or None for the finding on accuracy."""
    if not isinstance(finding.score, Summary):
        return None
    return item.cards[0][finding.metric, finding.segmentation].definition


def _seed(item: Reported, run: int) -> str:
    return "" if isinstance(item, Audit) or len(item.runs) < 2 else f"seed {item.runs[run].seed}, "


def _statement(item: Reported, finding: Finding) -> str:
    name, score, metric = metric_name(finding.metric), finding.score, _metric(item, finding)
    value = score.value if isinstance(score, Summary) else score
    floor = metric is None or metric.higher_is_better
    sides = ("at or above", "below") if floor else ("within", "beyond")
    side = "against" if finding.status == "inconclusive" else sides[finding.status != "passed"]
    limit = f"the {limit_word(metric) if metric else 'floor'} of {limit_text(finding.limit)}"
    figure = "undefined" if math.isnan(value) else number(value)
    if isinstance(score, Summary):
        figure = f"{figure} {bounds(score.low, score.high)}".strip()
    if metric and (worst := convicting_stretch(item, metric)):
        part, proven = worst.segments[0], proven_gap(worst, len(item.cards))
        rows = row_range(item.cards[finding.run].trace, part.start, part.stop)
        bound = f"at {'most' if floor else 'least'} {number(metric.shown(proven))}"
        return f"{name} is {bound} in rows {rows}, far {side} {limit}; on average it is {figure}"
    return f"{name} is {figure}" + f", {side} {limit}" * (not math.isnan(value))


def _details(item: Reported, finding: Finding) -> Iterator[str]:
    metric = _metric(item, finding)
    if metric is None:
        yield _acceptance(item) if finding.status == "inaccurate" else finding.advice
        return
    where = stretch_lines(item, metric)
    lead = 1 if finding.stretch else 0
    yield from [*where[:lead], finding.advice, *where[lead:]]
    if finding.status == "unfair" and has_score(item, metric, "full"):
        full = item.summary(metric.name, "full").value
        hidden = metric.shown(full) <= metric.shown(finding.limit)
        yield f"the full-stream score {'hides it: that ' * hidden}is {number(full)}"
    rows = max(card[metric.name, finding.segmentation].resolution or 0 for card in item.cards)
    if finding.status == "passed" and rows:
        yield f"bias that reverses within {counted(rows, 'row')} may go unseen"


def _phrase(stretch: Stretch, metric: Metric, card: Scorecard) -> str:
    part, (higher, lower) = stretch.pooled, map(group_name, stretch.pair)
    what = (
        f"favour {group_name(str(part.favoured))} over {group_name(part.harmed)}"
        if part.harmed
        else f"have {higher} above {lower}"
    )
    what = what if stretch.steady else "have the groups ahead in turn"
    size = f"{'at a ratio of' if metric.higher_is_better else 'by'} {metric.shown(stretch.gap):.2f}"
    return f"rows {row_range(card.trace, part.start, part.stop)} {what} {size}"


def _describe(stretch: Stretch, metric: Metric, card: Scorecard) -> str:
    part = stretch.pooled
    rows = f"rows {row_range(card.trace, part.start, part.stop)}"
    if not stretch.steady:
        return (
            f"{rows}: the groups take turns at the higher {part.rate}, so that"
            f" {metric_name(metric.name)} averages {number(metric.shown(stretch.gap))}"
        )
    # The probes' rates are not those of the stream's own rows.
    sizes = rows_in_rate(card, metric, part) if card.trace.probes is None else {}
    among = {name: f" of {counted(size, 'row')}" for name, size in sizes.items()}
    higher, lower = (
        f"{group_name(name)} ({number(part.rates[name])}{among.get(name, '')})"
        for name in stretch.pair
    )
    harm = f" harm {group_name(part.harmed)}" if part.harmed else ""
    return f"{rows}{harm}: the {part.rate} is higher for {higher} than for {lower}{stretch.proviso}"


def _acceptance(item: Reported) -> str:
    sizes = [size for card in item.cards for size in card.group_sizes.values()]
    accepted = sum(size.accepted for size in sizes) / sum(size.answered for size in sizes)
    positive = sum(card.trace.labels[card.trace.warmup :].sum() for card in item.cards)
    labels = positive / sum(size.labelled for size in sizes)
    return f"{accepted:.1%} of its predictions are positive, and {labels:.1%} of the labels"
