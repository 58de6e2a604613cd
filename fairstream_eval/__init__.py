"""Tells whether a stream learner is fair throughout a drifting stream."""

# pytest imports this file in every run, so public names load on first use.
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairstream_eval.api import Result as Result
    from fairstream_eval.api import assert_fair as assert_fair
    from fairstream_eval.api import evaluate as evaluate
    from fairstream_eval.comparison import compare as compare
    from fairstream_eval.errors import InputError as InputError
    from fairstream_eval.learners import LearnerError as LearnerError
    from fairstream_eval.learners import load_learner as load_learner
    from fairstream_eval.scenario import load_scenario as load_scenario
    from fairstream_eval.scenario import parse_scenario as parse_scenario
    from fairstream_eval.scores.running import RunningScore as RunningScore
    from fairstream_eval.scores.scorecard import Scorecard as Scorecard
    from fairstream_eval.scores.scoring import score as score
    from fairstream_eval.scores.scoring import score_trace as score_trace
    from fairstream_eval.scores.segmentation.kernel import (
        detect_changepoints as detect_changepoints,
    )
    from fairstream_eval.scores.verdict import Limits as Limits
    from fairstream_eval.scores.verdict import judge as judge
    from fairstream_eval.sweeps import sweep_changepoints as sweep_changepoints
    from fairstream_eval.sweeps import sweep_windows as sweep_windows
    from fairstream_eval.tables.logs import read_log as read_log
    from fairstream_eval.tables.trace_files import load_trace as load_trace
    from fairstream_eval.tables.trace_files import save_trace as save_trace
    from fairstream_eval.traces.trace import Trace as Trace

_HOMES = {
    "InputError": "errors",
    "Trace": "traces.trace",
    "score": "scores.scoring",
    "score_trace": "scores.scoring",
    "Scorecard": "scores.scorecard",
    "detect_changepoints": "scores.segmentation.kernel",
    "load_scenario": "scenario",
    "parse_scenario": "scenario",
    "load_learner": "learners",
    "LearnerError": "learners",
    "read_log": "tables.logs",
    "load_trace": "tables.trace_files",
    "save_trace": "tables.trace_files",
    "Limits": "scores.verdict",
    "judge": "scores.verdict",
    "RunningScore": "scores.running",
    "evaluate": "api",
    "assert_fair": "api",
    "Result": "api",
    "compare": "comparison",
    "sweep_windows": "sweeps",
    "sweep_changepoints": "sweeps",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
