"""Markdown for a pull request or a README, and LaTeX tables for a paper."""

from collections.abc import Sequence
from textwrap import indent

from fairstream_eval.harness.results import Outcome
from fairstream_eval.report import contents
from fairstream_eval.report.explanation import notes, reasons, status_word
from fairstream_eval.report.table import Table, markdown_text
from fairstream_eval.report.wording import is_log, metric_name, number, printable_block, subject


def as_md(outcomes: Sequence[Outcome]) -> str:
    blocks = ["# fairstream report"]
    for outcome in outcomes:
        if is_log(outcome):
            facts = f"{contents.describe_log(outcome)}; {contents.describe_accuracy(outcome)}."
            blocks.append(f"Log: {markdown_text(facts)}")
    blocks += [table.markdown() for table in _tables(outcomes)]
    blocks += filter(None, map(_findings, outcomes))
    return "\n\n".join(blocks) + "\n"


def as_tex(outcomes: Sequence[Outcome]) -> str:
    return latex_file(_tables(outcomes))


def latex_file(tables: Sequence[Table]) -> str:
    """Tables to \\input or paste."""
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *map(Table.latex, tables)]) + "\n"


def _tables(outcomes: Sequence[Outcome]) -> list[Table]:
    if tables := contents.score_tables(outcomes):
        return tables
    rows = [
        (subject(outcome), (number(contents.balanced_accuracy(outcome)), ""), outcome.status)
        for outcome in outcomes
    ]
    return [
        Table("No fairness metric was scored.", ["", metric_name("balanced_accuracy"), ""], rows)
    ]


def _findings(outcome: Outcome) -> str:
    """Why an outcome did not pass, and its notes. A log's verdict is always given."""
    quiet = outcome.status == "passed" and not is_log(outcome) and not outcome.expected_failure
    lines = [*([] if quiet else reasons(outcome)), *(f"note: {note}" for note in notes(outcome))]
    if not lines and not outcome.error:
        return ""
    points = [f"{'  ' * line.startswith(' ')}- {markdown_text(line.strip())}" for line in lines]
    blocks = [f"## {markdown_text(subject(outcome))}: {status_word(outcome.status)}"]
    blocks += ["\n".join(points)] if points else []
    # An indented block cannot be closed by anything inside it, as a fence could be.
    for lead, code in (("Crash report:", outcome.error), ("Rerun:", outcome.rerun)):
        if code and not quiet:
            blocks += [lead, indent(printable_block(code), "    ")]
    return "\n\n".join(blocks)
