"""Loading learners of any style, and the reference learners."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairstream_eval.learners.adapters import Refit
from fairstream_eval.learners.failure import LearnerError
from fairstream_eval.learners.loading import BUILT_IN, Learner, LearnerSource, load_learner

if TYPE_CHECKING:
    from fairstream_eval.learners.reference.adaptive_parity import AdaptiveParity
    from fairstream_eval.learners.reference.chunks import Massaging, Reweighting
    from fairstream_eval.learners.reference.fabboo import Fabboo

__all__ = [
    "BUILT_IN",
    "AdaptiveParity",
    "Fabboo",
    "Learner",
    "LearnerError",
    "LearnerSource",
    "Massaging",
    "Refit",
    "Reweighting",
    "load_learner",
]

# These import river, which takes a second, so they load on first use.
_HOMES = {
    "AdaptiveParity": "adaptive_parity",
    "Fabboo": "fabboo",
    "Massaging": "chunks",
    "Reweighting": "chunks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.reference.{_HOMES[name]}"), name)
