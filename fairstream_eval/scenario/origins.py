"""Where a scenario's concepts start, before any change: a population, or files of rows."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from fairstream_eval.errors import InputError
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario.concept import Concept
from fairstream_eval.scenario.data import complete_column, encode, read_files, spelling
from fairstream_eval.scenario.population import is_path, load_population
from fairstream_eval.scenario.rows import Rows

BASE = "base"
DATA_KEYS = "data names order changepoints"


def load_origins(given: dict[str, Any], folder: Path) -> Mapping[str, Concept]:
    """The concepts by name, with groups as text. This also makes the paths in `given` absolute."""
    if ("population" in given) == ("data" in given):
        raise InputError("give either 'population', for a network, or 'data', for files of rows.")
    if "population" in given:
        if stray := [key for key in DATA_KEYS.split() if key in given]:
            raise InputError(f"{stray[0]!r} goes with 'data', not with 'population'.")
        if is_path(given["population"]):
            given["population"] = (folder / given["population"]).as_posix()
        with d.at("population"):
            network = load_population(given["population"])
        with d.at("sensitive"):
            sensitive = d.column(given["sensitive"], network.values)
        groups = tuple(map(spelling, network.values[sensitive]))
        return {BASE: replace(network, values={**network.values, sensitive: groups})}
    with d.at("data"):
        named = given["data"] if isinstance(given["data"], Mapping) else {BASE: given["data"]}
        given["data"] = files = {
            concept: [(folder / d.text(path)).as_posix() for path in d.one_or_more(paths)]
            for concept, paths in d.mapping(named).items()
        }
        if not files or not all(files.values()):
            raise d.expected("one or more files", named)
    return _read_rows(files, given)


def _read_rows(files: Mapping[str, list[str]], given: Mapping[str, Any]) -> dict[str, Rows]:
    origins = list(dict.fromkeys(map(tuple, files.values())))
    paths = [Path(path) for origin in origins for path in origin]
    frames = read_files(paths, given.get("names"))
    with d.at("sensitive"):
        sensitive = complete_column(given["sensitive"], paths, frames)
    with d.at("target"):
        complete_column(given["target"], paths, frames, labels=True)
    values, codes = {}, {}
    for name in map(str, frames[0]):
        values[name], codes[name] = encode([frame[name] for frame in frames], name == sensitive)
    sizes = iter(map(len, frames))
    edges = accumulate((sum(next(sizes) for _ in origin) for origin in origins), initial=0)
    tables = [
        Rows(values, {name: column[start:stop] for name, column in codes.items()}, index)
        for index, (start, stop) in enumerate(pairwise(edges))
    ]
    return {concept: tables[origins.index(tuple(paths))] for concept, paths in files.items()}
