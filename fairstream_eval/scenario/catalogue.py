"""Finding scenarios by name, suite or path."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from fairstream_eval.errors import InputError, prefixed, unknown
from fairstream_eval.files import StrPath
from fairstream_eval.scenario import declaration as d
from fairstream_eval.scenario.generation import Scenario, Stream
from fairstream_eval.scenario.origins import is_path
from fairstream_eval.scenario.parsing import parse_scenario
from fairstream_eval.tables.sources import is_frame

SUITES: dict[str, tuple[str, ...]] = {
    suite: tuple(names) for suite, names in d.read(d.SHIPPED / "suites.json").items()
}
SUITES["all"] = (*SUITES["paper"], *SUITES["synthetic"], *SUITES["extra"], *SUITES["hard"])
Source = StrPath | Scenario


def load_scenario(
    source: Source, *, strength: float | Mapping[str, float] | None = None
) -> Scenario:
    """Read and check a scenario.

    Args:
        source: A built-in scenario's name, the path of a TOML file, or a scenario.
        strength: Replaces the scenario's own: a number from 0 (no drift) to 1, or one for each
            concept that is to be weakened.

    Returns:
        The scenario.

    Raises:
        InputError: If there is no such scenario, or its declaration or data is faulty.

    Examples:
        >>> import fairstream_eval as fs
        >>> fs.load_scenario("group-switch", strength=0.5)
        <Scenario group-switch: 10,000 rows, change points [5000]>
    """
    if strength is not None:
        full = load_scenario(source)
        return parse_scenario({**full.declaration, "strength": strength}, name=full.name)
    if isinstance(source, Scenario):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"this {type(source).__name__} is not a scenario. Give a name or path, or make one with"
            ' fs.parse_scenario({"data": frame, "sensitive": "sex", "target": "y", "positive": 1,'
            ' "changepoints": []}), where `frame` is a DataFrame or a river data set.'
        )
    if source in SUITES["all"]:
        return _built_in(source)
    if source in SUITES:
        raise InputError(f"{source!r} is a suite. Name one of {', '.join(SUITES[str(source)])}.")
    path = Path(source)
    if not (is_path(str(path)) or len(path.parts) > 1 or path.is_file()):
        raise unknown("scenario", str(source), [*SUITES, *SUITES["all"]])
    return _load(path, str(source))


def resolve_scenarios(sources: Source | Iterable[Source]) -> list[Scenario]:
    """The scenarios meant by names, suites and paths, in order and each once.

    Args:
        sources: Scenarios, names of built-in ones or of suites, and paths. One needs no list.
            A dict gives scenarios other names.

    Returns:
        The scenarios.

    Raises:
        InputError: If one cannot be loaded, or two that differ have the same name.
    """
    if isinstance(sources, Mapping) and all(isinstance(s, Scenario) for s in sources.values()):
        sources = [replace(one, name=d.text(name)) for name, one in sources.items()]
    data = (
        isinstance(sources, Stream | Mapping) or is_frame(sources) or hasattr(sources, "n_samples")
    )
    single = data or isinstance(sources, str) or not isinstance(sources, Iterable)
    found: dict[str, Scenario] = {}
    for source in [sources] if single else sources:  # type: ignore[union-attr]
        for member in SUITES.get(source, [source]) if isinstance(source, str) else [source]:
            scenario = load_scenario(member)  # type: ignore[arg-type]
            first = found.setdefault(scenario.name, scenario)
            if first is not scenario and first.fingerprint != scenario.fingerprint:
                places = " and ".join(one.source or repr(one) for one in (first, scenario))
                raise InputError(
                    f"two different scenarios are called {scenario.name!r} ({places}). Give one of"
                    " them another 'name'."
                )
    return list(found.values())


@cache
def _built_in(name: str) -> Scenario:
    return _load(d.SHIPPED / f"{name}.toml", name)


def _load(path: Path, source: str) -> Scenario:
    with prefixed(f"{source}:"):
        return parse_scenario(d.read(path), name=path.stem, folder=path.parent, source=source)
