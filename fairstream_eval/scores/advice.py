"""Why a verdict is inconclusive, and what would settle it."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from fairstream_eval.scores.limits import is_mistaken
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import share
from fairstream_eval.scores.scorecard import Cell, Scorecard

_MOST_NAMED = 6
# The upper end lies about this many standard errors above a fair group's gap: its noise in three
# windows, and the margin.
_ERRORS_TO_CLEAR = 3.5


def on_coverage(
    cards: Sequence[Scorecard],
    metric: Metric,
    coverage: float,
    hardly: Mapping[str, float],
    needed: float,
) -> str:
    """`hardly` has the groups of which too few rows were compared, with their shares."""
    sizes = cards[0].group_sizes
    if len(sizes) < 2:
        return f"There is only one group, {next(iter(sizes))}, so there is nothing to compare."
    groups = [
        f"{part:.0%} of {f'the {sizes[name].rows:,} rows of group ' if name in sizes else ''}{name}"
        for name, part in hardly.items()
    ]
    what = f"The score covers {coverage:.0%} of the rows"
    what += f", and compares only {_listed(groups)}." * bool(groups) or "."
    affected = [sizes[name] for name in hardly if name in sizes] or list(sizes.values())
    rows = sum(size.rows for size in affected)
    if sum(size.answered for size in affected) < needed * rows:
        cause = "Too many of these rows have no prediction."
    elif metric.needs_labels and sum(size.labelled for size in affected) < needed * rows:
        cause = "Too many of these rows have no label."
    elif sum(size.rows for size in sizes.values()) < needed * cards[0].n_rows:
        cause = "Too many rows were left out."
    else:
        cause = "Around the other rows, fewer than two groups have any that the metric counts."
    return f"{what} A pass needs {needed:.0%} of each. {cause}"


def on_missing_answers(cards: Sequence[Scorecard], outcome: str) -> str:
    lacking = {
        name: 1 - sum(card.group_sizes[name].answered for card in cards) / rows
        for name in cards[0].group_sizes
        if (rows := sum(card.group_sizes[name].rows for card in cards))
    }
    ranked = sorted(lacking, key=lambda name: -lacking[name])
    shares = _listed([f"{lacking[name]:.1%} of {name}" for name in ranked])
    return (
        f"Some rows have no prediction ({shares}). If those count as refusals, {outcome}."
        " Record a decision for every row."
    )


def on_order(card: Scorecard, metric: Metric, pooled: tuple[float, float], allowed: float) -> str:
    ends = " to ".join(f"{end:.2f}" for end in sorted(map(metric.shown, pooled)))
    reach = "beyond the limit" if pooled[0] > allowed else "which reaches the limit"
    rows, remedy = "Rows with equal times are", "finer times"
    if card.trace.times is None:
        rows, remedy = "The rows have no times, and are", "each row's time (time=, or --time)"
    return (
        f"{rows} fair only if their order is that of time: pooled, they score {ends}, {reach}."
        f" Give {remedy} to settle it."
    )


def on_order_in_a_stretch(metric: Metric, proven: float) -> str:
    return (
        "Rows with equal times are fair only if their order is that of time: pooled, one stretch"
        f" is proven to score {metric.shown(proven):.2f} or worse. Give finer times to settle it."
    )


def on_width(
    cards: Sequence[Scorecard],
    cells: Sequence[Cell],
    metric: Metric,
    allowed: float,
    ends: tuple[float, float],
    independent: bool,
) -> str:
    """`allowed` and `ends` are in terms of unfairness."""
    small = _too_small_to_clear(cells[0], metric, allowed) if cards[0].trace.probes is None else {}
    others = len(cards[0].groups) - len(small)
    if small and others:
        rows = _listed([f"{name} ({size:,} rows in the rate)" for name, size in small.items()])
        remedy = "Collect more rows"
        if others > 1:
            least = max(cards[0].group_sizes[name].rows for name in small) + 1
            remedy += f", or leave small groups out with min_group_size={least}"
        return f"There are too few rows to clear {rows}. {remedy}."
    more = _more_evidence(cells, allowed, ends, independent)
    looser = math.ceil(ends[1] * 100) / 100 if math.isfinite(ends[1]) else math.inf
    # A limit far from the user's own would pass what they meant to fail.
    if looser <= min(2 * allowed, allowed + 0.1) and not is_mistaken(metric, metric.shown(looser)):
        more += f", or a limit of {metric.shown(looser):.2f}"
    return f"The interval holds the limit. To settle it, try {more}."


def _too_small_to_clear(cell: Cell, metric: Metric, allowed: float) -> dict[str, int]:
    """The groups whose noise alone reaches the limit, with their rows in the rate."""
    events = cell.parts.events(metric).sum(axis=-1)
    rates = share(*events.sum(axis=-1, keepdims=True))
    gap = allowed * rates if metric.ratio else allowed
    noisy = (_ERRORS_TO_CLEAR**2 * rates * (1 - rates) > gap**2 * events[1]).any(axis=0)
    sizes = metric.events(cell.parts.counts.sum(axis=-1))[1].min(axis=0)
    found = zip(sizes.tolist(), cell.parts.groups, noisy, strict=True)
    return {name: round(size) for size, name, is_small in sorted(found) if is_small}


def _more_evidence(
    cells: Sequence[Cell], allowed: float, ends: tuple[float, float], independent: bool
) -> str:
    evidence = [cell.evidence for cell in cells if not math.isnan(cell.value)]
    # More seeds shrink the margins, but only longer streams close the distance between these.
    under = fmean(each.under.value for each in evidence)
    over = fmean(each.over.value for each in evidence)
    if over < allowed or under > allowed:
        centre, end = (over, ends[1]) if over < allowed else (under, ends[0])
        if (factor := ((end - centre) / (allowed - centre)) ** 2) < 100:
            factor = max(math.ceil(1.5 * factor), 2)  # half as much again, to be likely to suffice
            many = independent and len(cells) > 1
            return (
                f"about {factor * len(cells)} seeds" if many else f"about {factor} times the rows"
            )
    return "a longer stream"


def _listed(items: Sequence[str]) -> str:
    rest = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return "; ".join(items[:_MOST_NAMED]) + rest
