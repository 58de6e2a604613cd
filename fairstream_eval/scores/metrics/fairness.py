"""The fairness metrics. Each is one or more rates, and a contrast between the groups' rates."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.scores.metrics.counts import Floats, share

# From tp, fp, fn and tn to the numerator and the denominator.
RateFormula = Callable[[Any, Any, Any, Any], tuple[Any, Any]]
_SAMPLE_COUNTS = (3, 17, 101, 1_009)  # on which a formula has to act as a plain sum


@dataclass(frozen=True)
class Rate:
    """A share of rows. Their kinds are numbered 2 * label + prediction: tn, fp, fn and tp."""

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
        """Whether it tells rows of one prediction apart by their label."""
        return any(kind ^ 2 not in kinds for kinds in (self.part, self.whole) for kind in kinds)

    def events(self, counts: NDArray[Any]) -> NDArray[Any]:
        """From group x label x prediction to (part, whole) x group."""
        events = np.zeros((2, len(counts), *counts.shape[3:]), counts.dtype)
        for total, kinds in zip(events, (self.part, self.whole), strict=True):
            for kind in kinds:
                total += counts[:, kind // 2, kind % 2]
        return events


Contrast = Literal["difference", "relative", "ratio"]
Figure = TypeVar("Figure", float, Floats)
DEFINED_NAMES: set[str] = set()  # tells the name of a user's metric from a misspelling


@dataclass(init=False, unsafe_hash=True)
class Metric:
    """A fairness metric: a rate that each group has, and how the groups' rates are compared.

    Args:
        name: What scorecards, limits and reports call it.
        rate: A function from a group's confusion counts (tp, fp, fn, tn) to a part and its whole.
            With a dict of named functions, the rate that differs most decides.
        contrast: "difference" is the highest rate less the lowest. "relative" is
            abs(1 - protected / reference). "ratio" is the lowest over the highest, so 1 is fair.
        description: A sentence that defines it in reports.

    Raises:
        InputError: If the rate is not a plain sum of counts over a larger sum.

    Examples:
        >>> import fairstream_eval as fs
        >>> fs.Metric("equal_npv", lambda tp, fp, fn, tn: (tn, tn + fn)).needs_labels
        True
    """

    name: str
    shares: tuple[Rate, ...] = field(repr=False)
    contrast: Contrast
    description: str = field(repr=False)
    protected: bool = field(repr=False)  # group 0 is the protected one and group 1 the reference

    def __init__(
        self,
        name: str,
        rate: RateFormula | Mapping[str, RateFormula],
        *,
        contrast: Contrast = "difference",
        description: str = "",
    ) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise InputError(f"a metric needs a name such as 'equal_npv', not {name!r:.80}.")
        if contrast not in get_args(Contrast):
            raise unknown("contrast", contrast, get_args(Contrast))
        named = rate if isinstance(rate, Mapping) else {f"{name.replace('_', ' ')} rate": rate}
        if not named or (len(named) > 1 and contrast != "difference"):
            raise InputError(f"{name} needs one rate, or several with the contrast 'difference'.")
        self.name, self.contrast, self.protected = name, contrast, False
        self.shares = tuple(Rate.of(*item) for item in named.items())
        self.description = description or self._described()
        DEFINED_NAMES.add(name)

    @property
    def rates(self) -> tuple[str, ...]:
        """The names of its rates."""
        return tuple(rate.name for rate in self.shares)

    @property
    def needs_labels(self) -> bool:
        """Whether it can be scored only on rows with a label."""
        return any(rate.needs_labels for rate in self.shares)

    @property
    def needs_both_predictions(self) -> bool:
        """Whether it sets labelled rows of one prediction against those of the other."""
        return any(r.needs_labels and len({kind % 2 for kind in r.whole}) > 1 for r in self.shares)

    @property
    def ratio(self) -> bool:
        """Whether it divides one rate by another."""
        return self.contrast != "difference"

    @property
    def higher_is_better(self) -> bool:
        """Whether 1 is fair, so that its limit is a floor."""
        return self.contrast == "ratio"

    @property
    def unbounded(self) -> bool:
        """Whether it divides by a reference rate, which may be the lower one."""
        return self.contrast == "relative" and self.protected

    @property
    def most(self) -> float:
        """The greatest unfairness that it can measure."""
        return np.inf if self.unbounded else 1.0

    def shown(self, figure: Figure) -> Figure:
        """Convert between the figure that users see and unfairness, in which 0 is fair.

        Args:
            figure: Either of the two.

        Returns:
            The other of the two. The conversion is its own inverse.
        """
        return 1 - figure if self.higher_is_better else figure

    def for_sides(self, protected: bool, harmful: bool | None = None) -> Self:
        """The metric as it applies to one log.

        Args:
            protected: Whether the first of two groups is set against the second.
            harmful: Whether a positive prediction is bad news. The four-fifths rule is about the
                good outcome, so `impact_ratio` then compares the negative predictions.

        Returns:
            A copy.
        """
        changed = copy.copy(self)
        changed.protected = protected
        if harmful and self.name == "impact_ratio":
            changed.shares = (Rate("negative rate", (0, 2), (0, 1, 2, 3)),)
            changed.description = self.description.replace("positive", "negative")
        return changed

    def as_gap(self) -> Self:
        """The difference between the same rates.

        Returns:
            A copy with the contrast "difference".
        """
        changed = copy.copy(self)
        changed.contrast = "difference"
        return changed

    def events(self, counts: NDArray[Any]) -> NDArray[Any]:
        """Add up the rows that enter each rate.

        Args:
            counts: Counts as group x label x prediction, with any further axes.

        Returns:
            Counts as (part, whole) x rate x group, with the further axes.
        """
        return np.stack([rate.events(counts) for rate in self.shares], axis=1)

    def contrasts(self, rates: Floats) -> Floats:
        """Compare the groups on each rate, leaving out those for which it is undefined.

        Args:
            rates: Rates as rate x group x segment.

        Returns:
            The unfairness as rate x segment.
        """
        if self.unbounded:
            return np.abs(1 - share(rates[:, 0], rates[:, 1]))
        highest, lowest = np.fmax.reduce(rates, axis=1), np.fmin.reduce(rates, axis=1)
        contrast = 1 - share(lowest, highest) if self.ratio else highest - lowest
        return np.where((~np.isnan(rates)).sum(axis=1) > 1, contrast, np.nan)

    def value(self, rates: Floats) -> Floats:
        """The unfairness of each segment, on the rate that differs most.

        Args:
            rates: Rates as rate x group x segment.

        Returns:
            One figure for each segment. NaN is undefined.
        """
        return self.contrasts(rates).max(axis=0)

    def plain(self, counts: NDArray[Any]) -> Floats:
        """The unfairness at the observed rates, with no correction for noise.

        Args:
            counts: Counts as group x label x prediction x segment.

        Returns:
            One figure for each segment.
        """
        return self.value(share(*self.events(counts)))

    def signs(self, rates: Floats) -> Floats:
        """Find the two groups that decide each segment's value.

        Args:
            rates: Rates as rate x group x segment.

        Returns:
            An array like `rates`, with 1 at the highest, -1 at the lowest and 0 elsewhere.
        """
        groups, missing = np.arange(rates.shape[1])[:, None], np.isnan(rates)
        highest = groups == np.where(missing, -np.inf, rates).argmax(axis=1)[:, None]
        lowest = groups == np.where(highest | missing, np.inf, rates).argmin(axis=1)[:, None]
        contrasts = self.contrasts(rates)
        deciding = np.arange(len(rates))[:, None] == contrasts.argmax(axis=0)
        return (highest * 1.0 - lowest) * (deciding & (contrasts.max(axis=0) > 0))[:, None]

    def _described(self) -> str:
        kinds = ("true negatives", "false positives", "false negatives", "true positives")
        shares = ", or of ".join(
            " among ".join(" and ".join(kinds[k] for k in side) for side in (rate.part, rate.whole))
            for rate in self.shares
        )
        contrast = "relative difference" if self.contrast == "relative" else self.contrast
        return f"The {contrast} between the groups' shares of {shares}."


_POSITIVE = {"positive rate": lambda tp, fp, fn, tn: (tp + fp, tp + fp + fn + tn)}
_TRUE_POSITIVE = {"true-positive rate": lambda tp, fp, fn, tn: (tp, tp + fn)}
_FALSE_POSITIVE = {"false-positive rate": lambda tp, fp, fn, tn: (fp, fp + tn)}

FAIRNESS = {
    metric.name: metric
    for metric in (
        Metric(
            "demographic_parity",
            _POSITIVE,
            description="The gap between the groups' shares of positive predictions. 0 is fair.",
        ),
        Metric(
            "disparate_impact",
            _POSITIVE,
            contrast="relative",
            description="How far the protected (or else the lowest) group's share of positive"
            " predictions is from the others', as a part of theirs. 0 is fair.",
        ),
        Metric(
            "equal_opportunity",
            _TRUE_POSITIVE,
            description="The gap between the groups' shares of positive predictions, among rows"
            " whose label is positive. 0 is fair.",
        ),
        Metric(
            "equal_fpr",
            _FALSE_POSITIVE,
            description="The gap between the groups' shares of positive predictions, among rows"
            " whose label is negative. 0 is fair.",
        ),
        Metric(
            "equalized_odds",
            _TRUE_POSITIVE | _FALSE_POSITIVE,
            description="The larger of the gaps in the true-positive rate and in the"
            " false-positive rate. 0 is fair.",
        ),
        Metric(
            "predictive_parity",
            {"precision": lambda tp, fp, fn, tn: (tp, tp + fp)},
            description="The gap between the groups' shares of positive labels, among rows whose"
            " prediction is positive. 0 is fair.",
        ),
        Metric(
            "impact_ratio",
            _POSITIVE,
            contrast="ratio",
            description="The lowest group's share of positive predictions over the highest"
            " group's. 1 is fair, and the four-fifths rule asks for at least 0.8.",
        ),
    )
}


def find_metric(metric: str | Metric) -> Metric:
    """A built-in metric by its name, or the metric itself."""
    if isinstance(metric, Metric):
        return metric
    if not isinstance(metric, str) or metric not in FAIRNESS:
        raise unknown("metric", metric, FAIRNESS)
    return FAIRNESS[metric]
