"""The settings as they were typed: on the command line, or else in pytest's configuration."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from fairstream_eval.errors import InputError, unknown


class Options:
    """Names here lack the prefix: "seeds" is --fairstream-seeds and fairstream_seeds."""

    def __init__(self, config: pytest.Config, keys: Collection[str]) -> None:
        # pytest only warns of a misspelt key, which could leave a limit unenforced. It has no
        # public list of the keys that a file sets.
        for key in vars(config).get("_inicfg") or vars(config).get("inicfg", ()):
            if key.startswith("fairstream") and key not in keys:
                raise unknown("configuration key", key, keys)
        self._config = config
        self.typed = {_name(key): v for key in keys if (v := config.getoption(key)) is not None}
        self.configured = {_name(key): v for key in keys if (v := self._read(key)) is not None}
        self.home = config.inipath.parent if config.inipath else config.invocation_params.dir

    def get(self, name: str, default: Any = None) -> Any:
        return self.typed.get(name, self.configured.get(name, default))

    def chosen(self, *names: str) -> dict[str, Any]:
        """Those of these settings that have a value."""
        return {name: self.get(name) for name in names if self.get(name) is not None}

    def choice(self, name: str, valid: tuple[str, ...]) -> str:
        """One of the valid words, by default the first."""
        if (word := self.get(name, valid[0])) not in valid:
            raise unknown(f"value of {self.origin(name)}:", word, valid)
        return word

    def pairs(self, name: str) -> Iterator[tuple[str, str]]:
        """Each TARGET=VALUE line. The command line's come last, so that they win."""
        for line in [*self.configured.get(name, ()), *self.typed.get(name, ())]:
            yield split_pair(line)

    def folder(self, name: str) -> Path:
        """Where the setting's paths and modules are looked for."""
        return self._config.invocation_params.dir if name in self.typed else self.home

    def origin(self, name: str) -> str:
        return flag(name) if name in self.typed else f"fairstream_{name}"

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.origin(name)}: {error}") from None

    def command(self, replaced: Mapping[str, list[str]]) -> str:
        """This run's command, with other values for some settings."""
        config_file = self._config.getoption("inifilename")
        words = ["pytest", *(["-c", str(config_file)] if config_file else []), flag("only")]
        for override in self._config.getoption("override_ini") or ():
            words += ["-o", override] if override.startswith(("fairstream", "pythonpath")) else []
        kept = {name: value for name, value in self.typed.items() if name not in replaced}
        for name, value in {**replaced, **kept}.items():
            for one in value if isinstance(value, list) else [value]:
                words.append(flag(name) if one is True else f"{flag(name)}={one}")
        return shlex.join(words)

    def _read(self, key: str) -> Any:
        try:
            value = self._config.getini(key)
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise InputError(f"{key}: {error}") from None
        if isinstance(value, list) and not all(isinstance(line, str) for line in value):
            raise InputError(f"{key} must be a list of strings, not {value!r}.")
        return None if value in ("", []) else value


def flag(name: str) -> str:
    return f"--fairstream-{name}".replace("_", "-").rstrip("-")


def split_pair(line: str) -> tuple[str, str]:
    """The target, which is empty if there is none, and the value."""
    target, equals, value = line.partition("=")
    return (target.strip(), value.strip()) if equals else ("", line.strip())


def number(text: str) -> Any:
    """An int or a float. Other text is left for the check that knows what it should be."""
    try:
        value = float(text)
    except ValueError:
        return text
    return int(value) if value.is_integer() else value


def _name(key: str) -> str:
    return key.partition("_")[2]
