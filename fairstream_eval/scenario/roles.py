"""What each column is for, as a scenario's keys declare it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import declaration as d
from fairstream_eval.traces.groups import band_starts
from fairstream_eval.traces.selection import one_or_more


@dataclass(frozen=True)
class Roles:
    """Columns by their headings. One that has no role is not read."""

    features: tuple[str, ...]  # in the order in which the learner gets them
    groups: dict[str, list[float]]  # the group columns, each with the numbers that start a band
    target: str
    hidden: frozenset[str]  # no features, but changes may use them
    time: str | None


def parse_roles(given: Mapping[str, Any], headings: Sequence[str]) -> Roles:
    """Find the columns that the keys name, among those of the table or the population."""

    def named(key: str) -> list[str]:
        with d.at(key):
            found = [d.column(name, headings) for name in one_or_more(given.get(key, []))]
            if len(set(found)) < len(found):
                raise InputError("a column is listed twice.")
            return found

    [target], groups, times = named("target"), named("sensitive"), named("time")
    with d.at("hide"):
        hidden = {
            one for name in one_or_more(given.get("hide", [])) for one in _all(name, headings)
        }
    with d.at("sensitive"):
        if not groups:
            raise InputError("name at least one column.")
        if {target, *hidden} & set(groups):
            raise InputError("it cannot also be the target, or hidden.")
    with d.at("bands"):
        band_starts(groups, None, given.get("bands"))
    with d.at("protected"):
        starts = band_starts(groups, given.get("protected"), given.get("bands"))
    if "columns" in given:
        kept = list(dict.fromkeys([*named("columns"), *groups]))
    else:
        kept = [name for name in headings if name not in times or name in groups]
    return Roles(
        features=tuple(name for name in kept if name != target and name not in hidden),
        groups=dict(zip(groups, starts, strict=True)),
        target=target,
        hidden=frozenset(hidden),
        time=times[0] if times else None,
    )


def _all(name: object, headings: Sequence[str]) -> list[str]:
    """The column of this name, or the numbered ones that a repeated heading has become."""
    repeats = [own for own in headings if re.fullmatch(rf"{re.escape(str(name))} \(\d+\)", own)]
    return repeats if repeats and name not in headings else [d.column(name, headings)]
