"""What a network and a table of rows have in common: they can be changed, and drawn from."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.scenario.draws import Bits, Codes, Floats

LABEL = ""  # the label's name among the drawn columns, which no declared column can have
Value = str | float
Values = Mapping[str, tuple[Value, ...]]  # each column's values, all text or all numbers
Mask = NDArray[np.bool_]  # true for some of one column's values
Where = Mapping[str, Mask]  # the rows that have such a value in each of these columns
Drawn = dict[str, Codes]  # each column's positions in its values, one per row


class Concept(Protocol):
    """One joint distribution of the columns and the label. A change returns a new one."""

    @property
    def values(self) -> Values:
        """Each column's values, with categories as their names."""

    def labelled(self, target: str, positive: Mask, where: Where) -> Self:
        """With these values of the target as the positive class, in the subgroup."""

    def swapped(self, column: str, order: NDArray[np.intp]) -> Self:
        """With the column's values exchanged: each takes the place that `order` gives."""

    def cut(self, column: str) -> Self:
        """With the column influencing nothing."""

    def fixed(self, column: str, code: int, where: Where) -> Self:
        """With the column at one value, in the subgroup."""

    def reshared(self, column: str, shares: Floats, where: Where) -> Self:
        """With these shares of the column's values, in the subgroup."""

    def rescaled(self, column: str, factors: Floats, where: Where) -> Self:
        """With the odds of the column's values multiplied by `factors`, in the subgroup."""

    def draw(self, source: Bits, n_rows: int) -> Drawn:
        """Independent rows."""

    def content(self) -> Iterator[str | NDArray[Any]]:
        """All that decides the draws, for a fingerprint."""


def is_text(values: tuple[Value, ...]) -> bool:
    """Whether these are the names of categories, and not numbers."""
    return isinstance(values[0], str)
