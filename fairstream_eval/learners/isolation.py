"""Keeping a run independent of the process around it, and the process of the run."""

from collections import deque

from fairstream_eval.learners.user_code import importable as importable

_DATA = (list, tuple, deque, dict, set, int, float)


def class_state(model: object) -> dict[str, str]:
    """The data on a model's classes, which no fresh instance starts without."""
    return {
        f"{owner.__name__}.{name}": repr(value)
        for owner in type(model).__mro__
        for name, value in vars(owner).items()
        if not name.startswith("__") and isinstance(value, _DATA)
    }
