"""A few sentences for a reader without statistics: the verdict, who, when and how many."""

from collections.abc import Iterator, Sequence

from fairstream_eval.report.audit import Audit, Reported
from fairstream_eval.report.selection import (
    audits_in,
    by_learner,
    findings,
    leading_metrics,
    worst_run,
)
from fairstream_eval.report.stretches import Stretch, named_stretches, rows_in_rate
from fairstream_eval.report.wording import capitalised, counted, definitions, moment
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.scorecard import Scorecard
from fairstream_eval.traces.trace import Trace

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
