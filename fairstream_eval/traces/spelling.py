"""When two spellings mean the same, in a file, an array or a declaration."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from fairstream_eval.traces.columns import MISSING, Column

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


def plain(value: object) -> str:
    """Text without differences in case, spacing, Unicode form or a final dot, and 1 for 1.0."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", str(value)))
    folded = " ".join(visible.casefold().replace("\N{MINUS SIGN}", "-").split()).removesuffix(".")
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", folded)


def canonical(value: object) -> float | str:
    """As `plain`, but one number for 1, "01", "1e0" and True."""
    text = plain(value)
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text


def alike(value: object, known: Sequence[object]) -> list[int]:
    """The positions of the known values that are spelt most like this one, if any mean the same."""
    for spell in (str, plain, canonical):
        wanted = spell(value)
        if found := [position for position, own in enumerate(known) if spell(own) == wanted]:
            return found
    return []


def blanks(labels: Sequence[object]) -> frozenset[str]:
    """The plain spellings that are no class. "None" is one where there are no two others."""
    classes = set(map(plain, labels)) - {""}
    return NO_VALUE - {"none"} if "none" in classes and len(classes) <= 2 else NO_VALUE


def tidy(
    column: Column, absent: Collection[str] = (), spell: Callable[[object], str] = plain
) -> Column:
    """Trim the values, and give those that `spell` alike their most frequent spelling.

    Empty text, NaN and the plain spellings in `absent` become missing.
    """
    values = [unescaped(v.strip()) if isinstance(v, str) else v for v in column.values]
    keys = ["" if value in ("nan", "NaN") else spell(value) for value in values]
    order = list(range(len(values)))
    if len(set(keys)) < len(keys):
        sizes = np.bincount(column.codes[column.codes != MISSING], minlength=len(values))
        order.sort(key=lambda code: (-sizes[code], str(values[code])))
    chosen = {keys[code]: values[code] for code in reversed(order)}
    kept = {key: chosen[key] for key in keys if key and key not in absent}
    codes = column.codes
    if len(kept) < len(keys):
        positions = {key: code for code, key in enumerate(kept)}
        table = [positions.get(key, MISSING) for key in keys]
        codes = column.translate(table, MISSING, codes.dtype.type)
    return replace(column, codes=codes, values=list(kept.values()))


def unescaped(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running the text as a formula."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_START) else text
