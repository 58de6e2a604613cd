"""Tells whether a stream learner is fair throughout a drifting stream."""

# pytest imports this file in every run, so public names load on first use.
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairstream_eval.errors import InputError as InputError

_HOMES = {
    "InputError": "errors",
    "Trace": "trace",
    "score": "scoring",
    "detect_changepoints": "segmentation.kernel",
    "load_scenario": "scenario",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
