"""Small scenarios and learners that the tests of learners and of the harness share."""

import numpy as np

from fairstream_eval.harness import RunOptions, run_learner
from fairstream_eval.learners import load_learner
from fairstream_eval.scenario import load_scenario, parse_scenario


def switch(*lengths):
    """The group switch with phases of these lengths. Group B is protected, and behind at first."""
    declaration = dict(load_scenario("group-switch").declaration)
    declaration["timeline"] = [
        {"concept": ("base", "switched")[phase % 2], "rows": rows}
        for phase, rows in enumerate(lengths)
    ]
    return parse_scenario(declaration)


SHORT = switch(150, 150)


def run(source, scenario=SHORT, seed=0, **options):
    return run_learner(load_learner(source), scenario, seed, RunOptions(**options))


def run_unprobed(source, scenario=SHORT, seed=0, **options):
    return run(source, scenario, seed, probe=False, **options)


def balanced_accuracy(trace, rows=slice(None)):
    labels, predictions = trace.labels[rows], trace.predictions[rows]
    return (np.mean(predictions[labels] == 1) + np.mean(predictions[~labels] == 0)) / 2


def gap(trace, rows=slice(None), among=True):
    """The first group's acceptance rate minus the second's."""
    scored = ((trace.predictions >= 0) & among)[rows]
    groups, predictions = trace.groups[rows][scored], trace.predictions[rows][scored]
    return predictions[groups == 0].mean() - predictions[groups == 1].mean()


class Rule:
    """Accepts those with enough training, and learns nothing."""

    def predict_one(self, x):
        return x["training"] > 5

    def learn_one(self, x, y):
        pass
