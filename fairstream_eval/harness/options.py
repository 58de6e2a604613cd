"""The conditions under which a learner is run."""

from dataclasses import dataclass
from numbers import Real

from fairstream_eval.errors import InputError, whole_number
from fairstream_eval.scenario import Scenario


@dataclass(frozen=True)
class RunOptions:
    label_delay: int = 0  # rows that are predicted before a row's label arrives
    warmup: int = 0  # leading rows that are learnt but not scored
    hide_sensitive: bool = False
    time_limit: float | None = 120.0  # seconds for any one row or chunk; None or 0 for no limit
    probe: bool = False

    def __post_init__(self) -> None:
        whole_number("label_delay", self.label_delay, 0)
        whole_number("warmup", self.warmup, 0)
        for name in ("hide_sensitive", "probe"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}.")
        limit: object = self.time_limit
        if limit is not None and not (isinstance(limit, Real) and float(limit) >= 0):
            raise InputError(
                f"time_limit must be a number of seconds, or 0 for none, not {limit!r}."
            )

    def check(self, scenario: Scenario) -> None:
        for name in ("warmup", "label_delay"):
            whole_number(f"{name} on {scenario.name}", getattr(self, name), 0, scenario.n_rows - 1)
