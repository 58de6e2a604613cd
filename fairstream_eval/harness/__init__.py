"""Running learners on scenarios: the settings, the runs, their workers and their cache."""

# pytest reads this package's options in every run, so the rest loads on first use.
from typing import TYPE_CHECKING, Any

from fairstream_eval.harness.settings.options import RunOptions

if TYPE_CHECKING:
    from fairstream_eval.harness.run import run_learner

__all__ = ["RunOptions", "run_learner"]


def __getattr__(name: str) -> Any:
    if name != "run_learner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fairstream_eval.harness.run import run_learner

    return run_learner
