"""A checked scenario, the streams that it generates, and their schema."""

import hashlib
import json
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import chain, repeat
from math import nan
from numbers import Real
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import draws
from fairstream_eval.scenario.best_rule import COUNTED_LABELS, Cases, find_cases
from fairstream_eval.scenario.concepts import (
    LABEL,
    Concept,
    Drawn,
    Network,
    Rows,
    Values,
    without_replacement,
)
from fairstream_eval.scenario.data import Categories
from fairstream_eval.scenario.origins import ScenarioGroups
from fairstream_eval.scenario.timeline import FeedbackRule, Phase, label_delays, mixtures, phases_at
from fairstream_eval.scores.metrics.fairness import FAIRNESS, Metric, find_metric
from fairstream_eval.traces.groups import Band

if TYPE_CHECKING:
    import pandas as pd

_UPPER_BOUND = attrgetter("below")


@dataclass(frozen=True)
class Schema:
    """A stream's columns and groups.

    A group has a name, which is text and appears in reports. A row's dict holds the table's own
    values: the group named "1" is the number 1 there, and "below 25" is any such age.

    Attributes:
        sensitive: The feature whose values are the groups. If a group is made of several values,
            bands or columns, this is a title such as "age group", which is not among the features.
        protected: The name of the group that stands against the rest, if there is one.
        groups: The groups' names.
        target: The column that is predicted.
        nominal: Each categorical feature's values, as the rows hold them.
        numeric: The other features.
        columns: All features, in the order of the table.
        group_columns: The features that decide a row's group.
        members: Each group's values or bands, in tuples if there are several group columns.
        harmful: Whether a positive prediction is bad news. None if the scenario does not say.
        bands: The bands of those group columns that have them.
        filled: The nominal features in which "?" stands for an empty cell of the table.
        categorical: The features that are categorical in the table, as pandas has them.
        labels: The target's negative and positive value, if it has just these two.
    """

    sensitive: str
    protected: str | None
    groups: tuple[str, ...]
    target: str
    nominal: dict[str, tuple[Any, ...]]
    numeric: tuple[str, ...]
    columns: tuple[str, ...]
    group_columns: tuple[str, ...]
    members: dict[str, tuple[Any, ...]] = field(repr=False)
    harmful: bool | None = None
    bands: dict[str, tuple[Band, ...]] = field(default_factory=dict, repr=False)
    filled: tuple[str, ...] = ()
    categorical: dict[str, Categories] = field(default_factory=dict)
    labels: tuple[Any, ...] = ()

    @property
    def group_values(self) -> tuple[Any, ...]:
        """The value of `x[sensitive]` in each group, or its name if no one feature holds it."""
        if self.sensitive in self.columns:
            return tuple(self.members[group][0] for group in self.groups)
        return self.groups

    def group_of(self, x: Mapping[str, Any]) -> int:
        """The position in `groups` of the group that a row is in.

        Args:
            x: A row's features, as the stream gives them.

        Returns:
            The position.
        """
        parts = []
        for column in self.group_columns:
            value, bands = x[column], self.bands.get(column)
            parts.append(
                bands[bisect_right(bands[:-1], value, key=_UPPER_BOUND)] if bands else value
            )
        return self._positions[tuple(parts) if len(parts) > 1 else parts[0]]

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {value: i for i, group in enumerate(self.groups) for value in self.members[group]}


Row = tuple[dict[str, Any], bool]
_BLOCK_ROWS = 512  # The dicts of this many rows stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class Stream:
    """Rows in order. Iterating gives river's `(x, y)`, with a new dict for each row.

    Attributes:
        schema: The columns and groups.
        changepoints: The first row of each later phase.
        group_codes: Each row's position in `schema.groups`.
        delays: None if every label arrives at once. Otherwise, for each row, the rows until its
            label arrives if the learner refuses (column 0) or accepts (column 1). -1 is never.
    """

    schema: Schema
    changepoints: list[int]
    _values: Mapping[str, tuple[Any, ...]] = field(repr=False)
    _codes: Drawn = field(repr=False)
    group_codes: NDArray[np.uint8] = field(repr=False)
    delays: NDArray[np.int64] | None = field(default=None, repr=False)

    @property
    def labels(self) -> NDArray[np.bool_]:
        """True for the positive class."""
        return self._codes[LABEL].view(np.bool_)

    @cached_property
    def groups(self) -> NDArray[np.object_]:
        """The name of each row's group."""
        return np.array(self.schema.groups, dtype=object)[self.group_codes]

    @cached_property
    def features(self) -> "pd.DataFrame":
        """The features as a table, in which the nominal ones are categorical."""
        import pandas as pd

        columns = {
            name: pd.Categorical.from_codes(
                self._codes[name], pd.Index(values, tupleize_cols=False)
            )
            if name in self.schema.nominal
            else np.array(values)[self._codes[name]]
            for name, values in self._values.items()
        }
        return pd.DataFrame(columns, copy=False)

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Row]:
        return self.rows()

    def rows(self, hide: Collection[str] = ()) -> Iterator[Row]:
        """The rows as `(x, y)` pairs. A missing number has no key in its row.

        Args:
            hide: Features to leave out.

        Returns:
            An iterator that makes a new dict for each row.
        """
        values = {k: np.fromiter(v, object) for k, v in self._values.items() if k not in hide}
        starts = range(0, len(self), _BLOCK_ROWS)
        return chain.from_iterable(map(partial(self._block, values), starts))

    def _block(self, values: dict[str, NDArray[np.object_]], start: int) -> Iterator[Row]:
        block = slice(start, start + _BLOCK_ROWS)
        labels = self.labels[block].tolist()
        # Copying a dict that has the keys, then filling it by column, beats dict(zip(...)),
        # which grows each dict several times.
        rows = list(map(dict.copy, repeat(dict.fromkeys(values), len(labels))))
        for name, known in values.items():
            codes = self._codes[name][block]
            for row, value in zip(rows, known.take(codes).tolist(), strict=True):
                row[name] = value
            if known[-1] != known[-1]:  # Only NaN differs from itself, and it sorts last.
                for gap in np.flatnonzero(codes == len(known) - 1):
                    del rows[gap][name]
        return zip(rows, labels, strict=True)


_STREAM, _SAMPLE, _SHUFFLE, _FEEDBACK = 0, 1, 2, -1  # These keep the sources of draws apart.


@dataclass(frozen=True, eq=False, repr=False)
class Scenario:
    """All that decides a drifting stream. Get one from `load_scenario` or `parse_scenario`.

    Attributes:
        name: What reports call it.
        description: A sentence on what changes.
        source: The name or path that loads it again, if there is one.
        schema: The columns and groups.
        phases: The timeline.
        order: "resampled", as a population's rows always are, "shuffled" or "file".
        declaration: The keys that it was made from.
        concepts: The concepts that its rows come from, by name.
        notes: What a reader should know about how the data was read.
    """

    name: str
    description: str
    source: str | None
    schema: Schema
    phases: tuple[Phase, ...]
    order: str
    declaration: Mapping[str, Any]
    concepts: Mapping[str, Concept]
    notes: tuple[str, ...]
    _groups: ScenarioGroups
    _originals: Mapping[str, tuple[Any, ...]]  # The learner gets these values.
    _shares: draws.Floats  # Each phase has a share of each concept, outside transitions.
    _feedback: tuple[FeedbackRule, ...]
    _best: dict[tuple[str, float], tuple[float, ...]] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, Any]:
        """A worker needs the encoded rows alone, so the user's frames stay behind."""
        declaration = dict(self.declaration)
        if len(self.files) < len(self._data):
            declaration["data"] = {concept: [None] for concept in declaration["data"]}
        return {**vars(self), "declaration": declaration}

    def __repr__(self) -> str:
        return f"<Scenario {self.name}: {self.n_rows:,} rows, change points {self.changepoints}>"

    @property
    def n_rows(self) -> int:
        """The length of each stream."""
        return self.phases[-1].stop

    @property
    def changepoints(self) -> list[int]:
        """The first row of each later phase, which is the middle of a gradual transition."""
        return [phase.start for phase in self.phases[1:]]

    @property
    def independent_seeds(self) -> bool:
        """False when every seed goes through the same rows of a table."""
        return self.order == "resampled"

    @property
    def same_stream_at_every_seed(self) -> bool:
        """True for a table in its own order, unless the seed mixes concepts or picks labels."""
        by_lot = any(0 < (rule.share or 0) < 1 for rule in self._feedback)
        gradual = any(phase.transition for phase in self.phases)
        return self.order == "file" and not (gradual or self._mixed or by_lot)

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The columns that decide a row's group."""
        return self.schema.group_columns

    @property
    def timed(self) -> bool:
        """Whether the rows of a table were sorted by a time column."""
        return "time" in self.declaration

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that its rows were read from."""
        return tuple(Path(part) for part in self._data if isinstance(part, str))

    @property
    def accuracy_share(self) -> float | None:
        """Its accuracy floor as a share of the best rule's lead over guessing, if it has one."""
        return self.declaration.get("accuracy_share")

    @property
    def strength(self) -> float | Mapping[str, float]:
        """The strength of its drift, from 0 to 1, or that of each concept that it names."""
        return cast(float | Mapping[str, float], self.declaration.get("strength", 1.0))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides the streams, whatever files and names declare it."""
        timeline = [
            (i, p.stop, p.transition) for i, p in zip(self._indexes, self.phases, strict=True)
        ]
        schema = self.schema
        roles = [schema.sensitive, schema.protected, schema.target]
        if schema.sensitive not in schema.columns:  # Then no feature's values name the groups.
            roles += schema.groups
        digest = hashlib.sha256(json.dumps([roles, self._features, timeline, self.order]).encode())
        if self._mixed:
            digest.update(json.dumps(self._shares.tolist()).encode())
        for rule in self._feedback:
            digest.update(json.dumps(rule.content()).encode())
        for concept in self.concepts.values():
            for part in concept.content():
                if isinstance(part, str):
                    digest.update(json.dumps(part).encode())
                else:
                    digest.update(np.ascontiguousarray(part, part.dtype.newbyteorder("<")).data)
        return digest.hexdigest()[:16]

    def to_toml(self) -> str:
        """A file that declares this scenario. Paths in it are absolute.

        Returns:
            The file's text.

        Raises:
            InputError: If its data is in memory.
        """
        if len(self.files) < len(self._data):
            raise InputError(
                f"the data of {self.name!r} is in memory, so no file can declare it. Save the data,"
                " for instance with frame.to_parquet, and give that path as 'data'."
            )
        return d.to_toml(self.declaration)

    def generate(self, seed: int = 0) -> Stream:
        """The stream's rows, which are the same on every platform.

        Args:
            seed: Which of the scenario's streams to give.

        Returns:
            The stream.

        Raises:
            InputError: If the seed is not a whole number of 0 or more.

        Examples:
            >>> import fairstream_eval as fs
            >>> stream = fs.load_scenario("group-switch").generate(seed=0)
            >>> len(stream), stream.changepoints
            (10000, [5000])
        """
        seed = whole_number("seed", seed, 0)
        source = draws.bits(_STREAM, seed)
        chosen = self.concepts_at(np.arange(self.n_rows), source)
        if self.order == "resampled":
            parts = self._draw(chosen, source)
        else:
            tables = cast(list[Rows], list(self.concepts.values()))
            # The stream's own draws would sort, not shuffle, a file generated at this seed.
            shuffler = draws.bits(_SHUFFLE, seed) if self.order == "shuffled" else None
            parts = without_replacement(tables, chosen, shuffler)
        drawn = self._merge(chosen, parts)
        luck = draws.bits(_FEEDBACK, seed)
        delays = label_delays(self._feedback, drawn, luck) if self._feedback else None
        return replace(self.stream_of(drawn), changepoints=self.changepoints, delays=delays)

    def sample(self, row: int, n_rows: int, seed: int = 0) -> Stream:
        """Rows from the concept, or the blend, in force at `row`, apart from the stream's draws.

        A table has no fresh rows, so its own are drawn with replacement.

        Args:
            row: A row of the stream, counted from 0.
            n_rows: How many rows to draw.
            seed: Which of the samples to give.

        Returns:
            The rows, as a stream without change points or delays.

        Raises:
            InputError: If a number is out of range.
        """
        row = whole_number("row", row, 0, self.n_rows - 1)
        n_rows = whole_number("n_rows", n_rows, 1, d.MAX_ROWS)
        source = draws.bits(_SAMPLE, whole_number("seed", seed, 0), row)
        if self.order == "file":  # A file can drift by itself, so only this phase's rows will do.
            phase = next(phase for phase in self.phases if row < phase.stop)
            offsets = draws.uniform(source, n_rows) * (phase.stop - phase.start)
            picks = phase.start + offsets.astype(np.intp)
            codes = {name: column[picks] for name, column in self._replayed.items()}
        else:
            chosen = self.concepts_at(np.full(n_rows, row), source)
            codes = self._merge(chosen, self._draw(chosen, source))
        return self.stream_of(codes)

    def best_accuracy(
        self, metric: str | Metric = "demographic_parity", limit: float | None = 0.1
    ) -> float:
        """The best balanced accuracy that any rule on the visible columns reaches within a limit.

        The rule knows the concept in force at each row, and may answer by lot.

        Args:
            metric: "demographic_parity" or "equal_opportunity".
            limit: The largest gap that the rule may have at any row, or None for no limit.

        Returns:
            The mean of `best_accuracies`, weighted by rows, over the phases that have one. It is
            NaN for a table, whose distribution is unknown, and for the other metrics.

        Raises:
            InputError: If the metric is unknown or the limit is negative.

        Examples:
            >>> import fairstream_eval as fs
            >>> round(fs.load_scenario("group-switch").best_accuracy(limit=0.1), 2)
            0.81
        """
        best = np.array(self.best_accuracies(metric, limit))
        rows, known = np.diff([0, *self.changepoints, self.n_rows]), ~np.isnan(best)
        return float(np.average(best[known], weights=rows[known])) if known.any() else nan

    def best_accuracies(
        self, metric: str | Metric = "demographic_parity", limit: float | None = 0.1
    ) -> tuple[float, ...]:
        """As `best_accuracy`, for each phase.

        Args:
            metric: "demographic_parity" or "equal_opportunity".
            limit: The largest gap that the rule may have at any row, or None for no limit.

        Returns:
            A value for each segment between the change points. It is NaN where `best_accuracy`
            is undefined, and in a phase whose labels are all the same.

        Raises:
            InputError: If the metric is unknown or the limit is negative.
        """
        metric, limit = find_metric(metric), 1.0 if limit is None else limit
        if isinstance(limit, bool) or not (isinstance(limit, Real) and limit >= 0):
            raise d.expected("a limit of 0 or more", limit)
        name = metric.name
        defined = name in COUNTED_LABELS and metric.shares == FAIRNESS[name].shares
        if not defined or metric.ratio or "data" in self.declaration:
            return (nan,) * len(self.phases)
        if (name, limit) not in self._best:
            self._best[name, limit] = self._find_best(name, float(limit))
        return self._best[name, limit]

    def concepts_at(self, rows: NDArray[np.intp], source: draws.Bits) -> draws.Codes:
        """The position in `concepts` of the one that each row is drawn from.

        Args:
            rows: Rows of the stream in ascending order, which may repeat.
            source: The random numbers that decide where concepts are mixed.

        Returns:
            One position for each of the rows.
        """
        phases = phases_at(self.phases, rows, source)
        if self._mixed:
            return draws.choose(source, self._shares, phases.astype(np.intp))
        return np.array(self._indexes, np.uint16)[phases]

    def group_codes(self, drawn: Drawn) -> NDArray[np.uint8]:
        """Each drawn row's position in `schema.groups`.

        Args:
            drawn: Codes for at least the `group_columns`, as a concept draws them.

        Returns:
            One position for each row.
        """
        return self._groups.codes(drawn)

    def stream_of(self, drawn: Drawn) -> Stream:
        """Drawn rows as a learner gets them.

        Args:
            drawn: Codes for the features and the label, as a concept draws them.

        Returns:
            The rows, as a stream without change points or delays.
        """
        codes = {name: drawn[name] for name in self._features}
        codes[LABEL] = drawn[LABEL].astype(np.uint8, copy=False)
        return Stream(self.schema, [], self._originals, codes, self.group_codes(drawn))

    @cached_property
    def _replayed(self) -> Drawn:
        return self.generate()._codes

    @property
    def _features(self) -> Values:
        values = self.concepts[self.phases[0].concept].values
        return {name: values[name] for name in self.schema.columns}

    @property
    def _data(self) -> list[object]:
        return [part for parts in self.declaration.get("data", {}).values() for part in parts]

    @property
    def _indexes(self) -> list[int]:
        """For each phase, the position of the concept that has most of its rows."""
        return [*map(int, self._shares.argmax(axis=1))]

    @property
    def _mixed(self) -> bool:
        return bool(np.count_nonzero(self._shares) > len(self.phases))

    def _find_best(self, metric: str, limit: float) -> tuple[float, ...]:
        networks, schema = cast(list[Network], list(self.concepts.values())), self.schema
        # A protected group stands against all the others together.
        names = np.array(schema.groups)
        sides = np.unique(names == schema.protected if schema.protected else names, False, True)[1]

        @cache
        def cases(*mixed: int) -> Cases:
            return find_cases(
                [networks[index] for index in mixed],
                schema.columns,
                schema.group_columns,
                lambda drawn: sides[self.group_codes(drawn)],
            )

        @cache
        def best(*shares: float) -> float:
            mixed = np.flatnonzero(shares)
            return cases(*mixed).best_accuracy(np.array(shares)[mixed], metric, limit)

        return tuple(
            sum(
                part * best(*mixture)
                for part, mixture in mixtures(self.phases, index, self._shares)
            )
            for index in range(len(self.phases))
        )

    def _draw(self, chosen: draws.Codes, source: draws.Bits) -> Iterable[Drawn]:
        counts = np.bincount(chosen, minlength=len(self.concepts)).tolist()
        for concept, count in zip(self.concepts.values(), counts, strict=True):
            yield concept.draw(source, count) if count else {}

    def _merge(self, chosen: draws.Codes, parts: Iterable[Drawn]) -> Drawn:
        """Each concept's rows, put in the places where it was chosen."""
        values = self.concepts[self.phases[0].concept].values
        asked = [name for rule in self._feedback for name in (*rule.where, rule.column) if name]
        sizes = {name: len(values[name]) for name in (*self.schema.columns, *asked)} | {LABEL: 2}
        codes = {name: np.empty(len(chosen), draws.code_type(n)) for name, n in sizes.items()}
        for index, part in enumerate(parts):
            places = chosen == index
            for name in codes.keys() & part.keys():
                codes[name][places] = part[name]
        return codes
