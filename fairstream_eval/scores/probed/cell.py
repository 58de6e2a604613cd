"""The probed score: the mean unfairness of a learner's frozen copies over its run."""

import math
from dataclasses import replace

import numpy as np

from fairstream_eval.scores.metrics.counts import Sides, weighted_mean
from fairstream_eval.scores.metrics.intervals import TAIL, Estimate, Evidence, interval
from fairstream_eval.scores.probed.gaps import ProbedGaps
from fairstream_eval.scores.probed.stretches import worst_probed
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.traces.probes import UNANSWERED
from fairstream_eval.traces.trace import Trace

_REFUTED = 0.001  # the chance, at each end, that the log overrules probes that are right
_REFUTATION = (
    "Its own predictions prove a larger gap than its frozen copies showed, so the copies do not"
    " stand for it. Keep all that it answers from in the learner's own attributes."
)
_TAKES_TURNS = 0.2  # the share of checkpoints at which another group leads than at the last


def probed_cell(trace: Trace, sides: Sides, logged: Cell, worst_rows: int) -> Cell:
    """One metric on a run's probes.

    Args:
        trace: A run that has probes.
        sides: Who is compared.
        logged: The metric's adaptive score, from the run's own predictions.
        worst_rows: The shortest stretch that can be the worst.
    """
    metric = logged.definition
    assert metric
    assert trace.probes
    if trace.probes.obstacle:
        return _without_upper_end(logged, trace.probes.obstacle)
    gaps = ProbedGaps(metric, trace, sides)
    evidence = gaps.evidence()
    # Shrinking takes too much from a small gap that lasts, which the held-out folds show plainly.
    least = evidence.under.value if interval([evidence], math.inf)[0] > 0 else 0
    value = float(np.clip(weighted_mean(gaps.values, gaps.lengths), least, evidence.over.value))
    if trace.probes.reused:
        evidence, value = _with_the_log(evidence, value, logged)
    elif _proven(logged, _REFUTED) > interval([evidence], value, _REFUTED)[1]:
        return replace(_without_upper_end(logged, _REFUTATION), explanation=_REFUTATION)
    # Each side's rows in each stretch, by their answer.
    rows = (
        gaps.answers.sum(axis=(1, 3)) * gaps.lengths / gaps.answers.sum(axis=(0, 1, 2, 3)).clip(1)
    )
    answered = rows[:, :UNANSWERED].sum(axis=1) * gaps.defined
    compared = (answered * ~np.isnan(gaps.rates).any(axis=0)).sum(axis=1)
    wholes, missing = rows.sum(axis=(1, 2)), rows[:, UNANSWERED].any()
    stretches = filter(None, [logged.worst, worst_probed(gaps, worst_rows)])
    return Cell(
        metric=metric.name,
        segmentation="probed",
        value=metric.shown(value),
        coverage=min(float(answered.sum() / gaps.lengths.sum()), 1),
        evidence=evidence,
        parts=gaps.segments(),
        definition=metric,
        noise_floor=metric.shown(gaps.noise_floor()),
        worst=max(stretches, key=lambda cell: _proven(cell, TAIL), default=None),
        compared={
            name: float(part / whole)
            for name, part, whole in zip(sides.names, compared, wholes, strict=True)
            if whole
        },
        as_refusals=ProbedGaps(metric, trace, sides, True).evidence() if missing else None,
        worst_as_refusals=logged.worst_as_refusals,
        explanation=_explanation(gaps, value, logged),
    )


def _with_the_log(evidence: Evidence, value: float, logged: Cell) -> tuple[Evidence, float]:
    """A table may change within the rows that a probe reads ahead, and only its log shows that."""
    assert logged.definition
    (low, high), (least, most) = (interval([e], e.under.value) for e in (evidence, logged.evidence))
    if most > high and logged.evidence.over.error:  # the log of a learner that steers has no end
        evidence = replace(evidence, over=logged.evidence.over)
    if least > low:
        evidence = replace(evidence, under=logged.evidence.under)
        value = max(value, logged.definition.shown(logged.value))
    return evidence, value


def _without_upper_end(logged: Cell, obstacle: str) -> Cell:
    """Without probes that can be trusted, the log gives a lower end and nothing an upper one."""
    assert logged.definition
    over = Estimate(logged.definition.most, 0)
    evidence = replace(logged.evidence, over=over, of_seeds_run=True)
    return replace(logged, segmentation="probed", evidence=evidence, obstacle=obstacle)


def _proven(cell: Cell, tail: float) -> float:
    """The lower end of its unfairness, or -1 if it has none."""
    return -1 if math.isnan(cell.value) else interval([cell.evidence], math.inf, tail)[0]


def _explanation(gaps: ProbedGaps, value: float, logged: Cell) -> str:
    """Why the log shows much less than the probes, if it does."""
    metric = gaps.metric
    if not metric.shown(logged.value) < value / 2:
        return ""
    leaders = metric.signs(gaps.rates).argmax(axis=1).max(axis=0)[gaps.under > value / 2]
    turns = np.count_nonzero(np.diff(leaders)) - len(gaps.phases)
    shown = f"Its log shows only {logged.value:.2f}"
    if turns < _TAKES_TURNS * len(leaders):
        return f"{shown}, as the stream has too few rows where the gap is. The probes ask more."
    state = (
        " Its state changes as it predicts, so each question went to a copy of its own. If that"
        " state holds random numbers that were drawn ahead, draw each from a generator as needed."
    )
    return (
        f"{shown}, because it favours the groups in turn, and the turns cancel over many rows. Each"
        " person still meets a model that treats the groups differently. Make its corrections"
        " smaller and slower, as with a lower gain or a longer window, so that the groups' rates"
        f" are close at every row.{state * gaps.probes.stateful}"
    )
