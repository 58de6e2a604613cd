"""Small outcomes whose truth is known, made without a learner."""

from dataclasses import replace
from functools import cache

import numpy as np

from fairstream_eval.harness.results import Outcome, Run
from fairstream_eval.report import Audit
from fairstream_eval.scores.limits import Limits
from fairstream_eval.scores.scoring import score_trace
from fairstream_eval.scores.verdict import judge
from fairstream_eval.traces.trace import Trace

AWKWARD = ("<b>", "a_b & c%", "=1+1", r"$\frac$ #{~^}", "[x](y) *z* | `q`")


def make_trace(gaps, seed=0, rows=4_000, names=("A", "B"), **changes):
    """In each equal part, the first group's acceptance rate tops the others' by that gap."""
    random = np.random.RandomState(seed)
    groups = random.randint(len(names), size=rows).astype(np.uint8)
    labels = random.rand(rows) < 0.5
    gap = np.repeat(gaps, rows // len(gaps))
    chance = np.where(labels, 0.75, 0.25) + np.where(groups == 0, gap, -gap) / 2
    predictions = (random.rand(rows) < chance).astype(np.int8)
    changepoints = tuple(range(0, rows, rows // len(gaps)))[1:]
    return replace(Trace(groups, labels, predictions, names, names[0], changepoints), **changes)


def outcome_of(traces, learner="Tree", scenario="switch", limits=Limits(), **scoring):  # noqa: B008
    traces = [replace(trace, in_order=True) for trace in traces]
    runs = tuple(Run(seed, t, score_trace(t, **scoring)) for seed, t in enumerate(traces))
    verdict = limits and judge([run.card for run in runs], limits)
    return Outcome(learner, scenario, runs, verdict, rerun=f"pytest --scenario={scenario}")


def log_of(trace, limits=None, **scoring):
    return Audit.of(score_trace(trace, **scoring), "log.csv", limits)


def quick(gap, learner, scenario="switch", seeds=range(2), limits=None, **scoring):
    """A learner with a steady gap, scored as little as will do."""
    traces = [make_trace([gap], seed, rows=1_000) for seed in seeds]
    scoring = {"metrics": ["demographic_parity"], "segmentations": ["adaptive"], **scoring}
    return outcome_of(traces, learner, scenario, limits, **scoring)


@cache
def switch(names=("A", "B")):
    return outcome_of([make_trace([0.3, -0.3], seed, names=names) for seed in range(3)])


@cache
def fair():
    return outcome_of([make_trace([0], seed) for seed in range(3)], scenario="steady")


def crashed():
    error = "Tree crashed on broken, seed 0, at row 3\n  x = {}\nValueError: <b>no</b> ```"
    return Outcome("Tree", "broken", (), error=error, rerun="pytest --scenario=broken")


@cache
def awkward():
    """Every kind of outcome, under names that some format would like to interpret."""
    pair = switch(AWKWARD[:2])
    trace = make_trace([0], names=AWKWARD[2:4])
    infinite = replace(trace, predictions=trace.predictions * (trace.groups == 0))
    silent = replace(trace, predictions=np.full(len(trace), -1, np.int8))
    many = make_trace([0.3], names=tuple(f"_{AWKWARD[k % 5]} {k}" for k in range(12)))
    ratio = Limits({"disparate_impact": 0.2, "equalized_odds": 0.1})
    return (
        *(replace(pair, learner=name, scenario=AWKWARD[4]) for name in AWKWARD[:4]),
        outcome_of([infinite], AWKWARD[0], "infinite", ratio),
        outcome_of([silent], AWKWARD[0], "undefined"),
        outcome_of([replace(many, protected=None)], AWKWARD[0], "many"),
        replace(fair(), learner=AWKWARD[0], expected_failure=AWKWARD[1]),
        replace(crashed(), learner=AWKWARD[0]),
    )
