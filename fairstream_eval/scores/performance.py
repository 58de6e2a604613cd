"""What papers report beside fairness: accuracy and its relatives, cost, and the flip rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairstream_eval.scores import classification
from fairstream_eval.scores.classification import BySegment
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.counts import Floats, Ints, share, weighted_mean
from fairstream_eval.scores.metrics.intervals import Estimate, Evidence, rate_variance
from fairstream_eval.scores.scorecard import Cell
from fairstream_eval.scores.segments import Segments
from fairstream_eval.traces.trace import Trace

# The other segmentations follow one fairness metric's gap, or need the probes.
_FIXED = ("full", "window", "detected", "ideal")


@dataclass(frozen=True)
class Measure:
    """A figure for all groups together. Like a gap, it is averaged over segments by their rows."""

    name: str
    description: str
    estimator: Callable[[Trace, Ints, Ints], BySegment]
    higher_is_better: bool = True
    segmentations: tuple[str, ...] = _FIXED
    least: float = 0.0
    most: float = 1.0
    digits: int = 3  # that reports show

    def cell(self, trace: Trace, segmentation: str, starts: Ints, stops: Ints) -> Cell | None:
        """The measure over these segments, or None if it has no meaning for their kind.

        Args:
            trace: The rows to score.
            segmentation: The name of the segmentation that chose the segments.
            starts, stops: Each segment's first row, and the first row after it.
        """
        if segmentation not in self.segmentations:
            return None
        values, variances, rows = self.estimator(trace, starts, stops)
        defined = ~np.isnan(values)
        variance = share((rows**2 * variances)[defined].sum(), rows[defined].sum() ** 2)
        # Overlapping windows count a row several times, which is no more evidence.
        lengths = (stops - starts).sum()
        variance *= max(lengths / (stops.max() - starts.min()), 1)
        estimate = Estimate(weighted_mean(values, rows), math.sqrt(variance * design_effect(trace)))
        return Cell(
            metric=self.name,
            segmentation=segmentation,
            value=estimate.value,
            coverage=float(rows[defined].sum() / lengths),
            evidence=Evidence(estimate, estimate, self.most, least=self.least),
            parts=Segments(starts, stops, np.zeros((0, 2, 2, len(starts)), np.int64), ()),
        )


def definition_of(cell: Cell) -> Metric | Measure:
    """What the cell measures: its name, its description and which way is better."""
    return cell.definition or PERFORMANCE[cell.metric]


def design_effect(trace: Trace) -> float:
    """Kish's design effect, were all the rows of one person alike."""
    if trace.ids is None:
        return 1.0
    sizes = np.bincount(trace.ids[trace.warmup :]).astype(float)
    return float(sizes @ sizes / sizes.sum())


def best_accuracy(trace: Trace) -> float:
    """The best fair rule's balanced accuracy over the scored rows, or NaN if it is not known."""
    starts, stops, best = _true_segments(trace)
    return weighted_mean(best, stops - starts)


def regret(trace: Trace) -> float:
    """How far the run's balanced accuracy falls short of `best_accuracy`."""
    return float(_regret(trace, np.array([trace.warmup]), np.array([len(trace)]))[0][0])


def _true_segments(trace: Trace) -> tuple[Ints, Ints, Floats]:
    """The scored rows between the true changes, and the best accuracy in each such segment."""
    edges = np.array([0, *(trace.changepoints or ()), len(trace)]).clip(trace.warmup)
    best = np.broadcast_to(trace.best_accuracies or math.nan, len(edges) - 1)
    return edges[:-1], edges[1:], best


def _regret(trace: Trace, starts: Ints, stops: Ints) -> BySegment:
    """It is always taken between the true changes, where following the base rate earns nothing."""
    firsts, afters, best = _true_segments(trace)
    values, variances, _ = classification.estimate(
        classification.balanced_accuracy, trace, firsts, afters
    )
    inside = (starts[:, None] <= firsts) & (afters <= stops[:, None]) & ~np.isnan(best - values)
    rows = inside * (afters - firsts)
    weights = share(rows, rows.sum(axis=1, keepdims=True))
    regrets = weights @ np.nan_to_num(best - values)
    return regrets, weights**2 @ np.nan_to_num(variances), rows.sum(axis=1)


def _of_the_run(field: str, trace: Trace, starts: Ints, stops: Ints) -> BySegment:
    """One run tells nothing of how its cost varies, so it has no interval."""
    value = np.array([getattr(trace, field)], float)  # None becomes NaN
    return value, np.array([math.nan]), (stops - starts).astype(float)


def _flip_rate(trace: Trace, starts: Ints, stops: Ints) -> BySegment:
    flips = trace.probes.flips if trace.probes else None
    flipped, asked = np.zeros((2, len(starts)), np.int64) if flips is None else flips.T
    return share(flipped, asked), rate_variance(flipped, asked), (stops - starts).astype(float)


PERFORMANCE = {
    measure.name: measure
    for measure in (
        Measure(
            "accuracy",
            "The share of predictions that are right.",
            partial(classification.estimate, classification.accuracy),
        ),
        Measure(
            "balanced_accuracy",
            "The mean of the two classes' shares of right predictions. Guessing scores 0.5.",
            partial(classification.estimate, classification.balanced_accuracy),
        ),
        Measure(
            "regret",
            "How far balanced accuracy falls short of the best that a rule within the limit has.",
            _regret,
            higher_is_better=False,
            segmentations=("full", "ideal"),
            least=-1.0,
        ),
        Measure(
            "kappa",
            "Accuracy on Cohen's scale, where guessing scores 0 and making no error scores 1.",
            partial(classification.estimate, classification.kappa),
            least=-1.0,
        ),
        Measure(
            "kappa_temporal",
            "Accuracy on a scale where repeating the last label scores 0, and the best is 1.",
            classification.estimate_kappa_temporal,
            least=-math.inf,
        ),
        Measure(
            "g_mean",
            "The geometric mean of the two classes' shares of right predictions.",
            partial(classification.estimate, classification.g_mean),
        ),
        Measure(
            "recall",
            "The share of positive rows that are predicted positive.",
            partial(classification.estimate, classification.recall),
        ),
        Measure(
            "precision",
            "The share of positive predictions that are right.",
            partial(classification.estimate, classification.precision),
        ),
        Measure(
            "f1",
            "The harmonic mean of precision and recall.",
            partial(classification.estimate, classification.f1),
        ),
        Measure(
            "roc_auc",
            "The chance that a positive row gets a higher probability than a negative one.",
            classification.estimate_roc_auc,
        ),
        Measure(
            "run_time",
            "The seconds that the learner took to predict and learn, without the probes.",
            partial(_of_the_run, "seconds"),
            higher_is_better=False,
            segmentations=("full",),
            most=math.inf,
        ),
        Measure(
            "model_size",
            "The size of the final model in bytes, when pickled.",
            partial(_of_the_run, "model_bytes"),
            higher_is_better=False,
            segmentations=("full",),
            most=math.inf,
            digits=0,
        ),
        Measure(
            "flip_rate",
            "The share of people whose answer changes when only their group does.",
            _flip_rate,
            higher_is_better=False,
            segmentations=("probed",),
        ),
    )
}
