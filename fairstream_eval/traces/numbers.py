"""Reading a column as numbers, however a program or a spreadsheet has written them."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.traces.columns import MISSING, NO_IDENTIFIER, TRUTH_VALUES, Column, visible


def numbers(column: Column, measured: bool = False) -> NDArray[Any] | None:
    """A number or NaN for each of the column's values, or None if one of them is a word or a code.

    In a `measured` column "01" and "true" are 1, and a word is refused.
    """
    texts = [visible(value).lower() for value in column.values]
    texts = ["" if text in NO_IDENTIFIER else text for text in texts]
    texts = [TRUTH_VALUES.get(text, text) for text in texts] if measured else texts
    found = _parse(texts, ".", measured)
    commas = [code for code, text in enumerate(texts) if "," in text]
    if commas and (european := _parse(texts, ",", measured)) is not None:
        if found is None:
            return european
        raise InputError(
            f"{column.name} has {column.values[commas[0]]!r:.80} in {column.where(commas[0])},"
            " where the comma may mark thousands or decimals. Save the numbers with a decimal point"
            " and no thousands mark."
        )
    if found is None and measured:
        code = next(code for code, text in enumerate(texts) if _parse([text], ".", True) is None)
        word = f"{column.values[code]!r:.80} in {column.where(code)}"
        raise InputError(f"{column.name} must hold numbers, but has {word}.")
    return found if measured or any(texts) else None


def numeric_values(column: Column) -> NDArray[Any]:
    """A float for each of the values of a column that must hold numbers."""
    values = column.values
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values if values.dtype.kind == "f" else values.astype(float)
    plain = all(isinstance(value, int | float | None) for value in values)
    return np.array(values if plain else numbers(column, measured=True), dtype=float)


def numbers_by_row(column: Column) -> NDArray[Any]:
    """Each row's number, or NaN."""
    values = numeric_values(column)
    rows = values[column.codes] if len(values) else np.empty(len(column.codes))
    rows[column.codes == MISSING] = np.nan
    return rows


def _parse(texts: list[str], point: str, measured: bool) -> NDArray[Any] | None:
    """The texts as numbers with this decimal mark, if all that are not empty can be read so."""
    thousands = r"[,'\s]" if point == "." else r"[.'\s]"
    # A leading zero marks a code, such as the region 01, and not a number.
    plain = r"\d+" if measured else r"0|[1-9]\d*"
    whole = rf"{plain}|[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+"
    digits = rf"(?:{whole})(?:[{point}]\d*)?|[{point}]\d+"
    number = re.compile(rf"[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)")
    if not all(number.fullmatch(text) for text in texts if text):
        return None
    marks = re.compile(thousands)
    texts = [marks.sub("", text).replace(point, ".") for text in texts]
    if all(text.lstrip("+-").isdigit() and len(text) < 19 for text in texts):
        return np.array([int(text) for text in texts], dtype=np.int64)
    return np.array([float(text or "nan") for text in texts])
