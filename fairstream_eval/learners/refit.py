"""A batch estimator as a stream learner."""

from dataclasses import KW_ONLY, dataclass
from typing import Protocol

from fairstream_eval.errors import InputError, whole_number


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
            raise InputError(f"Refit needs an estimator with fit and predict: {self.estimator!r}.")

    @property
    def name(self) -> str:
        """What reports call this learner."""
        return f"Refit({type(self.estimator).__name__})"
