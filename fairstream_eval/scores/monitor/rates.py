"""The rates that a monitor watches, each with the rows that enter it and the bets on its gaps."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scores.metrics import Metric
from fairstream_eval.scores.metrics.rates import Rate
from fairstream_eval.scores.monitor.balance import Balance
from fairstream_eval.scores.monitor.betting import Bets, Win
from fairstream_eval.scores.monitor.neighbours import Neighbours, merged
from fairstream_eval.scores.monitor.rows import LEFT_OUT, UNANSWERED
from fairstream_eval.traces.columns import look_up_bytes

ANSWER_RATE = "share of rows with a prediction"
_ANSWER_ALPHA = 0.02  # the share of the error rate that is spent on it
_OUTSIDE = 2  # beside the events 0 and 1: a row that does not enter the rate


class WatchedRate:
    """One rate. `events` says, for each kind of row, whether the rate counts it or ignores it."""

    def __init__(self, name: str, events: list[int], limit: float, alpha: float) -> None:
        self.name, self.events = name, np.array(events, np.uint8)
        self.enters = [event != _OUTSIDE for event in events]
        self._neighbours: defaultdict[int, Neighbours] = defaultdict(Neighbours)
        self.bets = Bets(limit, alpha)
        self._balance = None if all(self.enters[:UNANSWERED]) else Balance()
        self._waiting = name == ANSWER_RATE

    def watch(
        self,
        groups: NDArray[np.uint8],
        kinds: NDArray[np.uint8],
        stops: NDArray[np.int64],
        starts: NDArray[Any],
    ) -> Win | None:
        """Take rows that divide into looks at `stops`. `starts` has each look's row and time."""
        first = 0
        if self._waiting:  # until a prediction is missing, there can be no gap in the answers
            if not (missing := kinds == UNANSWERED).any():
                return None
            first, self._waiting = int(missing.argmax()) + 1, False
        events = look_up_bytes(self.events, kinds)
        events[:first] = _OUTSIDE
        if self._balance or events.max() == _OUTSIDE:
            rows = np.flatnonzero(events != _OUTSIDE)
            streams, parts = self._balance.split(groups, rows) if self._balance else {0: rows}, []
            for key, some in streams.items():
                found = self._neighbours[key].compare(groups[some], events[some])
                parts.append(replace(found, ends=some[found.ends]))
            comparisons = merged(parts)
        else:
            comparisons = self._neighbours[0].compare(groups, events)
        per_look = np.diff(comparisons.ends.searchsorted(stops), prepend=0)
        return self.bets.settle(comparisons, per_look, starts)

    def forget(self) -> None:
        """Drop the evidence so far, so that none of it is combined with what follows."""
        self._neighbours.clear()
        self.bets.forfeit()


def watched_rates(metric: Metric, limit: float, alpha: float) -> list[WatchedRate]:
    """The metric's rates, then the share of rows that get an answer. They share `alpha`."""
    if metric.ratio:
        raise InputError(
            f"a monitor watches gaps, and {metric.name} is a ratio. Watch demographic_parity."
        )
    each = alpha * (1 - _ANSWER_ALPHA) / len(metric.rates)
    rates = [WatchedRate(rate.name, _events(rate), limit, each) for rate in metric.shares]
    answered = [{UNANSWERED: 0, LEFT_OUT: _OUTSIDE}.get(kind, 1) for kind in range(LEFT_OUT + 1)]
    return [*rates, WatchedRate(ANSWER_RATE, answered, limit, alpha * _ANSWER_ALPHA)]


def _events(rate: Rate) -> list[int]:
    """The event of each kind of row."""
    events = [int(kind in rate.part) if kind in rate.whole else _OUTSIDE for kind in range(4)]
    unlabelled = [_OUTSIDE] * 2 if rate.needs_labels else events[:2]
    return [*events, *unlabelled, _OUTSIDE, _OUTSIDE]
