"""What a session checks: each learner on each scenario, and the laws of learners and metrics."""

from dataclasses import dataclass, replace
from typing import Any

import pytest

from fairstream_eval.api.evaluation import check_names
from fairstream_eval.comparison.baseline import MODES, TOLERANCE, Baseline
from fairstream_eval.conformance import Check, learner_checks
from fairstream_eval.conformance.checks import expecting
from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.harness.settings import Settings
from fairstream_eval.learners import BUILT_IN
from fairstream_eval.plugin.options import ROOT
from fairstream_eval.plugin.project import Project, split_pair
from fairstream_eval.plugin.rerun import rerun_command
from fairstream_eval.plugin.sources import NamedSource, configured, selected
from fairstream_eval.report import check_report_path
from fairstream_eval.scenario import SUITES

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
        self.settings = Settings.for_verdict(**project.keywords, only_limited=not shows_more)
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
