"""A table of text, and its spelling for a terminal, Markdown, LaTeX and HTML."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fairstream_eval.report.escaping import html_text, latex_text, markdown_text
from fairstream_eval.report.wording import one_line

# Words, which are escaped; or a figure and its spread, which are ours and not escaped.
Entry = str | tuple[str, str]
Row = Sequence[Entry] | str  # a string is a heading for the rows below it

WIDTH = 100  # of a terminal
_ROWS_PER_PAGE = 24
_WIDE = 8  # columns
_SYMBOLS = {"%": r"\%", "± ": r"$\pm$", "inf": r"$\infty$", "-": "$-$", "†": r"$^\dagger$"}


class Bold(tuple[str, str]):
    """A figure that stands out, and its spread."""


@dataclass(frozen=True, repr=False)
class TextTable:
    """A table for people to read. It prints as plain text, and shows as HTML in a notebook."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Row]
    # LaTeX sets these below the table, since a paper may take the table alone.
    definitions: Sequence[str] = ()

    @property
    def numeric(self) -> list[bool]:
        rows = [row for row in self.rows if not isinstance(row, str)]
        return [any(isinstance(row[i], tuple) for row in rows) for i in range(len(self.header))]

    def lines(self) -> list[str]:
        """The header and then one aligned line for each row."""
        rows = [row for row in self.rows if not isinstance(row, str)]
        columns = [_aligned(name, [row[i] for row in rows]) for i, name in enumerate(self.header)]
        space = "  " if sum(len(column[0]) + 2 for column in columns) - 2 <= WIDTH else " "
        aligned = (space.join(cells).rstrip() for cells in zip(*columns, strict=True))
        return [
            f"{one_line(row)}:" if isinstance(row, str) else next(aligned)
            for row in (self.header, *self.rows)
        ]

    def __repr__(self) -> str:
        return "\n".join([one_line(self.caption), *self.lines()])

    def _repr_html_(self) -> str:
        return self.html()

    def markdown(self) -> str:
        """The caption and a pipe table."""

        def cell(entry: Entry) -> str:
            if isinstance(entry, str):
                return markdown_text(entry)
            return f"{_figure(entry, '**{}**')} {entry[1]}".strip()

        def cells(row: Row) -> list[str]:
            if isinstance(row, str):
                return [f"**{markdown_text(row.strip())}**", *[""] * (len(self.header) - 1)]
            return list(map(cell, row))

        rule = ["--:" if numeric else ":--" for numeric in self.numeric]
        grid = [cells(self.header), rule, *map(cells, self.rows)]
        body = "\n".join(f"| {' | '.join(row)} |" for row in grid)
        return f"{markdown_text(self.caption)}\n\n{body}"

    def latex(self) -> str:
        """One float for the booktabs package, or several if one would run off the page."""
        floats, heading = [], list[str]()
        for start in range(0, max(len(self.rows), 1), _ROWS_PER_PAGE):
            rows = list(self.rows[start : start + _ROWS_PER_PAGE])
            rows = rows if not rows or isinstance(rows[0], str) else [*heading, *rows]
            heading = [row for row in rows if isinstance(row, str)][-1:]
            rows = rows[:-1] if rows and isinstance(rows[-1], str) else rows
            floats.append(self._latex_float(self.caption + " Continued." * (start > 0), rows))
        return "\n\n".join(floats)

    def html(self) -> str:
        """A table element with its caption."""

        def cell(entry: Entry) -> str:
            if isinstance(entry, str):
                return f"<td>{html_text(entry.strip())}</td>"
            spread = entry[1] and f"&nbsp;<small>{entry[1]}</small>"
            return f"<td>{_figure(entry, '<b>{}</b>')}{spread}</td>"

        def line(row: Row) -> str:
            if isinstance(row, str):
                return f'<tr><th colspan="{len(self.header)}">{html_text(row)}</th></tr>'
            minor = ' class="minor"' * str(row[0]).startswith(" ")
            return f"<tr{minor}>{''.join(map(cell, row))}</tr>"

        return html_table(self.header, map(line, self.rows), self.caption)

    def _latex_float(self, caption: str, rows: Sequence[Row]) -> str:
        columns = "".join("r" if numeric else "l" for numeric in self.numeric)
        size = r"\footnotesize" if len(columns) <= _WIDE else r"\scriptsize"
        return "\n".join(
            [
                r"\begin{table}[htbp]",
                rf"\caption{{{latex_text(caption)}}}",
                rf"\smallskip\centering{size}\setlength{{\tabcolsep}}{{3pt}}",
                rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
                r"\toprule",
                " & ".join(map(latex_text, self.header)) + r" \\",
                *_latex_rows(rows, len(self.header)),
                r"\bottomrule",
                r"\end{tabular}",
                *(rf"\par\smallskip {latex_text(line)}" for line in self.definitions),
                r"\end{table}",
            ]
        )


def html_table(header: Sequence[str], rows: Iterable[str], caption: str = "") -> str:
    """Around rows that are HTML already."""
    head = "".join(f"<th>{html_text(name)}</th>" for name in header)
    caption = caption and f"<caption>{html_text(caption)}</caption>"
    return (
        f'<div class="scroll"><table>{caption}<thead><tr>{head}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table></div>"
    )


def _figure(entry: tuple[str, str], bold: str) -> str:
    return bold.format(entry[0]) if isinstance(entry, Bold) else entry[0]


def _latex_figure(text: str) -> str:
    for plain, symbol in _SYMBOLS.items():
        text = text.replace(plain, symbol)
    return text


def _latex_rows(rows: Sequence[Row], width: int) -> Iterator[str]:
    bold = r"\textbf{{{}}}"
    for index, row in enumerate(rows):
        if isinstance(row, str) or index == 0:
            yield r"\midrule"
        if isinstance(row, str):
            yield rf"\multicolumn{{{width}}}{{@{{}}l}}{{\emph{{{latex_text(row)}}}}} \\"
            continue
        figures = [
            latex_text(e) if isinstance(e, str) else _latex_figure(_figure(e, bold)) for e in row
        ]
        spreads = ["" if isinstance(e, str) else _latex_figure(e[1]) for e in row]
        yield r"\quad" * figures[0].startswith(" ") + " & ".join(figures) + r" \\"
        if any(spreads):  # on a line of their own, or the table outgrows the page
            yield " & ".join(text and rf"{{\scriptsize {text}}}" for text in spreads) + r" \\"


def _aligned(name: str, entries: Sequence[Entry]) -> list[str]:
    """One column, with its figures above each other whatever follows them."""
    figures = [entry for entry in entries if isinstance(entry, tuple)]
    digits = max((len(figure) for figure, _ in figures), default=0)
    spreads = any(spread for _, spread in figures)
    cells = [
        one_line(entry) if isinstance(entry, str) else f"{entry[0]:>{digits}} {entry[1]}".rstrip()
        for entry in (name, *entries)
    ]
    width = max(map(len, cells))
    return [cell.rjust(width) if figures and not spreads else cell.ljust(width) for cell in cells]
