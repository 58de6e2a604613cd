"""What a session checks: each learner on each scenario, and the laws of learners and metrics."""

import inspect
import os
import re
import shlex
from contextlib import chdir, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pytest

from fairstream_eval.api.evaluation import check_names
from fairstream_eval.comparison.baseline import MODES, TOLERANCE, Baseline
from fairstream_eval.conformance import Check, learner_checks
from fairstream_eval.conformance.checks import expecting
from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import BUILT_IN, Learner, load_learner
from fairstream_eval.learners.user_code import split_arguments
from fairstream_eval.plugin.options import ROOT, flag
from fairstream_eval.plugin.project import Project, split_pair
from fairstream_eval.report import check_report_path
from fairstream_eval.scenario import SUITES, Scenario

_ALIAS = re.compile(r"(?:([^=:(]+)=)?(.*)", re.DOTALL)


@dataclass(frozen=True)
class NamedSource:
    line: str  # what names it on the command line
    alias: str | None
    source: str
    arguments: dict[str, Any]
    folder: Path

    @classmethod
    def parse(cls, line: str, folder: Path) -> Self:
        alias, rest = _ALIAS.findall(line)[0]
        return cls(line, alias.strip() or None, *split_arguments(rest), folder)

    @property
    def name(self) -> str:
        return self.alias or self.source.rpartition(":")[2].strip()

    @property
    def handles(self) -> tuple[str, ...]:
        """What other options may call it."""
        return (self.name,) if self.alias else (self.name, self.source)

    def learner(self, project: Project) -> Learner:
        feeding = project.feeding(self.handles)
        with chdir(self.folder):
            return load_learner(self.source, name=self.name, params=self.arguments, **feeding)

    def metric_checks(self) -> list[Check]:
        from fairstream_eval.conformance import metric_checks

        if ":" not in self.source:
            raise InputError(
                "--fairstream-metric checks the laws of your own code, named as module:attr."
                f" To score {self.source}, write --fairstream-metrics={self.source}."
            )
        _, *valid = inspect.signature(metric_checks).parameters
        for keyword in self.arguments.keys() - valid:
            raise unknown(f"option for the metric {self.name}:", keyword, valid)
        with chdir(self.folder):
            return metric_checks(self.source, **self.arguments)


def configured(project: Project, option: str) -> list[NamedSource]:
    """The learners or metrics of the configuration file."""
    with project.blaming(option):
        lines = project.configured.get(option, ())
        return [NamedSource.parse(line, project.home) for line in lines]


def selected(project: Project, option: str) -> list[NamedSource]:
    """The command line's, which may pick configured ones by name, or else all of those."""
    known = configured(project, option)
    if option not in project.typed:
        return known
    by_handle = {handle: source for source in known for handle in source.handles}
    with project.blaming(option):
        lines = dict.fromkeys(project.typed[option])
        return [by_handle.get(line) or NamedSource.parse(line, project.cwd) for line in lines]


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


CHECKS = "checks"
_NO_LEARNER = (
    "name a learner, as in --fairstream-learner=mymodel:FairTree for the class FairTree in"
    " mymodel.py, or set fairstream_learner in pytest's configuration."
    f" Built in: {listing(BUILT_IN)}."
)


@dataclass(frozen=True, eq=False)
class Case:
    """One learner on one scenario, as its items see it."""

    plan: Plan
    rerun: str
    must_fail: str | None  # the reason why it fails this very scenario
    may_fail: str | None  # the reason why the learner fails some scenarios

    @property
    def nodeid(self) -> str:
        return f"{ROOT}::{self.plan.learner.name}::{self.plan.scenario.name}"

    def annotate(self, outcome: Outcome) -> Outcome:
        reason = self.must_fail or (None if outcome.status == "passed" else self.may_fail)
        reason = None if outcome.error else reason
        return replace(outcome, rerun=self.rerun, expected_failure=reason)


class Suite:
    """It loads and checks everything, and runs nothing. It is empty if only the fixture is used."""

    def __init__(self, config: pytest.Config, project: Project) -> None:
        self.project, self.baseline = project, _baseline(project)
        self.updating: bool = project.get("update", False)
        self.law_rows: int | None = project.get("law_rows")
        self.reports = [project.folder("report") / path for path in project.get("report", ())]
        for path in self.reports:
            check_report_path(path)
        verbose = config.get_verbosity() > 0
        shows_more = verbose or self.reports or self.baseline or project.get("metrics")
        self.settings = Settings.for_verdict(project.keywords | {"only_limited": not shows_more})
        self.cases: list[Case] = []
        self.checks: dict[str, list[Check]] = {}  # by the name of the learner or metric

        _adopt_built_ins(project)
        with project.blaming("limit"):
            project.check_scenario_names(self.settings.scoring.limited_scenarios)
        learners, metrics = selected(project, "learner"), selected(project, "metric")
        asked = project.get("") or project.get("only") or project.item_ids
        comparing = project.typed.keys() & {"baseline", "update"}
        if not learners and (comparing or (asked and not metrics)):
            raise InputError(_NO_LEARNER)
        check_names([one.name for one in learners + metrics], "Name each, as in NAME=module:attr.")
        self._expected = _expected_failures(project)
        if learners or metrics:
            self._check_targets(learners + metrics)
        for learner in learners:
            self._add_learner(config, learner)
        for metric in metrics:
            if any(len(place) < 2 for place in self._reasons(metric)):
                raise InputError(
                    f"a metric fails law by law: write {metric.name}::{CHECKS}::LAW=REASON."
                )
            self._add_checks(metric, metric.metric_checks())

    def _add_learner(self, config: pytest.Config, source: NamedSource) -> None:
        learner, reasons = source.learner(self.project), self._reasons(source)
        plans = [Plan(learner, scenario, self.settings) for scenario in self.project.scenarios]
        for plan in plans:
            rerun = rerun_command(config, self.project, source, plan.scenario)
            must_fail, may_fail = reasons.get((plan.scenario.name,)), reasons.get(())
            self.cases.append(Case(plan, rerun, must_fail, may_fail))
        self._add_checks(source, laws_of(plans[0], self.law_rows))

    def _add_checks(self, source: NamedSource, checks: list[Check]) -> None:
        laws = {check.name: check.expected_failure for check in checks if check.expected_failure}
        laws |= {place[1]: why for place, why in self._reasons(source).items() if len(place) == 2}
        with self.project.blaming("xfail"):
            self.checks[source.name] = expecting(checks, laws)

    def _reasons(self, source: NamedSource) -> dict[tuple[str, ...], str]:
        """Why it is expected to fail, by (), (SCENARIO,) or ("checks", LAW)."""
        return {path[1:]: why for path, why in self._expected.items() if path[0] in source.handles}

    def _check_targets(self, running: list[NamedSource]) -> None:
        """An option may speak of a learner that does not run this time, but not of none."""
        project = self.project
        sources = [*running, *configured(project, "learner"), *configured(project, "metric")]
        known = [*(handle for source in sources for handle in source.handles), *BUILT_IN]
        targets = {
            "xfail": [path[0] for path in self._expected],
            "hide_sensitive_from": project.get("hide_sensitive_from", ()),
        }
        for name in ("encoding", "chunk_size"):
            targets[name] = [split_pair(line)[0] for line in project.get(name, ())]
        for name, named in targets.items():
            for target in set(named) - {"", *known}:
                with project.blaming(name):
                    raise unknown("learner", target, known)


def laws_of(plan: Plan, rows: int | None) -> list[Check]:
    """The laws for the plan's learner, on this many rows of its scenario."""
    options: dict[str, Any] = {"time_limit": plan.settings.time_limit}
    options |= {} if rows is None else {"rows": rows}
    return learner_checks(plan.learner, scenario=plan.scenario, **options)


def _baseline(project: Project) -> Baseline | None:
    mode = project.choice("baseline_mode", MODES)
    if path := project.get("baseline"):
        file = project.folder("baseline") / path
        return Baseline(file, mode, project.get("baseline_tolerance", TOLERANCE))
    if project.get("update"):
        raise InputError("--fairstream-update needs a file: add --fairstream-baseline=PATH.")
    return None


def _adopt_built_ins(project: Project) -> None:
    """An item's id is enough to run it, if its learner and scenario are built in."""
    paths = [[*nodeid.split("::")[1:], ""] for nodeid in project.item_ids]
    if not project.get("learner") and (named := [p[0] for p in paths if p[0] in BUILT_IN]):
        project.typed["learner"] = named
    if not project.get("scenario") and (named := [p[1] for p in paths if p[1] in SUITES["all"]]):
        project.typed["scenario"] = ["default", *named]


def _expected_failures(project: Project) -> dict[tuple[str, ...], str]:
    expected = {}
    with project.blaming("xfail"):
        for target, reason in map(split_pair, project.get("xfail", ())):
            match path := tuple(target.split("::")):
                case (_, scenario) if reason and scenario != CHECKS:
                    project.check_scenario_names([scenario])
                case (_,) | (_, "checks", _) if target and reason:
                    pass
                case _:
                    raise InputError(
                        f"write {target or reason!r} as LEARNER=REASON, LEARNER::SCENARIO=REASON"
                        f" or LEARNER::{CHECKS}::LAW=REASON."
                    )
            expected[path] = reason
    return expected
