"""Asking a running model for more than its prediction, without changing its run."""

from collections.abc import Callable
from typing import Any, TypeVar

from fairstream_eval.learners.parts import CODE, contents, is_from_library, is_model, parts_of
from fairstream_eval.learners.randomness import keeping_draws
from fairstream_eval.learners.restoring import data_of, restorer_of

T = TypeVar("T")
_PARTS_PER_CALL = 20  # that are checked on average, so that a large model is checked less often


def without_effect(call: Callable[[Any], T], model: object) -> Callable[[Any], T]:
    """The call, after which the model and all random generators are as they were."""
    call, unchecked, changes = keeping_draws(call, model), 0, False

    def undone(argument: Any) -> T:
        nonlocal unchecked, changes
        if unchecked:
            unchecked -= 1
            return call(argument)
        parts = [part for part in parts_of(model, _inside) if _is_state(part)]
        restorers = dict(filter(None, map(restorer_of, parts)))
        result = call(argument)
        changes |= sum(restore() for restore in restorers.values()) > 0
        unchecked = 0 if changes else len(parts) // _PARTS_PER_CALL
        return result

    return undone if _is_state(model) else call


def _is_state(part: object) -> bool:
    """Whether answering may change it. Only learning changes a library's model."""
    if is_from_library(part):
        return not (isinstance(part, CODE) or is_model(part))
    return isinstance(part, type) or not isinstance(part, CODE)


def _inside(part: object) -> list[Any]:
    if not _is_state(part):
        return []
    return [*data_of(part).values(), *part.__bases__] if isinstance(part, type) else contents(part)
