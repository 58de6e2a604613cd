"""A drift-aware score for people who keep their own loop."""

import math
from array import array
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.scoring import score_trace
from fairstream_eval.traces.columns import as_column, unwrapped
from fairstream_eval.traces.encoding import build_trace, untupled
from fairstream_eval.traces.trace import Trace

SAMPLE_ROWS = 500_000  # So many are scored. Twice as many are kept, so that rows can be taken back.
_STRETCH_ROWS = 512
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly, and keep step with no cycle.
_PROTECTED_DUE = 4_096  # Before this row, a late group cannot be told from a misspelt one.
Kind = tuple[Any, Any, Any]  # A label, a prediction and a group, as the user gave them.


class _Stretch(NamedTuple):
    rank: float  # It belongs to any sample that holds more than this share of the stream.
    start: int
    rows: "array[int]"


class RunningScore:
    """The score of the rows so far, in river's manner and in bounded memory.

    Up to 500,000 rows, the value is that of `score`. After that, the adaptive value is the score of
    about so many rows from all along the stream. Call `get` now and then, and not at every row.

    Args:
        metric: A fairness metric or its name.
        protected: The group to set against everyone else.
        pos_label: The positive class, unless the labels are 0/1, -1/1 or booleans.
        segmentation: "adaptive", or "full" for the usual score of all rows together.

    Examples:
        >>> import fairstream_eval as fs
        >>> running = fs.RunningScore(segmentation="full")
        >>> for y_pred, group in [(1, "a"), (1, "b"), (0, "b")]:
        ...     running.update(None, y_pred, group)
        >>> running.get()
        0.5
    """

    def __init__(
        self,
        metric: str | Metric = "demographic_parity",
        *,
        protected: object = None,
        pos_label: object = None,
        segmentation: str = "adaptive",
    ) -> None:
        if segmentation not in ("adaptive", "full"):
            raise unknown("segmentation for a running score", segmentation, ["adaptive", "full"])
        self._metric = find_metric(metric)
        self.metric, self.bigger_is_better = self._metric.name, self._metric.higher_is_better
        self.protected, self.pos_label, self.segmentation = protected, pos_label, segmentation
        self._codes: dict[Kind, int] = {}
        self._totals: Counter[Kind] = Counter()
        self._stretches: list[_Stretch] = []
        self._n_rows = 0

    def update(self, y_true: Any, y_pred: Any, group: Any) -> None:
        """Add the newest row.

        Args:
            y_true: The true class, or None.
            y_pred: The predicted class. A row with None is not scored.
            group: The row's group. A tuple is an intersection.

        Raises:
            InputError: If the row is bad. Nothing has changed then.
        """
        if (kind := self._kind(y_true, y_pred, group)) not in self._totals:
            self._encode([*self._totals, kind])
            self._codes.setdefault(kind, len(self._codes))
        self._totals[kind] += 1
        if not self._n_rows % _STRETCH_ROWS and self.segmentation == "adaptive":
            newest = _Stretch(_rank(self._n_rows), self._n_rows, array("H"))
            self._stretches = [*self._sample(2 * SAMPLE_ROWS), newest]
        if (rows := self._newest()) is not None:
            rows.append(self._codes[kind])
        self._n_rows += 1

    def revert(self, y_true: Any, y_pred: Any, group: Any) -> None:
        """Take back the newest row, or any row if the segmentation is "full".

        Args:
            y_true: The row's true class.
            y_pred: Its predicted class.
            group: Its group.

        Raises:
            InputError: If it is not such a row.
        """
        kind, rows = self._kind(y_true, y_pred, group), self._newest()
        if kind not in self._totals or (rows and rows[-1] != self._codes[kind]):
            which = "a row that was added" if self.segmentation == "full" else "the newest row"
            raise InputError(f"cannot revert {kind!r}: it is not {which}.")
        self._totals -= Counter([kind])
        self._n_rows -= 1
        if rows:
            rows.pop()
            if not rows:
                self._stretches.pop()

    def merge(self, later: Self) -> Self:
        """Append the rows of another running score.

        Args:
            later: A score with the same settings, whose rows come after these.

        Returns:
            This score.

        Raises:
            InputError: If the settings differ, or the two have more than two classes together.
        """
        if repr(later) != repr(self):
            raise InputError(f"cannot merge {later!r} into {self!r}: their settings differ.")
        if later._totals:
            self._encode([*self._totals, *later._totals])
        codes = [self._codes.setdefault(kind, len(self._codes)) for kind in later._codes]
        kept = 2 * SAMPLE_ROWS / max(later._n_rows, 2 * SAMPLE_ROWS)
        for k, (_, start, rows) in enumerate(later._sample(2 * SAMPLE_ROWS)):
            rank, own = _rank(self._n_rows + k * _STRETCH_ROWS), map(codes.__getitem__, rows)
            self._stretches.append(_Stretch(kept * rank, self._n_rows + start, array("H", own)))
        self._totals += later._totals
        self._n_rows += later._n_rows
        return self

    def get(self) -> float:
        """The score so far.

        Returns:
            The score, or NaN while it is undefined.

        Raises:
            InputError: If the protected group has not come in 4,096 rows.
        """
        if not self._totals:
            return math.nan
        log = self._encode(list(self._totals))
        if self.protected is not None and len(log.group_names) > 1:
            try:
                log = self._encode(list(self._totals), self.protected)
            except InputError:
                if self._n_rows > _PROTECTED_DUE:
                    raise
                return math.nan
        if self.segmentation == "full":
            log = replace(log, weights=np.array(list(self._totals.values()), float))
        else:
            positions = np.zeros(len(self._codes), int)
            positions[[self._codes[kind] for kind in self._totals]] = np.arange(len(log))
            rows = positions[np.concatenate([one.rows for one in self._sample(SAMPLE_ROWS)])]
            names = ("groups", "labels", "predictions", *["labelled"] * (log.labelled is not None))
            log = replace(log, **{name: getattr(log, name)[rows] for name in names})
        card = score_trace(log, metrics=[self._metric], segmentations=[self.segmentation])
        return card[self.metric, self.segmentation].value

    def __repr__(self) -> str:
        return (
            f"RunningScore({self.metric!r}, protected={self.protected!r},"
            f" pos_label={self.pos_label!r}, segmentation={self.segmentation!r})"
        )

    def _kind(self, *row: Any) -> Kind:
        try:
            self._codes[row]
        except (KeyError, TypeError):  # The row is new, or its values are wrapped in arrays.
            if not all(isinstance(value, Hashable) for value in unwrapped(row)):
                message = f"expected a label, a predicted label and a group, not {row!r}."
                raise InputError(message) from None
            row = unwrapped(row)
        return row

    def _encode(self, kinds: list[Kind], protected: object = None) -> Trace:
        """Each kind of row, checked and encoded as one row of a log."""
        labels, predictions, groups = (
            as_column(name, values, place=lambda _: "the new row")
            for name, values in zip(
                ("y_true", "y_pred", "group"), zip(*kinds, strict=True), strict=True
            )
        )
        return build_trace(
            labels, predictions, untupled(groups), protected=protected, pos_label=self.pos_label
        )

    def _sample(self, n_rows: int) -> list[_Stretch]:
        return [stretch for stretch in self._stretches if stretch.rank * self._n_rows < n_rows]

    def _newest(self) -> "array[int] | None":
        """The stretch that ends with the newest row, if that is in the sample."""
        _, start, rows = self._stretches[-1] if self._stretches else (0, -1, array("H"))
        return rows if start + len(rows) == self._n_rows else None


def _rank(start: int) -> float:
    return start // _STRETCH_ROWS * _GOLDEN % 1
