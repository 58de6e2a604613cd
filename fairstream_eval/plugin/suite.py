"""What a run checks: each learner on each scenario, and the laws of learners and metrics."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fairstream_eval.api import check_names
from fairstream_eval.conformance import Check, learner_checks
from fairstream_eval.errors import InputError, listing, unknown
from fairstream_eval.harness.plan import Plan
from fairstream_eval.harness.results import Outcome
from fairstream_eval.learners import BUILT_IN
from fairstream_eval.plugin import subjects
from fairstream_eval.plugin.options import Options, split_pair
from fairstream_eval.plugin.settings import Settings
from fairstream_eval.plugin.subjects import Subject
from fairstream_eval.scenario import SUITES

ROOT, CHECKS = "fairstream", "checks"
_ASKING = ("", "only", "learner", "metric", "baseline", "update")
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

    def crashed(self, report: str) -> Outcome:
        names = self.plan.learner.name, self.plan.scenario.name
        return Outcome(*names, (), error=report, rerun=self.rerun)

    def annotate(self, outcome: Outcome) -> Outcome:
        reason = self.must_fail or (None if outcome.status == "passed" else self.may_fail)
        reason = None if outcome.error else reason
        return replace(outcome, rerun=self.rerun, expected_failure=reason)


@dataclass(frozen=True)
class Entrant:
    """A learner with its cases and laws, or a metric with its laws."""

    name: str
    cases: list[Case]
    checks: list[Check]


def assemble(settings: Settings, pasted: Sequence[str]) -> list[Entrant]:
    """Load and check everything, and run nothing. Empty if the options only serve the fixture."""
    options = settings.options
    _adopt_built_ins(options, pasted)
    learners, metrics = subjects.select(options, "learner"), subjects.select(options, "metric")
    asked = options.typed.keys() & _ASKING or options.get("") or options.get("only") or pasted
    if not learners and ((asked and not metrics) or options.typed.keys() & {"baseline", "update"}):
        raise InputError(_NO_LEARNER)
    check_names([one.name for one in learners + metrics], "Name each, as in NAME=module:attr.")
    with options.blaming("xfail"):
        expected = dict(_expected_failures(settings))
    entrants = []
    for subject in learners + metrics:
        reasons = {key[1:]: reason for key, reason in expected.items() if key[0] in subject.handles}
        if subject in learners:
            cases = _cases(subject, settings, reasons)
            first = cases[0].plan
            checks = learner_checks(
                first.learner, scenario=first.scenario, time_limit=first.settings.time_limit
            )
        elif any(len(place) < 2 for place in reasons):
            raise InputError(
                f"a metric fails law by law: write {subject.name}::checks::LAW=REASON."
            )
        else:
            cases, checks = [], subjects.load_metric_checks(subject)
        with options.blaming("xfail"):
            entrants.append(Entrant(subject.name, cases, _expecting(checks, reasons)))
    return entrants


def _adopt_built_ins(options: Options, pasted: Sequence[str]) -> None:
    """An item's id is enough to run it, if its learner and scenario are built in."""
    paths = [[*nodeid.split("::")[1:], ""] for nodeid in pasted]
    if not options.get("learner") and (named := [p[0] for p in paths if p[0] in BUILT_IN]):
        options.typed["learner"] = named
    named = [path[1] for path in paths if path[1] in SUITES["all"]]
    if named and not options.get("scenario"):
        options.typed["scenario"] = ["default", *named]


def _expected_failures(settings: Settings) -> Iterator[tuple[tuple[str, ...], str]]:
    for target, reason in settings.options.pairs("xfail"):
        subject, *place = target.split("::")
        if not (target and reason) or len(place) != (2 if CHECKS in place[:1] else len(place[:1])):
            raise InputError(
                f"write {target or reason!r} as LEARNER=REASON, LEARNER::SCENARIO=REASON"
                " or LEARNER::checks::LAW=REASON."
            )
        if subject not in (known := subjects.known_handles(settings.options)):
            raise unknown("learner", subject, known)
        if len(place) == 1:
            settings.check_scenario_name(place[0])
        yield (subject, *place), reason


def _expecting(checks: list[Check], reasons: dict[tuple[str, ...], str]) -> list[Check]:
    laws = {place[1]: reason for place, reason in reasons.items() if len(place) == 2}
    for law in laws.keys() - (names := [check.name for check in checks]):
        raise unknown("law", law, names)
    return [replace(c, expected_failure=laws.get(c.name, c.expected_failure)) for c in checks]


def _cases(subject: Subject, settings: Settings, reasons: dict[tuple[str, ...], str]) -> list[Case]:
    learner = subjects.load(subject, settings.options)
    return [
        Case(
            plan := settings.plan(learner, scenario),
            _rerun(subject, plan, settings.options),
            reasons.get((scenario.name,)),
            reasons.get(()),
        )
        for scenario in settings.scenarios
    ]


def _rerun(subject: Subject, plan: Plan, options: Options) -> str:
    """The command for this case alone. It writes no file, and expects no failure."""
    source = str(plan.scenario.source)
    if source not in SUITES["all"] and "scenario" not in options.typed:
        source = os.path.relpath(options.home / source)
    is_configured = subject in subjects.configured(options, "learner")
    replaced = {"learner": [subject.name if is_configured else subject.line], "scenario": [source]}
    for name in ("", "only", "metric", "report", "update", "xfail", "jobs"):
        replaced[name] = []
    if options.get("update"):
        replaced["baseline"] = []
    for name in ("encoding", "chunk_size"):
        lines = options.typed.get(name, ())
        replaced[name] = [line for line in lines if split_pair(line)[0] in ("", *subject.handles)]
    replaced["limit"] = [
        line
        for line in options.typed.get("limit", ())
        if split_pair(line)[0].rpartition(":")[0].rstrip(":") in ("", plan.scenario.name)
    ]
    return options.command(replaced)
