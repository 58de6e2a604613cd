"""Reading a column as numbers, however a program or a spreadsheet has written them."""

import re
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.traces.columns import MISSING, Column
from fairstream_eval.traces.spelling import NO_VALUE, canonical, is_missing


def numbers(column: Column) -> NDArray[Any] | None:
    """A number or NaN for each of the column's values, or None if one of them is a word or code."""
    texts = [normalize("NFKC", str(value)).strip().lower() for value in column.values]
    texts = ["" if text in NO_VALUE else text.replace("\N{MINUS SIGN}", "-") for text in texts]
    found = _parse(texts, point=".")
    commas = [code for code, text in enumerate(texts) if "," in text]
    if not commas or (european := _parse(texts, point=",")) is None:
        return found
    if found is not None:
        raise InputError(
            f"{column.name} has {column.values[commas[0]]!r} in {column.where(commas[0])}, where"
            " the comma may mark thousands or decimals. Save the numbers with a decimal point and"
            " no thousands mark."
        )
    return european


def numeric_values(column: Column) -> NDArray[Any]:
    """As `numbers`, for a column that must hold them. Here "01" is 1, and a word is refused."""
    values = column.values
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values if values.dtype.kind == "f" else values.astype(float)
    if all(isinstance(value, int | float | None) for value in values):
        return np.array(values, dtype=float)
    if (parsed := numbers(column)) is not None:
        return parsed.astype(float)
    found = np.full(len(values), np.nan)
    for code, value in enumerate(values):
        if isinstance(number := canonical(value), float):
            found[code] = number
        elif number not in NO_VALUE and not is_missing(value):
            raise InputError(
                f"{column.name} must hold numbers, but has {value!r} in {column.where(code)}."
            )
    return found


def numbers_by_row(column: Column) -> NDArray[Any]:
    """Each row's number, or NaN."""
    values = numeric_values(column)
    rows = values[column.codes] if len(values) else np.empty(len(column.codes))
    rows[column.codes == MISSING] = np.nan
    return rows


def _parse(texts: list[str], point: str) -> NDArray[Any] | None:
    """The texts as numbers with this decimal mark, if all that are not empty can be read so."""
    thousands = r"[,'\s]" if point == "." else r"[.'\s]"
    # A leading zero marks a code, such as the region 01, and not a number.
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+"
    digits = rf"(?:{whole})(?:[{point}]\d*)?|[{point}]\d+"
    number = re.compile(rf"[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)")
    if not any(texts) or not all(number.fullmatch(text) for text in texts if text):
        return None
    marks = re.compile(thousands)
    texts = [marks.sub("", text).replace(point, ".") for text in texts]
    if all(text.lstrip("+-").isdigit() and len(text) < 19 for text in texts):
        return np.array([int(text) for text in texts], dtype=np.int64)
    return np.array([float(text or "nan") for text in texts])
