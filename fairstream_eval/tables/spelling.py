"""When two spellings in a file mean the same."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fairstream_eval.columns import MISSING, Column

# How R, Python, Java, Weka and spreadsheets write "no value". Each may also be a real name.
NO_VALUE = frozenset(
    {
        "na",
        "n/a",
        "#n/a",
        "<na>",
        "nan",
        "none",
        "null",
        "?",
        "#div/0!",
        "#value!",
        "#ref!",
        "#num!",
    }
)
FORMULA_START = ("=", "+", "-", "@")
_INVISIBLE = re.compile(r"[\x00\u200b\ufeff]|\x1b\[[\d;]*m")  # padding, marks and terminal colours


def plain(text: str) -> str:
    """Text without differences in case, spacing, Unicode form or a final dot, and 1 for 1.0."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    folded = " ".join(visible.casefold().split()).removesuffix(".")
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", folded)


def tidy(column: Column) -> Column:
    """Trim the values, and give those that mean the same their most frequent spelling."""
    texts = [unescaped(str(value).strip()) for value in column.values]
    keys = ["" if text in ("nan", "NaN") else plain(text) for text in texts]
    order = list(range(len(texts)))
    if len(set(keys)) < len(keys):
        sizes = np.bincount(column.codes[column.codes != MISSING], minlength=len(texts))
        order.sort(key=lambda code: (-sizes[code], texts[code]))
    chosen: dict[str, str] = {}
    for code in order:
        chosen.setdefault(keys[code], texts[code])
    return respell(column, [chosen[key] if key else None for key in keys])


def without(column: Column, spellings: Collection[str]) -> Column:
    """The column with these plain spellings taken as missing."""
    texts = map(str, column.values)
    return respell(column, [None if plain(text) in spellings else text for text in texts])


def respell(column: Column, spellings: list[str | None]) -> Column:
    """The column with a new spelling for each value, where None makes it missing."""
    values = list(dict.fromkeys(text for text in spellings if text is not None))
    if len(values) == len(spellings):
        return replace(column, values=values)
    position: dict[str | None, int] = {text: code for code, text in enumerate(values)}
    table = [position.get(text, MISSING) for text in spellings]
    codes = column.translate(table, MISSING, column.codes.dtype.type)
    return replace(column, codes=codes, values=values)


def unescaped(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running the text as a formula."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_START) else text
