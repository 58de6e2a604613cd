"""Between Arrow, NumPy and lists. PyArrow's own conversions import pandas, which is slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """An `array` of numbers or booleans, whose nulls become arbitrary values."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast("uint8")).view(bool)
    dtype = np.dtype({"float": "f4", "halffloat": "f2"}.get(str(array.type), str(array.type)))
    return np.frombuffer(
        array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize
    )


def from_numpy(numbers: NDArray[Any]) -> pa.Array:
    """The `numbers`, which lie next to each other in memory, without a copy."""
    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])


def to_arrow(values: pa.Array | Sequence[object]) -> pa.Array:
    """The `values` as they are if they are Arrow's, and otherwise as text."""
    if isinstance(values, pa.Array):
        return values
    texts = [str(value).encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(texts))
    )
