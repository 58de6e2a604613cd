"""What a report shows of all that was scored: which metrics, runs, stretches and periods."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.report.audit import Audit, Reported
from fairstream_eval.report.wording import time_unit
from fairstream_eval.scores.metrics import DEFAULT_METRICS, Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, share, weighted_mean
from fairstream_eval.scores.metrics.intervals import TAIL, interval, prove
from fairstream_eval.scores.performance import Measure, definition_of
from fairstream_eval.scores.rows import ScoredRows
from fairstream_eval.scores.scorecard import Cell, Scorecard, Summary
from fairstream_eval.scores.scoring import SEGMENTATIONS
from fairstream_eval.scores.segments import Segment, Segments
from fairstream_eval.scores.subgroups import Subgroup
from fairstream_eval.scores.verdict import Finding
from fairstream_eval.traces.factors import period_numbers
from fairstream_eval.traces.trace import NO_GROUP, Trace

if TYPE_CHECKING:
    from fairstream_eval.harness.results import Outcome

WORST = "worst"
_ALWAYS_SHOWN = ("accuracy", "balanced_accuracy")
_PERIODS = ("month", "week", "day", "hour", "quarter", "year")  # The first that suits is taken.
_PERIOD_COUNTS = range(4, 73)

# Naming one more stretch must account for this share of all that is beyond the limit.
_PRICE = 0.03
# Rows without a gap count this much more, so that a stretch spans only brief lulls.
_LULL = 3
# A stretch with this share of the worst one's gap is told in its place, if the two overlap.
_ALIKE = 0.75
_LARGEST_GAP = 10.0  # An infinite ratio would leave nothing else worth naming.
_MOST_PAIRS, _MOST_CANDIDATES = 8, 32


def audits_in(items: Sequence[Reported]) -> list[Audit]:
    return [item for item in items if isinstance(item, Audit)]


def outcomes_in(items: Sequence[Reported]) -> list["Outcome"]:
    return [item for item in items if not isinstance(item, Audit)]


def by_learner(items: Sequence[Reported]) -> dict[str, list["Outcome"]]:
    grouped: dict[str, list[Outcome]] = {}
    for outcome in outcomes_in(items):
        grouped.setdefault(outcome.learner, []).append(outcome)
    return grouped


def findings(item: Reported) -> dict[str, Finding]:
    return {} if item.verdict is None else {found.metric: found for found in item.verdict.findings}


def scored_metrics(items: Sequence[Reported]) -> list[Metric]:
    """The fairness metrics, with the judged ones first."""
    scored = {cell.metric: cell.definition for cell in _cells(items) if cell.definition}
    judged = [name for item in items for name in findings(item) if name in scored]
    return [scored[name] for name in dict.fromkeys([*judged, *scored])]


def judged_metrics(items: Sequence[Reported]) -> list[Metric]:
    return [m for m in scored_metrics(items) if any(m.name in findings(item) for item in items)]


def leading_metrics(items: Sequence[Reported]) -> list[Metric]:
    """The judged fairness metrics, or else the first that was scored."""
    return judged_metrics(items) or scored_metrics(items)[:1]


def requested_metrics(items: Sequence[Reported]) -> list[Metric]:
    """The leading fairness metrics, and any that were not scored merely by default."""
    scored, leading = scored_metrics(items), leading_metrics(items)
    by_default = {cell.metric for cell in _cells(items)} >= set(DEFAULT_METRICS)
    return [m for m in scored if m in leading or not (by_default and m.name in DEFAULT_METRICS)]


def scored_measures(items: Sequence[Reported]) -> list[Measure]:
    """The figures beside fairness, but for the two accuracies."""
    scored = {cell.metric: definition_of(cell) for cell in _cells(items)}.values()
    return [m for m in scored if isinstance(m, Measure) and m.name not in _ALWAYS_SHOWN]


def scored_segmentations(items: Sequence[Reported], worst: bool = True) -> list[str]:
    scored = {cell.segmentation for cell in _cells(items) if cell.definition}
    return [name for name in SEGMENTATIONS if name in scored and (worst or name != WORST)]


def judged_segmentations(items: Sequence[Reported]) -> list[str]:
    return list(dict.fromkeys(item.judged for item in items if item.cards))


def has_score(item: Reported, metric: Metric | Measure, segmentation: str) -> bool:
    return bool(item.cards) and all((metric.name, segmentation) in card for card in item.cards)


def telling_cell(card: Scorecard, metric: Metric) -> Cell:
    """The cell whose segments best show where the unfairness lies: the judged one, if scored."""
    finest_first = [name for name in reversed(SEGMENTATIONS) if name != WORST]
    keys = ((metric.name, name) for name in (card.judged, *finest_first, WORST))
    return next(card[key] for key in keys if key in card)


def metric_of(item: Reported, finding: Finding) -> Metric | None:
    """The fairness metric that was judged, or None for the finding on accuracy."""
    if not isinstance(finding.score, Summary):
        return None
    return item.cards[0][finding.metric, finding.segmentation].definition


def is_beyond(score: Summary | Cell | Segment, metric: Metric, limit: float) -> bool:
    """Whether all of the score's interval is."""
    return min(map(metric.shown, (score.low, score.high))) > metric.shown(limit)


def average_fails(item: Reported, finding: Finding) -> bool:
    """A finding can also fail by a rule on a stretch, a subgroup or the ratio of the rates."""
    if isinstance(finding.score, Summary):
        metric = metric_of(item, finding)
        return metric is not None and is_beyond(finding.score, metric, finding.limit)
    return finding.score < finding.limit


def convicting_stretch(item: Reported, metric: Metric) -> Cell | None:
    """The `worst` cell that makes the verdict unfair, where the average alone would not."""
    finding = findings(item).get(metric.name)
    return finding.stretch if finding and not average_fails(item, finding) else None


def proven_gap(cell: Cell) -> float:
    """The least unfairness that a `worst` cell allows."""
    return interval([cell.evidence], cell.evidence.over.value)[0]


def worst_run(item: Reported, metric: Metric) -> int:
    """The position of the run that convicts, or else of the least fair one."""
    finding = findings(item).get(metric.name)
    if finding and (finding.stretch or finding.subgroup):
        return finding.run
    values = metric.shown(np.array([telling_cell(card, metric).value for card in item.cards]))
    return int(np.nan_to_num(values, nan=-1).argmax())


def kinds(audit: Audit) -> list[str]:
    """What a log is broken down by: its strata, and a period that suits its dates or its `window`.

    The limit applies to the first only, since periods mix the strata.
    """
    trace, window = audit.trace, audit.options.get("window")
    periods = [window] if isinstance(window, str) else []
    if trace.times is not None and trace.times.dtype.kind == "M":
        ends = trace.times[[trace.warmup, -1]]
        periods += [p for p in _PERIODS if np.ptp(period_numbers(p, ends)) + 1 in _PERIOD_COUNTS]
    return list(dict.fromkeys(([trace.strata.name] if trace.strata else []) + periods[:1]))


def breakdown(audit: Audit, metric: Metric, kind: str) -> list[Segment]:
    """The strata or periods of one of those kinds."""
    strata = audit.trace.strata
    return audit.strata(metric) if strata and kind == strata.name else audit.periods(kind, metric)


def _cells(items: Sequence[Reported]) -> list[Cell]:
    return [cell for item in items for card in item.cards[:1] for cell in card]


def worst_subgroups(item: Reported) -> tuple[int, Sequence[Subgroup]]:
    """The position of the run with the largest gap proven in a subgroup, and its findings."""
    proven = [max((found.low for found in card.subgroups), default=0) for card in item.cards]
    return (run := int(np.argmax(proven)), item.cards[run].subgroups) if proven else (0, ())


@dataclass(frozen=True, eq=False)
class Stretch:
    """Rows that a message names.

    Attributes:
        pooled: Their counts and rates, taken together.
        gap: The mean size of the gap in them, which is 0 if they are fair.
    """

    pooled: Segment
    gap: float

    @property
    def pair(self) -> tuple[str, str]:
        return str(self.pooled.higher), str(self.pooled.lower)

    def overlaps(self, other: "Stretch") -> bool:
        one, two = self.pooled, other.pooled
        return one.label == two.label and one.start < two.stop and two.start < one.stop


def named_stretches(item: Reported, metric: Metric, most: int = 4) -> list[Stretch]:
    """The stretches of the worst run that are beyond the limit, in stream order.

    If one stretch made the verdict unfair, it leads. Short of an unfair verdict a gap in a segment
    may be noise, so then only the worst stretch is named, and only if it is proven.
    """
    finding, card = findings(item).get(metric.name), item.cards[worst_run(item, metric)]
    limit, cell = metric.shown(finding.limit) if finding else 0.0, telling_cell(card, metric)
    worst = (finding and finding.stretch) or card.cells.get((metric.name, WORST))
    bound = proven_gap(worst) if worst and worst.segments else 0.0
    proven = []
    # If the groups take turns within the worst stretch, its pooled rates would show nothing.
    if worst and bound > limit and worst.parts.values(metric)[0] > max(bound / 2, limit):
        proven = [Stretch(worst.segments[0], metric.shown(worst.value))]
    found = []
    if finding and finding.status == "unfair":
        cells = [cell.against[group] for group in finding.beyond] or [cell]
        find = _in_strata if card.trace.strata else _merged
        found = [stretch for each in cells for stretch in find(each.parts, metric, limit)]
    if not metric.shown(cell.value) > limit:  # Only the episode around the proven stretch is told.
        found = [each for each in found if any(map(each.overlaps, proven))]
    # Each pair is named once before any is named twice, so that a reversal shows.
    firsts = {each.pair: each for each in reversed(found)}.values()
    found = sorted(found, key=lambda each: each not in firsts)[:most]
    grave = _ALIKE * bound if finding and finding.stretch else 0
    found.sort(key=lambda each: (each.gap < grave, each.pooled.start))
    untold = [own for own in proven if not any(s.gap >= grave and s.overlaps(own) for s in found)]
    named = [*untold, *found][:most]
    return named if card.trace.probes else [_recounted(card, metric, each) for each in named]


def named_groups(item: Reported, metric: Metric) -> list[str]:
    """The groups that the message names, which tables and charts must not leave out."""
    return [name for each in named_stretches(item, metric) for name in each.pair]


def only(card: Scorecard, mask: NDArray[np.bool_]) -> ScoredRows:
    """The card's rows, with all that are not in the mask left out of the counts."""
    groups = np.where(mask, card.trace.groups, np.uint8(NO_GROUP))
    return ScoredRows(replace(card.trace, groups=groups), card.sides)


def _in_strata(parts: Segments, metric: Metric, limit: float) -> list[Stretch]:
    """The segments that are beyond the limit, the weightiest first. Each lies in one stratum."""
    beyond = [p for p in parts.describe(metric) if metric.shown(p.value) > limit and p.higher]
    beyond.sort(key=lambda part: -part.proven * part.rows)
    return [Stretch(part, metric.shown(part.value)) for part in beyond]


def _merged(parts: Segments, metric: Metric, limit: float) -> Iterator[Stretch]:
    """Neighbouring segments beyond the limit as one, the weightiest first.

    Probes give dozens of short and noisy segments. Each is put down to one pair of groups or to
    no gap, so as to account for the most with the fewest changes.
    """
    rates, proof = share(*parts.events(metric)), prove(metric, parts.events(metric), TAIL)
    pairs = Counter(zip(proof.rate, proof.higher, proof.lower, strict=True))
    common = [pair for pair, _ in pairs.most_common(_MOST_PAIRS)]
    gaps = np.zeros((len(common) + 1, len(parts.starts)))  # The first state is "no gap".
    for own, (rate, high, low) in zip(gaps[1:], common, strict=True):
        size = metric.contrasts(rates[:, sorted((high, low))])[rate]
        own[:] = np.copysign(size, rates[rate, high] - rates[rate, low])
    excess = np.nan_to_num((gaps.clip(-_LARGEST_GAP, _LARGEST_GAP) - limit) * parts.lengths)
    excess = np.minimum(excess, _LULL * excess)
    excess[0] = 0
    states = _best_path(excess, min(_PRICE * excess.max(axis=0).sum(), excess.max() / 2))
    runs = np.split(np.arange(len(states)), np.flatnonzero(np.diff(states)) + 1)
    gains = [(excess[states[run[0]], run].sum(), run) for run in runs]
    for gain, run in sorted(gains, key=lambda each: -each[0])[:_MOST_CANDIDATES]:
        if gain > 0:
            pair = sorted(common[states[run[0]] - 1][1:])
            counts = parts.counts[pair][..., run].sum(axis=-1, keepdims=True)
            names = tuple(parts.groups[group] for group in pair)
            one = Segments(
                parts.starts[run[:1]], parts.stops[run[-1:]], counts, names, parts.harmful
            )
            gap = weighted_mean(gaps[states[run[0]], run], parts.lengths[run])
            yield from (Stretch(part, gap) for part in one.describe(metric) if part.higher)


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


def _recounted(card: Scorecard, metric: Metric, stretch: Stretch) -> Stretch:
    """The stretch between whole dates, with the plain counts that a reader would find there."""
    trace, part, rows = card.trace, stretch.pooled, card.rows
    if trace.strata and part.label:
        rows = only(card, trace.strata.codes == trace.strata.levels.index(part.label))
    start, stop = edges = _whole_dates(trace, np.array([part.start, part.stop]))
    counts = np.diff(rows.tally(metric.needs_labels).before(edges - trace.warmup))
    hits, sizes = metric.events(counts)[:, metric.rates.index(part.rate), :, 0]
    rates, sizes = (dict(zip(card.groups, x, strict=True)) for x in (share(hits, sizes), sizes))
    return Stretch(replace(part, start=start, stop=stop, rates=rates, sizes=sizes), stretch.gap)


def _whole_dates(trace: Trace, edges: Ints) -> Ints:
    """Move each edge to the nearest change of date, so that a filter on dates finds these rows.

    An edge stays if that is further than a quarter of the stretch, as the gap would be diluted.
    """
    if (times := trace.times) is None:
        return edges
    own = times.take(edges, mode="clip")
    after = times.searchsorted(own, "right")
    if times.dtype.kind == "M":
        own = own.astype(f"M8[{(unit := time_unit(trace))}]")
        after = times.searchsorted((own + np.timedelta64(1, unit)).astype(times.dtype))
    before = times.searchsorted(own.astype(times.dtype)).clip(trace.warmup)
    nearest = np.where(edges - before <= after - edges, before, after)
    return np.where(4 * abs(nearest - edges) <= edges[1] - edges[0], nearest, edges)
