"""The space of drifts over one population: drawing one, declaring it, and making it simpler."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import combinations, islice
from typing import Any

from fairstream_eval.conformance.logs import Draw
from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.scenario import Scenario, parse_scenario
from fairstream_eval.traces.groups import Band

Change = dict[str, Any]
PHASE_ROWS = 4_000
_DROPPED_KEYS = ("name", "description", "concepts", "timeline", "order", "changepoints", "strength")


@dataclass(frozen=True)
class DriftPhase:
    """A stretch of rows from the base population after some changes."""

    changes: tuple[Change, ...]
    rows: int
    gradual: bool = False


Drift = tuple[DriftPhase, ...]


def declare(base: Scenario, drift: Drift, description: str = "") -> Scenario:
    """The scenario that puts the base's population through this drift."""
    changed: list[tuple[Change, ...]] = []
    timeline = []
    for before, phase in zip((None, *drift), drift, strict=False):
        if phase.changes and phase.changes not in changed:
            changed.append(phase.changes)
        concept = f"drift-{changed.index(phase.changes) + 1}" if phase.changes else "base"
        timeline.append({"concept": concept, "rows": phase.rows})
        if before and phase.gradual:
            timeline[-1]["transition"] = min(before.rows, phase.rows) // 2
    declaration: dict[str, Any] = {"description": description} if description else {}
    declaration |= {k: value for k, value in base.declaration.items() if k not in _DROPPED_KEYS}
    if "data" in declaration:
        declaration["order"] = "resampled"
    declaration["timeline"] = timeline
    if changed:
        declaration["concepts"] = {f"drift-{k}": list(each) for k, each in enumerate(changed, 1)}
    return parse_scenario(declaration, name="drawn")


def drift_sampler(base: Scenario, phase_rows: int = PHASE_ROWS) -> Callable[[Draw], Drift]:
    """What draws two to four phases, each with any mix of changes and at most `phase_rows` rows."""
    unit = whole_number("phase_rows", phase_rows, 100) // 4
    declare(base, (DriftPhase((), phase_rows),))  # a base that cannot be used says why
    kinds = [(options, tenths) for options, tenths in _changes(base) if options]

    def phase(draw: Draw) -> DriftPhase:
        changes: tuple[Change, ...] = ()
        for options, tenths in kinds:
            if draw(1, 10) > 10 - tenths:
                more = (*changes, options[draw(0, len(options) - 1)])
                with suppress(InputError):  # for one, a table may have no rows for the subgroup
                    declare(base, (DriftPhase(more, 1),))
                    changes = more
        return DriftPhase(changes, unit * (4 - draw(0, 3)), gradual=draw(0, 3) == 3)

    return lambda draw: tuple(phase(draw) for _ in range(draw(2, 4)))


def _changes(base: Scenario) -> list[tuple[list[Change], int]]:
    """The changes of each kind, and how many phases in ten have one."""
    schema = base.schema
    subgroups: list[Change] = []
    swaps, shares = [], []
    for position, column in enumerate(schema.group_columns):
        members = (member for group in schema.groups for member in schema.members[group])
        values = list(dict.fromkeys(m[position] if isinstance(m, tuple) else m for m in members))
        named = [_declared(value) for value in values[:8]]
        subgroups += [{"where": {column: value}} for value in named]
        if column not in schema.bands:  # only single values can trade places
            pairs = combinations(named, 2)
            swaps += [{"change": "swap", "column": column, "groups": list(pair)} for pair in pairs]
        shares += [
            {"change": "rescale", "column": column, "values": value, "by": factor}
            for factor in (3, 9)
            for value in named
        ]
    sample = [x for x, _ in islice(base.generate(), 500)]
    settings = []
    for column in (*schema.numeric, *schema.nominal):
        seen = sorted({x[column] for x in sample if column in x})
        if column not in schema.group_columns and seen:
            settings += [
                {"change": "set", "column": column, "value": value, **subgroup}
                for value in (seen[0], seen[-1])
                for subgroup in ({}, *subgroups)
            ]
    positive = base.declaration["positive"]
    mark: Any = positive.get("at_least") if isinstance(positive, Mapping) else None
    thresholds = [
        {"change": "threshold", "positive": {"at_least": round(mark * factor, 6)}, **subgroup}
        for factor in ((1.4, 0.6) if mark else ())
        for subgroup in ({}, *subgroups)
    ]
    return [([{"change": "cut"}], 1), (swaps, 4), (shares, 5), (settings, 4), (thresholds, 4)]


def _declared(value: object) -> object:
    if isinstance(value, Band):
        return {key: bound for key, bound in asdict(value).items() if math.isfinite(bound)}
    return value


def simpler(drift: Drift, least_rows: int) -> Iterator[Drift]:
    """Drifts with one change alone, and then with a phase, change, transition or half less."""

    def with_phases(index: int, *phases: DriftPhase) -> Drift:
        return (*drift[:index], *phases, *drift[index + 1 :])

    def candidates() -> Iterator[Drift]:
        changes = [change for phase in drift for change in phase.changes]
        half = (floor + 1) // 2
        for change in changes if len(changes) > 1 else ():
            yield DriftPhase((change,), half), DriftPhase((), half)
        for index, phase in enumerate(drift):
            yield with_phases(index)
            if index and drift[index - 1].changes == phase.changes:
                merged = replace(drift[index - 1], rows=drift[index - 1].rows + phase.rows)
                yield (*drift[: index - 1], merged, *drift[index + 1 :])
        for index, phase in enumerate(drift):
            for change in phase.changes:
                others = tuple(other for other in phase.changes if other is not change)
                yield with_phases(index, replace(phase, changes=others))
            if index and phase.gradual:
                yield with_phases(index, replace(phase, gradual=False))
        yield tuple(replace(phase, rows=phase.rows // 2) for phase in drift)

    floor = min(least_rows, _length(drift))
    return (candidate for candidate in candidates() if _length(candidate) >= floor)


def _length(drift: Drift) -> int:
    return sum(phase.rows for phase in drift)
