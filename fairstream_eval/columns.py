"""A column as its distinct values plus a code per row, so that checks run once per value."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError

MISSING = -1


@dataclass(frozen=True, eq=False)
class Column:
    name: str  # as messages should call it, such as "y_pred" or "column 'sex'"
    codes: NDArray[np.signedinteger[Any]]  # positions in values, or MISSING
    values: Sequence[object]  # each occurs in some row

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def translate(self, table: Sequence[int], missing: int, dtype: type) -> NDArray[Any]:
        """Each row's entry in `table`, which has one entry per value."""
        return np.array([*table, missing], dtype=dtype)[self.codes]  # MISSING indexes the last


def as_column(name: str, data: Any) -> Column:
    """Encode a list, array, Series or one-column table."""
    if isinstance(data, str | bytes | Mapping | Set) or not hasattr(data, "__len__"):
        raise InputError(f"{name} must be a list, array or Series, not {type(data).__name__}.")
    shape = getattr(data, "shape", (len(data),))
    if len(shape) == 2 and shape[1] == 1:
        data = np.asarray(data)[:, 0]
    elif len(shape) != 1:
        raise InputError(f"{name} must have one value per row, but its shape is {tuple(shape)}.")
    try:
        codes, values = _factorize(data)
    except TypeError as error:
        raise InputError(f"{name} must have one plain value per row: {error}.") from error
    return Column(name, codes, [v.item() if isinstance(v, np.generic) else v for v in values])


def intersect(columns: Sequence[Column]) -> Column:
    """One column whose values are the combinations that occur, such as "Female & Black"."""
    joined = columns[0]
    for column in columns[1:]:
        width = len(column.values)
        pairs = joined.codes.astype(np.int64) * width + column.codes
        pairs[(joined.codes == MISSING) | (column.codes == MISSING)] = MISSING
        seen = as_column("", pairs)
        kept = [pair for pair in seen.values if isinstance(pair, int) and pair != MISSING]
        position = {pair: code for code, pair in enumerate(kept)}
        joined = Column(
            f"{joined.name} and {column.name}",
            seen.translate([position.get(p, MISSING) for p in seen.values], MISSING, np.int32),  # type: ignore[call-overload]
            [f"{joined.values[pair // width]} & {column.values[pair % width]}" for pair in kept],
        )
    return joined


def _factorize(data: Any) -> tuple[NDArray[Any], Sequence[Any]]:
    if isinstance(data, np.ma.MaskedArray):
        data = data.tolist()
    if isinstance(data, np.ndarray) and data.dtype.kind in "biu" and len(data):
        low, high = int(data.min()), int(data.max())
        if high - low < 2**15:  # counting beats hashing, and spares the import of pandas
            offsets = data.astype(np.intp) - low
            present = np.bincount(offsets) > 0
            codes = (np.cumsum(present, dtype=np.int16) - 1)[offsets]
            return codes, (np.flatnonzero(present) + low).astype(data.dtype).tolist()
    import pandas as pd

    if isinstance(data, np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        codes, values = pd.factorize(data)  # type: ignore[arg-type]
    else:
        codes, values = pd.factorize(
            pd.Series(data.tolist() if hasattr(data, "tolist") else data, dtype=object)
        )
    return codes, list(values)
