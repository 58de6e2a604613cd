"""A group's rate: the share that some kinds of row have among others."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError

# From tp, fp, fn and tn to the numerator and the denominator.
RateFormula = Callable[[Any, Any, Any, Any], tuple[Any, Any]]
_SAMPLE_COUNTS = (3, 17, 101, 1_009)  # on which a formula has to act as a plain sum


@dataclass(frozen=True)
class Rate:
    """Kinds of row are numbered 2 * label + prediction: tn, fp, fn, tp."""

    name: str
    part: tuple[int, ...]  # the kinds in the numerator
    whole: tuple[int, ...]  # and in the denominator

    @classmethod
    def of(cls, name: str, formula: RateFormula) -> Self:
        """Read off which kinds a formula counts. Only a share of rows has a known variance."""
        refusal = InputError(
            f"the {name} must be a function of (tp, fp, fn, tn) that returns a part and its whole,"
            " each a plain sum of counts, such as `lambda tp, fp, fn, tn: (tp, tp + fp)`."
        )

        def at(tn: int, fp: int, fn: int, tp: int) -> list[float]:
            counts = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
            names = [name.lower() for name in inspect.signature(formula).parameters]
            # scikit-learn's confusion matrix has them in another order, which the names then show.
            part, whole = formula(*map(counts.get, names if {*names} == {*counts} else counts))
            return [float(part), float(whole)]

        try:
            terms = np.array([at(*one_row) for one_row in np.eye(4, dtype=int).tolist()]).T
            is_sum = np.array_equal(terms @ _SAMPLE_COUNTS, at(*_SAMPLE_COUNTS))
        except (TypeError, ValueError, ArithmeticError) as error:
            raise refusal from error
        part, whole = (tuple(np.flatnonzero(row).tolist()) for row in terms)
        if not (is_sum and np.isin(terms, (0, 1)).all() and part and set(part) < set(whole)):
            raise refusal
        return cls(name, part, whole)

    @property
    def needs_labels(self) -> bool:
        return any(kind ^ 2 not in kinds for kinds in (self.part, self.whole) for kind in kinds)

    def events(self, counts: NDArray[Any]) -> NDArray[Any]:
        """From group x label x prediction to (part, whole) x group."""
        events = np.zeros((2, len(counts), *counts.shape[3:]), counts.dtype)
        for total, kinds in zip(events, (self.part, self.whole), strict=True):
            for kind in kinds:
                total += counts[:, kind // 2, kind % 2]
        return events
