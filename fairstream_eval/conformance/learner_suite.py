"""The laws for learners, bound to one learner."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fairstream_eval.conformance.checks import Check, Report, expecting, run_checks
from fairstream_eval.conformance.learner_laws import LAWS, STRICT_LAWS
from fairstream_eval.conformance.rehearsal import Rehearsal
from fairstream_eval.errors import whole_number
from fairstream_eval.harness import RunOptions
from fairstream_eval.learners import LearnerError, load_learner


def learner_checks(
    learner: Any,
    *,
    scenario: Any = "stationary",
    strict: bool = False,
    expected_failures: Mapping[str, str] | None = None,
    seed: int = 0,
    time_limit: float | None = RunOptions.time_limit,
) -> list[Check]:
    """One check for each law. No model is built until a check is called.

    learner: anything that `load_learner` takes.
    scenario: whose columns and first rows it is given. Name one if it needs certain columns.
    strict: it must also keep no input, leave the global generators alone, and clone.
    expected_failures: a reason for each law that it is known to break. Keeping one is a failure.
    time_limit: seconds that any one row may take.
    """
    loaded = load_learner(learner)
    run = Rehearsal(loaded, scenario, whole_number("seed", seed, 0), time_limit)
    checks = [
        Check(loaded.name, law.__name__, reason, partial(_counterexample, law, run))
        for law, reason in (LAWS | STRICT_LAWS if strict else LAWS).items()
    ]
    return expecting(checks, expected_failures)


def check_learner(learner: Any, **options: Any) -> Report:
    """Run every law on the learner. The options are those of `learner_checks`."""
    return run_checks(learner_checks(learner, **options))


def _counterexample(law: Callable[[Rehearsal], str | None], run: Rehearsal) -> str | None:
    try:
        return run.crash or law(run)
    except LearnerError as error:
        return str(error)
