"""Accuracy and balanced accuracy, each with its standard error."""

from collections.abc import Callable

import numpy as np

from fairstream_eval.scores.metrics.counts import Ints, share
from fairstream_eval.scores.metrics.intervals import rate_variance


def _mean_rate(right: Ints, rows: Ints) -> tuple[float, float]:
    error = np.sqrt(rate_variance(right, rows).sum()) / len(rows)
    return float(share(right, rows).mean()), float(error)


def _accuracy(confusion: Ints) -> tuple[float, float]:
    return _mean_rate(confusion.diagonal().sum(keepdims=True), confusion.sum().reshape(1))


def _balanced_accuracy(confusion: Ints) -> tuple[float, float]:
    return _mean_rate(confusion.diagonal(), confusion.sum(axis=1))


# Each takes counts as label x prediction.
PERFORMANCE: dict[str, Callable[[Ints], tuple[float, float]]] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
}
