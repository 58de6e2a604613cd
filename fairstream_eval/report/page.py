"""One HTML page that needs nothing else: a few plain sentences, each run over time, all scores."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

from fairstream_eval.report import contents
from fairstream_eval.report.audit import (
    Audit,
    Reported,
    findings,
    judged_segmentations,
    leading_metrics,
    outcomes_in,
    scored_metrics,
    scored_segmentations,
    telling_cell,
    worst_run,
)
from fairstream_eval.report.charts import draw, run_charts
from fairstream_eval.report.contents import describe_log, groups_table
from fairstream_eval.report.escaping import html_text
from fairstream_eval.report.explanation import notes, overview, reasons
from fairstream_eval.report.table import html_table
from fairstream_eval.report.wording import (
    capitalised,
    definitions,
    limit_text,
    metric_name,
    number,
    printable_block,
    tally,
)
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.segmentations import SEGMENTATIONS

_READING = (
    "A verdict rests on the {} score: the size of the gap between groups in each stretch of rows,"
    " averaged over the stream. To pass, its whole 95% interval must be within the limit, and no"
    " long stretch may be proven to lie far beyond it. In the full-stream score, opposite gaps"
    " cancel. Scores are fractions, and rows count from 0."
)
# Each chart is drawn for both, since its text would be too small to read if it were scaled down.
_WIDTHS = {"wide": 880, "narrow": 360}


def as_html(items: Sequence[Reported]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>fairstream: {_tally(items)}</title></head>"
        f'<body style="margin:0">\n{notebook_html(items, linked=True)}\n</body></html>\n'
    )


def notebook_html(items: Sequence[Reported], linked: bool = False) -> str:
    """The page's body. In a notebook it has no links, as reports would share their targets."""
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    parts = [
        f'<style>{style}</style><div class="fairstream tex2jax_ignore mathjax_ignore">',
        f"<h1>Fairness throughout the stream<br><span>{_tally(items)}</span></h1>",
        *(f'<p class="lead">{html_text(paragraph)}</p>' for paragraph in overview(items)),
        _verdicts(items, linked) if outcomes_in(items) else "",
    ]
    for index, item in enumerate(items):
        target = f' id="outcome-{index}"' * linked
        parts.append(f"<section{target}>{''.join(_section(item))}</section>")
    if tables := [table.html() for table in contents.score_tables(items)]:
        parts += ["<section><h2>All scores</h2>", *tables, "</section>"]
    if lines := definitions(contents.shown_metrics(items)):
        lines.append(_READING.format(" or ".join(judged_segmentations(items))))
        shown = map(SEGMENTATIONS.__getitem__, scored_segmentations(items))
        lines += [f"The column {each.name!r}: {each.description}" for each in shown]
        paragraphs = (f"<p>{html_text(line)}</p>" for line in lines)
        parts += ["<section><h2>What the scores mean</h2>", *paragraphs, "</section>"]
    return "\n".join([*parts, "</div>"])


def _tally(items: Sequence[Reported]) -> str:
    statuses = [item.status for item in items]
    return statuses[0] if len(items) == 1 else tally(statuses) or "nothing was run"


def _badge(item: Reported) -> str:
    marked = " <small>expected to fail</small>" * bool(item.expected_failure)
    return f'<span class="badge {item.status}">{item.status}</span>{marked}'


def _verdicts(items: Sequence[Reported], linked: bool) -> str:
    rows = []
    for index, item in enumerate(items):
        name = html_text(item.name)
        name = f'<a href="#outcome-{index}">{name}</a>' if linked else name
        accuracy = number(contents.balanced_accuracy(item)) if item.cards else ""
        scores = [_scores(item, metric) for metric in leading_metrics([item])]
        figures = ["<br>".join(column) for column in zip(*scores, strict=True)] or [""] * 4
        cells = (_badge(item), name, *figures, accuracy)
        rows.append(f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>")
    judged = f"{' or '.join(judged_segmentations(items)) or 'score'} [95%]"
    return html_table(("verdict", "run", "metric", judged, "full", "limit", "bal. acc."), rows)


def _scores(item: Reported, metric: Metric) -> list[str]:
    finding = findings(item).get(metric.name)
    value, interval = contents.score_entry(item, metric, item.judged)
    return [
        html_text(metric_name(metric.name)).replace(" ", "&nbsp;"),
        f"<b>{value}</b>&nbsp;<small>{interval}</small>",
        contents.score_entry(item, metric, "full")[0],
        limit_text(finding.limit) if finding else "",
    ]


def _section(item: Reported) -> Iterator[str]:
    yield f"<h2>{html_text(item.name)} {_badge(item)}</h2>"
    if isinstance(item, Audit):
        yield f'<p class="muted">{html_text(describe_log(item))}</p>'
    for line in reasons(item):
        kind = ' class="detail"' * line.startswith(" ")
        yield f"<p{kind}>{html_text(capitalised(line.strip()))}</p>"
    for note in notes(item):
        yield f'<p class="muted">note: {html_text(note)}</p>'
    for block in (item.error, item.status not in ("passed", "scored") and item.rerun):
        if block:
            yield f"<pre>{escape(printable_block(block))}</pre>"
    if isinstance(item, Audit):
        yield _run(item, 0)
        return
    for metric in leading_metrics([item])[:1]:
        named = worst_run(item, metric)  # the one that the text tells of
        for index, run in enumerate(item.runs):
            value = number(telling_cell(run.card, metric).value)
            label = html_text(f"seed {run.seed}: {metric_name(metric.name)} {value}")
            opened = " open" * (index == named)
            yield f"<details{opened}><summary>{label}</summary>{_run(item, index)}</details>"


def _run(item: Reported, index: int) -> str:
    parts = [groups_table(item.cards[index], scored_metrics([item])).html()]
    for metric in leading_metrics([item]):
        charts = run_charts(item, index, metric)
        parts += [f'<div class="{kind}">{draw(charts, w)}</div>' for kind, w in _WIDTHS.items()]
    return "".join(parts)
