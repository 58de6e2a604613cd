"""The course of a stream: which concept is in force at each row, and when labels arrive."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import draws
from fairstream_eval.scenario.concepts import (
    LABEL,
    Concept,
    Drawn,
    Rows,
    Values,
    Where,
    in_subgroup,
    parse_subgroup,
)
from fairstream_eval.traces.groups import Band, parse_range

BASE = "base"  # This names the concept that no change has touched.
NEVER = -1  # This is the delay of a label that does not arrive.
_DECISIONS = ("refused", "accepted")
_STEPS = 4  # Half a transition counts as this many stretches, each with a steady mixture.


@dataclass(frozen=True)
class Phase:
    """A stretch of rows under one concept.

    Attributes:
        concept: The concept's name.
        start: Its first row.
        stop: The row after its last.
        transition: The rows, centred on `start`, over which it takes over from the phase before.
    """

    concept: str
    start: int
    stop: int
    transition: int = 0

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


def parse_strength(
    declared: object, phases: Sequence[Phase], concepts: Collection[str]
) -> tuple[list[str], draws.Floats]:
    """The concepts that a stream uses, and for each phase their shares outside transitions.

    A weakened concept yields rows to that of the first phase, so that a strength of 0 is no drift.
    That one in turn yields them to `BASE`.
    """
    opening, *later = used = list(dict.fromkeys(phase.concept for phase in phases))
    if not isinstance(declared, Mapping):
        declared = dict.fromkeys(later or used, d.fraction(declared))
    strengths = dict.fromkeys(used, 1.0)
    for name, strength in d.mapping(declared).items():
        d.choice("concept of the timeline", name, used)
        with d.at(name):
            strengths[name] = d.fraction(strength)
    if strengths[opening] < 1:
        if opening == BASE or BASE not in concepts:
            raise InputError(f"the stream opens with {opening!r}, which is no change to weaken.")
        used = list(dict.fromkeys([*used, BASE]))
    pure = dict(zip(used, np.eye(len(used)), strict=True))
    rest = strengths[opening] * pure[opening] + (1 - strengths[opening]) * pure.get(BASE, 0)
    mixed = {name: strengths[name] * pure[name] + (1 - strengths[name]) * rest for name in later}
    return used, np.array([mixed.get(phase.concept, rest) for phase in phases])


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
    given: Mapping[str, Any],
    concepts: Mapping[str, Concept],
    phases: Sequence[Phase],
    shares: draws.Floats,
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
    for name, table in tables.items():
        if table.weights is not None:
            raise InputError(f"concept {name!r} makes some rows more common than others. {advice}")
        # Wherever concepts are mixed, any row could come from this table.
        uses = (shares @ [other.origin == table.origin for other in tables.values()] > 0).tolist()
        needed = sum(p.stop - p.start for p, used in zip(phases, uses, strict=True) if used)
        for phase, (before, after) in zip(phases[1:], pairwise(uses), strict=True):
            if before != after:
                needed += phase.blend.stop - phase.start if before else phase.transition // 2
        if needed > len(table):
            raise InputError(
                f"the timeline needs {needed:,} rows from the data of concept"
                f" {name!r}, which has {len(table):,}. {advice}"
            )
    return order


@dataclass(frozen=True, eq=False)
class FeedbackRule:
    """When the labels of some rows reach the learner, or how many of them do.

    Attributes:
        where: The rows that it is for. The label counts as a column.
        rows: The stretch of the stream that it is for.
        decisions: Whether it holds when the learner refuses, and when it accepts.
        share: The chance that the label arrives at all. None leaves that as it is.
        column: The column that decides the delay. For a fixed delay any will do, so it is `LABEL`.
        delays: The delay at each value of that column. None leaves the delay as it is.
    """

    where: Where
    rows: Band
    decisions: list[bool]
    share: float | None
    column: str
    delays: NDArray[np.int64] | None

    def content(self) -> list[object]:
        """All that decides its effect, for a fingerprint."""
        where = {name: mask.tolist() for name, mask in self.where.items()}
        delays = None if self.delays is None else self.delays.tolist()
        return [where, str(self.rows), self.decisions, self.share, self.column, delays]


def parse_feedback(declared: object, values: Values) -> tuple[FeedbackRule, ...]:
    """The rules that the key `feedback` lists."""
    d.check_size(len(entries := d.items(declared)), "rules", d.MAX_CHANGES)
    rules = []
    for index, entry in enumerate(entries):
        with d.at(f"[{index}]"):
            given = d.fields(entry, optional="delay share label decision where rows")
            if not given.keys() & {"delay", "share"}:
                raise InputError("give a 'delay' or a 'share'.")
            where = {**d.parsed(given, "where", parse_subgroup, values, default={})}
            with d.at("rows"):
                rows = parse_range(d.mapping(given.get("rows", {"at_least": 0})))
            if "label" in given:
                where[LABEL] = np.arange(2) == d.parsed(given, "label", d.boolean)
            if "decision" in given:
                d.choice("decision", given["decision"], _DECISIONS)
            decisions = [given.get("decision", one) == one for one in _DECISIONS]
            share = d.parsed(given, "share", d.fraction) if "share" in given else None
            rules.append(FeedbackRule(where, rows, decisions, share, *_delays(given, values)))
    return tuple(rules)


def _delays(given: Mapping[str, Any], values: Values) -> tuple[str, NDArray[np.int64] | None]:
    if (delay := given.get("delay")) is None:
        return LABEL, None
    if not isinstance(delay, str):
        return LABEL, np.full(2, whole_number("delay", delay, 0, d.MAX_ROWS))
    column = d.column(delay, values)
    for value in values[column]:
        if value == value and (isinstance(value, str) or value < 0 or value % 1 != 0):
            raise InputError(f"a delay is a number of rows, but {column!r} holds {value!r:.60}.")
    rows = np.array(values[column], float).clip(0, d.MAX_ROWS)
    return column, np.nan_to_num(rows, nan=NEVER).astype(np.int64)


def label_delays(
    rules: Sequence[FeedbackRule], drawn: Drawn, source: draws.Bits
) -> NDArray[np.int64]:
    """Row x decision: the rows until the label arrives. A later rule overrides an earlier one."""
    n_rows = len(drawn[LABEL])
    delays, shares = np.zeros((n_rows, 2), np.int64), np.ones((n_rows, 2))
    rows = np.arange(n_rows)
    for rule in rules:
        inside = (rows >= rule.rows.at_least) & (rows < rule.rows.below)
        cells = np.outer(inside & in_subgroup(rule.where, drawn, n_rows), rule.decisions)
        if rule.delays is not None:
            np.copyto(delays, rule.delays[drawn[rule.column], None], where=cells)
        if rule.share is not None:
            shares[cells] = rule.share
    delays[draws.uniform(source, n_rows)[:, None] >= shares] = NEVER
    return delays
