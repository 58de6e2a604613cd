"""A long column that names people, who are too many to keep as Python objects."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairstream_eval.tables.arrow import from_numpy, to_arrow, to_numpy
from fairstream_eval.tables.gathering import title
from fairstream_eval.traces.columns import MISSING, Column, Place
from fairstream_eval.traces.spelling import NO_IDENTIFIER


class Identifiers:
    """Gathers identifiers as text, so that 7 in a Parquet file is the 7 of a CSV file."""

    def __init__(self, heading: str) -> None:
        self.heading = heading
        self._parts: list[pa.Array] = []
        self._known: list[NDArray[np.bool_]] = []

    def add(self, batch: Column) -> None:
        """Take in the next `batch` of rows."""
        import pyarrow.compute as pc

        texts = pc.utf8_trim_whitespace(to_arrow(batch.values).cast("string"))
        blank = pc.is_in(pc.ascii_lower(texts), to_arrow(list(NO_IDENTIFIER)))
        known = ~np.append(to_numpy(blank), True)[batch.codes]  # MISSING indexes the last
        self._known.append(known)
        self._parts.append(texts.take(from_numpy(batch.codes[known])))

    def column(self, place: Place) -> Column:
        """A code for each row, which messages find by `place`. The values are not kept."""
        coded = pa.chunked_array(self._parts).dictionary_encode().chunks
        known, self._parts = np.concatenate(self._known), []
        codes = np.full(len(known), MISSING, np.int32)
        codes[known] = np.concatenate([codes[:0], *(to_numpy(part.indices) for part in coded)])
        return Column(title(self.heading), codes, (), place, self.heading)
