"""Tables, and users' text made harmless, for terminals, Markdown, HTML and LaTeX."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import groupby, product
from numbers import Integral, Real
from typing import Self

from fairstream_eval.errors import InputError

# Words, which are escaped; or a figure and its spread, which are ours and are not escaped.
Entry = str | tuple[str, str]
Row = Sequence[Entry] | str  # A string is a heading for the rows below it.

WIDTH = 100  # of a terminal
_ROWS_PER_PAGE = 24
_LINES_PER_FLOAT = 56  # of source, each of which is about one line of print
_PAGE_POINTS = 345  # the width of the text in LaTeX's article class
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"}
_NAMED = ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar", "asciigrave")
_LATEX |= {char: rf"\text{name}{{}}" for char, name in zip("\\~^<>|`", _NAMED, strict=True)}
_LATEX |= {"[": "{[}", "*": "{*}"}  # After a line break, these would be read as its options.
# pdfLaTeX stops at these signs, which stand in the names of bands and of learners' settings.
_SIGNS = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "†": "dagger"} | {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_LATEX |= {sign: f"$\\{command}$" for sign, command in _SIGNS.items()}
_IN_FIGURES = {"%": r"\%", "± ": r"$\pm$", "inf": r"$\infty$", "-": "$-$", "†": r"$^\dagger$"}


def one_line(text: str) -> str:
    """The text on one line, with control characters spelt out so that no terminal acts on them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def html_text(text: str) -> str:
    """HTML that shows the text and does nothing else."""
    return escape(one_line(text))


def markdown_text(text: str) -> str:
    """Markdown that shows the text and does nothing else."""
    return re.sub(r"[\\`*_|~$]|\](?=[(\[:])", r"\\\g<0>", escape(one_line(text), quote=False))


def latex_text(text: str) -> str:
    """LaTeX that shows the text and does nothing else."""
    escaped = "".join(_LATEX.get(char, char) for char in one_line(text))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # A pair of these would become one sign.


class Bold(tuple[str, str]):
    """A figure that stands out, and its spread."""


@dataclass(frozen=True, repr=False)
class TextTable:
    """A table for people to read. It prints as plain text, and shows as HTML in a notebook.

    Attributes:
        caption: Sentences that say what the table shows.
        header: The columns' names.
        rows: Each is a heading, or an entry for each column: words, or a figure and its spread.
        definitions: Lines that LaTeX sets below the table, since a paper may take it alone.
        across: What the columns stand for, which heads the first column once it is transposed.

    Examples:
        >>> import fairstream_eval as fs
        >>> fs.TextTable.of(["group", "rows", "rate"], [["A", 1200, 0.25], ["B", 80, 0.5]])
        group   rows   rate
        A      1,200  0.250
        B         80  0.500
    """

    caption: str
    header: Sequence[str]
    rows: Sequence[Row]
    definitions: Sequence[str] = ()
    across: str = ""

    @classmethod
    def of(cls, header: Iterable[str], rows: Iterable[Iterable[object]], digits: int = 3) -> Self:
        """Make a table of plain values.

        Args:
            header: The columns' names.
            rows: Numbers, text, or None for an empty cell. NaN is shown as `n/a`.
            digits: How many decimals a fraction gets.

        Returns:
            A table without a caption.
        """
        return cls("", list(header), [[_entry(value, digits) for value in row] for row in rows])

    def transposed(self) -> Self:
        """Exchange rows and columns. The rows under each heading stay under it.

        Returns:
            A new table.

        Raises:
            InputError: If the headings have different rows, or two rows have one name.
        """
        names = list(dict.fromkeys(map(str, self._columns[0][1:])))
        rows: list[Row] = []
        for are_headings, group in groupby(self.rows, key=lambda row: isinstance(row, str)):
            block = list(group)
            if not are_headings and [row[0] for row in block] != names:
                raise InputError("to be transposed, each heading needs the same named rows.")
            rows += block if are_headings else list(zip(self.header, *block, strict=True))[1:]
        return replace(self, header=[self.across, *names], rows=rows, across=self.header[0])

    def lines(self) -> list[str]:
        """Lay the table out for a terminal.

        Returns:
            The header, and then one aligned line for each row.
        """
        columns = [_aligned(column) for column in self._columns]
        space = "  " if sum(len(column[0]) + 2 for column in columns) - 2 <= WIDTH else " "
        aligned = (space.join(cells).rstrip() for cells in zip(*columns, strict=True))
        return [
            f"{one_line(row)}:" if isinstance(row, str) else next(aligned)
            for row in (self.header, *self.rows)
        ]

    def markdown(self) -> str:
        """Write the table as Markdown.

        Returns:
            The caption and a pipe table.
        """

        def cell(entry: Entry) -> str:
            if isinstance(entry, str):
                return markdown_text(entry)
            return f"{_figure(entry, '**{}**')} {entry[1]}".strip()

        def cells(row: Row) -> list[str]:
            if isinstance(row, str):
                return [f"**{markdown_text(row.strip())}**", *[""] * (len(self.header) - 1)]
            return list(map(cell, row))

        rule = ["--:" if _has_figures(column) else ":--" for column in self._columns]
        grid = [cells(self.header), rule, *map(cells, self.rows)]
        body = "\n".join(f"| {' | '.join(row)} |" for row in grid)
        return f"{markdown_text(self.caption)}\n\n{body}".lstrip()

    def html(self) -> str:
        """Write the table as HTML.

        Returns:
            A table element with its caption.
        """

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

    def latex(
        self, caption: str | None = None, label: str | None = None, transpose: bool = False
    ) -> str:
        """Write the table as LaTeX for the booktabs package.

        Columns that would run off the page continue below the others, and rows that would
        continue in another float.

        Args:
            caption: Plain text to stand above the table. The table's own caption then moves below.
            label: The name by which the paper refers to the table.
            transpose: Whether to exchange rows and columns.

        Returns:
            One `table` float, or several for a long table.

        Raises:
            InputError: If the label has characters that LaTeX would act on.
        """
        if label is not None and not re.fullmatch(r"[\w:./ -]+", label):
            raise InputError(f"a label needs to be a plain name such as 'tab:gap', not {label!r}.")
        table = self.transposed() if transpose else self
        notes = self.definitions if caption is None else [self.caption, *self.definitions]
        title = latex_text(self.caption if caption is None else caption)
        points = 8 if len(table.header) <= 8 else 7  # the size of the font
        floats: list[list[str]] = [[]]
        for part, rows in product(_parts_that_fit(table._columns, points), _pages(table.rows)):
            tabular = list(table._tabular(rows, part))
            if floats[-1] and len(floats[-1]) + len(tabular) > _LINES_PER_FLOAT:
                floats.append([])
            floats[-1] += tabular
        lines = []
        for index, tabulars in enumerate(floats):
            lines += [
                r"\begin{table}[htbp]",
                rf"\caption{{{title}{' Continued.' * bool(index)}}}",
                *[rf"\label{{{label}}}"] * (bool(label) and not index),
                rf"\centering\fontsize{{{points}}}{{{points + 1}}}\selectfont",
                r"\setlength{\tabcolsep}{3pt}",
                *tabulars,
                *(rf"\par\smallskip {latex_text(note)}" for note in notes),
                "\\end{table}\n",
            ]
        return "\n".join(lines).rstrip()

    def __repr__(self) -> str:
        return "\n".join([one_line(self.caption)] * bool(self.caption) + self.lines())

    def _repr_html_(self) -> str:
        return self.html()

    @property
    def _columns(self) -> list[Sequence[Entry]]:
        rows = [row for row in self.rows if not isinstance(row, str)]
        return [[name, *(row[i] for row in rows)] for i, name in enumerate(self.header)]

    def _tabular(self, rows: Sequence[Row], part: Sequence[int]) -> Iterator[str]:
        columns = self._columns
        alignment = "".join("r" if _has_figures(columns[i]) else "l" for i in part)
        yield from (r"\par\smallskip", rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}", r"\toprule")
        yield " & ".join(latex_text(self.header[i]) for i in part) + r" \\"
        for index, row in enumerate(rows):
            if isinstance(row, str) or index == 0:
                yield r"\midrule"
            if isinstance(row, str):
                yield rf"\multicolumn{{{len(part)}}}{{@{{}}l}}{{\emph{{{latex_text(row)}}}}} \\"
                continue
            figures, spreads = zip(*(_latex_cell(row[i]) for i in part), strict=True)
            yield r"\quad" * figures[0].startswith(" ") + " & ".join(figures) + r" \\"
            if any(spreads):  # They get a line of their own, which keeps the columns narrow.
                small = (text and rf"{{\fontsize{{7}}{{8}}\selectfont {text}}}" for text in spreads)
                yield " & ".join(small) + r" \\"
        yield from (r"\bottomrule", r"\end{tabular}")


def html_table(header: Sequence[str], rows: Iterable[str], caption: str = "") -> str:
    """A table element around rows that are HTML already."""
    head = "".join(f"<th>{html_text(name)}</th>" for name in header)
    caption = caption and f"<caption>{html_text(caption)}</caption>"
    return (
        f'<div class="scroll"><table>{caption}<thead><tr>{head}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table></div>"
    )


def _entry(value: object, digits: int) -> Entry:
    if isinstance(value, bool) or not isinstance(value, Real):
        return "" if value is None else str(value)
    if isinstance(value, Integral):
        return f"{value:,}", ""
    return "n/a" if math.isnan(value) else f"{value:z.{digits}f}", ""


def _has_figures(column: Sequence[Entry]) -> bool:
    return any(isinstance(entry, tuple) for entry in column)


def _figure(entry: tuple[str, str], bold: str) -> str:
    return bold.format(entry[0]) if isinstance(entry, Bold) else entry[0]


def _aligned(column: Sequence[Entry]) -> list[str]:
    """One column, with its figures above each other whatever follows them."""
    figures = [entry for entry in column if isinstance(entry, tuple)]
    digits = max((len(figure) for figure, _ in figures), default=0)
    spreads = any(spread for _, spread in figures)
    cells = [
        one_line(entry) if isinstance(entry, str) else f"{entry[0]:>{digits}} {entry[1]}".rstrip()
        for entry in column
    ]
    width = max(map(len, cells))
    return [cell.rjust(width) if figures and not spreads else cell.ljust(width) for cell in cells]


def _latex_cell(entry: Entry) -> Sequence[str]:
    if isinstance(entry, str):
        return latex_text(entry), ""
    texts = _figure(entry, r"\textbf{{{}}}"), entry[1]
    return [re.sub("|".join(_IN_FIGURES), lambda sign: _IN_FIGURES[sign[0]], t) for t in texts]


def _pages(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """The rows in parts that fit a page, each of which starts with the heading it is under."""
    heading = list[str]()
    for start in range(0, max(len(rows), 1), _ROWS_PER_PAGE):
        page = list(rows[start : start + _ROWS_PER_PAGE])
        page = page if not page or isinstance(page[0], str) else [*heading, *page]
        heading = [row for row in page if isinstance(row, str)][-1:]
        yield page[:-1] if page and isinstance(page[-1], str) else page


def _parts_that_fit(columns: Sequence[Sequence[Entry]], points: int) -> list[list[int]]:
    """The columns' positions in parts that fit across a page. Each part has the first column."""
    widths = [max(map(_width, column)) * (points + 8) / 16 + 6 for column in columns]
    parts = [[0]]
    for i in range(1, len(columns)):
        if len(parts[-1]) > 1 and sum(widths[k] for k in (*parts[-1], i)) - 6 > _PAGE_POINTS:
            parts.append([0])
        parts[-1].append(i)
    return parts


def _width(entry: Entry) -> float:
    """About how many points an entry takes in Computer Modern of eight points, erring high."""
    if not isinstance(entry, str):
        return max(1.15 * _width(entry[0]), _width(entry[1]))  # Bold figures are wider.
    narrow, usual = (len(re.findall(c, entry)) for c in (r"[ (),.:fijl-]", r"[0-9a-eghkn-vx-z_]"))
    return 3 * narrow + 4.5 * usual + 7 * (len(one_line(entry)) - narrow - usual)
