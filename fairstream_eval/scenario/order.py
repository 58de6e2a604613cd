"""The order in which a scenario takes the rows of its tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario.concept import Concept
from fairstream_eval.scenario.rows import Rows
from fairstream_eval.scenario.timeline import Phase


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
