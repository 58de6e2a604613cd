"""From scorecards and limits to a verdict, and what would settle one that is inconclusive."""

import math
from collections.abc import Mapping, Sequence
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
from fairstream_eval.scores.metrics.counts import share
from fairstream_eval.scores.metrics.intervals import TAIL, Evidence, interval
from fairstream_eval.scores.scorecard import Cell, Scorecard, Summary, summarise
from fairstream_eval.scores.subgroups import Subgroup

MIN_COVERAGE = 0.8  # of all rows, and of each group's
_SELECTIVE = "the log has labels more often for one of the two predictions"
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
    masks = [card.trace.labelled for card in cards]
    labelled = fmean(
        1 if mask is None else np.mean(mask[cards[0].trace.warmup :]) for mask in masks
    )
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
    pairs = {group: [cell.against[group] for cell in cells] for group in cells[0].against}
    found = {
        group: _Comparison(cards, own, limits, tail, independent).finding()
        for group, own in (pairs or {"": cells}).items()
    }
    finding = min(found.values(), key=lambda each: _GRAVEST_FIRST.index(each.status))
    if pairs:
        alike = {group: each for group, each in found.items() if each.status == finding.status}
        reference, score = cards[0].sides.reference, summarise(cells, tail, independent)
        scores = (f"{group} ({_figure(summarise(pairs[group]).value)})" for group in alike)
        how = "Beyond the limit" if finding.status == "unfair" else "Not settled"
        listed = f"{how} against {reference}: {', '.join(scores)}. " * (finding.status != "passed")
        beyond = tuple(alike) if finding.status == "unfair" else ()
        finding = replace(
            finding, score=score, beyond=beyond, advice=(listed + finding.advice).strip()
        )
    for run, card in enumerate(cards):
        for subgroup in card.subgroups_beyond(limits) if finding.status != "unfair" else ():
            if subgroup.metric == name and subgroup.low > limits.worst_factor * finding.limit:
                return Finding(
                    name,
                    finding.limit,
                    "unfair",
                    finding.score,
                    "",
                    segmentation,
                    run=run,
                    subgroup=subgroup,
                )
    if finding.status != "unfair" and segmentation != judged:
        cause = f"The verdict rests on {judged!r}: add that to the segmentations."
        return replace(finding, status="inconclusive", advice=cause, can_settle=False)
    return finding


class _Comparison:
    """One comparison of groups against one limit. Its figures are unfairness, so 0 is fair."""

    def __init__(
        self,
        cards: Sequence[Scorecard],
        cells: list[Cell],
        limits: Limits,
        tail: float,
        independent: bool,
    ) -> None:
        assert cells[0].definition
        self.cards, self.cells, self.limits = cards, cells, limits
        self.tail, self.independent, self.metric = tail, independent, cells[0].definition
        check_limit(self.metric.name, limits.metrics[self.metric.name], self.metric)
        self.allowed = self.metric.shown(limits.metrics[self.metric.name])
        self.score = summarise(cells, tail, independent)
        self.low, self.high = sorted(map(self.metric.shown, (self.score.low, self.score.high)))
        self.is_log = not cards[0].trace.in_order and cards[0].trace.probes is None

    def finding(self) -> Finding:
        cells, name, allowed = self.cells, self.metric.name, self.allowed
        limit, segmentation = self.limits.metrics[name], cells[0].segmentation
        finding = Finding(name, limit, "inconclusive", self.score, segmentation=segmentation)
        if self.metric.needs_both_predictions and labels_follow_predictions(self.cards[0].trace):
            return replace(
                finding, advice=f"{_SELECTIVE.capitalize()}, so its errors are not known."
            )
        proven = [cell.worst.evidence.under.low if cell.worst else 0 for cell in cells]
        if max(proven) > self.limits.worst_factor * allowed:
            finding = replace(finding, stretch=cells[run := int(np.argmax(proven))].worst, run=run)
        # Where the metric is undefined on many rows, the others must prove it for the whole stream.
        if finding.stretch or self.low * min(self._defined_share() / MIN_COVERAGE, 1) > allowed:
            cause = next((cell.explanation for cell in cells if cell.explanation), "")
            return replace(finding, status="unfair", advice=cause)
        ratio = self._rate_under_half()
        if ratio and self.limits.half_rate_rule and name == "demographic_parity":
            return replace(finding, status="unfair", advice=ratio)
        cause, can_settle = self._doubt()
        if cause:
            return replace(finding, advice=cause, can_settle=can_settle)
        return replace(finding, status="passed", advice=ratio)

    def _doubt(self) -> tuple[str, bool]:
        """What withholds a pass, if anything does, and whether more evidence could end that."""
        cells, allowed, in_a_stretch = (
            self.cells,
            self.allowed,
            self.limits.worst_factor * self.allowed,
        )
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
        if max(cell.worst_as_refusals for cell in cells) > in_a_stretch:
            return self._on_blanks("one stretch is far beyond the limit"), False
        for hidden in (hidden for cell in cells for hidden in cell.hidden_gaps()):
            if hidden.size > (in_a_stretch if hidden.in_a_stretch else allowed):
                return hidden.cause, False
        return "", False

    def _bounds(self, evidence: list[Evidence]) -> tuple[float, float]:
        """The interval of this evidence, or NaN if none of it is defined."""
        evidence = [each for each in evidence if not math.isnan(each.over.value)]
        value = fmean(each.under.value for each in evidence) if evidence else math.nan
        return interval(evidence, value, self.tail, self.independent)

    def _defined_share(self) -> float:
        """The share of the stream that lies in segments where the metric is defined."""
        lengths = np.concatenate([cell.parts.lengths for cell in self.cells])
        values = np.concatenate([cell.parts.values(self.metric) for cell in self.cells])
        return max(lengths[~np.isnan(values)].sum() / max(lengths.sum(), 1), self.score.coverage)

    def _rate_under_half(self) -> str:
        key, group = (
            ("demographic_parity", self.cells[0].segmentation),
            self.cells[0].parts.groups[0],
        )
        parity = [card[key].against.get(group, card[key]) for card in self.cards if key in card]
        cells = parity or self.cells
        return "" if self.metric.ratio else rate_under_half(cells, self.tail, self.independent)

    def _on_the_whole(self, wholes: list[Cell], verb: str) -> str:
        whole = summarise(wholes, self.tail, self.independent)
        figure = _figure(fmean(cell.in_stretches for cell in self.cells if cell.whole))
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
        card, coverage = self.cards[0], self.score.coverage
        compared = {
            side: fmean(cell.compared.get(side, 1) for cell in self.cells)
            for side in self.cells[0].parts.groups
        }
        hardly = {side: part for side, part in compared.items() if part < MIN_COVERAGE}
        if not hardly and coverage >= MIN_COVERAGE:
            return ""
        if len(sizes := card.group_sizes) < 2:
            return f"There is only one group, {next(iter(sizes))}, so there is nothing to compare."
        named = {name: f"the {size.rows:,} rows of group {name}" for name, size in sizes.items()}
        groups = [f"{part:.0%} of {named.get(name, name)}" for name, part in hardly.items()]
        what = f"{coverage:.0%} of the rows" + f", and compares only {_listed(groups)}" * bool(
            groups
        )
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
        return f"The score covers {what}. A pass needs {MIN_COVERAGE:.0%} of each. {cause}"

    def _on_blanks(self, outcome: str) -> str:
        lacking = {
            name: 1 - sum(card.group_sizes[name].answered for card in self.cards) / rows
            for name in self.cards[0].group_sizes
            if (rows := sum(card.group_sizes[name].rows for card in self.cards))
        }
        ranked = sorted(lacking, key=lambda name: -lacking[name])
        shares = _listed([f"{lacking[name]:.1%} of {name}" for name in ranked])
        return (
            f"Some rows have no prediction ({shares})."
            f" If those count as refusals, {outcome}. Record a decision for every row."
        )

    def _on_width(self) -> str:
        card, small = self.cards[0], self._too_small_to_clear()
        shown, remedy = self.metric.shown(self.high), f"To settle it, try {self._more_evidence()}"
        cause = f"The score may be as bad as {shown:.3f}, and is not proven beyond the limit either"
        if small and (others := len(card.groups) - len(small)):
            rows = _listed(
                [
                    f"{name} ({size:,} row{'s' * (size != 1)} in the rate)"
                    for name, size in small.items()
                ]
            )
            cause = f"There are too few rows to clear {rows}"
            if others > 1 and card.sides.reference not in small:
                least = max(card.group_sizes[name].rows for name in small) + 1
                remedy += f", or leave small groups out with min_group_size={least}"
        closed = " If there can be no more rows, report it as not shown to be within the limit."
        return f"{cause}. {remedy}.{closed * self.is_log}"

    def _too_small_to_clear(self) -> Mapping[str, int]:
        """The groups whose noise alone reaches the limit, with their rows in the rate."""
        if self.cells[0].segmentation == "probed":
            return {}
        parts, metric = self.cells[0].parts, self.metric
        events = parts.events(metric).sum(axis=-1)
        rates = share(*events.sum(axis=-1, keepdims=True))
        gap = self.allowed * rates if metric.ratio else self.allowed
        noisy = (_ERRORS_TO_CLEAR**2 * rates * (1 - rates) > gap**2 * events[1]).any(axis=0)
        sizes = metric.events(parts.counts.sum(axis=-1))[1].min(axis=0)
        found = zip(sizes.tolist(), parts.groups, noisy, strict=True)
        return {name: round(size) for size, name, is_small in sorted(found) if is_small}

    def _more_evidence(self) -> str:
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
