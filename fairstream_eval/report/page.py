"""One HTML page that needs nothing else: the verdicts, each run over time, then all scores."""

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.report import contents, svg
from fairstream_eval.report.curves import run_charts
from fairstream_eval.report.explanation import notes, reasons
from fairstream_eval.report.selection import findings, leading_metrics, telling_cell, worst_run
from fairstream_eval.report.table import html_table, html_text
from fairstream_eval.report.wording import (
    is_log,
    limit_text,
    metric_name,
    number,
    printable_block,
    subject,
)

_READING = (
    "A verdict rests on the adaptive score: the gap between groups in each stretch of rows, without"
    " its sign, averaged over the stream. It passes if its whole 95% interval is within the limit."
    " In the full-stream score, opposite gaps cancel. All scores are fractions."
)


def as_html(outcomes: Sequence[Outcome]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>fairstream: {_tally(outcomes)}</title></head>"
        f'<body style="margin:0">\n{content(outcomes, linked=True)}\n</body></html>\n'
    )


def content(outcomes: Sequence[Outcome], linked: bool = False) -> str:
    """Links are for a page of its own: in a notebook, several reports would share their targets."""
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    tables = [table.html() for table in contents.score_tables(outcomes)]
    parts = [
        f'<style>{style}</style><div class="fairstream tex2jax_ignore mathjax_ignore">',
        f"<h1>Fairness throughout the stream<br><span>{_tally(outcomes)}</span></h1>",
        f'<p class="muted">{_READING}</p>',
        _verdicts(outcomes, linked),
    ]
    for index, outcome in enumerate(outcomes):
        target = f' id="outcome-{index}"' * linked
        parts.append(f"<section{target}>{''.join(_section(outcome))}</section>")
    if tables:
        parts += ["<section><h2>All scores</h2>", *tables, "</section>"]
    return "\n".join([*parts, "</div>"])


def _tally(outcomes: Sequence[Outcome]) -> str:
    if len(outcomes) == 1:
        return outcomes[0].status
    counts = Counter(outcome.status for outcome in outcomes)
    return ", ".join(f"{count} {status}" for status, count in counts.items()) or "nothing was run"


def _badge(outcome: Outcome) -> str:
    marked = " <small>expected to fail</small>" * bool(outcome.expected_failure)
    return f'<span class="badge {outcome.status}">{outcome.status}</span>{marked}'


def _verdicts(outcomes: Sequence[Outcome], linked: bool) -> str:
    rows = []
    for index, outcome in enumerate(outcomes):
        name = html_text(subject(outcome))
        name = f'<a href="#outcome-{index}">{name}</a>' if linked else name
        accuracy = number(contents.balanced_accuracy(outcome)) if outcome.runs else ""
        scores = [_scores(outcome, metric) for metric in leading_metrics([outcome])]
        metrics, *figures = ["<br>".join(c) for c in zip(*scores, strict=True)] or [""] * 4
        cells = (_badge(outcome), name, metrics, *figures, accuracy)
        rows.append(f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>")
    header = ("verdict", "run", "metric", "full", "adaptive [95%]", "limit", "bal. acc.")
    return html_table(header, rows)


def _scores(outcome: Outcome, metric: str) -> list[str]:
    finding = findings(outcome).get(metric)
    value, interval = contents.score_entry(outcome, metric, "adaptive")
    return [
        metric_name(metric).replace(" ", "&nbsp;"),
        contents.score_entry(outcome, metric, "full")[0],
        f"<b>{value}</b>&nbsp;<small>{interval}</small>",
        limit_text(finding.limit) if finding else "",
    ]


def _section(outcome: Outcome) -> Iterator[str]:
    yield f"<h2>{html_text(subject(outcome))} {_badge(outcome)}</h2>"
    if is_log(outcome):
        facts = f"{contents.describe_log(outcome)}; {contents.describe_accuracy(outcome)}"
        yield f"<p>{html_text(facts)}</p>"
    for line in reasons(outcome):
        kind = ' class="detail"' * line.startswith(" ")
        yield f"<p{kind}>{html_text(line.strip())}</p>"
    for note in notes(outcome):
        yield f'<p class="muted">note: {html_text(note)}</p>'
    if outcome.error:
        yield f"<pre>{escape(printable_block(outcome.error))}</pre>"
    if outcome.rerun and outcome.status not in ("passed", "scored"):
        yield f"<pre>{escape(printable_block(outcome.rerun))}</pre>"
    metrics = leading_metrics([outcome])
    for run in outcome.runs if metrics else ():
        pictures = "".join(_picture(outcome, run, metric) for metric in metrics)
        if is_log(outcome):
            yield pictures
        else:
            cell = telling_cell(run.card, metrics[0])
            label = f"seed {run.seed}: {metric_name(cell.metric)} {number(cell.value)}"
            opened = " open" * (
                run is worst_run(outcome, metrics[0])
            )  # the one that the text names
            yield f"<details{opened}><summary>{label}</summary>{pictures}</details>"


def _picture(outcome: Outcome, run: Run, metric: str) -> str:
    finding = findings(outcome).get(metric)
    return svg.draw(run_charts(run, metric, finding.limit if finding else None))
