"""A table of text, and its spelling for a terminal, Markdown, LaTeX and HTML."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from fairstream_eval.report.wording import printable

# Words, which are escaped and set left; or a figure and its spread, which are ours and set right.
Entry = str | tuple[str, str]

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after a line break, these two would be read as its options
    "*": "{*}",
}


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry] | str]  # a string is a heading for the rows below it

    @property
    def numeric(self) -> list[bool]:
        rows = [row for row in self.rows if not isinstance(row, str)]
        return [any(isinstance(row[i], tuple) for row in rows) for i in range(len(self.header))]

    def lines(self) -> list[str]:
        """The header and then one aligned line for each row."""
        grid = [
            [printable(_joined(entry)) for entry in row]
            for row in (self.header, *self.rows)
            if not isinstance(row, str)
        ]
        pads = [str.rjust if numeric else str.ljust for numeric in self.numeric]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        aligned = (
            "  ".join(pad(*cell) for pad, *cell in zip(pads, row, widths, strict=True)).rstrip()
            for row in grid
        )
        return [
            printable(row) if isinstance(row, str) else next(aligned)
            for row in (self.header, *self.rows)
        ]

    def markdown(self) -> str:
        def cells(row: Sequence[Entry] | str) -> list[str]:
            if isinstance(row, str):
                return [f"**{markdown_text(row.strip())}**", *[""] * (len(self.header) - 1)]
            return [markdown_text(e) if isinstance(e, str) else _joined(e) for e in row]

        rule = ["--:" if numeric else ":--" for numeric in self.numeric]
        grid = [cells(self.header), rule, *map(cells, self.rows)]
        body = "\n".join(f"| {' | '.join(row)} |" for row in grid)
        return f"{markdown_text(self.caption)}\n\n{body}"

    def latex(self) -> str:
        columns = "".join("r" if numeric else "l" for numeric in self.numeric)
        return "\n".join(
            [
                r"\begin{table}[htbp]",
                rf"\caption{{{latex_text(self.caption)}}}",
                r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
                rf"\begin{{tabular}}{{{columns}}}",
                r"\toprule",
                " & ".join(map(latex_text, self.header)) + r" \\",
                *self._latex_rows(),
                r"\bottomrule",
                r"\end{tabular}",
                r"\end{table}",
            ]
        )

    def html(self) -> str:
        def cell(entry: Entry) -> str:
            if isinstance(entry, str):
                return f"<td>{html_text(entry)}</td>"
            spread = entry[1] and f" <small>{entry[1]}</small>"
            return f'<td class="n">{entry[0]}{spread}</td>'

        head = "".join(
            f"""<th{' class="n"' * numeric}>{html_text(name)}</th>"""
            for name, numeric in zip(self.header, self.numeric, strict=True)
        )
        body = "\n".join(
            f'<tr><th colspan="{len(self.header)}">{html_text(row)}</th></tr>'
            if isinstance(row, str)
            else f"<tr>{''.join(map(cell, row))}</tr>"
            for row in self.rows
        )
        return (
            f'<div class="scroll"><table><caption>{html_text(self.caption)}</caption>'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
        )

    def _latex_rows(self) -> Iterator[str]:
        for index, row in enumerate(self.rows):
            if isinstance(row, str) or index == 0:
                yield r"\midrule"
            if isinstance(row, str):
                yield rf"\multicolumn{{{len(self.header)}}}{{l}}{{\emph{{{latex_text(row)}}}}} \\"
                continue
            figures = [latex_text(e) if isinstance(e, str) else _latex_figure(e[0]) for e in row]
            spreads = ["" if isinstance(e, str) else _latex_figure(e[1]) for e in row]
            yield " & ".join(figures) + r" \\"
            if any(spreads):  # on a line of their own, or the table outgrows the page
                yield " & ".join(text and rf"{{\scriptsize {text}}}" for text in spreads) + r" \\"


def html_text(text: str) -> str:
    return escape(printable(text))


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_|~$]|\](?=[(\[:])", r"\\\g<0>", escape(printable(text), quote=False))


def latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(char, char) for char in printable(text))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # a pair of these would become one sign


def _latex_figure(text: str) -> str:
    for plain, symbol in (("%", r"\%"), ("± ", r"$\pm$"), ("inf", r"$\infty$"), ("-", "$-$")):
        text = text.replace(plain, symbol)
    return text


def _joined(entry: Entry) -> str:
    return entry if isinstance(entry, str) else " ".join(entry).strip()
