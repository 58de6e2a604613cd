"""From a scenario's declaration to a checked Scenario. Nothing in a declaration is run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from typing import Any

from fairstream_eval.errors import InputError
from fairstream_eval.files import StrPath
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario import limits
from fairstream_eval.scenario.changes import apply_change, find, select
from fairstream_eval.scenario.concept import Concept, Values, is_text
from fairstream_eval.scenario.data import check_categories
from fairstream_eval.scenario.generation import Scenario
from fairstream_eval.scenario.origins import BASE, DATA_KEYS, load_origins
from fairstream_eval.scenario.rows import Rows
from fairstream_eval.scenario.stream import Schema
from fairstream_eval.scenario.timeline import Phase, parse_timeline
from fairstream_eval.traces.trace import MAX_GROUPS, check_changepoints

_REQUIRED = "sensitive target positive"
_OPTIONAL = (
    f"format name description protected harmful hide concepts timeline population {DATA_KEYS}"
)


def parse_scenario(
    declaration: Mapping[str, Any],
    *,
    name: str = "scenario",
    folder: StrPath = ".",
    source: str | None = None,
) -> Scenario:
    """Check a dict with the keys of a scenario file. Its paths start from `folder`."""
    d.check_format(declaration)
    _refuse_misplaced_keys(declaration)
    d.fields(declaration, _REQUIRED, _OPTIONAL)
    given = {"format": d.FORMAT, **deepcopy(dict(declaration))}
    for key in given.keys() & {"name", "description", "sensitive", "target"}:
        with d.at(key):
            d.text(given[key])
    origins = load_origins(given, Path(folder).resolve())
    values = next(iter(origins.values())).values
    schema = _schema(given, values)
    concepts = _concepts(given, origins, schema)
    phases = _phases(given, concepts)
    limits.check(phases[-1].stop * len(values), "rows times columns", limits.STREAM_CELLS)
    used = {phase.concept: concepts[phase.concept] for phase in phases}
    return Scenario(
        given.get("name") or name,
        given.get("description", ""),
        source,
        schema,
        phases,
        _order(given, used, phases),
        given,
        used,
    )


def _refuse_misplaced_keys(declaration: Mapping[str, Any]) -> None:
    """In TOML, a key at the end of the file belongs to the last table."""
    concepts = declaration.get("concepts")
    for key, value in concepts.items() if isinstance(concepts, Mapping) else ():
        changes = all(isinstance(one, Mapping) and "change" in one for one in d.one_or_more(value))
        if key in f"{_REQUIRED} {_OPTIONAL}".split() and key not in declaration and not changes:
            raise InputError(f"{key!r} is read as a concept. Move it above the line [concepts].")


def _schema(given: Mapping[str, Any], values: Values) -> Schema:
    with d.at("target"):
        target = d.column(given["target"], values)
    with d.at("hide"):
        hidden = {d.column(name, values) for name in d.one_or_more(given.get("hide", []))}
    with d.at("sensitive"):
        sensitive = d.column(given["sensitive"], values)
        if sensitive in {target, *hidden}:
            raise InputError("it cannot also be the target, or hidden.")
        if len(values[sensitive]) < 2:
            raise d.expected("two or more groups", list(values[sensitive]))
        limits.check(len(values[sensitive]), "groups", MAX_GROUPS)
    groups = tuple(map(str, values[sensitive]))
    with d.at("protected"):
        protected = groups[find(given["protected"], groups)] if "protected" in given else None
    features = {name: known for name, known in values.items() if name not in {target, *hidden}}
    nominal = {name: tuple(map(str, known)) for name, known in features.items() if is_text(known)}
    for name, known in nominal.items():
        if "data" in given:
            check_categories(name, known, "list the column under 'hide'")
        advice = "If it is an identifier or a date, list it under 'hide'."
        limits.check(len(known), f"categories in {name!r}", limits.VALUES, advice)
    numeric = tuple(name for name in features if name not in nominal)
    with d.at("harmful"):
        if not isinstance(harmful := given.get("harmful"), bool | None):
            raise d.expected("true or false", harmful)
    members = {group: (group,) for group in groups}
    roles = sensitive, protected, groups, target
    return Schema(*roles, nominal, numeric, tuple(features), (sensitive,), members, harmful)


def _concepts(
    given: Mapping[str, Any], origins: Mapping[str, Concept], schema: Schema
) -> dict[str, Concept]:
    with d.at("positive"):
        positive = select(given["positive"], next(iter(origins.values())).values[schema.target])
        if positive.all():
            raise InputError(f"it leaves no value of {schema.target!r} negative.")
    labelled = {name: one.labelled(schema.target, positive, {}) for name, one in origins.items()}
    concepts, n_changes = dict(labelled), 0
    held: dict[int, int] = {}  # the size of each array, which concepts may share
    with d.at("concepts"):
        for name, changes in d.mapping(given.get("concepts", {})).items():
            with d.at(name):
                if name not in labelled and BASE not in labelled:
                    raise InputError(f"'data' has no file for it, and none for {BASE!r}.")
                concepts[name] = labelled[name if name in labelled else BASE]
                n_changes += len(d.items(changes))
                limits.check(n_changes, "changes", limits.CHANGES)
                for index, change in enumerate(changes):
                    with d.at(f"[{index}]"):
                        concepts[name] = apply_change(concepts[name], change, schema)
                parts = concepts[name].content()
                held |= {id(part): part.nbytes for part in parts if not isinstance(part, str)}
                limits.check(sum(held.values()), "bytes in all concepts", limits.CONCEPT_BYTES)
    return concepts


def _phases(given: Mapping[str, Any], concepts: Mapping[str, Concept]) -> tuple[Phase, ...]:
    if "changepoints" not in given:
        if "timeline" not in given:
            other = " For rows as they stand, give 'changepoints'." if "data" in given else ""
            raise InputError(f"the key 'timeline' is missing.{other}")
        with d.at("timeline"):
            return parse_timeline(given["timeline"], concepts)
    with d.at("changepoints"):
        table = concepts.get(BASE)
        if given.keys() & {"timeline", "order"} or len(concepts) > 1 or not isinstance(table, Rows):
            raise InputError("they go with one table as it stands: no timeline, order or concepts.")
        edges = [0, *check_changepoints(d.items(given["changepoints"]), len(table)), len(table)]
        limits.check(len(edges) - 1, "phases", limits.PHASES)
        return tuple(Phase(BASE, start, stop) for start, stop in pairwise(edges))


def _order(
    given: Mapping[str, Any], concepts: Mapping[str, Concept], phases: Sequence[Phase]
) -> str:
    tables = {name: concept for name, concept in concepts.items() if isinstance(concept, Rows)}
    usual = "file" if "changepoints" in given else "shuffled" if tables else "resampled"
    with d.at("order"):
        order = d.choice("order", given.get("order", usual), ["shuffled", "file", "resampled"])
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
