"""Rows as two bytes each, a group and a kind, with the same meaning from one call to the next."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, listing
from fairstream_eval.scores.metrics.counts import EVERYONE_ELSE
from fairstream_eval.traces.arrays import trace_from_arrays
from fairstream_eval.traces.columns import look_up_bytes, unwrapped
from fairstream_eval.traces.spelling import name_key
from fairstream_eval.traces.trace import MAX_GROUPS, NO_GROUP, NO_PREDICTION, Trace

# The kinds 0 to 3 are 2 * label + prediction, and UNLABELLED + prediction has no label.
UNLABELLED, UNANSWERED, LEFT_OUT = 4, 6, 7
_FEW_VALUES = 6  # in each of three columns, which still fits in a byte


class RowEncoder:
    """Numbers the compared groups from 1, in the order in which they first appear."""

    def __init__(self, protected: object, pos_label: object) -> None:
        if isinstance(protected, Mapping):
            raise InputError("a monitor's protected group is a value or a list of values.")
        self._pos_label = pos_label
        self.known: dict[tuple[Any, Any, Any], bytes] = {}  # single rows, as the user gives them
        self.names: list[str] = []
        self._seen: dict[str, tuple[str, int]] = {}  # a group's name and number, by its key
        members = protected if isinstance(protected, list) else [protected]
        names = [" & ".join(map(str, m)) if isinstance(m, tuple) else str(m) for m in members]
        self._protected = {} if protected is None else {name_key(name): name for name in names}
        self.awaited = dict(self._protected)  # the protected groups that have not come yet
        if self._protected:
            self.names = [" or ".join(names), EVERYONE_ELSE]

    def encode_one(self, *given: Any) -> bytes:
        """A row that is not in `known` as it stands."""
        row = unwrapped(given)
        if not all(isinstance(value, Hashable) for value in row):
            raise InputError(f"expected a label, a predicted label and a group, not {given!r}.")
        if row not in self.known:
            # The classes so far are checked with it, so that a third one is refused.
            labels, predictions = zip(row[:2], *{other[:2] for other in self.known}, strict=True)
            groups = [row[2]] * len(labels)
            try:
                trace = trace_from_arrays(labels, predictions, groups, pos_label=self._pos_label)
            except InputError as error:
                raise InputError(f"the row {row!r} is refused: {error}") from None
            self.known[row] = self.encode(trace)[0].tobytes()
        return self.known[row]

    def encode_many(self, *columns: Any) -> NDArray[np.uint8]:
        """The group and the kind of each row of the labels, the predictions and the groups."""
        if (packed := _packed(*columns)) is None:
            return self.encode(trace_from_arrays(*columns, pos_label=self._pos_label))
        # Only the first of each set of equal rows needs to be checked and encoded.
        firsts = sorted(set(map(packed.tobytes().find, range(int(packed.max()) + 1))) - {-1})
        examples: list[Any] = [None if one is None else np.asarray(one)[firsts] for one in columns]
        trace = trace_from_arrays(*examples, pos_label=self._pos_label)
        table = np.zeros((2, 256), np.uint8)
        table[:, packed[firsts]] = self.encode(trace).T
        return np.column_stack([look_up_bytes(half, packed) for half in table])

    def encode(self, trace: Trace) -> NDArray[np.uint8]:
        """The group and the kind of each of the trace's rows."""
        rows = np.empty((len(trace), 2), np.uint8)
        kinds = trace.labels.view(np.uint8) * np.uint8(2)
        if trace.labelled is not None:
            kinds += ~trace.labelled * np.uint8(UNLABELLED)
        kinds += trace.predictions.view(np.uint8)
        kinds[trace.predictions == NO_PREDICTION] = UNANSWERED
        kinds[trace.groups == NO_GROUP] = LEFT_OUT
        kinds[: trace.warmup] = LEFT_OUT
        rows[:, 0], rows[:, 1] = look_up_bytes(self._numbers(trace), trace.groups), kinds
        return rows

    def require_protected(self) -> None:
        """Refuse a protected group that is absent although several other groups have come."""
        if self.awaited and len(self._seen) > 1:
            raise InputError(
                f"the protected group {min(self.awaited.values())!r} has never occurred. The"
                f" groups so far are {listing(name for name, _ in self._seen.values())}."
            )

    def _numbers(self, trace: Trace) -> NDArray[np.uint8]:
        keys = [name_key(name) for name in trace.group_names]
        new = [code for code, key in enumerate(keys) if key not in self._seen]
        if len(self._seen) + len(new) > MAX_GROUPS:
            raise InputError(
                f"a monitor takes at most {MAX_GROUPS} groups. Put a continuous attribute into"
                " bands first."
            )
        for code in sorted(new, key=lambda code: np.argmax(trace.groups == code)):
            name = trace.group_names[code]
            self.awaited.pop(keys[code], None)
            if self._protected:
                self._seen[keys[code]] = name, 1 if keys[code] in self._protected else 2
            else:
                self.names.append(name)
                self._seen[keys[code]] = name, len(self.names)
        numbers = np.zeros(NO_GROUP + 1, np.uint8)
        numbers[: len(keys)] = [self._seen[key][1] for key in keys]
        return numbers


def _packed(*columns: Any) -> NDArray[np.uint8] | None:
    """Each row in one byte, if the columns are arrays whose few values all occur early on."""
    packed = np.zeros(getattr(columns[1], "size", 0), np.uint8)
    for column in (getattr(one, "values", one) for one in columns if one is not None):
        is_array = type(column) is np.ndarray and column.shape == packed.shape
        if not (is_array and column.dtype.kind in "biufU"):
            return None
        column = column.view(np.uint32) if column.dtype == "U1" else column  # compared far faster
        codes = np.zeros_like(packed)
        for code, value in enumerate(np.unique(column[:1_000])[:_FEW_VALUES], start=1):
            codes += (column == value).view(np.uint8) * code
        if not codes.all():
            return None
        packed = packed * _FEW_VALUES + codes - 1
    return packed
