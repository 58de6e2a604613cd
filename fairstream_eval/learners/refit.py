"""A batch estimator as a stream learner."""

from collections import deque
from dataclasses import KW_ONLY, dataclass
from typing import Protocol, Self

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.learners.batches import BatchAdapter
from fairstream_eval.learners.copying import copy_model
from fairstream_eval.learners.inputs import Inputs, Row
from fairstream_eval.learners.parts import package_of
from fairstream_eval.learners.recognition import last_step


class BatchEstimator(Protocol):
    """A classifier in the style of scikit-learn, which also has `fit`."""

    @property
    def predict(self) -> object: ...


@dataclass(frozen=True)
class Refit:
    """A learner that fits a fresh copy of a batch estimator to the latest rows, time and again.

    Args:
        estimator: A classifier with `fit(X, y)` and `predict(X)`, such as a scikit-learn pipeline
            or a fairlearn mitigator. It is copied for each fit, and never changed.
        every: The number of labelled rows from one fit to the next.
        window: How many of the latest labelled rows each fit is given.
        first: The number of rows after which one early fit is made, if that is less than `every`.
            There is no prediction before the first fit.
    """

    estimator: BatchEstimator
    every: int = 2_000
    window: int = 10_000
    _: KW_ONLY
    first: int = 500

    def __post_init__(self) -> None:
        for name in ("every", "window", "first"):
            whole_number(name, getattr(self, name), 1)
        if isinstance(self.estimator, type):
            name = self.estimator.__name__
            raise InputError(f"Refit takes an estimator and not its class. Write Refit({name}()).")
        if not (hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")):
            name = type(self.estimator).__name__
            raise InputError(f"Refit needs an estimator with fit and predict, which {name} lacks.")

    @property
    def name(self) -> str:
        """What reports call this learner."""
        return f"Refit({type(self.estimator).__name__})"


class RefitAdapter(BatchAdapter):
    """For Refit. Its model is the estimator of the latest fit."""

    def __init__(self, refit: Refit, inputs: Inputs, seed: int) -> None:
        self.rows_before_first_fit = min(refit.first, refit.every)
        super().__init__(refit.estimator, inputs, "fit", self.rows_before_first_fit, seed)
        self._refit = refit
        self._window: deque[tuple[Row, bool]] = deque(maxlen=refit.window)
        self._unscaled: list[tuple[Row, bool]] = []
        self._n_rows = self._skipped = 0
        prefix, estimator = last_step(refit.estimator)
        if package_of(estimator) == "fairlearn":  # its reductions hide the name in **kwargs
            self._learn_group = "sensitive_features"
        self._learn_group = self._learn_group and prefix + self._learn_group

    def for_answering(self) -> Self:
        other = super().for_answering()
        other._window, other._unscaled = deque(), []
        return other

    def notes(self) -> list[str]:
        reason = "the window, or a group in it, did not have both labels"
        skipped = [f"{self._skipped} fits were left out because {reason}"] if self._skipped else []
        return super().notes() + skipped

    def remedy(self, error: BaseException) -> list[str]:
        if "unknown categories" in str(error):
            return ['a category can be new since the last fit: set handle_unknown="ignore"']
        return super().remedy(error)

    def _learn_chunk(self, chunk: list[tuple[Row, bool]]) -> int:
        self._window.extend(chunk)
        self._unscaled += chunk
        self._n_rows += len(chunk)
        if self._has_both_labels():
            self._update_scales(self._unscaled)  # only now, as the last fit rests on the old ones
            self._unscaled = []
            self.model = copy_model(self._refit.estimator)
            self._fit(self.model.fit, list(self._window))
        else:
            self._skipped += 1
        until_due = self._refit.every - self._n_rows % self._refit.every
        return until_due if self._fitted else min(until_due, self._refit.first)

    def _has_both_labels(self) -> bool:
        """Classifiers cannot be fitted to one label, nor mitigators to a group that has one."""
        by_group = self.group_parameter is not None
        seen = {(by_group and self.inputs.group(x), y) for x, y in self._window}
        return all((group, not y) in seen for group, y in seen)

    def _pace(self) -> str:
        refit = self._refit
        return f"and was fitted every {refit.every:,} rows to the last {refit.window:,}"
