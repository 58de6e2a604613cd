"""What AdaptiveParity ranks rows by. A scorer learns in batches, and stands still between them."""

import math
from array import array
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BATCH_ROWS = 25
_LEARNING_RATE = 0.1
_LEAST_STEP = 0.001  # so that it never stops adapting
_MOST_DEVIATIONS = 10.0
_BINS_PER_DOUBLING = 4
# A term's share has changed if the latest 10, 20, 40 or 80 rows are this many standard errors off.
_LATEST_ROWS = (10, 20, 40, 80)
_CHANGED_SHARE = 4.5


class ClassifierScorer:
    """Any classifier with predict_proba_one."""

    rescored_per_row = 8  # how many old rows it can afford to score again for each new one

    def __init__(self, classifier: Any) -> None:
        self._classifier = classifier

    def encode(self, x: dict[Any, Any], learning: bool = False) -> Any:
        return dict(x)

    def score(self, row: Any) -> float:
        return float(self._classifier.predict_proba_one(row).get(True, 0.0))

    def scores(self, rows: Sequence[Any]) -> NDArray[np.float64]:
        return np.array([self.score(row) for row in rows])

    def learn(self, rows: Sequence[Any], labels: Sequence[bool]) -> None:
        for row, label in zip(rows, labels, strict=True):
            self._classifier.learn_one(dict(row), label)

    def rows_since_change(self, rows: Sequence[Any]) -> int:
        """All of them: only the ranks can show a change to this scorer."""
        return len(rows)


class LogisticScorer:
    """Logistic regression on categories and unscaled numbers, with steps as in AdaGrad.

    Each category, and each bin of a number, is a term with a weight. A number has a slope as
    well. A row is kept as its terms' positions, packed as bytes, so that thousands of rows are
    quick to score again and to copy. `ignored` names a column to leave out.
    """

    rescored_per_row = 32

    def __init__(self, ignored: Hashable) -> None:
        self._ignored = ignored
        self._origins: dict[Hashable, float] = {}  # the first value of each numeric column
        self._terms: dict[Hashable, int] = {(): 0}  # the intercept
        # For each term: the position of its column's slope, and the number that it stands for.
        self._slopes, self._numbers = [0], [0.0]
        self._counts = np.zeros(0)
        self._weights = np.zeros((2, 0))  # the terms' own, and the slopes
        self._squared_gradients = np.zeros((2, 0))
        self._effects = [0.0]  # of each term on the logit

    def encode(self, x: dict[Any, Any], learning: bool = False) -> bytes:
        positions, terms, origins = array("I", [0]), self._terms, self._origins
        for column, value in x.items():
            if column == self._ignored:
                continue
            term = column, value
            if (position := terms.get(term)) is None:
                if type(value) is not str and _is_number(value):
                    origin = origins.setdefault(column, value) if learning else origins.get(column)
                    term = column, _bin(value, origin or 0)
                elif value != value:  # NaN, which no dict finds again
                    continue
                if (position := terms.get(term)) is None:
                    if not learning:
                        continue
                    position = self._add(term)
            positions.append(position)
        return positions.tobytes()

    def score(self, row: bytes) -> float:
        return sum(map(self._effects.__getitem__, array("I", row)))

    def scores(self, rows: Sequence[bytes]) -> NDArray[np.float64]:
        terms, starts = _unpack(rows)
        return np.add.reduceat(np.array(self._effects).take(terms), starts)

    def learn(self, rows: Sequence[bytes], labels: Sequence[bool]) -> None:
        n_terms, slopes = len(self._terms), np.array(self._slopes)
        if new := n_terms - len(self._counts):
            self._counts = np.pad(self._counts, (0, new))
            self._weights = np.pad(self._weights, ((0, 0), (0, new)))
            self._squared_gradients = np.pad(self._squared_gradients, ((0, 0), (0, new)))
        self._counts += np.bincount(_unpack(rows)[0], minlength=n_terms)
        scaled, weights = self._scaled_numbers(slopes), self._weights
        for start in range(0, len(rows), _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            terms, starts = _unpack(rows[batch])
            logits = np.add.reduceat((weights[0] + weights[1, slopes] * scaled)[terms], starts)
            row_errors = np.array(labels[batch]) - 0.5 - 0.5 * np.tanh(logits / 2)
            errors = row_errors[(terms == 0).cumsum() - 1]
            sums = np.bincount(terms, errors, n_terms)
            squares = np.bincount(terms, errors * errors, n_terms)
            self._squared_gradients += squares, np.bincount(slopes, squares * scaled**2, n_terms)
            steps = np.maximum(_LEARNING_RATE / np.sqrt(1 + self._squared_gradients), _LEAST_STEP)
            weights += steps * (sums, np.bincount(slopes, sums * scaled, n_terms))
        # Sums of multiples of a power of two are exact in any order, so equal rows tie.
        effects = weights[0] + weights[1, slopes] * scaled
        self._effects = (np.rint(effects * 2**30) / 2**30).tolist()

    def rows_since_change(self, rows: Sequence[bytes]) -> int:
        """How many of the latest rows follow a sudden change in some term's share, or all."""
        terms, starts = _unpack(rows[-4 * _LATEST_ROWS[-1] :])
        counts, found = np.bincount(terms), (_CHANGED_SHARE, len(rows))
        for n_late in _LATEST_ROWS:
            if (n_early := len(starts) - n_late) > 0:
                late = np.bincount(terms[starts[n_early] :], minlength=len(counts))
                change = np.abs(late / n_late - (counts - late) / n_early).max()
                found = max(found, (change / math.sqrt(0.25 / n_late + 0.25 / n_early), n_late))
        return found[1]

    def _add(self, term: tuple[Hashable, Any]) -> int:
        column, value = term
        position = self._terms[term] = len(self._terms)
        numeric = _is_number(value)
        self._slopes.append(self._terms[column, self._origins[column]] if numeric else 0)
        self._numbers.append(float(value) if numeric else 0.0)
        self._effects.append(0.0)
        return position

    def _scaled_numbers(self, slopes: NDArray[np.int_]) -> NDArray[np.float64]:
        """Each term's number, standardised by its column's rows so far. It is 0 for a category."""
        numbers = np.array(self._numbers)
        shares = self._counts / np.bincount(slopes, self._counts)[slopes]
        centred = numbers - np.bincount(slopes, shares * numbers)[slopes]
        deviations = np.sqrt(np.bincount(slopes, shares * centred**2))[slopes]
        scaled = centred / np.where(deviations > 0, deviations, np.inf)
        return scaled.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


Scorer = ClassifierScorer | LogisticScorer


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number) and math.isfinite(value)


def _bin(value: float, origin: float) -> float:
    """The value, rounded more coarsely the further it is from the origin. It needs no scale."""
    fraction, exponent = math.frexp(value - origin)
    steps = 2 * _BINS_PER_DOUBLING
    return origin + math.ldexp(round(fraction * steps) / steps, exponent)


def _unpack(rows: Sequence[bytes]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """All the rows' terms, and where each row starts, which is at its intercept."""
    terms = np.frombuffer(b"".join(rows), np.uintc).astype(np.intp)
    return terms, np.flatnonzero(terms == 0)
