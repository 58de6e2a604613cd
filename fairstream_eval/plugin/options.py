"""The plugin's options, and what the user gave for them. Nothing here is heavy to import."""

from typing import Any, NamedTuple

import pytest

from fairstream_eval.harness.settings import Settings
from fairstream_eval.harness.settings.options import Option, declared

ROOT = "fairstream"
_SOURCE = "[NAME=]SOURCE[(KEY=VALUE,...)]"


def _lines(purpose: str, placeholder: str) -> Option:
    return Option(purpose, placeholder, list, repeatable=True)


# The field of Settings that each of its options sets.
FIELDS = {option.flag or name: name for name, option in declared(Settings).items()}
# Each is both the flag --fairstream-NAME and the configuration key fairstream_NAME.
OPTIONS = {
    "": Option("Check learners for fairness under drift, beside the project's own tests."),
    "only": Option("The same, without collecting the project's own tests."),
    "learner": _lines("A learner to check: module:Class or a built-in name.", _SOURCE),
    "scenario": _lines("Streams to run on. By default, the default suite.", "NAME|SUITE|PATH"),
    "encoding": _lines("How features reach a learner.", "[LEARNER=]auto|raw|numbers"),
    "chunk_size": _lines("Rows for each partial_fit. By default, 100.", "[LEARNER=]N"),
    "hide_sensitive_from": _lines("Keep the sensitive column from this learner.", "LEARNER"),
    "law_rows": Option("Rows on which a learner's laws are checked. By default, 4000.", "ROWS"),
    "metric": _lines("Check that your own implementation of a metric keeps the laws.", _SOURCE),
    "inconclusive": Option("What an inconclusive verdict does. By default, fail.", "fail|skip"),
    "xfail": _lines("Expect a verdict not to pass.", "LEARNER[::SCENARIO]=REASON"),
    "report": _lines("Write a .html, .json, .csv, .md or .tex report.", "PATH"),
    "baseline": Option("Compare the scores with those recorded in this file.", "PATH", str),
    "update": Option("Record the baseline instead of comparing with it."),
    "baseline_mode": Option("Fail on worse scores, the default, or on any change.", "worse|exact"),
    "baseline_tolerance": Option("How much worse a score may get. By default, 0.01.", "X"),
    **{name: declared(Settings)[field] for name, field in FIELDS.items()},
}


def key(name: str) -> str:
    return f"{ROOT}_{name}".rstrip("_")


def flag(name: str) -> str:
    return "--" + key(name).replace("_", "-")


class Given(NamedTuple):
    """What the user wrote, unchecked, in plain values that xdist can send to its workers."""

    typed: dict[str, Any]  # on the command line, by the option's name
    configured: dict[str, Any]  # in pytest's configuration, by key
    item_ids: list[str]  # of generated items, pasted as arguments
    home: str  # the configuration file's folder
    cwd: str

    @classmethod
    def of(cls, config: pytest.Config) -> "Given":
        if sent := getattr(config, "workerinput", {}).get("fairstream"):
            return cls(**sent)
        cwd, arguments = config.invocation_params.dir, config.getoption("file_or_dir") or ()
        return cls(
            {name: v for name in OPTIONS if (v := config.getoption(key(name))) is not None},
            configured_values(config),
            [word for word in arguments if word.startswith(f"{ROOT}::")],
            str(config.inipath.parent if config.inipath else cwd),
            str(cwd),
        )

    @property
    def turns_plugin_on(self) -> bool:
        switches = [self.configured.get(key(name), False) for name in ("", "only")]
        return bool(self.typed or self.item_ids or any(truth(on) is not False for on in switches))


def truth(value: object) -> bool | None:
    """What a switch's value in a configuration file means, or None if it is no such value."""
    word = str(value).strip().lower()
    if word in ("true", "t", "yes", "y", "on", "1"):
        return True
    return False if word in ("false", "f", "no", "n", "off", "0", "") else None


def configured_values(config: pytest.Config) -> dict[str, Any]:
    """Our keys in the configuration file and in -o.

    The file is read again here. pytest only warns of a misspelt key, which would leave a limit
    unenforced, and its `getini` cannot take both a number and a list for one key.
    """
    path, values = config.inipath, {}
    text = path.read_text("utf-8-sig") if path and path.is_file() else ""
    if path and ROOT in text and path.suffix == ".toml":
        import tomllib

        tables = tomllib.loads(text)
        table = tables.get("pytest") or tables.get("tool", {}).get("pytest", {})
        values = table.get("ini_options", table)
    elif path and ROOT in text:
        from iniconfig import IniConfig

        section = "tool:pytest" if path.suffix == ".cfg" else "pytest"
        values = dict(IniConfig(path, text).sections.get(section, {}))
    overrides = (line.partition("=") for line in config.getoption("override_ini") or ())
    values |= {name: value for name, _, value in overrides}
    return {name: value for name, value in values.items() if name.startswith(ROOT)}
