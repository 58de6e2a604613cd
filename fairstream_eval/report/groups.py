"""Who is in a log or a run: each group's count and rates."""

from collections.abc import Collection, Sequence

import numpy as np

from fairstream_eval.report.audit import Audit
from fairstream_eval.report.table import Row, TextTable
from fairstream_eval.report.wording import counted, number
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import LEFT_OUT, Sides, share, tally_trace
from fairstream_eval.scores.scorecard import Scorecard

_MOST_NAMED = 6


def describe_log(audit: Audit) -> str:
    if audit.trace.protected is not None:
        groups = " against ".join(audit.groups)
    else:
        groups = counted(len(audit.groups), "group")
        groups += f": {', '.join(audit.groups)}" * (len(audit.groups) <= _MOST_NAMED)
    plain, balanced = number(audit.accuracy), number(audit.balanced_accuracy)
    facts = f"{audit.name}, {counted(audit.n_rows, 'row')}, {groups}"
    return facts + f"; accuracy {plain}, balanced accuracy {balanced}" * audit.has_labels


def groups_table(
    card: Scorecard, metrics: Sequence[Metric], most: int | None = None, named: Collection[str] = ()
) -> TextTable:
    """The rates that these metrics compare. The named groups lead, and then the largest."""
    trace, everyone = card.trace, Sides.of(card.trace.group_names, None)
    rates: dict[str, list[float]] = {}
    for metric in sorted(metrics, key=lambda metric: metric.needs_labels):
        if card.sides == everyone and (metric.name, "full") in card:
            counts = card[metric.name, "full"].parts.counts
        else:  # the scores have merged some groups, or left them out
            counts = tally_trace(trace, everyone, metric.needs_labels).before(
                np.array([card.n_rows])
            )
        rates |= dict(
            zip(metric.rates, share(*metric.events(counts[..., 0])).tolist(), strict=True)
        )
    sizes = [card.group_sizes[name] for name in everyone.names]
    partial = [
        field
        for field in ("answered", "labelled")[: 1 + card.has_labels]
        if any(getattr(size, field) < size.rows for size in sizes)
    ]
    order = sorted(
        range(len(sizes)), key=lambda g: (everyone.names[g] not in named, -sizes[g].rows)
    )
    rows: list[Row] = [
        [
            everyone.names[group] + " (left out)" * (card.sides.of_group[group] == LEFT_OUT),
            *((f"{getattr(sizes[group], field):,}", "") for field in ("rows", *partial)),
            *((number(rate[group]), "") for rate in rates.values()),
        ]
        for group in order[:most]
    ]
    weighted = "weighted " * (trace.weights is not None)
    caption = f"Each group's count and {weighted}rates, over all the rows."
    if len(rows) < len(sizes):
        caption += f" These are {len(rows)} of the {len(sizes)} groups."
    return TextTable(caption, ["group", "rows", *partial, *rates], rows)
