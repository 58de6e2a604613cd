"""A project's options, checked and translated. The generated items and the fixture share it."""

from collections.abc import Collection, Iterator, Sized
from contextlib import chdir, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from fairstream_eval.api.evaluation import check_scenario_names
from fairstream_eval.errors import InputError, unknown
from fairstream_eval.harness.settings.limits import parse_limits
from fairstream_eval.harness.settings.options import number
from fairstream_eval.harness.settings.scoring import import_limits, import_metrics
from fairstream_eval.plugin.options import FIELDS, OPTIONS, Given, flag, key, truth
from fairstream_eval.scenario import Scenario, resolve_scenarios

# For these the command line adds to the configured lines. For all others it replaces them.
_ADDING = ("xfail", "encoding", "chunk_size", "hide_sensitive_from")


class Project:
    """Names here lack the prefix: "seeds" is --fairstream-seeds and fairstream_seeds."""

    def __init__(self, config: pytest.Config) -> None:
        given, names = Given.of(config), {key(name): name for name in OPTIONS}
        for misspelt in given.configured.keys() - names:
            raise unknown("configuration key", misspelt, names)
        self.typed, self.item_ids = dict(given.typed), given.item_ids
        self.configured: dict[str, Any] = {
            names[configured]: _as_typed(names[configured], value)
            for configured, value in given.configured.items()
            if value not in ("", [])
        }
        self.home, self.cwd = _on_this_machine(given.home), _on_this_machine(given.cwd)
        self.debugging = config.getoption("usepdb", False)
        self.skips_inconclusive = self.choice("inconclusive", ("fail", "skip")) == "skip"

    def get(self, name: str, default: Any = None) -> Any:
        """An option's value. The command line wins."""
        text = self.typed.get(name, self.configured.get(name))
        if name in _ADDING:
            text = [*self.configured.get(name, ()), *self.typed.get(name, ())] or None
        if text is None or isinstance(text, bool):
            return default if text is None else text
        with self.blaming(name):
            return OPTIONS[name].parse(text)

    def choice(self, name: str, valid: tuple[str, ...]) -> str:
        """One of the valid words, by default the first."""
        if (word := self.get(name, valid[0])) not in valid:
            raise unknown(f"value of {self._origin(name)}:", word, valid)
        return word

    def folder(self, name: str) -> Path:
        """Where the option's paths and modules are looked for."""
        return self.cwd if name in self.typed else self.home

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Say in an InputError which option caused it."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._origin(name)}: {error}") from None

    @cached_property
    def scenarios(self) -> list[Scenario]:
        with self.blaming("scenario"), chdir(self.folder("scenario")):
            return resolve_scenarios(self.get("scenario", "default"))

    def check_scenario_names(self, names: Collection[str]) -> None:
        """An option may also speak of a configured scenario that does not run this time."""

        def known() -> Iterator[Scenario]:
            yield from self.scenarios
            with chdir(self.home):
                configured = resolve_scenarios(self.configured.get("scenario", []))
            yield from configured

        check_scenario_names(names, known())

    @cached_property
    def keywords(self) -> dict[str, Any]:
        """What has been set, as the keywords of Settings."""
        names = {field: name for name, field in FIELDS.items() if field != "limits"}
        chosen = {field: v for field, name in names.items() if (v := self.get(name)) is not None}
        if "seeds" in self.typed and "max_seeds" not in self.typed:
            chosen = overriding(chosen, {"seeds": chosen["seeds"]})
        if cache := chosen.pop("cache", ""):  # an empty one turns the configured cache off
            chosen["cache"] = self.folder("cache") / cache
        # A metric that is named as module:attr is imported from the folder that names it.
        if "metrics" in chosen:
            with self.blaming("metrics"), chdir(self.folder("metrics")):
                chosen["metrics"] = import_metrics(chosen["metrics"])
        for folder, given in ((self.home, self.configured), (self.cwd, self.typed)):
            for line in given.get("limit", ()):
                with self.blaming("limit"), chdir(folder):
                    chosen.setdefault("limits", {}).update(import_limits(parse_limits([line])))
        return chosen | ({"n_jobs": 1} if self.debugging else {})

    def feeding(self, handles: Collection[str]) -> dict[str, Any]:
        """The keywords of `load_learner` for the learner that goes by these names."""
        chosen: dict[str, Any] = {}
        for name in ("encoding", "chunk_size"):
            values = dict(map(split_pair, self.get(name, ())))
            if targets := [target for target in (*handles, "") if target in values]:
                chosen[name] = number(values[targets[0]])
        if any(handle in self.get("hide_sensitive_from", ()) for handle in handles):
            chosen["hide_sensitive"] = True
        return chosen

    def _origin(self, name: str) -> str:
        return flag(name) if name in self.typed else key(name)


def overriding(general: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Keywords of Settings, where `own` win over the `general` ones."""
    merged = general | own
    seeds, cap = own.get("seeds"), general.get("max_seeds")
    count = len(seeds) if isinstance(seeds, Sized) else seeds
    if "max_seeds" not in own and isinstance(count, int) and isinstance(cap, int):
        merged["max_seeds"] = max(cap, count)  # the cap was chosen for other seeds
    if own.get("limits") is not None:
        limits, earlier = import_limits(own["limits"]), import_limits(general.get("limits"))
        kept = {
            (on, metric): v for (on, metric), v in earlier.items() if ("", metric) not in limits
        }
        merged["limits"] = kept | limits
    return merged


def split_pair(line: str) -> tuple[str, str]:
    """From [TARGET=]VALUE: the target, which is empty if there is none, and the value."""
    target, equals, value = line.partition("=")
    return (target.strip(), value.strip()) if equals else ("", line.strip())


def _as_typed(name: str, value: object) -> bool | str | list[str]:
    """A configured value, as the command line would give it."""
    if not OPTIONS[name].placeholder:
        if (on := truth(value)) is None:
            raise InputError(
                f"{key(name)} takes true or false. The other settings are flat keys beside it,"
                " such as fairstream_seeds, and not a table."
            )
        return on
    if OPTIONS[name].repeatable:
        lines = value if isinstance(value, list) else str(value).splitlines()
        return [text for line in lines if (text := str(line).strip())]
    return "".join(f"{item}," for item in value) if isinstance(value, list) else str(value)


def _on_this_machine(folder: str) -> Path:
    """xdist copies a folder to a worker on another machine under its own name."""
    copy = Path(Path(folder).name).resolve()
    return Path(folder) if Path(folder).is_dir() else copy if copy.is_dir() else Path.cwd()
