"""A wrapper that holds any scoring classifier to demographic parity while the stream drifts."""

import math
import zlib
from array import array
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import base

from fairstream_eval.errors import whole_number
from fairstream_eval.learners.reference import binary_label

# Every so many rows, it looks for changes, and the common cut-off moves part of the way to the
# best one for recent rows.
_RANK_BINS = 20
_ROWS_PER_REVIEW = 25
_KEPT_PER_REVIEW = 0.93
_PULL = 0.3


class AdaptiveParity(base.Classifier):
    """Accepts the same share of every group: those who score highest within their own group.

    A row is ranked among its group's recent rows, from which those before a change are dropped.
    The classifier learns in small batches, and then scores the recent rows again, so that a rank
    never mixes the scores of different models. The share that is accepted is the one that has
    lately been best for balanced accuracy. Labels are True and False, or 1 and 0.

    Args:
        classifier: A model with predict_proba_one and learn_one. The default is a logistic
            regression on raw rows.
        sensitive: The column of x that holds the group.
        window: How many of each group's rows are kept at most.

    Examples:
        >>> model = AdaptiveParity(sensitive="sex")
        >>> for row in range(200):
        ...     model.learn_one({"sex": "FM"[row % 2], "test": row % 9}, row % 9 > 4)
        >>> model.predict_one({"sex": "F", "test": 8})
        True
    """

    def __init__(
        self, classifier: base.Classifier | None = None, *, sensitive: Hashable, window: int = 2_000
    ) -> None:
        self.classifier = classifier
        self.sensitive = sensitive
        self.window = whole_number("window", window, 10)
        # A weight for the group would change no order within it, and only add noise.
        self._scorer: Scorer = (
            LogisticScorer(ignored=sensitive)
            if classifier is None
            else ClassifierScorer(classifier)
        )
        self._groups: dict[Hashable, GroupRanks] = {}
        self._batch: list[tuple[Any, bool]] = []
        self._batch_size = 0
        self._n_rows = 0
        self._cutoff = 0.5
        self._ranks_by_label = np.zeros((2, _RANK_BINS))

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> bool:
        group = self._groups.get(x[self.sensitive]) or GroupRanks()
        score = self._scorer.score(self._scorer.encode(x))
        return self._rank(x, score, group.ordered) >= self._cutoff + group.shift

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """The decision, as 0 and 1: the classifier's own probabilities are not fair."""
        accepted = self.predict_one(x)
        return {False: float(not accepted), True: float(accepted)}

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        name, y = x[self.sensitive], binary_label(y)
        group = self._groups.get(name) or self._groups.setdefault(name, GroupRanks())
        row = self._scorer.encode(x, learning=True)
        score = self._scorer.score(row)
        rank = self._rank(x, score, group.ordered)
        group.add(row, score, rank)
        self._batch.append((row, y))
        self._ranks_by_label[int(y), int(rank * _RANK_BINS)] += 1
        self._n_rows += 1
        if self._n_rows % _ROWS_PER_REVIEW == 0:
            self._review_cutoff()
            changed = follow_changes(self._groups.values(), self._scorer)
            if changed or len(self._batch) >= self._batch_size:
                self._learn_batch()

    def _rank(self, x: dict[Any, Any], score: float, ordered: list[float]) -> float:
        """The share of the group's recent scores that are lower, in [0, 1)."""
        below, up_to = bisect_left(ordered, score), bisect_right(ordered, score)
        luck = 0.5
        if up_to > below or not ordered:
            # A tree gives many rows one score. Drawing lots by hash leaves the model unchanged.
            luck = zlib.crc32(repr((self._n_rows, *x.values())).encode()) / 2**32
        return (below + luck * (up_to - below + 1)) / (len(ordered) + 1)

    def _learn_batch(self) -> None:
        rows, labels = zip(*self._batch, strict=True)
        self._scorer.learn(rows, labels)
        for group in self._groups.values():
            del group.rows[: -self.window]
        score_again(self._groups.values(), self._scorer)
        n_kept = sum(len(group.rows) for group in self._groups.values())
        self._batch = []
        self._batch_size = n_kept // self._scorer.rescored_per_row

    def _review_cutoff(self) -> None:
        # Each class is weighed by its recent size, or the cut-off would follow the base rate.
        refused = self._ranks_by_label.cumsum(axis=1)
        negatives, positives = refused[:, :-1] / (refused[:, -1:] + 1)
        best = (int(np.argmax(negatives - positives)) + 1) / _RANK_BINS
        self._cutoff += _PULL * (best - self._cutoff)
        self._ranks_by_label *= _KEPT_PER_REVIEW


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


# The test for a change looks so many periods back, for a shift of about this size in mean rank.
_PERIODS = 60
_USUAL_SHIFT = 0.12
_LOG_ODDS_AGAINST_CHANGE = 4.4  # in any one period: about one change in 80 periods is expected
_LOG_ODDS_TO_BE_SURE = 3.0
_RANK_VARIANCE = 1 / 12
# When normal scores shift, the middle rank moves this much further than the mean rank does.
_MIDDLE_PER_MEAN = 1.4
_ALIKE = 2.0  # two sets of rows are alike if their mean ranks are within so many standard errors
# By chance, Kolmogorov and Smirnov's statistic is below the first half the time, and hardly ever
# above the second.
_DOUBTFUL_DISTANCES = (0.8, 1.9)
_MARKS = 50  # the scores at which it is taken


class GroupRanks:
    """A group's rows since its last change, and their scores."""

    def __init__(self) -> None:
        self.rows: list[Any] = []
        self.ordered: list[float] = []  # their scores
        self.shift = 0.0  # how far its ranks have probably moved, while a change is in doubt
        self._former: list[Any] = []  # the rows from before the last change
        # For each period, the latest first: the number of rows, and the sum of their ranks less
        # one half, which stays near 0 while nothing changes.
        self.sizes = deque([0] * _PERIODS, _PERIODS)
        self.surpluses = deque([0.0] * _PERIODS, _PERIODS)

    def add(self, row: object, score: float, rank: float) -> None:
        self.rows.append(row)
        insort(self.ordered, score)
        self.sizes[0] += 1
        self.surpluses[0] += rank - 0.5

    def restart(self, n_rows: int, scorer: Scorer) -> None:
        """Keep the rows since a change. If it brought back the state before, add that state's."""
        former, self._former, self.rows = self._former, self.rows[:-n_rows], self.rows[-n_rows:]
        if former and _are_alike(former, self.rows, scorer):
            self.rows = former + self.rows
        self.shift = 0.0
        self.sizes.extend([0] * _PERIODS)
        self.surpluses.extend([0.0] * _PERIODS)


def score_again(groups: Collection[GroupRanks], scorer: Scorer) -> None:
    """Renew the scores that each group is ranked among: its own, or as many of everyone's.

    Groups that are ranked apart get cut-offs that differ by chance. So the less a group is seen
    to differ, the more of its scores are replaced by everyone's at the same rank.
    """
    each = [np.sort(scorer.scores(group.rows)) for group in groups]
    everyone = np.sort(np.concatenate(each))
    for group, own in zip(groups, each, strict=True):
        share = np.interp(_distance(own, everyone), _DOUBTFUL_DISTANCES, (1, 0))
        if count := int(share * len(own)):
            places = (np.arange(count) + 0.5) / count  # evenly spread
            own[(places * len(own)).astype(int)] = everyone[(places * len(everyone)).astype(int)]
            own.sort()
        group.ordered = own.tolist()


def _distance(own: NDArray[np.float64], everyone: NDArray[np.float64]) -> float:
    """Kolmogorov and Smirnov's statistic for a part of the scores against all of them."""
    marks = everyone[:: len(everyone) // _MARKS + 1]
    apart = own.searchsorted(marks) / len(own) - everyone.searchsorted(marks) / len(everyone)
    error = np.sqrt(1 / len(own) - 1 / len(everyone))
    return float(np.abs(apart).max() / error) if error else 0.0


def follow_changes(groups: Collection[GroupRanks], scorer: Scorer) -> bool:
    """End a period, and restart each group that has changed. True if any has.

    Each period is weighed as the one in which the ranks began to be off. The groups' evidence is
    pooled, since a change in the gap often moves one group up and another down.
    """
    sizes = np.cumsum([group.sizes for group in groups], axis=1)  # group x period
    surpluses = np.cumsum([group.surpluses for group in groups], axis=1)
    precisions = sizes + _RANK_VARIANCE / _USUAL_SHIFT**2
    shifts = surpluses / precisions
    # The log Bayes factors that a group has shifted since a period, and that it may have.
    width = precisions * _USUAL_SHIFT**2 / _RANK_VARIANCE
    evidence = (surpluses * shifts / _RANK_VARIANCE - np.log(width)) / 2
    either_way = np.logaddexp(evidence, 0)
    pooled = (either_way - np.log(2)).sum(axis=0) - _LOG_ODDS_AGAINST_CHANGE
    log_odds, period = np.logaddexp.reduce(pooled), pooled.argmax()
    chances = np.exp(pooled - np.logaddexp(log_odds, 0) + evidence - either_way)
    expected_shifts = (chances * shifts).sum(axis=1).tolist()

    changed = False
    for position, group in enumerate(groups):
        group.shift = _MIDDLE_PER_MEAN * expected_shifts[position]
        if log_odds > _LOG_ODDS_TO_BE_SURE and evidence[position, period] > 0:
            n_rows = sizes[position, period]
        else:
            n_rows = scorer.rows_since_change(group.rows) if group.sizes[0] else 0
        if 0 < n_rows < len(group.rows):
            group.restart(n_rows, scorer)
            changed = True
        group.sizes.appendleft(0)
        group.surpluses.appendleft(0.0)
    return changed


def _are_alike(former: list[Any], latest: list[Any], scorer: Scorer) -> bool:
    if scorer.rows_since_change(former + latest) < len(former + latest):
        return False
    ordered, scores = np.sort(scorer.scores(former)), scorer.scores(latest)
    places = ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")
    error = np.sqrt(_RANK_VARIANCE * (1 / len(former) + 1 / len(latest)))
    return bool(abs(places.mean() / 2 / len(former) - 0.5) < _ALIKE * error)
