"""Markdown for a pull request or a README, and LaTeX tables for a paper."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from textwrap import indent
from typing import Any

from fairstream_eval.comparison.paired import differences, shared_criteria
from fairstream_eval.comparison.versions import library_versions
from fairstream_eval.report import contents
from fairstream_eval.report.audit import (
    Audit,
    Reported,
    audits_in,
    findings,
    leading_metrics,
    outcomes_in,
    scored_metrics,
)
from fairstream_eval.report.contents import describe_log, groups_table
from fairstream_eval.report.escaping import markdown_text
from fairstream_eval.report.explanation import notes, overview, reasons
from fairstream_eval.report.table import TextTable
from fairstream_eval.report.wording import definitions, moment, number, printable_block, status_word
from fairstream_eval.scores.scorecard import COLUMNS, Cell, Scorecard, Summary
from fairstream_eval.scores.verdict import Finding
from fairstream_eval.tables.writing import delimited
from fairstream_eval.traces.trace import Trace


def as_md(items: Sequence[Reported]) -> str:
    blocks = ["# fairstream report", *map(markdown_text, overview(items))]
    blocks += [table.markdown() for table in _tables(items)]
    blocks += filter(None, map(_findings, items))
    if lines := definitions(contents.shown_metrics(items)):
        blocks += ["## Definitions", "\n".join(f"- {markdown_text(line)}" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def as_tex(items: Sequence[Reported]) -> str:
    return latex_file(_tables(items))


def latex_file(tables: Sequence[TextTable]) -> str:
    """Tables to \\input or paste."""
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *map(TextTable.latex, tables)]) + "\n"


def _tables(items: Sequence[Reported]) -> list[TextTable]:
    tables = []
    for audit in audits_in(items):
        table = groups_table(audit, scored_metrics([audit]))
        tables.append(replace(table, caption=f"Log: {describe_log(audit)}. {table.caption}"))
    rows = [(i.name, (number(contents.balanced_accuracy(i)), ""), i.status) for i in items]
    bare = TextTable("No fairness metric was scored.", ["", "balanced accuracy", ""], rows)
    return [*tables, *contents.score_tables(items)] or [bare]


def _findings(item: Reported) -> str:
    """Why an outcome did not pass, and its notes. A log's verdict is always given."""
    quiet = item.status == "passed" and not isinstance(item, Audit) and not item.expected_failure
    lines = [*([] if quiet else reasons(item)), *(f"note: {note}" for note in notes(item))]
    if not lines and not item.error:
        return ""
    points = [f"{'  ' * line.startswith(' ')}- {markdown_text(line.strip())}" for line in lines]
    blocks = [f"## {markdown_text(item.name)}: {status_word(item.status)}"]
    blocks += ["\n".join(points)] if points else []
    # An indented block cannot be closed by anything inside it, as a fence could be.
    for lead, code in (("Crash report:", item.error), ("Rerun:", item.rerun)):
        if code and not quiet:
            blocks += [lead, indent(printable_block(code), "    ")]
    return "\n\n".join(blocks)


FORMAT = "fairstream report"
VERSION = 1
# A log can have a million segments. A score lists none of them if it has more than this.
_MOST_SEGMENTS = 100
_MOST_RATES = 1_000  # segments times groups


def as_csv(items: Sequence[Reported]) -> str:
    rows: list[list[object]] = [["learner", "scenario", "seed", *COLUMNS]]
    for item in items:
        for seed, card in zip(_seeds(item), item.cards, strict=True):
            rows += [[*_names(item).values(), seed, *row.values()] for row in card.records()]
    single_log = len(items) == 1 and isinstance(items[0], Audit)
    return delimited([row[-len(COLUMNS) :] for row in rows] if single_log else rows)


def as_json(items: Sequence[Reported]) -> str:
    outcomes = outcomes_in(items)
    report = {
        "format": FORMAT,
        "version": VERSION,
        "versions": library_versions(),
        "definitions": {each.name: each.description for each in contents.shown_metrics(items)},
        "outcomes": [_outcome(item) for item in items],
        "comparison": [vars(each) for each in differences(outcomes, shared_criteria(outcomes))],
    }
    return json.dumps(_strict(report), indent=1, allow_nan=False, default=int) + "\n"


def _names(item: Reported) -> dict[str, str]:
    names = ("log", item.name) if isinstance(item, Audit) else (item.learner, item.scenario)
    return dict(zip(("learner", "scenario"), names, strict=True))


def _seeds(item: Reported) -> list[int | None]:
    return [None] if isinstance(item, Audit) else [run.seed for run in item.runs]


def _outcome(item: Reported) -> dict[str, Any]:
    record: dict[str, Any] = _names(item)
    if not isinstance(item, Audit):
        record |= {name: getattr(item, name) for name in ("source", "arguments", "fingerprint")}
        record["settings"] = item.settings and item.settings.record()
    keys = [key for card in item.cards[:1] for key in card.cells]
    return record | {
        "status": item.status,
        "judged": item.judged or None,
        "findings": [_finding(finding, item) for finding in findings(item).values()],
        "notes": notes(item),
        "error": item.error,
        "expected_failure": item.expected_failure,
        "rerun": item.rerun,
        "scores": [
            {"metric": key[0], "segmentation": key[1], **vars(item.summary(*key))}
            for key in keys
            if all(key in card for card in item.cards)
        ],
        "runs": [
            _run(seed, card, item) for seed, card in zip(_seeds(item), item.cards, strict=True)
        ],
    }


def _finding(finding: Finding, item: Reported) -> dict[str, Any]:
    score, stretch = finding.score, None
    if finding.stretch:
        trace = item.cards[finding.run].trace
        stretch = {"seed": _seeds(item)[finding.run], **_cell(finding.stretch, trace)}
    return {
        "metric": finding.metric,
        "segmentation": finding.segmentation,
        "limit": float(finding.limit),
        "status": finding.status,
        **(vars(score) if isinstance(score, Summary) else {"value": score}),
        "advice": finding.advice or None,
        "stretch": stretch,
    }


def _run(seed: int | None, card: Scorecard, item: Reported) -> dict[str, Any]:
    trace = card.trace
    # A window's edges tell nothing, and the probes' are the same for every metric.
    leading = {metric.name for metric in leading_metrics([item])}
    return {
        "seed": seed,
        "rows": card.n_rows,
        "warmup": trace.warmup,
        "unpredicted": card.unpredicted,
        "groups": card.groups,
        "group_sizes": {name: vars(size) for name, size in card.group_sizes.items()},
        "protected": trace.protected,
        "harmful": trace.harmful,
        "true_changepoints": trace.changepoints,
        "accuracy": card.accuracy,
        "balanced_accuracy": card.balanced_accuracy,
        "notes": card.notes,
        "scores": [
            _cell(cell, trace, ("window",) if cell.metric in leading else ("window", "probed"))
            for cell in card
        ],
    }


def _cell(cell: Cell, trace: Trace, unlisted: Sequence[str] = ()) -> dict[str, Any]:
    record = {name: getattr(cell, name) for name in (*COLUMNS, "noise_floor", "resolution")}
    count = record["n_segments"] = len(cell.parts.starts)
    too_many = count > _MOST_SEGMENTS or count * len(cell.parts.groups) > _MOST_RATES
    if too_many or cell.segmentation in unlisted:
        return record | {"segments": None}
    segments = [dict(vars(segment)) for segment in cell.segments]
    for segment in segments if trace.times is not None else ():
        segment["times"] = [moment(trace, segment["start"]), moment(trace, segment["stop"] - 1)]
    return record | {"segments": segments}


def _strict(value: Any) -> Any:
    """JSON has neither NaN nor infinity: they become null and the string "Infinity"."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value
