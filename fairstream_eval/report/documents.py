"""Reports as files: HTML, Markdown and LaTeX for people, and CSV and JSON for programs."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from html import escape
from importlib.resources import files
from itertools import product
from textwrap import indent
from typing import Any

from fairstream_eval.comparison.baseline import library_versions
from fairstream_eval.comparison.significance import differences, shared_criteria
from fairstream_eval.report import contents, explanation, selection
from fairstream_eval.report.audit import Audit, Reported
from fairstream_eval.report.charts import draw, run_charts, subgroup_chart
from fairstream_eval.report.wording import (
    capitalised,
    definitions,
    metric_name,
    moment,
    number,
    printable_block,
    status_word,
)
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.scorecard import COLUMNS, Cell, Summary
from fairstream_eval.scores.scoring import SEGMENTATIONS
from fairstream_eval.scores.segments import Segment
from fairstream_eval.scores.verdict import Finding
from fairstream_eval.tables.frames import delimited
from fairstream_eval.text_table import TextTable, html_table, html_text, markdown_text, one_line
from fairstream_eval.traces.trace import Trace

_Record = dict[str, Any]

FORMAT = "fairstream report"
VERSION = 1
_SUBGROUP = ("metric", "where", "start", "stop", "rate", "rates", "sizes", "gap", "low")
# A log can have a million segments. A score lists none of them if it has more than this.
_MOST_SEGMENTS = 100
_MOST_RATES = 1_000  # This is its segments times its groups.
_READING = (
    "A verdict rests on the {} score, which is defined below. To pass, its whole 95% interval (the"
    " range in brackets, which allows for chance) must be within the limit. A gap counts as proven"
    " only if chance cannot explain it, however many periods or subgroups were examined. In the"
    " full-stream score, opposite gaps cancel. Scores are fractions, and rows count from 0."
)
# Each chart is drawn for both, since its text would be too small to read if it were scaled down.
_WIDTHS = {"wide": 880, "narrow": 360}


def as_html(items: Sequence[Reported]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>fairstream: {contents.tally(items)}</title></head>"
        f'<body style="margin:0">\n{notebook_html(items, linked=True)}\n</body></html>\n'
    )


def notebook_html(items: Sequence[Reported], linked: bool = False) -> str:
    """The page's body. In a notebook it has no links, as reports would share their targets."""
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    parts = [
        f'<style>{style}</style><div class="fairstream tex2jax_ignore mathjax_ignore">',
        f"<h1>Fairness throughout the stream<br><span>{contents.tally(items)}</span></h1>",
        *(f'<p class="lead">{html_text(text)}</p>' for text in explanation.overview(items)),
        html_table(("verdict", "run", "reason"), _index(items, linked)) * (len(items) > 1),
    ]
    for index, item in enumerate(items):
        target = f' id="outcome-{index}"' * linked
        parts.append(f"<section{target}>{''.join(_section(item))}</section>")
    if tables := [table.html() for table in contents.score_tables(items)]:
        parts += ["<section><h2>All scores</h2>", *tables, "</section>"]
    for heading, lines in _appendices(items):
        paragraphs = "".join(f"<p>{html_text(line)}</p>" for line in lines)
        parts.append(f"<section><h2>{heading}</h2>{paragraphs}</section>")
    return "\n".join([*parts, "</div>"])


def _appendices(items: Sequence[Reported]) -> Iterator[tuple[str, list[str]]]:
    """The headings and sentences with which the page and the Markdown end."""
    if lines := definitions(contents.defined(items, selection.scored_metrics(items))):
        lines.append(_READING.format(" or ".join(selection.judged_segmentations(items))))
        shown = map(SEGMENTATIONS.__getitem__, selection.scored_segmentations(items))
        lines += [f"The column {each.name!r}: {each.description}" for each in shown]
        yield "What the scores mean", lines
    for audit in selection.audits_in(items):
        yield "How this report was made", contents.origin_lines(audit)


def _badge(item: Reported) -> str:
    """The status, and beside it what was judged, since the rates below it may show other things."""
    badge = f'<span class="badge {item.status}">{item.status}</span>'
    remarks = ["expected to fail"] * bool(item.expected_failure)
    if not isinstance(item, Audit):
        remarks.append(contents.learner_name([item]).removeprefix(item.learner))
    elif item.verdict is not None:
        remarks.append(f"on {explanation.checked(item)}" + ", on average" * item.verdict.passed)
    return f"{badge} <small>{html_text(' '.join(remarks))}</small>"


def _index(items: Sequence[Reported], linked: bool) -> Iterator[str]:
    """A table row for each outcome, with its verdict and its gravest finding."""
    for index, item in enumerate(items):
        name = html_text(item.name)
        name = f'<a href="#outcome-{index}">{name}</a>' if linked else name
        reason = html_text(next(explanation.reasons(item), ""))
        yield f"<tr><td>{_badge(item)}</td><td>{name}</td><td>{reason}</td></tr>"


def _section(item: Reported) -> Iterator[str]:
    yield f"<h2>{html_text(item.name)} {_badge(item)}</h2>"
    if isinstance(item, Audit):
        yield f'<p class="muted">{html_text(contents.describe_log(item))}</p>'
    for line in explanation.account(item):
        kind = "code" if line.startswith("    ") else "detail" * line.startswith(" ")
        text = line if kind == "code" else capitalised(line.strip())
        yield f'<p class="{kind}">{html_text(text)}</p>'
    yield from (f"<pre>{escape(code)}</pre>" for code in _code(item).values())
    scored, leading = selection.scored_metrics([item]), selection.leading_metrics([item])
    if isinstance(item, Audit):
        groups, *others = (table.html() for table in contents.log_tables(item, scored))
        yield from [groups, _drawn(item, 0), *others]
        return
    for index, each in enumerate(item.runs if leading else ()):
        value = number(selection.telling_cell(each.card, leading[0]).value)
        label = html_text(f"seed {each.seed}: {metric_name(leading[0].name)} {value}")
        opened = " open" * (index == selection.worst_run(item, leading[0]))  # The text tells of it.
        body = contents.groups_table(each.card, scored).html() + _drawn(item, index)
        yield f"<details{opened}><summary>{label}</summary>{body}</details>"


def _drawn(item: Reported, run: int) -> str:
    charts = [c for m in selection.leading_metrics([item]) for c in run_charts(item, run, m)]
    charts += [subgroup_chart(item, run, found) for found in item.cards[run].subgroups]
    return "".join(f'<div class="{kind}">{draw(charts, w)}</div>' for kind, w in _WIDTHS.items())


def as_md(items: Sequence[Reported]) -> str:
    blocks = ["# fairstream report", *map(markdown_text, explanation.overview(items))]
    # A log's findings come first. Of many learners' runs, the tables give the better overview.
    blocks += map(_findings, selection.audits_in(items))
    blocks += [table.markdown() for table in _tables(items)]
    blocks += map(_findings, selection.outcomes_in(items))
    blocks += [f"## {heading}\n\n{_bullets(lines)}" for heading, lines in _appendices(items)]
    return "\n\n".join(blocks) + "\n"


def as_tex(items: Sequence[Reported]) -> str:
    return latex_file(_tables(items))


def latex_file(tables: Sequence[TextTable]) -> str:
    """Tables to \\input or paste."""
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *map(TextTable.latex, tables)]) + "\n"


def _tables(items: Sequence[Reported]) -> list[TextTable]:
    tables = []
    for audit in selection.audits_in(items):
        groups, *others = contents.log_tables(audit, selection.scored_metrics([audit]))
        caption = f"Log: {contents.describe_log(audit)}. {groups.caption}"
        facts = [explanation.positive_decision(audit.trace), *contents.origin_lines(audit)]
        tables += [replace(groups, caption=caption, definitions=facts), *others]
    rows = [(i.name, (number(contents.balanced_accuracy(i)), ""), i.status) for i in items]
    bare = TextTable("No fairness metric was scored.", ["", "balanced accuracy", ""], rows)
    return [*tables, *contents.score_tables(items)] or [bare]


def _findings(item: Reported) -> str:
    heading = f"## {markdown_text(item.name)}: {status_word(item.status)}"
    # An indented block cannot be closed by anything inside it, as a fence could be.
    blocks = [f"{lead}:\n\n{indent(code, '    ')}" for lead, code in _code(item).items()]
    return "\n\n".join(filter(None, [heading, _bullets(explanation.account(item)), *blocks]))


def _code(item: Reported) -> dict[str, str]:
    """The crash report, and the command that repeats a failure."""
    rerun = item.rerun if item.status not in ("passed", "scored") else None
    blocks = {"Crash report": item.error, "Rerun": rerun}
    return {lead: printable_block(text) for lead, text in blocks.items() if text}


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(
        f"\n  {one_line(line)}"
        if line.startswith("    ")
        else f"{'  ' * line.startswith(' ')}- {markdown_text(line.strip())}"
        for line in lines
    )


def as_csv(items: Sequence[Reported]) -> str:
    rows: list[list[object]] = [["learner", "scenario", "seed", *COLUMNS]]
    for item in items:
        for seed, card in zip(_seeds(item), item.cards, strict=True):
            rows += [[*_names(item).values(), seed, *row.values()] for row in card.records()]
    single_log = len(items) == 1 and isinstance(items[0], Audit)
    return delimited([row[-len(COLUMNS) :] for row in rows] if single_log else rows)


def as_json(items: Sequence[Reported]) -> str:
    outcomes = selection.outcomes_in(items)
    shown = contents.defined(items, selection.scored_metrics(items))
    report = {
        "format": FORMAT,
        "version": VERSION,
        "versions": library_versions(),
        "definitions": {each.name: each.description for each in shown},
        "outcomes": [_outcome(item) for item in items],
        "comparison": [vars(each) for each in differences(outcomes, shared_criteria(outcomes))],
    }
    return json.dumps(_strict(report), indent=1, allow_nan=False, default=int) + "\n"


def _names(item: Reported) -> dict[str, str]:
    names = ("log", item.name) if isinstance(item, Audit) else (item.learner, item.scenario)
    return dict(zip(("learner", "scenario"), names, strict=True))


def _seeds(item: Reported) -> list[int | None]:
    return [None] if isinstance(item, Audit) else [run.seed for run in item.runs]


def _outcome(item: Reported) -> _Record:
    record: _Record = _names(item)
    if isinstance(item, Audit):
        record |= _log(item)
    else:
        record |= _pick(item, "source", "arguments", "fingerprint")
        record |= _pick(item, "recorded", "best_accuracy", "regret")
        record["settings"] = item.settings and item.settings.record()
    keys = [key for card in item.cards[:1] for key in card.cells]
    return record | {
        **_pick(item, "status", "error", "expected_failure", "rerun"),
        "judged": item.judged or None,
        "findings": [_finding(finding, item) for finding in selection.findings(item).values()],
        "notes": explanation.notes(item),
        "scores": [
            {"metric": key[0], "segmentation": key[1], **vars(item.summary(*key))}
            for key in keys
            if all(key in card for card in item.cards)
        ],
        "runs": [_run(item, index) for index in range(len(item.cards))],
    }


def _log(audit: Audit) -> _Record:
    trace, metrics = audit.trace, selection.leading_metrics([audit])
    return {
        "origin": {"positive": trace.provenance.get("positive"), **contents.origin(audit)},
        "within": trace.strata and trace.strata.name,
        "reference": trace.reference,
        "breakdowns": [
            {"by": kind, "metric": m.name, "segments": _segments(parts, m, trace)}
            for m, kind in product(metrics, selection.kinds(audit))
            if (parts := selection.breakdown(audit, m, kind))
        ],
    }


def _finding(finding: Finding, item: Reported) -> _Record:
    score, stretch = finding.score, None
    if finding.stretch:
        trace = item.cards[finding.run].trace
        stretch = {"seed": _seeds(item)[finding.run], **_cell(finding.stretch, trace)}
    return {
        **_pick(finding, "metric", "segmentation", "status", "beyond"),
        "limit": float(finding.limit),
        **(vars(score) if isinstance(score, Summary) else {"value": score}),
        "advice": finding.advice or None,
        "stretch": stretch,
    }


def _run(item: Reported, index: int) -> _Record:
    card, trace = item.cards[index], item.cards[index].trace
    # A window's edges tell nothing, and the probes' are the same for every metric.
    leading = {metric.name for metric in selection.leading_metrics([item])}
    return {
        "seed": _seeds(item)[index],
        "rows": card.n_rows,
        "true_changepoints": trace.changepoints,
        **_pick(trace, "warmup", "protected", "harmful"),
        **_pick(card, "unpredicted", "groups", "accuracy", "balanced_accuracy", "notes"),
        "group_sizes": {name: vars(size) for name, size in card.group_sizes.items()},
        "subgroups": [_pick(found, *_SUBGROUP) for found in card.subgroups],
        "gaps_within": card.gaps_within,
        "scores": [
            _cell(cell, trace, ("window",) if cell.metric in leading else ("window", "probed"))
            for cell in card
        ],
    }


def _cell(cell: Cell, trace: Trace, unlisted: Sequence[str] = ()) -> _Record:
    record = _pick(cell, *COLUMNS, "noise_floor", "resolution")
    record["against"] = {g: _pick(own, "value", "low", "high") for g, own in cell.against.items()}
    count = record["n_segments"] = len(cell.parts.starts)
    too_many = count > _MOST_SEGMENTS or count * len(cell.parts.groups) > _MOST_RATES
    listed = not too_many and cell.segmentation not in unlisted
    record["segments"] = _segments(cell.segments, cell.definition, trace) if listed else None
    return record


def _segments(parts: Sequence[Segment], metric: Metric | None, trace: Trace) -> list[_Record]:
    records = [dict(vars(part)) for part in parts]
    for record, part in zip(records, parts, strict=True):
        if trace.times is not None:
            record["times"] = [moment(trace, part.start), moment(trace, part.stop - 1)]
        # Such a rate also counts rows without a label, which are neither right nor wrong.
        if trace.labelled is not None and metric and not metric.needs_labels:
            record["counts"] = {
                group: {"negative": n["tn"] + n["fn"], "positive": n["fp"] + n["tp"]}
                for group, n in part.counts.items()
            }
    return records


def _pick(source: object, *names: str) -> _Record:
    return {name: getattr(source, name) for name in names}


def _strict(value: Any) -> Any:
    """JSON has neither NaN nor infinity: they become null and the string "Infinity"."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value
