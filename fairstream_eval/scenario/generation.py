"""A checked scenario, and the streams that it generates."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from fairstream_eval.errors import whole_number
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import draws, limits
from fairstream_eval.scenario.concept import LABEL, Concept, Drawn, Values
from fairstream_eval.scenario.rows import Rows, deal
from fairstream_eval.scenario.stream import Schema, Stream
from fairstream_eval.scenario.timeline import Phase, phases_at

_STREAM, _SAMPLE, _SHUFFLE = range(3)


@dataclass(frozen=True, eq=False, repr=False)
class Scenario:
    """A drifting stream's recipe. Get one from `load_scenario` or `parse_scenario`."""

    name: str
    description: str
    source: str | None  # the name or path that loads it again
    schema: Schema
    phases: tuple[Phase, ...]
    order: str  # "resampled", as a network's rows always are, "shuffled" or "file"
    declaration: Mapping[str, Any]
    _concepts: Mapping[str, Concept]  # in the order in which the timeline meets them

    def __repr__(self) -> str:
        return f"<Scenario {self.name}: {self.n_rows:,} rows, change points {self.changepoints}>"

    @property
    def n_rows(self) -> int:
        return self.phases[-1].stop

    @property
    def changepoints(self) -> list[int]:
        """The first row of each later phase, which is the middle of a gradual transition."""
        return [phase.start for phase in self.phases[1:]]

    @property
    def independent_seeds(self) -> bool:
        """False when every seed goes through the same rows of a table."""
        return self.order == "resampled"

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides the streams, whatever files and names declare it."""
        timeline = [
            (i, p.stop, p.transition) for i, p in zip(self._indexes, self.phases, strict=True)
        ]
        roles = self.schema.sensitive, self.schema.protected, self.schema.target
        digest = hashlib.sha256(json.dumps([roles, self._features, timeline, self.order]).encode())
        for concept in self._concepts.values():
            for part in concept.content():
                if isinstance(part, str):
                    digest.update(json.dumps(part).encode())
                else:
                    digest.update(np.ascontiguousarray(part, part.dtype.newbyteorder("<")).data)
        return digest.hexdigest()[:16]

    def to_toml(self) -> str:
        """A file that declares this scenario. Paths in it are absolute."""
        return d.to_toml(self.declaration)

    def generate(self, seed: int = 0) -> Stream:
        seed = whole_number("seed", seed, 0)
        source = draws.bits(_STREAM, seed)
        chosen = self._indexes_at(np.arange(self.n_rows), source)
        if self.order == "resampled":
            parts = self._draw(chosen, source)
        else:
            tables = cast(list[Rows], list(self._concepts.values()))
            # The stream's own draws would sort, not shuffle, a file generated at this seed.
            shuffler = draws.bits(_SHUFFLE, seed) if self.order == "shuffled" else None
            parts = deal(tables, chosen, shuffler)
        return Stream(self.schema, self.changepoints, self._features, self._merge(chosen, parts))

    def sample(self, row: int, n_rows: int, seed: int = 0) -> Stream:
        """Rows from the concept, or the blend, in force at `row`, apart from the stream's draws.

        A table has no fresh rows, so its own are drawn with replacement.
        """
        row = whole_number("row", row, 0, self.n_rows - 1)
        n_rows = whole_number("n_rows", n_rows, 1, limits.ROWS)
        source = draws.bits(_SAMPLE, whole_number("seed", seed, 0), row)
        if self.order == "file":  # a file can drift by itself, so only this phase's rows will do
            phase = next(phase for phase in self.phases if row < phase.stop)
            offsets = draws.uniform(source, n_rows) * (phase.stop - phase.start)
            picks = phase.start + offsets.astype(np.intp)
            codes = {name: column[picks] for name, column in self._replayed.items()}
        else:
            chosen = self._indexes_at(np.full(n_rows, row), source)
            codes = self._merge(chosen, self._draw(chosen, source))
        return Stream(self.schema, [], self._features, codes)

    @cached_property
    def _replayed(self) -> Drawn:
        return self.generate()._codes

    @property
    def _features(self) -> Values:
        values = self._concepts[self.phases[0].concept].values
        shown = {*self.schema.nominal, *self.schema.numeric}
        return {name: known for name, known in values.items() if name in shown}

    @property
    def _indexes(self) -> list[int]:
        """Each phase's position among the concepts."""
        positions = {name: index for index, name in enumerate(self._concepts)}
        return [positions[phase.concept] for phase in self.phases]

    def _indexes_at(self, rows: Any, source: draws.Bits) -> draws.Codes:
        return np.array(self._indexes, np.uint16)[phases_at(self.phases, rows, source)]

    def _draw(self, chosen: draws.Codes, source: draws.Bits) -> Iterable[Drawn]:
        counts = np.bincount(chosen, minlength=len(self._concepts)).tolist()
        for concept, count in zip(self._concepts.values(), counts, strict=True):
            yield concept.draw(source, count) if count else {}

    def _merge(self, chosen: draws.Codes, parts: Iterable[Drawn]) -> Drawn:
        """Each concept's rows, put in the places where it was chosen."""
        sizes = {name: len(values) for name, values in self._features.items()} | {LABEL: 2}
        codes = {name: np.empty(len(chosen), draws.code_type(n)) for name, n in sizes.items()}
        for index, part in enumerate(parts):
            places = chosen == index
            for name in codes.keys() & part.keys():
                codes[name][places] = part[name]
        return codes
