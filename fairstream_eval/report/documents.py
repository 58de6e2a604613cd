"""Markdown for a pull request or a README, and LaTeX tables for a paper."""

from collections.abc import Sequence
from dataclasses import replace
from textwrap import indent

from fairstream_eval.report import contents
from fairstream_eval.report.audit import Audit, Reported
from fairstream_eval.report.escaping import markdown_text
from fairstream_eval.report.explanation import notes, reasons
from fairstream_eval.report.groups import describe_log, groups_table
from fairstream_eval.report.overview import overview
from fairstream_eval.report.selection import audits_in, scored_metrics
from fairstream_eval.report.table import TextTable
from fairstream_eval.report.wording import definitions, number, printable_block, status_word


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
