"""The laws for learners, bound to one learner."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fairstream_eval.conformance.checks import Check, Report, expecting, run_checks
from fairstream_eval.conformance.learners.laws import LAWS, STRICT_LAWS
from fairstream_eval.conformance.learners.runs import N_ROWS, LearnerUnderTest
from fairstream_eval.errors import whole_number
from fairstream_eval.harness.settings.options import RunOptions
from fairstream_eval.learners import LearnerError, LearnerSource, load_learner
from fairstream_eval.scenario.catalogue import Source


def learner_checks(
    learner: LearnerSource,
    *,
    scenario: Source = "stationary",
    strict: bool = False,
    rows: int = N_ROWS,
    expected_failures: Mapping[str, str] | None = None,
    seed: int = 0,
    time_limit: float | None = RunOptions.time_limit,
) -> list[Check]:
    """One check for each law. No model is built until a check is called.

    Args:
        learner: Anything that `load_learner` takes.
        scenario: Whose columns and first rows it is given. Name one if it needs certain columns.
        strict: Whether it must also keep no input, leave the global generators alone, and clone.
        rows: How many rows `same_seed` compares. The other laws take the first 30% of them.
        expected_failures: A reason for each law that it is known to break. It must break those.
        seed: The seed of the rows and of the models.
        time_limit: The seconds that any one row may take.
    """
    loaded = load_learner(learner)
    seed, rows = whole_number("seed", seed, 0), whole_number("rows", rows, 100, 1_000_000)
    tested = LearnerUnderTest(loaded, scenario, seed, rows, time_limit)
    laws = (*LAWS, *STRICT_LAWS) if strict else LAWS
    checks = [Check.of(loaded.name, law, partial(_tried, law, tested)) for law in laws]
    return expecting(checks, expected_failures)


def check_learner(learner: LearnerSource, **options: Any) -> Report:
    """Run every law on the `learner`. The `options` are those of `learner_checks`."""
    return run_checks(learner_checks(learner, **options))


def _tried(law: Callable[[LearnerUnderTest], str | None], learner: LearnerUnderTest) -> str | None:
    """The law's counterexample. A crash is one for every law."""
    try:
        learner.predictions()
        return law(learner)
    except LearnerError as error:
        return str(error)
