"""An alarm for a live stream, which may be looked at after every row, and its saved state."""

import datetime
import io
import json
import pickle
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fairstream_eval.errors import InputError, listing, prefixed
from fairstream_eval.files import StrPath, check_version, write_text
from fairstream_eval.scores.group_sizes import are_selective
from fairstream_eval.scores.limits import check_limit
from fairstream_eval.scores.metrics import Metric, find_metric
from fairstream_eval.scores.metrics.counts import EVERYONE_ELSE, share
from fairstream_eval.scores.monitor_stretches import STEP, Claim, Moment, Proof, Stretches
from fairstream_eval.traces.columns import is_missing, name_key, unwrapped
from fairstream_eval.traces.encoding import require_same_index, trace_from_arrays
from fairstream_eval.traces.trace import MAX_GROUPS, NO_GROUP, NO_PREDICTION, Factor, Trace

FORMAT = 1
_MAX_CELLS = 5_000  # Strata times groups.
_MAX_PENDING = 8_192
_NAMED_GROUP_DUE = 10_000  # Before this row, a late group cannot be told from a misspelt one.
_ANSWER_RATE, _ANSWER_SHARE = "share of rows with a prediction", 0.02  # The share is of alpha.
# A row is one number: 2,048 * stratum + 8 * side + kind. The kinds 0 to 3 are 2 * label +
# prediction, and a row without a label is _UNLABELLED + prediction.
_UNLABELLED, _UNANSWERED, _LEFT_OUT = 4, 6, 7
_SETTINGS = ("limit", "alpha", "protected", "reference", "pos_label", "harmful")
_EVIDENCE = ("settled", "groups", "strata", "kinds", "rates", "alarm")
_NO_STRATUM = "missing"


@dataclass(frozen=True)
class Alarm:
    """Proof that a stretch of rows is beyond the limit. Rows are counted from 0.

    Attributes:
        rate: The rate that differs, such as "positive rate".
        limit: The limit that was passed.
        higher: The group with the higher rate.
        lower: The group with the lower rate.
        row: The row at which the alarm rang, which is the stretch's last.
        since: The stretch's first row, which estimates when the gap began.
        time: The time of `row`, if rows came with times.
        since_time: The time of `since`, likewise.
        rates: The plain rates of the two groups in the stretch. An alarm of 0.2.0 has none.
        sizes: The rows behind each of the two rates.
        value: The gap or ratio that was observed, over all strata.
        stratum: Under `within`, the stratum that adds most to `value`. The groups, `rates` and
            `sizes` are of that stratum.
    """

    rate: str
    limit: float
    higher: str
    lower: str
    row: int
    since: int
    time: object = None
    since_time: object = None
    rates: dict[str, float] = field(default_factory=dict, hash=False)
    sizes: dict[str, int] = field(default_factory=dict, hash=False)
    value: float | None = None
    stratum: str | None = None

    @property
    def groups(self) -> tuple[str, str]:
        """The higher group and the lower one."""
        return self.higher, self.lower

    def __str__(self) -> str:
        rates = [f"{rate:.3f} of {self.sizes[name]:,} rows" for name, rate in self.rates.items()]
        place = "" if self.stratum is None else f" in {self.stratum!r}"
        scope = "That" if self.stratum is None else "Over all strata, that"
        return (
            f"Alarm at {_moment(self.row, self.time)}: since {_moment(self.since, self.since_time)}"
            f", the {self.rate} has been higher for {self.higher!r} than for {self.lower!r}{place}"
            + (f" ({' against '.join(rates)}). {scope} gives {self.value:.3f}" if rates else "")
            + f", which is proven to be beyond the limit of {self.limit:g}."
        )


class Monitor:
    """Raises an alarm once the groups' plain rates in some stretch are proven beyond the limit.

    Args:
        metric: A fairness metric, or its name.
        limit: The most that the metric may be, or the least for `impact_ratio`.
        alpha: The most that the chance of ever raising a false alarm may be.
        protected: A group, or a list of groups, to compare with everyone else. By default every
            group is compared with every other.
        reference: The group, or list of groups, with which each other one is compared. With
            `protected`, only those two are compared.
        pos_label: The positive class, unless it is 1 or True.
        harmful: Whether a positive prediction is bad news. `impact_ratio` follows the good news.

    Raises:
        InputError: If a setting is out of its range.

    Examples:
        >>> import fairstream_eval as fs
        >>> monitor = fs.Monitor("demographic_parity", limit=0.1)
        >>> monitor.update_many(None, [1, 0, 1, 0, 0, 0] * 50, ["M", "F"] * 150)
        >>> monitor.alarm.groups
        ('M', 'F')
    """

    def __init__(
        self,
        metric: str | Metric = "demographic_parity",
        limit: float = 0.1,
        *,
        alpha: float = 0.05,
        protected: object = None,
        reference: object = None,
        pos_label: object = None,
        harmful: bool | None = None,
    ) -> None:
        self.metric = find_metric(metric)
        check_limit(self.metric.name, limit, self.metric)
        if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
            raise InputError(f"alpha must be a fraction such as 0.05, not {alpha!r}.")
        self.limit, self.alpha = float(limit), float(alpha)
        self.protected, self.reference = _members(protected), _members(reference)
        if {*map(name_key, self.protected or ())} & {*map(name_key, self.reference or ())}:
            raise InputError("a group cannot be both protected and the reference.")
        self.pos_label, self.harmful = pos_label, harmful
        # The names so far, by the key that their spellings share.
        self._groups: dict[str, str] = {}
        self._strata: dict[str, str] = {}
        self._classes: set[tuple[Any, Any]] = set()
        self._known: dict[tuple[Any, ...], int] = {}  # The number of each row that `update` got.
        self._pending: list[tuple[int, object, Hashable]] = []  # Each row's number, time and id.
        self._settled = 0
        self.reset()

    @property
    def n_rows(self) -> int:
        """How many rows the monitor has been given."""
        return self._settled + len(self._pending)

    @property
    def alarm(self) -> Alarm | None:
        """The first alarm since the start or the last reset, or None.

        Raises:
            InputError: If a named group never comes, or if labels follow the predictions.
        """
        if len(self._pending) >= self._due:
            self._settle()
        if self._obstacle:
            raise InputError(self._obstacle)
        return self._alarm

    @property
    def comparisons(self) -> dict[str, int]:
        """The independent rows that each group's rows are worth. With few, silence says little."""
        self._settle()
        rates = [dict(enumerate(self._rates[name].evidence())) for name in self._outcomes()][:-1]
        sides = enumerate(self._sides())
        return {name: int(min(rate.get(k, 0) for rate in rates)) for k, name in sides}

    def update(
        self,
        y_true: object,
        y_pred: object,
        group: object,
        *,
        time: object = None,
        id: Hashable = None,
        within: object = None,
    ) -> None:
        """Add one row.

        Args:
            y_true: The true class, or None. If it comes late, add the row when it does.
            y_pred: The predicted class, or None if there was no answer.
            group: The row's group. A tuple is an intersection.
            time: When the row occurred, for the alarm to quote.
            id: The person that the row is about, if people can return later.
            within: The row's stratum, if groups are to be compared only within strata.

        Raises:
            InputError: If the row is bad. Nothing has changed then.
        """
        try:
            row = self._known[y_true, y_pred, group, within]
        except (KeyError, TypeError):  # The row is new, or its values are wrapped in arrays.
            row = self._encode_one(unwrapped((y_true, y_pred, group, within)))
        self._pending.append((row, time, id if id is None else _person(id)))
        if len(self._pending) >= _MAX_PENDING:
            self._settle()

    def update_many(
        self,
        y_true: ArrayLike | None,
        y_pred: ArrayLike,
        groups: ArrayLike,
        *,
        time: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        within: ArrayLike | None = None,
    ) -> None:
        """Add rows in their order, with the same result as `update` on each.

        Args:
            y_true: The true classes, or None.
            y_pred: The predicted classes.
            groups: Each row's group. A table gives the intersections of its columns.
            time: When each row occurred.
            ids: The person that each row is about.
            within: Each row's stratum, or a period of `time` such as "month" or "hour".

        Raises:
            InputError: If any row is bad. None has been added then.
        """
        if length_hint(y_pred, 1) == length_hint(groups, 1) == 0:
            return
        extras: list[tuple[str, Any]] = [("time", time), ("ids", ids)]
        require_same_index([("y_true", y_true), ("y_pred", y_pred), ("groups", groups), *extras])
        dates = time if isinstance(within, str) else None
        trace = trace_from_arrays(
            y_true, y_pred, groups, time=dates, within=within, pos_label=self.pos_label
        )
        if trace.source_rows is not None:
            raise InputError("a monitor needs its rows in order of time.")
        for name, values in extras:
            if values is not None and np.shape(values) != (len(trace),):
                raise InputError(f"{name} must have one value for each of the {len(trace):,} rows.")
        people = None if ids is None else np.fromiter(map(_person, extras[1][1]), object)
        # A Series is indexed by label, and its array by position.
        self._add(self._encode(trace), getattr(time, "array", time), people)

    def update_trace(self, trace: Trace, start: int = 0) -> None:
        """Add the rows of a log, with its times, people and strata.

        A new monitor takes `protected`, `reference` and `harmful` from the log, unless it has them.

        Args:
            trace: What `read_log` returns.
            start: The first row to add, if the monitor has had the earlier ones.

        Raises:
            InputError: If the rows have weights.
        """
        if trace.weights is not None:
            raise InputError("a monitor takes no weights: each row must be one decision.")
        if not self.n_rows:
            self.protected = self.protected or _members(trace.protected)
            self.reference = self.reference or _members(trace.reference)
            self.harmful = trace.harmful if self.harmful is None else self.harmful
        people = None
        if trace.ids is not None:
            # Rows without an id have the codes after those of the named people.
            names = range(trace.ids.max() + 1) if trace.id_values is None else trace.id_values
            people = np.array([*map(_person, names), None]).take(trace.ids[start:], mode="clip")
        times = None if trace.times is None else trace.times[start:]
        self._add(self._encode(trace)[start:], times, people)

    def reset(self) -> None:
        """Clear the alarm and all evidence. Rows go on being counted, and `alpha` starts anew."""
        self._settled, self._pending = self.n_rows, []
        self._rates: defaultdict[str, Stretches] = defaultdict(Stretches)
        self._kinds = np.zeros((MAX_GROUPS + 1, _LEFT_OUT + 1), int)  # The rows of each side.
        self._alarm: Alarm | None = None
        self._obstacle, self._due = "", 1

    def save(self, path: StrPath) -> None:
        """Write the settings, the evidence and the alarm to a JSON file, whole or not at all.

        Args:
            path: The file.
        """
        save_monitors(path, [self], {})

    @classmethod
    def load(cls, path: StrPath) -> "Monitor":
        """Open a saved monitor, which goes on as if it had never stopped. No code in the file runs.

        Args:
            path: A file from `save`, or a monitor that 0.2.0 pickled. That one keeps its settings,
                its row count and its alarm, and gathers its evidence anew.

        Returns:
            The monitor.

        Raises:
            InputError: If the file does not hold one monitor.
        """
        monitors, _ = load_monitors(path)
        if len(monitors) != 1:
            raise InputError(f"{path} holds {len(monitors)} monitors, so only --state can use it.")
        return monitors[0]

    def __repr__(self) -> str:
        self._settle()
        state = self._obstacle or self._alarm or f"No alarm in {self.n_rows:,} rows."
        return f"<Monitor of {self.metric.name}: {state}>"

    def _sides(self) -> list[str]:
        """Those who are compared. If the others are set against one side, that is the first."""
        if self.protected:
            return [" or ".join(self.reference or [EVERYONE_ELSE]), " or ".join(self.protected)]
        joined = set(map(name_key, self.reference or ()))
        others = [name for key, name in self._groups.items() if key not in joined]
        return [" or ".join(self.reference), *others] if self.reference else others

    def _encode_one(self, row: tuple[Any, ...]) -> int:
        if not all(isinstance(value, Hashable) for value in row):
            raise InputError(f"expected a label, a predicted label and a group, not {row[:3]!r}.")
        if row not in self._known:
            # The classes so far are checked with it, so that a third one is refused.
            labels, predictions = zip(row[:2], *self._classes, strict=True)
            groups, strata = ([value] * len(labels) for value in row[2:])
            within = None if row[3] is None else {"within": strata}
            with prefixed(f"the row {row[:3]!r} is refused:"):
                trace = trace_from_arrays(
                    labels, predictions, groups, within=within, pos_label=self.pos_label
                )
            self._known[row] = int(self._encode(trace)[0])
            self._classes.add(row[:2])
        return self._known[row]

    def _encode(self, trace: Trace) -> NDArray[np.int32]:
        """Each row as a number, which means the same from one call to the next."""
        own = trace.strata or Factor("", np.zeros(1, int), (_NO_STRATUM,))
        groups = _extended(self._groups, trace.group_names, trace.groups)
        strata = _extended(self._strata, own.levels, own.codes)
        if len(groups) > MAX_GROUPS or len(groups) * len(strata) > _MAX_CELLS:
            raise InputError(
                f"a monitor takes at most {MAX_GROUPS} groups, and {_MAX_CELLS:,} strata times"
                " groups. Put numbers into bands first, or use a longer period."
            )
        self._groups, self._strata = groups, strata
        numbers = {name_key(name): side for side, name in enumerate(self._sides())}
        if self.protected:
            numbers = dict.fromkeys([] if self.reference else groups, 0)
            numbers |= dict.fromkeys(map(name_key, self.protected), 1)
        numbers |= dict.fromkeys(map(name_key, self.reference or ()), 0)
        sides = np.full(NO_GROUP + 1, -1, np.int32)
        sides[: len(trace.group_names)] = [numbers.get(name_key(n), -1) for n in trace.group_names]
        kinds = trace.labels * np.int8(2) + trace.predictions
        if trace.labelled is not None:
            kinds += ~trace.labelled * np.int8(_UNLABELLED)
        kinds[trace.predictions == NO_PREDICTION] = _UNANSWERED
        positions = {key: 2_048 * position for position, key in enumerate(strata)}
        firsts = np.array([positions[name_key(level)] for level in own.levels], np.int32)
        rows = firsts[own.codes] + 8 * (sides := sides.take(trace.groups)) + kinds
        rows[sides < 0] = rows[: trace.warmup] = _LEFT_OUT
        return rows

    def _outcomes(self) -> dict[str, list[int]]:
        """For each rate, the outcome of each kind of row, or -1 if the row does not enter it."""
        outcomes = {}
        for rate in self.metric.for_sides(False, self.harmful).shares:
            own = [int(kind in rate.part) if kind in rate.whole else -1 for kind in range(4)]
            outcomes[rate.name] = [*own, *([-1, -1] if rate.needs_labels else own[:2]), -1, -1]
        return outcomes | {_ANSWER_RATE: [1] * _UNANSWERED + [0, -1]}

    def _settle(self) -> None:
        if self._pending:
            (rows, times, people), self._pending = zip(*self._pending, strict=True), []
            self._add(np.array(rows, np.int32), times, np.array(people) if any(people) else None)

    def _add(self, rows: NDArray[np.int32], times: Any, people: NDArray[Any] | None) -> None:
        """Test the pending rows, and then these."""
        self._settle()
        if not self._alarm:
            alarms = [self._watch(*rate, rows, times, people) for rate in self._outcomes().items()]
            self._alarm = min(filter(None, alarms), key=lambda one: one.row, default=None)
            self._due = STEP - max(int(rate.edges[-1]) % STEP for rate in self._rates.values())
        self._settled += len(rows)
        self._kinds += np.bincount(rows & 2_047, None, self._kinds.size).reshape(self._kinds.shape)
        self._obstacle = self._find_obstacle()

    def _watch(self, rate: str, outcomes: Any, rows: Any, times: Any, people: Any) -> Alarm | None:
        """Test those of the rows that enter one rate."""
        hits = np.array(outcomes, np.int8).take(rows & 7)
        part = (
            _ANSWER_SHARE if rate == _ANSWER_RATE else (1 - _ANSWER_SHARE) / len(self.metric.rates)
        )
        if rate == _ANSWER_RATE and not self._kinds[:, _UNANSWERED].any():
            hits[: np.append(hits == 0, True).argmax() + 1] = -1  # So far there can be no gap.
        kept = np.flatnonzero(hits >= 0)

        def moment(index: int) -> Moment:
            row = int(kept[index])
            return self._settled + row, None if times is None else times[row]

        claim = Claim(
            self.metric, self.limit, self.alpha * part, bool(self.protected or self.reference)
        )
        own, people = rows[kept], None if people is None else people[kept]
        columns = np.stack([own >> 11, own >> 3 & 255, hits[kept]])
        proof = self._rates[rate].add(claim, columns, people, moment)
        return proof and self._describe(rate, claim, proof)

    def _describe(self, rate: str, claim: Claim, proof: Proof) -> Alarm:
        (since, since_time), (row, time), way, (hits, rows) = proof
        gaps = -np.diff(np.take_along_axis(share(hits, rows), way.pair[..., 0], axis=1))
        stratum, strata = int(np.nanargmax(gaps * way.weights)), list(self._strata.values())
        pair = {self._sides()[side]: side for side in way.pair[stratum, :, 0]}
        metric = self.metric.for_sides(claim.divides_by_lower(way)[0])
        (higher, lower), value = pair, metric.shown(float(metric.value(way.rates[None])[0]))
        rates = {name: float(hits[stratum, k] / rows[stratum, k]) for name, k in pair.items()}
        sizes = {name: int(rows[stratum, k]) for name, k in pair.items()}
        observed = rates, sizes, value, None if strata == [_NO_STRATUM] else strata[stratum]
        return Alarm(rate, self.limit, higher, lower, row, since, time, since_time, *observed)

    def _find_obstacle(self) -> str:
        """Why silence or an alarm would mean nothing, if that is so."""
        for name in (*(self.protected or ()), *(self.reference or ())):
            is_due = self._settled > _NAMED_GROUP_DUE and len(self._groups) > 1
            if is_due and name_key(name) not in self._groups:
                seen = listing(self._groups.values())
                return f"the group {name!r} has never occurred. The groups so far are {seen}."
        labelled = self._kinds[:, :2] + self._kinds[:, 2:_UNLABELLED]
        every = labelled + self._kinds[:, _UNLABELLED:_UNANSWERED]
        if self.metric.needs_both_predictions and are_selective(labelled, every):
            return (
                f"one prediction gets labels more often than the other, so {self.metric.name} is"
                " not known. Watch demographic_parity, or label rows that are chosen at random."
            )
        return ""


def _members(group: object) -> list[str] | None:
    if isinstance(group, Mapping):
        raise InputError("a monitor's protected or reference group is a value or a list of values.")
    members = group if isinstance(group, list) else [group]
    names = [" & ".join(map(str, one)) if isinstance(one, tuple) else str(one) for one in members]
    return None if group is None else names


def _person(id: object) -> str | None:
    person = unwrapped(id)
    return None if is_missing(person) else str(person).removesuffix(".0")


def _extended(known: dict[str, str], names: Sequence[str], codes: NDArray[Any]) -> dict[str, str]:
    """The known names, and then the new ones in the order of their first rows."""
    new = [code for code, name in enumerate(names) if name_key(name) not in known]
    new.sort(key=lambda code: np.argmax(codes == code))
    return known | {name_key(names[code]): names[code] for code in new}


def _moment(row: int, time: object) -> str:
    if isinstance(time, np.datetime64):
        time = time.astype("datetime64[s]").item()
    return f"row {row:,}" if time is None else f"row {row:,} ({time})"


def rewind(monitor: Monitor, row: int) -> None:
    """Reset the monitor, and let the next row that it gets have this number."""
    monitor.reset()
    monitor._settled = row


def save_monitors(path: StrPath, monitors: Sequence[Monitor], log: Mapping[str, Any]) -> None:
    """Write monitors to one file, with what the command knows of the `log` that they have read."""
    states = []
    for monitor in monitors:
        monitor._settle()
        state = {name: getattr(monitor, name) for name in _SETTINGS}
        state |= {name: getattr(monitor, f"_{name}") for name in _EVIDENCE}
        states.append(state | {"metric": monitor.metric})
    content = {"format": FORMAT, "monitors": states, "log": log}
    write_text(path, json.dumps(content, default=_as_json, separators=(",", ":")) + "\n")


def load_monitors(path: StrPath) -> tuple[list[Monitor], dict[str, Any]]:
    """The monitors in a file, and what it says of the log that they have read."""
    try:
        data = Path(path).read_bytes()
        if not data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            return [_from_pickle(_InertUnpickler(io.BytesIO(data)).load())], {}
        content = json.loads(data, object_hook=_from_json)
        check_version(str(path), content["format"], FORMAT)
        return list(map(_restored, content["monitors"])), dict(content["log"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except Exception as error:  # Damaged bytes can make either parser fail in almost any way.
        raise InputError(f"{path} is not a saved monitor, or it is damaged.") from error


def _restored(state: dict[str, Any]) -> Monitor:
    def formula(rate: dict[str, Any], *counts: int) -> tuple[int, int]:
        part, whole = (sum(counts[(3, 1, 2, 0)[k]] for k in rate[of]) for of in ("part", "whole"))
        return part, whole

    own = state["metric"]
    rates = {rate["name"]: partial(formula, rate) for rate in own["shares"]}
    metric = Metric(own["name"], rates, contrast=own["contrast"], description=own["description"])
    monitor = Monitor(metric, **{name: state[name] for name in _SETTINGS})
    monitor._settled, monitor._groups = int(state["settled"]), dict(state["groups"])
    monitor._strata, monitor._kinds = dict(state["strata"]), monitor._kinds + state["kinds"]
    monitor._alarm = state["alarm"] and Alarm(**state["alarm"])
    monitor._rates |= {name: Stretches(**rate) for name, rate in state["rates"].items()}
    monitor._obstacle = monitor._find_obstacle()
    return monitor


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"$array": value.tolist()}
    if isinstance(value, np.datetime64):
        return {"$datetime64": str(value)}
    if isinstance(value, datetime.date):
        return {"$datetime" if hasattr(value, "hour") else "$date": value.isoformat()}
    if isinstance(value, np.generic | set | frozenset | range):
        return value.item() if isinstance(value, np.generic) else list(value)
    return vars(value) if is_dataclass(value) else str(value)


def _from_json(fields: dict[str, Any]) -> Any:
    readers: dict[str, Any] = {"$array": np.array, "$datetime64": np.datetime64}
    readers |= {"$datetime": datetime.datetime.fromisoformat, "$date": datetime.date.fromisoformat}
    return next((read(fields[tag]) for tag, read in readers.items() if [*fields] == [tag]), fields)


class _Inert:
    """Stands in for any class or function that a pickle names. It only keeps what it is given."""

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *_: Any) -> "_Inert":
        return _Inert()

    __setitem__ = append = __call__


def _scalar(dtype: _Inert, data: bytes) -> Any:
    unit = f"[{dtype.state[-1][1][0].decode()}]" if dtype.args[0][0] in "Mm" else ""
    return np.frombuffer(data, dtype.state[1] + dtype.args[0] + unit)[0]


def _timestamp(ticks: int, _: object, zone: object, resolution: int) -> datetime.datetime:
    """A Timestamp of pandas, whose resolution is 7 for seconds and 10 for nanoseconds."""
    epoch = datetime.datetime(1970, 1, 1, tzinfo=None if zone is None else datetime.UTC)
    return epoch + datetime.timedelta(microseconds=ticks * 1_000_000 // 1_000 ** (resolution - 7))


class _InertUnpickler(pickle.Unpickler):
    """Reads a pickle as data: it imports nothing, and builds only numbers, text and times."""

    def find_class(self, module: str, name: str) -> Any:
        builders: dict[str, Any] = {"scalar": _scalar, "_unpickle_timestamp": _timestamp}
        builders |= {name: getattr(datetime, name) for name in ("date", "timedelta", "timezone")}
        # A named time zone would need an import, so such a time keeps only its clock reading.
        builders["datetime"] = lambda *parts: datetime.datetime(
            *(part for part in parts if not isinstance(part, _Inert))
        )
        builders["bytearray"] = lambda data=b"": data
        builders["encode"] = lambda text, _: text.encode("latin-1")
        # Both are new objects, so that the file cannot set attributes on anything that lasts.
        return partial(builders[name]) if name in builders else type(name, (_Inert,), {})


def _from_pickle(pickled: _Inert) -> Monitor:
    """A monitor of 0.2.0. The rows that it had not yet looked at are tested now."""
    old, encoder = pickled.state, pickled.state["_encoder"].state
    metric = old["metric"].state
    protected = list(encoder["_protected"].values()) or None
    state = dict.fromkeys(_SETTINGS) | {
        "metric": metric | {"shares": [rate.state for rate in metric["shares"]]},
        **{name: old[name] for name in ("limit", "alpha")},
        **{"protected": protected, "pos_label": encoder["_pos_label"]},
        **{"settled": old["_settled"], "alarm": old["_alarm"] and old["_alarm"].state},
        "groups": {key: name for key, (name, _) in encoder["_seen"].items()},
        **{"strata": {_NO_STRATUM: _NO_STRATUM}, "kinds": 0, "rates": {}},
    }
    monitor = _restored(state)
    # Its rows had a kind, and a side that was counted from 1, with the protected one first.
    sides, kinds = np.frombuffer(old["_pending"], np.uint8).reshape(-1, 2).T.astype(np.int32)
    rows = 8 * (sides % 2 if protected else (sides - 1).clip(0)) + kinds
    monitor._add(rows, [old["_times"].get(old["_settled"] + k) for k in range(len(rows))], None)
    return monitor
