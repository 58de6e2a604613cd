"""The monitor: it collects rows, and settles its bets at fixed rows, called looks."""

from collections.abc import Hashable
from numbers import Real
from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairstream_eval.errors import InputError
from fairstream_eval.scores.group_sizes import are_selective
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.monitor.alarm import Alarm
from fairstream_eval.scores.monitor.betting import MOMENT
from fairstream_eval.scores.monitor.looks import FIRST_LOOK, STEP, looks_after
from fairstream_eval.scores.monitor.people import People
from fairstream_eval.scores.monitor.rates import watched_rates
from fairstream_eval.scores.monitor.rows import LEFT_OUT, UNANSWERED, UNLABELLED, RowEncoder
from fairstream_eval.traces.arrays import require_same_index
from fairstream_eval.traces.columns import unwrapped
from fairstream_eval.traces.sorting import unsort, unsorted
from fairstream_eval.traces.spelling import is_missing
from fairstream_eval.traces.trace import MAX_GROUPS, Trace

_MAX_PENDING = 8_192  # rows
_BATCH = 1 << 17  # rows times groups that are settled at once
_PROTECTED_DUE = 10_000  # rows; before that, a late group cannot be told from a misspelt one


class Monitor:
    """Raises an alarm once a gap between groups is proven to have been beyond the limit.

    Args:
        metric: A gap metric, by name or as a `Metric`.
        limit: The largest gap that is fair, as a fraction.
        alpha: The most that the chance of ever raising a false alarm may be.
        protected: A group, or a list of groups, to compare with everyone else. By default every
            group is compared with every other.
        pos_label: The positive class, unless it is 1 or True.
    """

    def __init__(
        self,
        metric: str | Metric = "demographic_parity",
        limit: float = 0.1,
        *,
        alpha: float = 0.05,
        protected: object = None,
        pos_label: object = None,
    ) -> None:
        for name, value in (("limit", limit), ("alpha", alpha)):
            if not _is_fraction(value) or (name == "alpha" and value == 0):
                raise InputError(f"{name} must be a fraction such as 0.05, not {value!r}.")
        self.metric, self.limit, self.alpha = find_metric(metric), float(limit), float(alpha)
        self._encoder = RowEncoder(protected, pos_label)
        self._pending = bytearray()  # two bytes for each row since the last settled look
        self._settled = 0
        self.reset()

    def reset(self) -> None:
        """Clear the alarm and all evidence. Rows go on being counted, and `alpha` starts anew."""
        self._origin = self._settled = self.n_rows
        self._next_look = self._origin + FIRST_LOOK
        self._pending.clear()
        self._times: dict[int, object] = {}  # of the pending rows
        self._rates = watched_rates(self.metric, self.limit, self.alpha)
        self._entered = list(zip(*(rate.enters for rate in self._rates), strict=True))
        self._people = People()
        self._kinds = np.zeros((MAX_GROUPS + 1, LEFT_OUT + 1), np.int64)  # of the settled rows
        self._selective = False
        self._alarm: Alarm | None = None

    @property
    def n_rows(self) -> int:
        """How many rows the monitor has been given."""
        return self._settled + len(self._pending) // 2

    @property
    def alarm(self) -> Alarm | None:
        """The first alarm since the start or the last reset, or None."""
        if self._settled + len(self._pending) // 2 >= self._next_look:
            self._settle()
        if self._encoder.awaited and self._settled > _PROTECTED_DUE:
            self._encoder.require_protected()
        if self._selective:
            raise InputError(
                f"one prediction gets labels more often than the other, so {self.metric.name} is"
                " not known. Watch demographic_parity, or label rows that are chosen at random."
            )
        return self._alarm

    @property
    def comparisons(self) -> dict[str, int]:
        """How often each group was compared with a neighbour. With few, silence means little."""
        self._settle()
        names = self._encoder.names
        counts = np.min([rate.bets.n_comparisons(len(names)) for rate in self._rates[:-1]], axis=0)
        return dict(zip(names, counts.tolist(), strict=True))

    def update(
        self,
        y_true: object,
        y_pred: object,
        group: object,
        *,
        time: object = None,
        id: Hashable = None,
    ) -> None:
        """Add one row.

        Args:
            y_true: The true class, or None. If it comes late, add the row when it does.
            y_pred: The predicted class, or None if there was no answer.
            group: The row's group. A tuple is an intersection.
            time: When the row occurred, for the alarm to quote.
            id: The person that the row is about, if people can return later.
        """
        try:
            row = self._encoder.known[y_true, y_pred, group]
        except (KeyError, TypeError):  # a new kind of row, or values that are wrapped in arrays
            row = self._encoder.encode_one(y_true, y_pred, group)
        if id is not None:
            row = self._once_per_person(row, id)
        if time is not None:
            self._times[self.n_rows] = time
        self._pending += row
        if len(self._pending) > 2 * _MAX_PENDING:
            self._settle()

    def update_many(
        self,
        y_true: ArrayLike | None,
        y_pred: ArrayLike,
        groups: ArrayLike,
        *,
        time: ArrayLike | None = None,
        ids: ArrayLike | None = None,
    ) -> None:
        """Add rows in their order, with the same result as `update` on each.

        Only rows that are plainly sorted by group, prediction or label are shuffled first.

        Args:
            y_true: The true classes, or None.
            y_pred: The predicted classes.
            groups: Each row's group. A table gives the intersections of its columns.
            time: When each row occurred.
            ids: The person that each row is about.
        """
        given: dict[str, Any] = {"y_pred": y_pred, "groups": groups, "time": time, "ids": ids}
        if length_hint(y_pred, 1) == length_hint(groups, 1) == 0:
            return
        require_same_index([("y_true", y_true), *given.items()])
        rows = self._encoder.encode_many(y_true, y_pred, groups)
        for name in ("time", "ids"):
            if given[name] is not None and np.shape(given[name]) != (len(rows),):
                raise InputError(f"{name} must have one value for each of the {len(rows):,} rows.")
        times = getattr(time, "array", time)  # a Series is indexed by label
        labels, predictions = rows[:, 1] >> np.uint8(1), rows[:, 1] & np.uint8(1)
        predictions[rows[:, 1] >= UNANSWERED] = 2
        comparable = np.asarray(times) if isinstance(times, list | tuple) else times
        if found := unsort(comparable, [rows[:, 0], predictions, labels], in_order=True):
            rows = rows[found.order]
            ids = None if ids is None else np.asarray(ids, object)[found.order]
        self._add(rows, times, ids)

    def update_trace(self, trace: Trace) -> None:
        """Add the rows of a `trace`, such as `read_log` returns, with its times and people."""
        if trace.weights is not None:
            raise InputError("a monitor takes no weights: each row must be one decision.")
        shuffled, found = unsorted(trace)
        if found and found.obstacle:
            raise InputError(
                f"the rows are sorted by their {found.obstacle}. Name their order with --time."
            )
        self._add(self._encoder.encode(shuffled), trace.times, shuffled.ids)

    def __repr__(self) -> str:
        state = self.alarm or f"No alarm in {self.n_rows:,} rows."
        return f"<Monitor of {self.metric.name}: {state}>"

    def _add(self, rows: NDArray[np.uint8], times: Any, ids: Any) -> None:
        if times is not None:
            self._note_times(times)
        if ids is None:
            self._pending += rows.data
        else:
            for row, person in zip(rows, ids, strict=True):
                self._pending += self._once_per_person(row.tobytes(), person)
        if len(self._pending) > 2 * _MAX_PENDING:
            self._settle()

    def _note_times(self, times: Any) -> None:
        """Of the times of the coming rows, keep those that an alarm can quote."""
        first, done = self.n_rows, self.n_rows - self._origin
        looks = looks_after(done, done + len(times)) - done
        quotable = np.concatenate([[0], looks - 1, looks])
        self._times |= {first + row: times[row] for row in quotable[quotable < len(times)].tolist()}

    def _once_per_person(self, row: bytes, id: object) -> bytes:
        """The row, marked as left out if its person has entered the same rates before."""
        person = unwrapped(id)
        if is_missing(person):
            return row
        if self._people.exhausted:
            self._settle()
            self._pending[1::2] = bytes([LEFT_OUT]) * (len(self._pending) // 2)
            self._people = People()
            for rate in self._rates:
                rate.forget()
        group, kind = row
        is_new = self._people.is_new((person, self._entered[kind]))
        return row if is_new else bytes([group, LEFT_OUT])

    def _settle(self) -> None:
        """Settle the bets at every look that the pending rows have reached."""
        looks = self._origin + looks_after(self._settled - self._origin, self.n_rows - self._origin)
        edges, self._next_look = np.append(self._settled, looks[:-1]), int(looks[-1])
        rows = np.frombuffer(bytes(self._pending), np.uint8).reshape(-1, 2)
        at_once = max(_BATCH // STEP // max(len(self._encoder.names), 2), 1)
        for first in range(0, len(edges) - 1, at_once):
            if self._alarm is None:
                batch = edges[first : first + at_once + 1]
                self._watch(rows[batch[0] - self._settled : batch[-1] - self._settled], batch)
        if self.metric.needs_both_predictions:
            self._count_labels(rows[: edges[-1] - self._settled])
        del self._pending[: 2 * (edges[-1] - self._settled)]
        self._settled = int(edges[-1])
        self._times = {row: time for row, time in self._times.items() if row >= self._settled}

    def _count_labels(self, rows: NDArray[np.uint8]) -> None:
        cells = rows[:, 0] * np.intp(LEFT_OUT + 1) + rows[:, 1]
        self._kinds += np.bincount(cells, minlength=self._kinds.size).reshape(self._kinds.shape)
        kinds = self._kinds[: len(self._encoder.names) + 1]
        labelled = kinds[:, :2] + kinds[:, 2:UNLABELLED]
        self._selective = are_selective(labelled, labelled + kinds[:, UNLABELLED:UNANSWERED])

    def _watch(self, rows: NDArray[np.uint8], edges: NDArray[np.int64]) -> None:
        starts = np.empty(len(edges) - 1, MOMENT)
        starts["row"] = edges[:-1]
        if self._times:
            starts["time"] = [self._times.get(row) for row in edges[:-1].tolist()]
        groups, kinds = np.ascontiguousarray(rows.T)
        for rate in self._rates:
            if win := rate.watch(groups, kinds, edges[1:] - edges[0], starts):
                row, (since, since_time) = int(edges[win.look + 1]) - 1, win.since
                higher, lower = (self._encoder.names[k - 1] for k in (win.higher, win.lower))
                if self._alarm is None or row < self._alarm.row:
                    time = self._times.get(row)
                    self._alarm = Alarm(
                        rate.name, self.limit, higher, lower, row, since, time, since_time
                    )


def _is_fraction(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < 1
