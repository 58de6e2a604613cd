"""The command that repeats one learner on one scenario."""

import os
import shlex
from contextlib import suppress
from typing import Any

import pytest

from fairstream_eval.plugin.options import ROOT, flag
from fairstream_eval.plugin.project import Project, split_pair
from fairstream_eval.plugin.sources import NamedSource, configured
from fairstream_eval.scenario import SUITES, Scenario

# The command writes no file and expects no failure.
_LEFT_OUT = ("", "only", "learner", "scenario", "metric", "report", "update", "xfail", "jobs")


def rerun_command(
    config: pytest.Config, project: Project, learner: NamedSource, scenario: Scenario
) -> str:
    words = ["pytest"]
    if file := config.getoption("inifilename"):
        words += ["-c", str(file)]
    for override in config.getoption("override_ini") or ():
        words += ["-o", override] if override.startswith((ROOT, "pythonpath")) else []
    named = learner.name if learner in configured(project, "learner") else learner.line
    options: dict[str, Any] = {"only": True, "learner": named, "scenario": _path(project, scenario)}
    left_out = (*_LEFT_OUT, "baseline") if project.get("update") else _LEFT_OUT
    options |= {name: value for name, value in project.typed.items() if name not in left_out}
    for name, value in options.items():
        for line in value if isinstance(value, list) else [value]:
            if isinstance(line, bool):
                words.append(flag(name if line else f"no_{name}"))
            elif _concerns(name, line, learner, scenario):
                words.append(f"{flag(name)}={line}")
    return shlex.join(words)


def _path(project: Project, scenario: Scenario) -> str:
    source = str(scenario.source)
    if source not in SUITES["all"] and "scenario" not in project.typed:
        source = str(project.home / source)
        with suppress(ValueError):  # no relative path leads to another Windows drive
            source = os.path.relpath(source, project.cwd)
    return source


def _concerns(name: str, line: str, learner: NamedSource, scenario: Scenario) -> bool:
    """The command does not name the other learners and scenarios, so it cannot speak of them."""
    if name == "limit":
        return line.rpartition("::")[0].strip() in ("", scenario.name)
    if name == "hide_sensitive_from":
        return line in learner.handles
    return name not in ("encoding", "chunk_size") or split_pair(line)[0] in ("", *learner.handles)
