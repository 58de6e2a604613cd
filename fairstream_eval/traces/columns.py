"""A column as its distinct values plus a code per row, and when two spellings mean the same.

Checks therefore run once per value, and alike for a file, an array and a declaration.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing

MISSING = -1
MAX_SPELLINGS = 1_000  # in a column of groups or classes; more are refused without a look at each
MAX_COLUMNS = 64  # of groups, strata or subgroups
_FIRST_ROWS = 10_000  # these mostly show every value, so that the rest need no look
Place = Callable[[int], str]  # where the user finds a 0-based row


@dataclass(frozen=True, eq=False)
class Column:
    """One input column, before or after its spellings are merged."""

    name: str  # as messages should call it, such as "y_pred" or "column 'sex'"
    codes: NDArray[np.signedinteger[Any]]  # positions in values, or MISSING
    values: Sequence[object]  # each occurs in some row
    place: Place = "row {}".format
    heading: str = ""  # its name in its table, by which `bands` and `protected` can refer to it
    notes: tuple[str, ...] = ()  # how its values were read, for a reader of the scores

    def first_row(self, code: int) -> int:
        """The first row with this code."""
        return int(np.argmax(self.codes == code))

    def where(self, code: int) -> str:
        """Where a user finds the first row with this code."""
        return self.place(self.first_row(code))

    def translate(self, table: Sequence[int], missing: int, dtype: type) -> NDArray[Any]:
        """Each row's entry in `table`, which has one entry per value."""
        return look_up(np.array([*table, missing], dtype=dtype), self.codes)

    def sizes(self) -> NDArray[np.intp]:
        """How many rows have each value."""
        return np.bincount(self.codes[self.codes != MISSING], minlength=len(self.values))

    def subset(self, rows: NDArray[np.intp]) -> "Column":
        """These rows alone, with the values that they have. Messages keep the rows' places."""
        used, codes = np.unique(np.append(self.codes[rows], [MISSING]), return_inverse=True)
        values: Any = self.values
        if isinstance(values, np.ndarray):
            values = values[used[1:]]
        elif values:
            values = [values[code] for code in used[1:]]
        return replace(
            self, codes=codes[:-1] - 1, values=values, place=lambda row: self.place(int(rows[row]))
        )


def look_up(table: NDArray[Any], codes: NDArray[Any]) -> NDArray[Any]:
    """The `table`'s entry for each of the `codes`. MISSING indexes the last."""
    entries = table[: int(codes.max(initial=0)) + 1]
    if codes.min(initial=0) >= 0 and (entries == np.arange(len(entries))).all():
        return codes.astype(table.dtype)  # this is usual, as for 0 and 1, and far quicker
    return table[codes]


def look_up_bytes(table: NDArray[np.uint8], codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """As `table[codes]`, but a few times faster, since the codes need not be widened."""
    return np.frombuffer(bytearray(codes.data).translate(table.tobytes().ljust(256)), np.uint8)


def require_few_values(column: Column) -> None:
    """Refuse a measurement where groups or classes belong."""
    if len(column.values) > MAX_SPELLINGS:
        raise InputError(
            f"{column.name} has over {MAX_SPELLINGS:,} different values, such as"
            f" {listing(map(unwrapped, column.values[:3]))}. If these are scores or probabilities,"
            " give a threshold. For groups of numbers, give bands or a protected range."
        )


def as_column(name: str, data: Any, place: Place = "row {}".format) -> Column:
    """Encode a list, array, Series or one-column table."""
    sized = hasattr(data, "__len__") and getattr(data, "shape", None) != ()
    if isinstance(data, str | bytes | Mapping | Set) or not sized:
        raise InputError(f"{name} must be a list, array or Series, not {type(data).__name__}.")
    first = data[0] if isinstance(data, list | tuple) and data else ""
    if hasattr(first, "iloc") or (
        not isinstance(first, str | bytes) and np.size(first) > MAX_COLUMNS
    ):
        raise InputError(
            f"{name} is a list of columns, where one value per row belongs. Give several columns as"
            " a DataFrame, or as a dict by name."
        )
    if hasattr(data, "null_count") and hasattr(data, "to_list"):  # a polars Series
        is_plain = data.dtype.is_numeric() and not data.null_count()
        data = data.to_numpy() if is_plain else data.to_list()
    shape: tuple[int, ...] = getattr(data, "shape", (0,))
    if isinstance(data, np.ma.MaskedArray) and shape[1:] in ((), (1,)):
        data = data.ravel().tolist()
    elif shape[1:] == (1,) and hasattr(data, "__array__"):
        data = np.asarray(data)[:, 0]
    elif len(shape) != 1:
        raise InputError(f"{name} must have one value per row, but its shape is {tuple(shape)}.")
    try:
        codes, values = _factorize(data)
    except TypeError as error:
        raise InputError(f"{name} must have one plain value per row: {error}.") from error
    return Column(name, codes, list(map(unwrapped, values)), place)


def unwrapped(value: Any) -> Any:
    """One row's value in plain Python: out of an array or tensor of one, and None for NaN."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return unwrapped(value[0]) if len(value) == 1 else tuple(map(unwrapped, value))
    if isinstance(value, bytes):  # as SciPy reads ARFF, and h5py any text
        return value.decode(errors="backslashreplace")
    return None if isinstance(value, float) and math.isnan(value) else value


def _factorize(data: Any) -> tuple[NDArray[Any], list[Any]]:
    if isinstance(data, np.ndarray) and data.dtype.kind in "biu" and len(data):
        low, high = int(data.min()), int(data.max())
        # Counting beats hashing, and spares the import of pandas.
        if high - low < 2**15 and high < 2**62:
            code_type = np.min_scalar_type(low - high - 1)
            offsets = np.subtract(data, np.int64(low), dtype=code_type, casting="unsafe")
            present = np.zeros(high - low + 1, bool)
            present[offsets[:_FIRST_ROWS]] = True
            if not present.all():
                present[offsets] = True
            codes = look_up((np.cumsum(present) - 1).astype(code_type), offsets)
            return codes, (np.flatnonzero(present) + low).astype(data.dtype).tolist()
    import pandas as pd

    if not isinstance(data, np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        data = pd.Series(data.tolist() if hasattr(data, "tolist") else data, dtype=object)
    if data.dtype == object and any(
        kind is not str and hasattr(kind, "__len__") for kind in set(map(type, data))
    ):
        data = pd.Series(map(unwrapped, data), dtype=object)
    positions, values = pd.factorize(data)
    return positions.astype(np.int16 if len(values) < 2**15 else np.int32), list(values)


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
TRUTH_VALUES = {"true": "1", "false": "0"}
_SHOWN_MERGES = 20  # of one column
FORMULA_START = ("=", "+", "-", "@")
_INVISIBLE = re.compile(r"[\x00\u200b\ufeff]|\x1b\[[\d;]*m")  # padding, marks and terminal colours
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}$")


def plain(value: object) -> str:
    """Text without differences in case, spacing, Unicode form or a final dot, and 1 for 1.0."""
    folded = visible(value).casefold()
    return whole[1] if (whole := _WHOLE_NUMBER.match(folded)) else folded


def canonical(value: object) -> float | str:
    """As `plain`, but one number for 1, "01", "1e0" and True."""
    text = plain(value)
    try:
        return float(TRUTH_VALUES.get(text, text))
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
    text, key = visible(value), plain(unescaped(str(value).strip()))
    return text if len(text) == 1 and text.isalpha() else TRUTH_VALUES.get(key, key)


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
    is_null = two_classes and len(classes) == 3 and "None" in map(visible, labels)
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
            notes.append(
                f"in {column.name}, {value!r:.80} also stands for {listing(others, most=5)}"
            )
    if len(notes) > _SHOWN_MERGES:
        notes[_SHOWN_MERGES:] = [f"{column.name} has {len(notes) - _SHOWN_MERGES:,} more merges"]
    if table != list(range(len(table))):
        column = replace(column, codes=column.translate(table, MISSING, column.codes.dtype.type))
    return replace(column, values=values, notes=(*column.notes, *notes))


def doubtful_names(groups: Column) -> list[str]:
    """Notes on the groups whose names may have been meant otherwise."""
    letters = {value for value in groups.values if isinstance(value, str) and len(value) == 1}
    return [
        f"{value!r:.80} in {groups.name} is taken for a group's name, not for a missing value"
        for value in groups.values
        if plain(value) in NO_VALUE
    ] + [
        f"{letter!r:.80} and {letter.lower()!r:.80} in {groups.name} are taken for two groups"
        for letter in sorted(letters)
        if letter.isupper() and letter.lower() in letters
    ]


def visible(value: object) -> str:
    """The text as a reader sees it: without hidden marks, spare spaces or a final dot."""
    text = str(value)
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    return " ".join(text.replace("\N{MINUS SIGN}", "-").split()).removesuffix(".")


def unescaped(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running the text as a formula."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_START) else text
