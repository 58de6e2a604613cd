"""How an option is declared, and the options that decide a run.

An option is one field of RunOptions, ScoreOptions or Settings. Its keyword in Python, its flags,
its configuration key, and its part in the cache, baselines and reports all follow from that field.
pytest loads these three classes in every run, so their modules import nothing heavy at the top.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from fairstream_eval.errors import InputError, whole_number

if TYPE_CHECKING:
    from fairstream_eval.scenario import Scenario

T = TypeVar("T")


def number(text: str) -> int | float | str:
    """An int or a float. Other text is left for the check that knows what it should be."""
    try:
        value = int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
    return int(value) if value % 1 == 0 else value


def comma_separated(lines: Iterable[str]) -> list[str]:
    return [name.strip() for line in lines for name in line.split(",") if name.strip()]


class Option(NamedTuple):
    """What the front ends need to know of an option."""

    help: str
    placeholder: str = ""  # for the value in a usage text; a switch has none
    parse: Callable[[Any], Any] = number  # from the text, or from all lines if it is repeatable
    repeatable: bool = False
    flag: str = ""  # its name in flags and keys, if that is not the field's
    opposite: str = ""  # the help for a switch's "no-" flag, if it has one
    changes_scores: bool = True  # if so, a baseline is compared only at the recorded value


def option(default: T, declaration: Option) -> T:
    """A dataclass's field that users can set."""
    if declaration.placeholder and default not in (None, ()):
        declaration = declaration._replace(help=f"{declaration.help} By default, {default}.")
    return field(default=default, metadata={"option": declaration})


def declared(options: type) -> dict[str, Option]:
    """The options that users can set, by the name of their field."""
    return {one.name: one.metadata["option"] for one in fields(options) if one.metadata}


def recorded(options: object, names: Iterable[str]) -> dict[str, Any]:
    """These fields, as values that JSON can hold."""
    import json

    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.loads(json.dumps({name: getattr(options, name) for name in names}, default=plain))


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The conditions under which a learner is run. All of them are part of the cache's key."""

    label_delay: int = option(
        0, Option("Rows that are predicted before a row's label arrives.", "ROWS")
    )
    warmup: int = option(0, Option("Leading rows that are learnt but not scored.", "ROWS"))
    hide_sensitive: bool = option(False, Option("Keep the sensitive column from every learner."))
    time_limit: float | None = option(
        120.0,
        Option(
            "Seconds that any one row or chunk may take, or 0 for no limit.",
            "SECONDS",
            changes_scores=False,
        ),
    )
    probe: bool | None = option(
        None,
        Option(
            "Probe thoroughly, for published figures. By default, as far as the verdict needs.",
            opposite="Do not probe, and judge the learner's log of predictions alone.",
        ),
    )
    # Settings turns these on for the metrics that need them.
    keep_probabilities: bool = False
    measure_flips: bool = False

    def __post_init__(self) -> None:
        whole_number("label_delay", self.label_delay, 0)
        whole_number("warmup", self.warmup, 0)
        for name, valid in (("hide_sensitive", (True, False)), ("probe", (True, False, None))):
            if getattr(self, name) not in valid:
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}.")
        limit: object = self.time_limit
        if limit is not None and not (isinstance(limit, Real) and float(limit) >= 0):
            raise InputError(
                f"time_limit must be a number of seconds, or 0 for none, not {limit!r}."
            )

    def check(self, scenario: Scenario) -> None:
        """Refuse options that do not suit this scenario."""
        for name in ("warmup", "label_delay"):
            whole_number(f"{name} on {scenario.name}", getattr(self, name), 0, scenario.n_rows - 1)

    def run_record(self) -> dict[str, Any]:
        """All options that decide a run, as values that JSON can hold."""
        return recorded(self, (one.name for one in fields(RunOptions)))
