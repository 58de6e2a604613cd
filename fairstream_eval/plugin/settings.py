"""The settings that generated items and the fixture share, checked."""

from contextlib import chdir
from functools import cached_property
from typing import Any

from fairstream_eval.errors import InputError, unknown
from fairstream_eval.harness import settings
from fairstream_eval.harness.plan import Plan
from fairstream_eval.learners import Learner
from fairstream_eval.plugin.options import Options, number
from fairstream_eval.scenario import SUITES, Scenario, resolve_scenarios
from fairstream_eval.scores.verdict import Limits

_RUNNING = ("label_delay", "warmup", "hide_sensitive", "time_limit", "probe")


class Settings:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.skip_inconclusive = options.choice("inconclusive", ("fail", "skip")) == "skip"
        self._limits: dict[str, dict[str, float]] = {"": {}}
        with options.blaming("limit"):
            for target, value in options.pairs("limit"):
                if not target:
                    raise InputError(f"write {value!r} as METRIC=VALUE: demographic_parity=0.05.")
                scenario, _, metric = target.rpartition(":")
                scenario = scenario.rstrip(":")
                if scenario:
                    self.check_scenario_name(scenario)
                Limits.of({metric: number(value)})
                self._limits.setdefault(scenario, {})[metric] = number(value)

    @cached_property
    def scenarios(self) -> list[Scenario]:
        with self.options.blaming("scenario"), chdir(self.options.folder("scenario")):
            return resolve_scenarios(self.options.get("scenario", "default"))

    @property
    def keywords(self) -> dict[str, Any]:
        """What has been set, but for the limits, as keywords of `evaluate`."""
        chosen = self.options.chosen("seeds", "max_seeds", *_RUNNING)
        return chosen | self._scoring | {"n_jobs": self.options.get("jobs")}

    def limits(self, scenario: str) -> dict[str, float]:
        """A scenario's own limits add to the general ones, also to the default."""
        general = self._limits[""]
        if scenario not in self._limits:
            return general
        return {**Limits.of(general).metrics, **general, **self._limits[scenario]}

    def plan(self, learner: Learner, scenario: Scenario) -> Plan:
        given = self.keywords | {"limits": self.limits(scenario.name)}
        return Plan(learner, scenario, settings.Settings.for_verdict(**given))

    def check_scenario_name(self, name: str) -> None:
        """A setting may speak of a scenario that does not run this time, but not of no scenario."""
        known = list(SUITES["all"])
        if name not in known:
            with chdir(self.options.home):
                configured = resolve_scenarios(self.options.configured.get("scenario", []))
            known += [scenario.name for scenario in (*self.scenarios, *configured)]
        if name not in known:
            raise unknown("scenario", name, known)

    @property
    def _scoring(self) -> dict[str, Any]:
        chosen = self.options.chosen("window", "watch", "overlap")
        if "overlap" in chosen:
            chosen["overlap"] = number(chosen["overlap"])  # rows are an int, and a share a float
        return chosen
