"""Concepts that are the rows of a user's tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import draws
from fairstream_eval.scenario.concept import LABEL, Drawn, Mask, Values, Where
from fairstream_eval.scenario.draws import Bits, Codes, Floats


@dataclass(frozen=True, eq=False)
class Rows:
    """A concept in which a change touches only the column that it names."""

    values: Values
    codes: Mapping[str, Codes]  # LABEL holds each row's position in `rules`
    origin: int  # the same for concepts that were made from the same table
    target: str = ""
    rules: tuple[Mask, ...] = ()  # which of the target's values are positive
    weights: Floats | None = None  # set once some rows are to be drawn more often than others

    def __len__(self) -> int:
        return len(next(iter(self.codes.values())))

    def labelled(self, target: str, positive: Mask, where: Where) -> Self:
        rule = self.codes.get(LABEL, np.zeros(len(self), np.uint8)).copy()
        rule[self._inside(where)] = len(self.rules)
        return replace(self._with(LABEL, rule), target=target, rules=(*self.rules, positive))

    def swapped(self, column: str, order: NDArray[np.intp]) -> Self:
        return self._with(column, order.astype(self.codes[column].dtype)[self.codes[column]])

    def cut(self, column: str) -> Self:
        source = draws.bits(list(self.values).index(column))
        return self._with(column, self.codes[column][draws.shuffled(source, len(self))])

    def fixed(self, column: str, code: int, where: Where) -> Self:
        codes = self.codes[column].copy()
        codes[self._inside(where)] = code
        return self._with(column, codes)

    def reshared(self, column: str, shares: Floats, where: Where) -> Self:
        now = np.bincount(self.codes[column], self._weights() * self._inside(where), len(shares))
        if (absent := (now == 0) & (shares > 0)).any():
            value = self.values[column][absent.argmax()]
            raise InputError(f"none of these rows has {value!r} in {column!r}.")
        return self.rescaled(column, shares / np.where(now == 0, 1, now), where)

    def rescaled(self, column: str, factors: Floats, where: Where) -> Self:
        inside, weights = self._inside(where), self._weights().copy()
        scaled = weights[inside] * factors[self.codes[column][inside]]
        if not scaled.any():
            raise InputError(f"this leaves {column!r} with no possible value.")
        # The subgroup as a whole keeps its share of the stream.
        weights[inside] = scaled * (draws.total(weights[inside]) / draws.total(scaled))
        return replace(self, weights=weights)

    def draw(self, source: Bits, n_rows: int) -> Drawn:
        return self.take(draws.choose(source, self._weights()[None], np.zeros(n_rows, np.intp)))

    def take(self, rows: NDArray[Any]) -> Drawn:
        """The rows at these positions, with their labels."""
        drawn = {name: codes[rows] for name, codes in self.codes.items()}
        drawn[LABEL] = np.array(self.rules, np.uint8)[drawn[LABEL], drawn[self.target]]
        return drawn

    def content(self) -> Iterator[str | NDArray[Any]]:
        yield str(self.origin)
        yield from (*self.codes.values(), *self.rules)
        if self.weights is not None:
            yield self.weights

    def _weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def _with(self, column: str, codes: Codes) -> Self:
        return replace(self, codes={**self.codes, column: codes})

    def _inside(self, where: Where) -> Mask:
        inside = np.ones(len(self), bool)
        for name, mask in where.items():
            inside &= mask[self.codes[name]]
        if not inside.any():
            raise InputError("no row is in this subgroup.")
        return inside


def without_replacement(
    concepts: Sequence[Rows], chosen: Codes, shuffler: Bits | None
) -> Iterator[Drawn]:
    """Each concept's rows, given the concept `chosen` at each place."""
    origins = np.array([concept.origin for concept in concepts], np.uint16)[chosen]
    picks = np.empty(len(chosen), np.intp)
    for origin, size in {concept.origin: len(concept) for concept in concepts}.items():
        places = np.flatnonzero(origins == origin)
        order = np.arange(size) if shuffler is None else draws.shuffled(shuffler, size)
        picks[places] = order[: len(places)]
    return (concept.take(picks[chosen == index]) for index, concept in enumerate(concepts))
