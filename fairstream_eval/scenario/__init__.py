"""Drifting streams, declared in TOML files."""

from fairstream_eval.scenario.catalogue import SUITES, load_scenario, resolve_scenarios
from fairstream_eval.scenario.generation import Scenario, Schema, Stream
from fairstream_eval.scenario.parsing import parse_scenario

__all__ = [
    "SUITES",
    "Scenario",
    "Schema",
    "Stream",
    "load_scenario",
    "parse_scenario",
    "resolve_scenarios",
]
