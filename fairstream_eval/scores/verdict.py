"""From scorecards and limits to a verdict, and what would settle one that is inconclusive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

import numpy as np

from fairstream_eval.errors import InputError
from fairstream_eval.scores.accuracy_floor import judge_accuracy
from fairstream_eval.scores.exclusion import rate_under_half
from fairstream_eval.scores.group_sizes import labels_follow_predictions
from fairstream_eval.scores.limits import Limits, check_limit
from fairstream_eval.scores.metrics import FAIRNESS
from fairstream_eval.scores.metrics.counts import share, weighted_mean
from fairstream_eval.scores.metrics.intervals import TAIL, Evidence, interval
from fairstream_eval.scores.scorecard import Cell, Scorecard, Summary, summarise
from fairstream_eval.scores.subgroups import Subgroup

MIN_COVERAGE = 0.8  # of all rows, and of each group's
_SELECTIVE = "the log has labels more often for one of the two predictions"
_SORTED_BY_LABEL = (
    "The rows are sorted by label, so their stretches compare the groups within one class and not"
    " within a period. Give each row's time (--time), or judge the pooled rates with judged='full'"
    " (--judged full)."
)
_MOST_NAMED = 6
# The upper end lies about this many standard errors above a fair group's gap: its noise in three
# windows, and the margin.
_ERRORS_TO_CLEAR = 3.5

Status = Literal["passed", "unfair", "inaccurate", "inconclusive"]
_GRAVEST_FIRST: tuple[Status, ...] = ("unfair", "inaccurate", "inconclusive", "passed")


@dataclass(frozen=True)
class Finding:
    """One limit, held against one score over all seeds.

    Attributes:
        metric: A fairness metric, or "balanced_accuracy".
        limit: What the score has to meet.
        status: "passed", "unfair", "inaccurate" or "inconclusive".
        score: The score with its interval, or a plain number for balanced accuracy.
        advice: Sentences on the cause, and on what would settle it.
        segmentation: The one that the score is of.
        stretch: The `worst` cell, if that alone makes it unfair.
        run: The position of the scorecard that holds the stretch or the subgroup.
        can_settle: Whether more probes or seeds could end an "inconclusive".
        beyond: The groups that are proven beyond the limit against the reference.
        subgroup: The subgroup that makes it unfair, if one does.
    """

    metric: str
    limit: float
    status: Status
    score: Summary | float
    advice: str = ""
    segmentation: str = "full"
    stretch: Cell | None = None
    run: int = 0
    can_settle: bool = False
    beyond: tuple[str, ...] = ()
    subgroup: Subgroup | None = None


@dataclass(frozen=True)
class Verdict:
    """The findings on all limits. It is true only if it passed.

    Attributes:
        findings: One for each limit.
        notes: What was not judged, or only in part.
    """

    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        """The gravest status among the findings."""
        statuses = (finding.status for finding in self.findings)
        return min(statuses, key=_GRAVEST_FIRST.index, default="inconclusive")

    @property
    def passed(self) -> bool:
        """Whether every limit is proven to be met."""
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed


def judge(
    cards: Sequence[Scorecard], limits: Limits, tail: float = TAIL, independent: bool = True
) -> Verdict:
    """Judge one log, or one learner over several seeds.

    Args:
        cards: The log's scorecard in a list, or one for each seed.
        limits: What they have to meet.
        tail: The chance that each end of an interval is wrong.
        independent: False if the seeds went through the same rows, and so count as one.

    Returns:
        The verdict, with a finding for each limit.

    Raises:
        InputError: If a limited metric was not scored, or needs labels that are not there.

    Examples:
        >>> import fairstream_eval as fs
        >>> card = fs.score(y_pred=[1, 0] * 100, sensitive_features=["a", "b"] * 100)
        >>> fs.judge([card], fs.Limits({"demographic_parity": 0.1})).status
        'unfair'
    """
    if isinstance(cards, Scorecard) or not len(cards):
        raise InputError("judge takes a list of one or more scorecards, such as [card].")
    findings = [_judge_metric(cards, name, limits, tail, independent) for name in limits.metrics]
    if not limits.balanced_accuracy:
        return Verdict(tuple(findings))
    if not any(card.has_labels for card in cards):
        return Verdict(tuple(findings), ("the log has no labels, so accuracy was not judged",))
    if any(labels_follow_predictions(card.trace) for card in cards):
        return Verdict(tuple(findings), (f"{_SELECTIVE}, so accuracy was not judged",))
    sizes = [one for c in cards if c.trace.labelled is not None for one in c.group_sizes.values()]
    labelled = sum(one.labelled for one in sizes) / sum(one.rows for one in sizes) if sizes else 1
    note = f"accuracy was judged on the {labelled:.0%} of rows that have a label"
    accuracy = Finding("balanced_accuracy", *judge_accuracy(cards, limits, independent))
    return Verdict((*findings, accuracy), (note,) if labelled < 1 else ())


def _judge_metric(
    cards: Sequence[Scorecard], name: str, limits: Limits, tail: float, independent: bool
) -> Finding:
    if name in FAIRNESS and FAIRNESS[name].needs_labels and not any(c.has_labels for c in cards):
        raise InputError(f"{name} needs labels, and there are none. Give y_true, or --label.")
    # If only some seeds could be probed, the others' `probed` cells are those of their logs.
    judged = "probed" if any(card.judged == "probed" for card in cards) else cards[0].judged
    # A card that leaves out the judged score is judged on its log, and cannot pass on that.
    segmentation = judged if all((name, judged) in card for card in cards) else "adaptive"
    cells = [card[name, segmentation] for card in cards]
    comparison = _Comparison(cards, cells, limits, tail, independent)
    finding = comparison.against_reference() if cells[0].against else comparison.finding()
    if finding.status == "unfair":
        return finding
    undecided = replace(finding, advice="", can_settle=False)
    metric, allowed = comparison.metric, comparison.allowed
    # Ratios are not searched, but a gap in the decisions shows how far their ratio is from fair.
    searched = "demographic_parity" if metric.ratio and not metric.needs_labels else name
    for run, card in enumerate(cards):
        for subgroup in (one for one in card.subgroups_beyond(limits) if one.metric == searched):
            if searched == name and subgroup.low > limits.worst_factor * allowed:
                return replace(undecided, status="unfair", run=run, subgroup=subgroup)
            rates = subgroup.rates.values()
            higher = max(rates) if 1 in metric.shares[0].part else 1 - min(rates)
            if searched != name and finding.status == "passed" and subgroup.low > allowed * higher:
                cause = f"Where {subgroup.conditions}, the ratio misses the limit."
                advice = f"{cause} To judge that gap, also set a limit on demographic_parity."
                finding = replace(undecided, status="inconclusive", advice=advice)
    if segmentation != judged:
        cause = f"The verdict rests on {judged!r}: add that to the segmentations."
        return replace(undecided, status="inconclusive", advice=cause)
    return finding


@dataclass
class _Comparison:
    """One comparison of groups against one limit. Its figures are unfairness, so 0 is fair."""

    cards: Sequence[Scorecard]
    cells: list[Cell]
    limits: Limits
    tail: float
    independent: bool

    def __post_init__(self) -> None:
        assert self.cells[0].definition
        self.metric, trace = self.cells[0].definition, self.cards[0].trace
        check_limit(self.metric.name, limit := self.limits.metrics[self.metric.name], self.metric)
        self.allowed = self.metric.shown(limit)
        self.score = summarise(self.cells, self.tail, self.independent)
        self.low, self.high = sorted(map(self.metric.shown, (self.score.low, self.score.high)))
        self.is_log = not trace.in_order and trace.probes is None

    def against_reference(self) -> Finding:
        """The gravest of the groups' findings, which names each group that shares its status."""
        pairs = {k: [cell.against[k] for cell in self.cells] for k in self.cells[0].against}
        found = {group: replace(self, cells=cells).finding() for group, cells in pairs.items()}
        gravest = min(found.values(), key=lambda each: _GRAVEST_FIRST.index(each.status))
        alike = tuple(group for group in found if found[group].status == gravest.status)
        scores = ", ".join(f"{k} ({_figure(summarise(pairs[k]).value)})" for k in alike)
        how, beyond = ("Beyond the limit", alike) if gravest.status == "unfair" else ("Unclear", ())
        listed = f"{how} against {self.cards[0].sides.reference}: {scores}. {gravest.advice}"
        advice = gravest.advice if gravest.status == "passed" else listed.strip()
        return replace(gravest, score=self.score, beyond=beyond, advice=advice)

    def finding(self) -> Finding:
        """Unfair if that is proven, passed if nothing is in doubt, and else inconclusive."""
        cells, name, allowed = self.cells, self.metric.name, self.allowed
        limit, segmentation = self.limits.metrics[name], cells[0].segmentation
        finding = Finding(name, limit, "inconclusive", self.score, segmentation=segmentation)
        if self.metric.needs_both_predictions and labels_follow_predictions(self.cards[0].trace):
            cause = f"{_SELECTIVE.capitalize()}, so its errors are not known."
            return replace(finding, advice=cause)
        proven = [cell.worst.evidence.under.low if cell.worst else 0 for cell in cells]
        if max(proven) > self.limits.worst_factor * allowed:
            finding = replace(finding, stretch=cells[run := int(np.argmax(proven))].worst, run=run)
        # Where the metric is undefined on many rows, the others must prove it for the whole stream.
        if finding.stretch or self.low * min(self._defined_share() / MIN_COVERAGE, 1) > allowed:
            if self._rests_on_a_sort():
                return replace(finding, stretch=None, advice=_SORTED_BY_LABEL)
            cause = next((cell.explanation for cell in cells if cell.explanation), "")
            return replace(finding, status="unfair", advice=cause)
        key, group = ("demographic_parity", segmentation), cells[0].parts.groups[0]
        parity = [card[key].against.get(group, card[key]) for card in self.cards if key in card]
        ratio = rate_under_half(parity or cells, self.tail, self.independent)
        if ratio and self.limits.half_rate_rule and name == "demographic_parity":
            return replace(finding, status="unfair", advice=ratio)
        cause, can_settle = self._doubt()
        if cause:
            return replace(finding, advice=cause, can_settle=can_settle)
        return replace(finding, status="passed", advice="" if self.metric.ratio else ratio)

    def _rests_on_a_sort(self) -> bool:
        """Whether the stretches are the two classes, and the whole log proves nothing."""
        trace, wholes = self.cards[0].trace, [one.whole.evidence for one in self.cells if one.whole]
        if not (self.is_log and wholes) or trace.times is not None:
            return False
        labels = trace.labels if trace.labelled is None else trace.labels[trace.labelled]
        is_sorted = np.count_nonzero(labels[1:] != labels[:-1]) == 1
        return bool(is_sorted and not self._bounds(wholes)[0] > self.allowed)

    def _doubt(self) -> tuple[str, bool]:
        """What withholds a pass, if anything does, and whether more evidence could end that."""
        cells, allowed = self.cells, self.allowed
        if cause := next((cell.obstacle for cell in cells if cell.obstacle), ""):
            return cause, False
        # A learner's rows are in order of time, and its scenario declares the changes.
        wholes = [cell.whole for cell in cells if cell.whole and self.is_log]
        least, most = self._bounds([whole.evidence for whole in wholes])
        if least > allowed:
            return f"{self._on_the_whole(wholes, 'is')} {self._on_coverage()}".strip(), False
        if cause := self._on_coverage():
            return cause, False
        if not self.high <= allowed:
            return self._on_width(), True
        if most > allowed:
            return self._on_the_whole(wholes, "may be"), True
        blanks = any(cell.as_refusals for cell in cells)
        least, most = self._bounds([cell.as_refusals or cell.evidence for cell in cells if blanks])
        if most > allowed:
            shown = self.metric.shown(most)
            return self._on_blanks(f"the score could be {shown:.2f}"), least <= allowed
        if max(cell.worst_as_refusals for cell in cells) > self.limits.worst_factor * allowed:
            return self._on_blanks("one stretch is far beyond the limit"), False
        firsts = (next((g for g in c.hidden_gaps() if g.size > allowed), None) for c in cells)
        causes = [gap.cause for gap in firsts if gap]
        # A quota shows at every seed, while the chance of one false sign grows with their number.
        return causes[0] if 2 * len(causes) > len(cells) else "", False

    def _bounds(self, evidence: list[Evidence]) -> tuple[float, float]:
        """The interval of this evidence, or NaN if none of it is defined."""
        evidence = [each for each in evidence if not math.isnan(each.over.value)]
        value = fmean(each.under.value for each in evidence) if evidence else math.nan
        return interval(evidence, value, self.tail, self.independent)

    def _defined_share(self) -> float:
        """The share of the stream that lies in segments where the metric is defined."""
        lengths = np.concatenate([cell.parts.lengths for cell in self.cells])
        values = np.concatenate([cell.parts.values(self.metric) for cell in self.cells])
        share = lengths[~np.isnan(values)].sum() / np.maximum(lengths.sum(), 1)
        return max(float(share), self.score.coverage)

    def _on_the_whole(self, wholes: list[Cell], verb: str) -> str:
        whole = summarise(wholes, self.tail, self.independent)
        values = (parts := self.cells[0].parts).values(self.metric)
        figure = _figure(self.metric.shown(weighted_mean(values, parts.scored_rows)))
        example = "month" if self.cards[0].trace.times is not None else "COLUMN"
        return (
            f"Over the whole log the score is {whole.value:.3f} ({whole.low:.3f} to"
            f" {whole.high:.3f}), which {verb} beyond the limit. In stretches it is {figure}, which"
            " does not prove that. The groups may have come at times when all were treated"
            " differently, or the rows may be sorted. If such a factor is legitimate, naming it"
            f" with within settles it (--within {example}). If none is, judge the pooled rates"
            " with judged='full' (--judged full)."
        )

    def _on_coverage(self) -> str:
        card, coverage, sides = self.cards[0], self.score.coverage, self.cells[0].parts.groups
        compared = {k: fmean(cell.compared.get(k, 1) for cell in self.cells) for k in sides}
        hardly = {side: part for side, part in compared.items() if part < MIN_COVERAGE}
        if not hardly and coverage >= MIN_COVERAGE:
            return ""
        if len(sizes := card.group_sizes) < 2:
            return f"There is only one group, {next(iter(sizes))}, so there is nothing to compare."
        named = {name: f"the {size.rows:,} rows of group {name}" for name, size in sizes.items()}
        groups = [f"{part:.0%} of {named.get(name, name)}" for name, part in hardly.items()]
        what = f"The score covers {coverage:.0%} of the rows"
        what += f", and compares only {_listed(groups)}" if groups else ""
        affected = [sizes[name] for name in hardly if name in sizes] or list(sizes.values())
        needed = MIN_COVERAGE * sum(size.rows for size in affected)
        if sum(size.answered for size in affected) < needed:
            cause = "Too many of these rows have no prediction."
        elif self.metric.needs_labels and sum(size.labelled for size in affected) < needed:
            cause = "Too many of these rows have no label."
        elif sum(size.rows for size in sizes.values()) < MIN_COVERAGE * card.n_rows:
            cause = "Too many rows were left out for having no group."
        else:
            where = "In the other rows' strata" if card.trace.strata else "Around the other rows"
            cause = f"{where}, fewer than two groups have any that the metric counts."
        return f"{what}. A pass needs {MIN_COVERAGE:.0%} of each. {cause}"

    def _on_blanks(self, outcome: str) -> str:
        sizes = max(self.cards, key=lambda card: card.unpredicted).group_sizes
        lacking = [(1 - one.answered / one.rows, name) for name, one in sizes.items() if one.rows]
        shares = _listed([f"{part:.1%} of {name}" for part, name in sorted(lacking, reverse=True)])
        return (
            f"Some rows have no prediction ({shares})."
            f" If those count as refusals, {outcome}. Record a decision for every row."
        )

    def _on_width(self) -> str:
        card, small = self.cards[0], self._too_small_to_clear()
        shown, remedy = self.metric.shown(self.high), f"To settle it, try {self._more_evidence()}"
        cause = f"The score may be as bad as {shown:.3f}, and is not proven beyond the limit either"
        if small and (others := len(card.groups) - len(small)):
            rows = [f"{k} ({size:,} row{'s' * (size != 1)} in the rate)" for k, size in small]
            cause = f"There are too few rows to clear {_listed(rows)}"
            if others > 1 and card.sides.reference not in dict(small):
                least = max(card.group_sizes[name].rows for name, _ in small) + 1
                remedy += f", or leave small groups out with min_group_size={least}"
        closed = " If there can be no more rows, report it as not shown to be within the limit."
        return f"{cause}. {remedy}.{closed * self.is_log}"

    def _too_small_to_clear(self) -> list[tuple[str, int]]:
        """The groups whose noise alone reaches the limit, with their rows in the rate."""
        if self.cells[0].segmentation == "probed":
            return []
        parts, metric = self.cells[0].parts, self.metric
        events = parts.events(metric).sum(axis=-1)
        rates = share(*events.sum(axis=-1, keepdims=True))
        gap = self.allowed * rates if metric.ratio else self.allowed
        noisy = (_ERRORS_TO_CLEAR**2 * rates * (1 - rates) > gap**2 * events[1]).any(axis=0)
        sizes = metric.events(parts.counts.sum(axis=-1))[1].min(axis=0)
        found = zip(sizes.tolist(), parts.groups, noisy, strict=True)
        return [(name, round(size)) for size, name, is_small in sorted(found) if is_small]

    def _more_evidence(self) -> str:
        whole, probes = self.cells[0].whole or self.cells[0], self.cards[0].trace.probes
        if probes is not None and probes.obstacle:
            return "changing the learner so that it can be probed, as the note describes"
        if self.cards[0].trace.strata and self.metric.shown(whole.noise_floor) > self.allowed:
            return "broader strata, as noise alone exceeds the limit in these"
        evidence = [cell.evidence for cell in self.cells if not math.isnan(cell.value)]
        # More seeds shrink the margins, but only longer streams close the distance between these.
        under = fmean(each.under.value for each in evidence)
        over = fmean(each.over.value for each in evidence)
        if over < self.allowed or under > self.allowed:
            centre, end = (over, self.high) if over < self.allowed else (under, self.low)
            if (factor := ((end - centre) / (self.allowed - centre)) ** 2) < 100:
                factor = max(math.ceil(1.5 * factor), 2)  # half as much again, to be safe
                if self.independent and not self.is_log:
                    return f"about {factor * len(self.cells)} seeds"
                return f"about {factor} times the rows"
        return "a longer period" if self.is_log else "a longer stream"


def _figure(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.3f}"


def _listed(items: Sequence[str]) -> str:
    rest = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return "; ".join(items[:_MOST_NAMED]) + rest
