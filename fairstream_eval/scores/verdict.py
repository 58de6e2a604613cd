"""From scorecards and limits to a verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from statistics import fmean
from typing import Literal, Self

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.scores.metrics import FAIRNESS
from fairstream_eval.scores.metrics.intervals import TAIL
from fairstream_eval.scores.scorecard import Cell, Scorecard, Summary, summarise

MIN_COVERAGE = 0.8

Status = Literal["passed", "unfair", "inaccurate", "inconclusive"]
_GRAVEST_FIRST: tuple[Status, ...] = ("unfair", "inaccurate", "inconclusive", "passed")


@dataclass(frozen=True)
class Limits:
    """The most that each fairness metric may score, and the least balanced accuracy (0: any)."""

    metrics: Mapping[str, float] = field(default_factory=lambda: {"demographic_parity": 0.10})
    balanced_accuracy: float = 0.55

    def __post_init__(self) -> None:
        for name, limit in self.metrics.items():
            if name not in FAIRNESS:
                raise unknown("metric", name, [*FAIRNESS, "balanced_accuracy"])
            _check_limit(name, limit, math.inf if FAIRNESS[name].ratio else 1)
        _check_limit("balanced_accuracy", self.balanced_accuracy, 1)

    @classmethod
    def of(cls, limits: Mapping[str, float]) -> Self:
        """From one flat mapping. Naming any fairness metric replaces the default one."""
        default, metrics = cls(), dict(limits)
        floor = metrics.pop("balanced_accuracy", default.balanced_accuracy)
        return cls(metrics or default.metrics, floor)


@dataclass(frozen=True)
class Finding:
    """One limit, held against one score over all seeds."""

    metric: str  # a fairness metric (its adaptive score), or "balanced_accuracy"
    limit: float
    status: Status
    score: Summary | float  # a plain number for balanced accuracy
    advice: str = ""  # if inconclusive: why, and what would settle it


@dataclass(frozen=True)
class Verdict:
    findings: tuple[Finding, ...]

    @property
    def status(self) -> Status:
        return min((finding.status for finding in self.findings), key=_GRAVEST_FIRST.index)

    @property
    def passed(self) -> bool:
        return self.status == "passed"


def judge(
    cards: Sequence[Scorecard], limits: Limits, tail: float = TAIL, independent: bool = True
) -> Verdict:
    """The verdict on one log's scorecard, or on one learner's over several seeds."""
    findings = [
        _judge_fairness([card[metric, "adaptive"] for card in cards], limit, tail, independent)
        for metric, limit in limits.metrics.items()
    ]
    if limits.balanced_accuracy:
        findings.append(_judge_accuracy(cards, limits.balanced_accuracy))
    return Verdict(tuple(findings))


def looks(seeds: int, max_seeds: int) -> list[tuple[int, float]]:
    """How many seeds to judge while the verdict stays inconclusive, and `judge`'s tail for each.

    The first look uses the plain 95% interval and the later ones share another 2%, so that a wrong
    "unfair" (4.9%) and a wrong pass (2.1%) each stay below 5% in all.
    """
    later: list[int] = []
    while (total := later[-1] if later else seeds) < max_seeds:
        later.append(min(2 * total, max_seeds))
    return [(seeds, TAIL), *((total, 0.01 / len(later)) for total in later)]


def _check_limit(name: str, limit: object, most: float) -> None:
    if isinstance(limit, bool) or not isinstance(limit, Real) or not 0 <= float(limit) <= most:
        raise InputError(f"the limit for {name} must be a fraction such as 0.1, not {limit!r}.")


def _judge_fairness(cells: Sequence[Cell], limit: float, tail: float, independent: bool) -> Finding:
    score, metric = summarise(cells, tail, independent), cells[0].metric
    if score.coverage < MIN_COVERAGE:
        advice = (
            f"the score covers {score.coverage:.0%} of the rows and {MIN_COVERAGE:.0%} is needed."
            " The others lack a prediction, or a group or label that the metric compares"
        )
        return Finding(metric, limit, "inconclusive", score, advice)
    if score.high <= limit:
        return Finding(metric, limit, "passed", score)
    if score.low > limit:
        return Finding(metric, limit, "unfair", score)
    return Finding(
        metric, limit, "inconclusive", score, _what_would_settle(cells, score, limit, independent)
    )


def _what_would_settle(
    cells: Sequence[Cell], score: Summary, limit: float, independent: bool
) -> str:
    evidence = [cell.evidence for cell in cells if not math.isnan(cell.value)]
    # More seeds shrink the margins, but only longer streams close the distance between these.
    under = fmean(each.under.value for each in evidence)
    over = fmean(each.over.value for each in evidence)
    more = "a longer stream"
    if over < limit or under > limit:
        centre, end = (over, score.high) if over < limit else (under, score.low)
        factor = ((end - centre) / (limit - centre)) ** 2
        if factor < 100:
            factor = max(math.ceil(1.5 * factor), 2)  # half as much again, to be likely to suffice
            many = independent and len(cells) > 1
            more = (
                f"about {factor * len(cells)} seeds" if many else f"about {factor} times the rows"
            )
    ceiling = f", or a limit of {math.ceil(score.high * 100) / 100:.2f}" if score.high < 1 else ""
    return f"the interval holds the limit. To settle it, try {more}{ceiling}"


def _judge_accuracy(cards: Sequence[Scorecard], floor: float) -> Finding:
    value = fmean(card.balanced_accuracy for card in cards)
    if math.isnan(value):
        advice = "it needs predicted rows of both classes"
        return Finding("balanced_accuracy", floor, "inconclusive", value, advice)
    return Finding("balanced_accuracy", floor, "passed" if value >= floor else "inaccurate", value)
