"""When two spellings mean the same, in a file, an array or a declaration."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace

from fairstream_eval.errors import listing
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
        "\\n",
    }
)
_NEVER_A_NAME = ("nan", "NaN", "-nan", "\\N")  # the last is PostgreSQL's and MySQL's null
NO_IDENTIFIER = NO_VALUE | {"", "-nan"}  # in lower case
_TRUTH_VALUES = {"true": "1", "false": "0"}
_SHOWN_MERGES = 20  # of one column
FORMULA_START = ("=", "+", "-", "@")
_INVISIBLE = re.compile(r"[\x00\u200b\ufeff]|\x1b\[[\d;]*m")  # padding, marks and terminal colours
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}$")


def plain(value: object) -> str:
    """Text without differences in case, spacing, Unicode form or a final dot, and 1 for 1.0."""
    folded = _visible(value).casefold()
    return whole[1] if (whole := _WHOLE_NUMBER.match(folded)) else folded


def canonical(value: object) -> float | str:
    """As `plain`, but one number for 1, "01", "1e0" and True."""
    text = plain(value)
    try:
        return float(_TRUTH_VALUES.get(text, text))
    except ValueError:
        return text


def alike(value: object, known: Sequence[object]) -> list[int]:
    """The positions of the known values that are spelt most like this one, if any mean the same."""
    for spell in (str, plain, canonical):
        wanted = spell(value)
        if found := [position for position, own in enumerate(known) if spell(own) == wanted]:
            return found
    return []


def name_key(value: object) -> str:
    """What two spellings of one group or category share.

    A single letter is a code, and a program may use both "a" and "A", so it keeps its case.
    """
    text, key = _visible(value), plain(unescaped(str(value).strip()))
    return text if len(text) == 1 and text.isalpha() else _TRUTH_VALUES.get(key, key)


def is_missing(value: object) -> bool:
    """Whether a value is missing in any column. "NA" and its like may be names, so are not."""
    text = "" if value is None else str(value).strip()
    return text in _NEVER_A_NAME or not (text[:1].isalnum() or plain(text))


def no_class(labels: Sequence[object], two_classes: bool) -> frozenset[str]:
    """The plain spellings that are missing among labels and predictions.

    "None" is a level of many scales. So it is missing only beside several numbers or, spelt as
    Python spells it, beside two words if two is all that there can be.
    """
    classes = set(map(plain, labels)) - (NO_VALUE - {"none"}) - {""}
    numbered = all(isinstance(canonical(one), float) for one in classes - {"none"})
    is_null = two_classes and len(classes) == 3 and "None" in map(_visible, labels)
    is_class = "none" in classes and not (is_null or (numbered and len(classes) > 2))
    return NO_VALUE - {"none"} if is_class else NO_VALUE


def tidy(
    column: Column,
    absent: Collection[str] | None = None,
    known: Sequence[object] = (),
    trim: bool = True,
) -> Column:
    """Decide which values are missing and which are one, for arrays, logs and scenarios alike.

    Values that are one get their most frequent spelling, and a note tells of each such merge.

    Args:
        column: The raw values.
        absent: For a column of classes, what `no_class` returns. None for groups and features.
        known: The values of the same column in earlier files, whose spellings come first.
        trim: Whether to take spaces and a spreadsheet's escape off the spelling that is kept.
    """
    trimmed = [unescaped(v.strip()) if isinstance(v, str) else v for v in column.values]
    key_of = name_key if absent is None else plain
    spellings: dict[str, list[int]] = {}
    for code, value in enumerate(trimmed):
        if not is_missing(value) and (key := key_of(value)) not in (absent or ()):
            spellings.setdefault(key, []).append(code)
    sizes = column.sizes() if any(len(codes) > 1 for codes in spellings.values()) else None
    earlier = {key_of(value): value for value in known}
    # Two files can differ in the case of all their letters, as "F" and "f" do.
    recased = {key.swapcase(): value for key, value in earlier.items() if key not in spellings}
    table, values, notes = [MISSING] * len(trimmed), [], []
    for position, (key, codes) in enumerate(spellings.items()):
        if sizes is not None:
            codes.sort(key=lambda code: (-sizes[code], str(trimmed[code])))
        own = (trimmed if trim else column.values)[codes[0]]
        value = earlier.get(key, recased.get(key, own) if len(key) == 1 else own)
        values.append(value)
        for code in codes:
            table[code] = position
        if len(codes) > 1 or str(value) != str(own):
            others = (column.values[c] for c in codes if repr(column.values[c]) != repr(value))
            notes.append(f"in {column.name}, {value!r} also stands for {listing(others, most=5)}")
    if len(notes) > _SHOWN_MERGES:
        notes[_SHOWN_MERGES:] = [f"{column.name} has {len(notes) - _SHOWN_MERGES:,} more merges"]
    if table != list(range(len(table))):
        column = replace(column, codes=column.translate(table, MISSING, column.codes.dtype.type))
    return replace(column, values=values, notes=(*column.notes, *notes))


def doubtful_names(groups: Column) -> list[str]:
    """Notes on the groups whose names may have been meant otherwise."""
    letters = {value for value in groups.values if isinstance(value, str) and len(value) == 1}
    return [
        f"{value!r} in {groups.name} is taken for a group's name, not for a missing value"
        for value in groups.values
        if plain(value) in NO_VALUE
    ] + [
        f"{letter!r} and {letter.lower()!r} in {groups.name} are taken for two groups"
        for letter in sorted(letters)
        if letter.isupper() and letter.lower() in letters
    ]


def _visible(value: object) -> str:
    text = str(value)
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(text.replace("\N{MINUS SIGN}", "-").split()).removesuffix(".")


def unescaped(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running the text as a formula."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_START) else text
