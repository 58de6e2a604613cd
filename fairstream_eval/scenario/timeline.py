"""The course of a stream: which concept is in force at each row, and when labels arrive."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import draws
from fairstream_eval.scenario.concepts import Concept, Rows

_STEPS = 4  # Half a transition counts as this many stretches, each with a steady mixture.


@dataclass(frozen=True)
class Phase:
    """A stretch of rows under one concept."""

    concept: str
    start: int
    stop: int
    transition: int = 0  # rows, centred on `start`, over which it takes over from the one before

    @property
    def blend(self) -> range:
        """The rows of its transition, which may come from this concept or the one before."""
        first = self.start - self.transition // 2
        return range(first, first + self.transition)


def parse_timeline(declared: object, concepts: Collection[str]) -> tuple[Phase, ...]:
    """The phases that a timeline declares, each with the name of one of the concepts."""
    entries = d.items(declared)
    if not entries:
        raise InputError("it needs at least one phase.")
    d.check_size(len(entries), "phases", d.MAX_PHASES)
    phases: list[Phase] = []
    for index, entry in enumerate(entries):
        with d.at(f"[{index}]"):
            given = d.fields(entry, "concept rows", "transition")
            start = phases[-1].stop if phases else 0
            phase = Phase(
                d.choice("concept", given["concept"], concepts),
                start,
                start + whole_number("rows", given["rows"], 1, d.MAX_ROWS),
                whole_number("transition", given.get("transition", 0), 0, d.MAX_ROWS),
            )
            if phase.transition and not phases:
                raise InputError("the first phase has nothing to make a transition from.")
            free = phases[-1].blend.stop if phases else 0
            if phase.blend.start < free or phase.blend.stop > phase.stop:
                raise InputError(
                    f"a transition of {phase.transition:,} rows does not fit. Half of it lies in"
                    " this phase and half in the one before, clear of other transitions."
                )
        phases.append(phase)
    d.check_size(phases[-1].stop, "rows", d.MAX_ROWS)
    return tuple(phases)


def mixtures(
    phases: Sequence[Phase], index: int, shares: draws.Floats
) -> Iterator[tuple[float, draws.Floats]]:
    """The steady parts of a phase: each one's share of its rows, and of each concept in it.

    Args:
        phases: The timeline.
        index: The phase's position in it.
        shares: Phase x concept: the concepts' shares outside transitions.
    """
    phase, left = phases[index], 1.0
    ends = [(index - 1, phase.blend.stop - phase.start)]
    ends += [(index + 1, after.transition // 2) for after in phases[index + 1 : index + 2]]
    for other, rows in ends:
        part = rows / (phase.stop - phase.start)
        left -= part
        for foreign in (np.arange(_STEPS if rows else 0) + 0.5) / (2 * _STEPS):
            yield part / _STEPS, (1 - foreign) * shares[index] + foreign * shares[other]
    yield left, shares[index]


def phases_at(phases: Sequence[Phase], rows: NDArray[np.intp], source: draws.Bits) -> draws.Codes:
    """The phase that each of the ascending `rows` is drawn from."""
    edges = np.searchsorted(rows, [0, *(phase.stop for phase in phases)])
    chosen = np.repeat(np.arange(len(phases), dtype=np.uint16), np.diff(edges))
    for index, phase in enumerate(phases):
        if phase.transition:
            first, last = np.searchsorted(rows, [phase.blend.start, phase.blend.stop])
            progress = (rows[first:last] - phase.blend.start + 0.5) / phase.transition
            chosen[first:last] = index - (draws.uniform(source, len(progress)) >= progress)
    return chosen


def parse_order(
    given: Mapping[str, Any], concepts: Mapping[str, Concept], phases: Sequence[Phase]
) -> str:
    """The key `order` or its default, once it is clear that the tables have enough rows."""
    tables = {name: concept for name, concept in concepts.items() if isinstance(concept, Rows)}
    as_it_stands = "changepoints" in given or "time" in given
    usual = "file" if as_it_stands else "shuffled" if tables else "resampled"
    with d.at("order"):
        order = d.choice("order", given.get("order", usual), ["shuffled", "file", "resampled"])
        if order != "file" and ("time" in given or given.get("changepoints")):
            raise InputError(f"rows that are {order} have no time and no change points.")
    if order == "resampled":
        return order
    advice = "Set order = 'resampled' to draw rows with replacement."
    needed: Counter[int] = Counter()
    for phase in phases:
        needed[tables[phase.concept].origin] += phase.stop - phase.start
    for before, phase in pairwise(phases):
        old, new = tables[before.concept].origin, tables[phase.concept].origin
        if old != new:  # any row of the transition could come from either
            needed.update({old: phase.blend.stop - phase.start, new: phase.transition // 2})
    for name, table in tables.items():
        if table.weights is not None:
            raise InputError(f"concept {name!r} makes some rows more common than others. {advice}")
        if needed[table.origin] > len(table):
            raise InputError(
                f"the timeline needs {needed[table.origin]:,} rows from the data of concept"
                f" {name!r}, which has {len(table):,}. {advice}"
            )
    return order
