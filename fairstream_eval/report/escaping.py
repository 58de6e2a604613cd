"""Users' text as HTML, Markdown and LaTeX that show it and do nothing else."""

import re
import unicodedata
from html import escape

from fairstream_eval.report.wording import one_line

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
# pdfLaTeX stops at these signs, which stand in the names of bands and of learners' settings.
_SIGNS = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "†": "dagger"} | {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_LATEX |= {sign: f"$\\{command}$" for sign, command in _SIGNS.items()}


def html_text(text: str) -> str:
    return escape(one_line(text))


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_|~$]|\](?=[(\[:])", r"\\\g<0>", escape(one_line(text), quote=False))


def latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(char, char) for char in one_line(text))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # a pair of these would become one sign
