"""A column as its distinct values plus a code per row, so that checks run once per value."""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing

MISSING = -1
MAX_SPELLINGS = 1_000  # in a column of groups or classes; more are refused without a look at each
_FIRST_ROWS = 10_000  # which mostly show every value, so that the rest need no look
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
        return codes.astype(table.dtype)  # usual, as for 0 and 1, and ten times as quick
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
