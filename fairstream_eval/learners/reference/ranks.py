"""The rows that a group's new rows are ranked among, and when they cease to be like them."""

from bisect import insort
from collections import deque
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.learners.reference.scorers import Scorer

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
