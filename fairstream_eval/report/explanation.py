"""Where the unfairness lies, as a few stretches of rows that a person can read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairstream_eval.report.audit import (
    WORST,
    Audit,
    Reported,
    audits_in,
    by_learner,
    convicting_stretch,
    findings,
    has_score,
    judged_metrics,
    leading_metrics,
    proven_gap,
    telling_cell,
    worst_run,
)
from fairstream_eval.report.wording import (
    bounds,
    capitalised,
    counted,
    definitions,
    group_name,
    limit_text,
    limit_word,
    metric_name,
    moment,
    number,
    one_line,
    printable_block,
    row_range,
    status_word,
)
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import (
    Floats,
    Ints,
    kinds_of_rows,
    share,
    tally_kinds,
    weighted_mean,
)
from fairstream_eval.scores.scorecard import Cell, Scorecard, Summary
from fairstream_eval.scores.segments import Segment, Segments
from fairstream_eval.scores.verdict import Finding
from fairstream_eval.traces.trace import Trace

# Naming one more stretch must account for this share of all that is beyond the limit.
_PRICE = 0.03
# A stretch in which the groups take turns is harder to act on, so it earns only this share.
_TURNS = 0.75
# Rows without a gap count this much more, so that a stretch spans only brief lulls.
_LULL = 3
_ALIKE = 0.75  # of the worst stretch's gap, for another one to tell the same
_MOST_PAIRS = 8
_LARGEST_GAP = 10.0  # an infinite ratio would leave nothing else worth naming


@dataclass(frozen=True, eq=False)
class Stretch:
    pooled: Segment  # all its rows together
    gap: float  # the mean size of the gap, in terms of unfairness
    steady: bool  # false if the groups take turns at the higher rate, which pooling hides
    proviso: str  # to end a sentence, if its rates are not those that a reader would count

    @property
    def pair(self) -> tuple[str, str]:
        return str(self.pooled.higher), str(self.pooled.lower)


def named_stretches(item: Reported, metric: Metric, most: int) -> list[Stretch]:
    """Those of the worst run. Any as grave as one that convicts are first, in stream order.

    Short of an unfair verdict, a gap in a segment may be noise, so only a proven one is named.
    """
    finding, card = findings(item).get(metric.name), item.cards[worst_run(item, metric)]
    limit = metric.shown(finding.limit) if finding else 0.0
    worst = card.cells.get((metric.name, WORST))
    worst = finding.stretch if finding and finding.stretch else worst
    bound = proven_gap(worst, len(item.cards)) if worst and worst.segments else 0.0
    proven = [_whole(worst, metric)] if worst and bound > limit else []
    cell = telling_cell(card, metric)
    if not (finding and finding.status == "unfair" and cell.segments):
        return proven
    if finding.stretch and not metric.shown(cell.value) > limit and card.trace.probes is not None:
        return proven
    found = merged_stretches(cell, metric, limit)
    # Each pair is named once before any is named twice, so that a reversal shows.
    firsts = {each.pair: each for each in reversed(found)}.values()
    found = sorted(found, key=lambda each: each not in firsts)[:most]
    grave = _ALIKE * bound if finding.stretch else 0
    if not metric.shown(cell.value) > limit:  # only the whole episode around the proven stretch
        found = [each for each in found if any(_overlap(each.pooled, own.pooled) for own in proven)]
    found.sort(key=lambda each: (each.gap < grave, each.pooled.start))
    # The worst stretch is named apart, unless a longer one tells the same.
    untold = [
        own
        for own in proven
        if not any(each.gap >= grave and _overlap(each.pooled, own.pooled) for each in found)
    ]
    return [*untold, *found][:most]


def merged_stretches(cell: Cell, metric: Metric, limit: float) -> list[Stretch]:
    """Neighbouring segments beyond the limit as one, the weightiest first.

    Probes give dozens of short and noisy segments. Each is put down to one pair of groups, to
    groups that take turns, or to no gap, so as to account for the most with the fewest changes.
    """
    parts, rates = cell.parts, share(*cell.parts.events(metric))
    pairs = [(s.rate, s.higher, s.lower) if s.higher else None for s in cell.segments]
    rows = {pair: 0 for pair in pairs if pair}
    for pair, segment in zip(pairs, cell.segments, strict=True):
        if pair:
            rows[pair] += segment.rows
    signed = np.zeros((max(min(len(rows), _MOST_PAIRS), 1), len(pairs)))
    for gaps, (rate, *names) in zip(signed, sorted(rows, key=lambda p: -rows[p]), strict=False):
        which, (high, low) = metric.rates.index(rate), map(parts.groups.index, names)
        size = metric.contrasts(rates[:, sorted((high, low))])[which]
        gaps[:] = np.copysign(size, rates[which, high] - rates[which, low])
    sizes = np.fmax.reduce(signed, axis=0)
    excess = (np.vstack([signed, sizes]).clip(-_LARGEST_GAP, _LARGEST_GAP) - limit) * parts.lengths
    excess = np.nan_to_num(np.minimum(excess, _LULL * excess))
    price = _PRICE * excess[-1].clip(0).sum()
    excess[-1] = np.minimum(excess[-1], _TURNS * excess[-1])
    states = _best_path(np.vstack([np.zeros(len(pairs)), excess]), price)

    found = []
    for run in np.split(np.arange(len(states)), np.flatnonzero(np.diff(states)) + 1):
        if state := states[run[0]]:
            steady = state <= len(signed)
            gap = weighted_mean((signed[state - 1] if steady else sizes)[run], parts.lengths[run])
            found.append(_stretch(_pooled(parts, metric, run), metric, gap, steady))
    return sorted(found, key=lambda each: (limit - each.gap) * each.pooled.rows)


def rows_in_rate(card: Scorecard, metric: Metric, segment: Segment) -> dict[str, int]:
    """Of each group in the trace. A segment's own sizes may be weights, or count probes."""
    if card.trace.weights is None and card.trace.probes is None:
        return segment.sizes
    kinds = kinds_of_rows(card.trace, card.sides, metric.needs_labels)
    edges = np.array([segment.start, segment.stop]) - card.trace.warmup
    counts = np.diff(tally_kinds(kinds, len(card.groups), None).before(edges))
    sizes = metric.events(counts)[1, metric.rates.index(segment.rate), :, 0]
    return dict(zip(card.groups, sizes.tolist(), strict=True))


def _pooled(parts: Segments, metric: Metric, which: Ints) -> Segments:
    counts = parts.counts[..., which].sum(axis=-1, keepdims=True)
    effective = parts.events(metric)[..., which].sum(axis=-1, keepdims=True)
    starts, stops = parts.starts[which[:1]], parts.stops[which[-1:]]
    return replace(parts, starts=starts, stops=stops, counts=counts, effective=effective)


def _best_path(gains: Floats, price: float) -> list[int]:
    """Viterbi's choice of a state for each segment. Entering any state but 0 has a price."""
    states = np.arange(len(gains))
    prices = price * (states > 0)
    totals, origins = -prices, []
    for gain in gains.T:
        entering = totals.max() - prices
        origins.append(np.where(totals >= entering, states, totals.argmax()))
        totals = np.maximum(totals, entering) + gain
    path = [int(totals.argmax())]
    for origin in reversed(origins[1:]):
        path.append(int(origin[path[-1]]))
    return path[::-1]


def _whole(cell: Cell, metric: Metric) -> Stretch:
    gap = metric.shown(cell.value)
    return _stretch(cell.parts, metric, gap, cell.parts.values(metric)[0] >= gap / 2)


def _stretch(one: Segments, metric: Metric, gap: float, steady: bool) -> Stretch:
    (pooled,) = one.describe(metric)
    if not steady or pooled.higher is None or pooled.lower is None:
        return Stretch(pooled, gap, False, "")
    plain = share(*metric.events(one.counts))[metric.rates.index(pooled.rate), :, 0]
    counted = replace(pooled, rates=dict(zip(one.groups, plain.tolist(), strict=True)))
    # A reader can check the counted rates. Under a daily cycle, say, they would hide the gap.
    gaps = (each.rates[pooled.higher] - each.rates[pooled.lower] for each in (pooled, counted))
    if math.isclose(*gaps, rel_tol=1 - _ALIKE):
        return Stretch(counted, gap, True, "")
    return Stretch(pooled, gap, True, ", among rows that are close in time")


def _overlap(one: Segment, other: Segment) -> bool:
    return one.start < other.stop and other.start < one.stop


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


_LOG = {
    "passed": "pass the check: on average, the groups differ by no more than the limit allows",
    "unfair": "fail the check: the groups differ by more than the limit allows",
    "inaccurate": "fail the check: too many of them are wrong",
    "inconclusive": "do not pass the check: they are not proven fair or unfair, as explained below",
    "scored": "were measured but not judged, because no limit was set",
}
_LEARNER = {
    "unfair": "treated the groups unequally on",
    "inaccurate": "was wrong too often on",
    "inconclusive": "could not be shown to be fair or unfair on",
    "crashed": "crashed on",
    "scored": "was measured but not judged on",
    "passed": "passed on",
}


def overview(items: Sequence[Reported]) -> list[str]:
    """A paragraph for each log and for each learner."""
    paragraphs = [" ".join(_about_log(audit)) for audit in audits_in(items)]
    for learner, outcomes in by_learner(items).items():
        sentences: list[str] = []
        for status, words in _LEARNER.items():
            if names := [outcome.scenario for outcome in outcomes if outcome.status == status]:
                sentences.append(f"{'It' if sentences else learner} {words} {_joined(names)}.")
        for outcome in [outcome for outcome in outcomes if outcome.status == "unfair"][:1]:
            if where := list(_where(outcome)):
                sentences += [f"Here is one run on {outcome.scenario}.", *where]
        paragraphs.append(" ".join(sentences))
    return paragraphs


def _about_log(audit: Audit) -> Iterator[str]:
    decisions = counted(audit.n_rows - audit.unpredicted, "decision")
    yield f"The {decisions} in {audit.name} {_LOG[audit.status]}."
    if where := list(_where(audit)):
        yield from where
    else:
        groups = counted(len(audit.groups), "group")
        yield f"They concern {groups}, {_when(audit.trace, audit.trace.warmup, len(audit.trace))}."
    if not audit.has_labels:
        yield "The true outcomes are not known, so accuracy was not judged."


def _where(item: Reported) -> Iterator[str]:
    found = findings(item)
    metrics = leading_metrics([item])
    unfair = [m for m in metrics if m.name in found and found[m.name].status == "unfair"]
    for metric in (unfair or metrics)[:1]:
        card = item.cards[worst_run(item, metric)]
        stretches = named_stretches(item, metric, 2)
        yield from (_sentences(stretch, metric, card) for stretch in stretches)
        yield from definitions([metric] if stretches and metric.needs_labels else [])


def _sentences(stretch: Stretch, metric: Metric, card: Scorecard) -> str:
    part, (higher, lower) = stretch.pooled, stretch.pair
    when = capitalised(_when(card.trace, part.start, part.stop))
    rate = metric.shares[metric.rates.index(part.rate)]
    # Only the rate that needs no labels has an everyday name.
    noun = part.rate if rate.needs_labels or 0 in rate.part else "share of positive decisions"
    if not stretch.steady:
        return f"{when}, the groups took turns at having a much higher {noun}."
    group = part.harmed or lower
    rows = rows_in_rate(card, metric, part)[group]
    changed = float(f"{rows * (part.rates[higher] - part.rates[lower]):.2g}")
    return (
        f"{when}, the {noun} was {part.rates[higher]:.0%} for group {higher} and"
        f" {part.rates[lower]:.0%} for group {lower}{stretch.proviso}. The difference"
        f"{f' works against {group}, and' if part.harmed else ''} amounts to about {changed:,.0f}"
        f" of {counted(rows, 'decision')} on {'that group' if part.harmed else f'group {group}'}."
    )


def _when(trace: Trace, start: int, stop: int) -> str:
    if trace.times is not None:
        return f"from {moment(trace, start)} to {moment(trace, stop - 1)}"
    whole = (start, stop) == (trace.warmup, len(trace))
    return "over all the rows" if whole else f"from row {start:,} to row {stop - 1:,}"


def _joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
