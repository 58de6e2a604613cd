"""Drifting streams, declared in TOML files."""

from fairstream_eval.scenario.catalogue import SUITES, load_scenario, resolve_scenarios
from fairstream_eval.scenario.generation import Scenario
from fairstream_eval.scenario.parsing import parse_scenario
from fairstream_eval.scenario.schema import Schema
from fairstream_eval.scenario.stream import Stream

__all__ = [
    "SUITES",
    "Scenario",
    "Schema",
    "Stream",
    "load_scenario",
    "parse_scenario",
    "resolve_scenarios",
]
